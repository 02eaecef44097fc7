"""The Spark types of tensor columns, for schemas and as the return types of UDFs.

In `collect`, `toPandas` and row UDFs, a value of either type is a `numpy.ndarray`.
"""

from typing import Any

import numpy as np
from pyspark.sql.types import BinaryType, DataType, UserDefinedType

from spark_tensor._tensor import _arrays, _cells
from spark_tensor._tensor._spec import TensorSpec

__all__ = ["RaggedTensorUDT", "TensorSpec", "TensorUDT"]


class _CellUDT(UserDefinedType):
    """Tables store the names of its subclasses and of this module, so those cannot change."""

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
