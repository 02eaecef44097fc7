"""What is known about a tensor column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from spark_tensor._tensor import _arrays, _numbers
from spark_tensor._tensor._errors import TensorError

Kind: TypeAlias = Literal["fixed", "ragged"]
# The keys in a Spark column's metadata, for tensors and for their plain form.
HINT, PLAIN = "spark.tensor.hint", "spark.tensor.plain"
_SIGNATURE = re.compile(r"(\?|\w+)\[(\.\.\.|[?\d,]*)]")


@dataclass(frozen=True, init=False, repr=False)
class Spec:
    kind: Kind
    dtype: _arrays.DType | None
    shape: tuple[int | None, ...] | None

    def __init__(
        self, kind: Kind, dtype: Any = None, shape: Sequence[int | None] | None = None
    ) -> None:
        lengths = [
            kind == "ragged" if n is None else n >= 0 for n in (() if shape is None else shape)
        ]
        if kind not in ("fixed", "ragged") or not all(lengths):
            raise TensorError(
                f"A {kind} column cannot have the shape {shape}. The kind is fixed or ragged, and "
                "only a ragged one has None for a length."
            )
        axes = (
            None
            if shape is None
            else tuple(
                None if n is None else _numbers.length("A length of a shape", n) for n in shape
            )
        )
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "dtype", None if dtype is None else _arrays.dtype_of(dtype))
        object.__setattr__(self, "shape", axes)

    def __repr__(self) -> str:
        return f"{self.kind} {_arrays.signature(self.dtype, self.shape)}"


def parse(kind: Kind, signature: str) -> tuple[Kind, str | None, list[int | None] | None]:
    """Returns the arguments for a spec, with as much of a signature as can be true of a kind."""
    hint = _SIGNATURE.fullmatch(signature)
    if hint is None:
        return kind, None, None
    dtype = None if hint[1] == "?" else hint[1]
    if hint[2] == "..." or (kind == "fixed" and "?" in hint[2]):
        return kind, dtype, None
    return kind, dtype, [None if n == "?" else int(n) for n in hint[2].split(",") if n]
