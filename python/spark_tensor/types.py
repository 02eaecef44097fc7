"""The Spark types of tensor columns, for schemas and as the return types of UDFs.

In `collect`, `toPandas` and row UDFs, a value of either type is a `numpy.ndarray`. Both work
with and without the jar.
"""

from typing import Any

import numpy as np
from pyspark.sql.types import BinaryType, DataType, UserDefinedType

from spark_tensor import _jar
from spark_tensor._tensor import _arrays, _cells
from spark_tensor._tensor._spec import TensorSpec

__all__ = ["RaggedTensorUDT", "TensorSpec", "TensorUDT"]


class _CellUDT(UserDefinedType):
    """Tables store the names of its subclasses and of this module, so those cannot change."""

    # Whether this instance is known to be for a session with the jar.
    _is_for_jar = False

    @classmethod
    def sqlType(cls) -> DataType:
        return BinaryType()

    @classmethod
    def module(cls) -> str:
        return __name__

    @classmethod
    def scalaUDT(cls) -> str:
        return f"io.sparktensor.udt.{cls.__name__}"

    def jsonValue(self) -> dict[str, Any]:
        # A JVM with no jar cannot load the class that scalaUDT names.
        if self.scalaUDT() and not self._is_for_jar and _jar.is_missing_from_active_session():
            return _for_session(self, has_jar=False).jsonValue()
        return super().jsonValue()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _CellUDT) and other.simpleString() == self.simpleString()

    def __hash__(self) -> int:
        return hash(self.simpleString())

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


class PortableTensorUDT(TensorUDT):
    """A `TensorUDT` as a session with no jar has it. Only Python knows the class."""

    @classmethod
    def scalaUDT(cls) -> str:
        return ""


class PortableRaggedTensorUDT(RaggedTensorUDT):
    """A `RaggedTensorUDT` as a session with no jar has it."""

    @classmethod
    def scalaUDT(cls) -> str:
        return ""


def _for_session(kind: DataType, has_jar: bool) -> _CellUDT:
    """Returns a tensor type in the form that a session takes, whichever session is active."""
    is_fixed = isinstance(kind, TensorUDT)
    if not has_jar:
        return PortableTensorUDT() if is_fixed else PortableRaggedTensorUDT()
    udt = TensorUDT() if is_fixed else RaggedTensorUDT()
    udt._is_for_jar = True
    return udt
