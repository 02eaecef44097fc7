"""What is known about a tensor column, and how Spark's schemas record it."""

import importlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from spark_tensor._tensor import _arrays, _numbers
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from pyspark.sql.types import StructField

Kind: TypeAlias = Literal["fixed", "ragged"]

# The keys in a Spark column's metadata, for tensors and for their plain form.
HINT, PLAIN = "spark.tensor.hint", "spark.tensor.plain"
UDT_KINDS: dict[str, Kind] = {
    "io.sparktensor.udt.TensorUDT": "fixed",
    "io.sparktensor.udt.RaggedTensorUDT": "ragged",
}
# Every form of the two types names one of these, and with no jar only a Portable one.
_PYTHON_KINDS: dict[str, Kind] = {
    "spark_tensor.types.TensorUDT": "fixed",
    "spark_tensor.types.RaggedTensorUDT": "ragged",
    "spark_tensor.types.PortableTensorUDT": "fixed",
    "spark_tensor.types.PortableRaggedTensorUDT": "ragged",
}
_SIGNATURE = re.compile(r"(\?|\w+)\[(\.\.\.|[?\d,]*)]")


@dataclass(frozen=True, init=False, repr=False)
class TensorSpec:
    """A tensor column's kind, dtype and row shape. It prints as, say, `ragged uint8[?,?,3]`.

    Args:
        kind: "fixed" if all rows have one shape, or "ragged" if they may differ.
        dtype: A NumPy or torch dtype, or its name. It is kept as NumPy's, or None if unknown.
        shape: The shape of one row, or None if unknown. A ragged column may have None for the
            length of an axis that varies.
    """

    kind: Kind
    dtype: _arrays.DType | None
    shape: tuple[int | None, ...] | None

    def __init__(
        self, kind: Kind, dtype: Any = None, shape: Sequence[int | None] | None = None
    ) -> None:
        lengths = () if shape is None else shape
        possible = all(kind == "ragged" if n is None else n >= 0 for n in lengths)
        if kind not in ("fixed", "ragged") or not possible:
            raise TensorError(
                f"A {kind} column cannot have the shape {shape}. The kind is fixed or ragged, and "
                "only a ragged one has None for a length."
            )
        axes = [None if n is None else _numbers.length("A length of a shape", n) for n in lengths]
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "dtype", None if dtype is None else _arrays.dtype_of(dtype))
        object.__setattr__(self, "shape", None if shape is None else tuple(axes))

    @staticmethod
    def of(field: "StructField") -> "TensorSpec | None":
        """Returns what a Spark `field` records, with no job, or None if it holds no tensors."""
        hint, held = (field.metadata or {}).get(HINT), type(field.dataType)
        if held.__name__ == "BinaryType":
            return of_binary(hint)
        names = (f"{each.__module__}.{each.__name__}" for each in held.__mro__)
        kind = next(filter(None, map(_PYTHON_KINDS.get, names)), None)
        return kind and parse(kind, hint or "")

    def field(self, name: str) -> "StructField":
        """Returns a nullable Spark field called `name` with this spec. Only this needs PySpark."""
        from pyspark.sql.types import StructField

        types = importlib.import_module("spark_tensor.types")
        udt = types.TensorUDT() if self.kind == "fixed" else types.RaggedTensorUDT()
        return StructField(name, udt, True, {HINT: _arrays.signature(self.dtype, self.shape)})

    def __repr__(self) -> str:
        return f"{self.kind} {_arrays.signature(self.dtype, self.shape)}"


def kind_of(spark_type: Any) -> Kind | None:
    """Takes a type in Spark's JSON, and returns None unless it is one of the tensor types."""
    if not isinstance(spark_type, dict):
        return None
    return UDT_KINDS.get(spark_type.get("class", "")) or _PYTHON_KINDS.get(
        spark_type.get("pyClass", "")
    )


def of_cells(spark_field: Mapping[str, Any]) -> TensorSpec | None:
    """Takes a field in Spark's JSON, and returns None unless it holds cells."""
    kind, hint = kind_of(spark_field.get("type")), (spark_field.get("metadata") or {}).get(HINT)
    if kind:
        return parse(kind, hint or "")
    return of_binary(hint) if spark_field.get("type") == "binary" else None


def of_binary(hint: object) -> TensorSpec | None:
    """Returns the spec of a binary column with this hint, which may start with the kind.

    Without one, the column is fixed if the hint has a whole shape.
    """
    kind, _, signature = hint.rpartition(" ") if isinstance(hint, str) else ("", "", "")
    found = _SIGNATURE.fullmatch(signature)
    if found is None or kind not in ("", "fixed", "ragged"):
        return None
    varies = "?" in found[2] or found[2] == "..."
    return parse("ragged" if kind == "ragged" or (varies and not kind) else "fixed", signature)


def parse(kind: Kind, signature: str) -> TensorSpec:
    """Reads text such as uint8[?,?,3]. It leaves out what cannot be true of a column of `kind`."""
    hint = _SIGNATURE.fullmatch(signature)
    if hint is None:
        return TensorSpec(kind)
    dtype = None if hint[1] == "?" else hint[1]
    if hint[2] == "..." or (kind == "fixed" and "?" in hint[2]):
        return TensorSpec(kind, dtype)
    return TensorSpec(kind, dtype, [None if n == "?" else int(n) for n in hint[2].split(",") if n])
