"""The two column types, and what is known about a column. The class names are stored in tables."""

from typing import Any

import numpy as np
from pyspark.sql.types import BinaryType, DataType, StructField, UserDefinedType

from spark_tensor._tensor import _arrays, _cells
from spark_tensor._tensor._spec import HINT, Kind, Spec, parse

__all__ = ["RaggedTensorUDT", "TensorSpec", "TensorUDT"]


class _CellUDT(UserDefinedType):
    @classmethod
    def sqlType(cls) -> DataType:
        return BinaryType()

    @classmethod
    def module(cls) -> str:
        return __name__

    @classmethod
    def scalaUDT(cls) -> str:
        return f"io.sparktensor.udt.{cls.__name__}"

    def serialize(self, obj: Any) -> bytes:
        return _cells.encode(obj)

    def deserialize(self, datum: Any) -> _arrays.Array:
        # toPandas calls this twice on each cell.
        return datum if isinstance(datum, np.ndarray) else _cells.decode(datum)


class TensorUDT(_CellUDT):
    """The type of a column of arrays that share one dtype and one shape."""

    def simpleString(self) -> str:
        return "tensor"


class RaggedTensorUDT(_CellUDT):
    """The type of a column of arrays that share one dtype, and have any shapes."""

    def simpleString(self) -> str:
        return "ragged_tensor"


class TensorSpec(Spec):
    """A tensor column's kind, dtype and row shape. None is what is unknown, or varies."""

    @staticmethod
    def of(field: StructField) -> "TensorSpec | None":
        """Returns a field's kind and hint, with no job; None if it holds no tensors."""
        if not isinstance(field.dataType, _CellUDT):
            return None
        kind: Kind = "fixed" if isinstance(field.dataType, TensorUDT) else "ragged"
        return TensorSpec(*parse(kind, (field.metadata or {}).get(HINT, "")))

    def field(self, name: str) -> StructField:
        """Returns a nullable field with this hint, for a schema."""
        udt = TensorUDT() if self.kind == "fixed" else RaggedTensorUDT()
        return StructField(name, udt, True, {HINT: _arrays.signature(self.dtype, self.shape)})
