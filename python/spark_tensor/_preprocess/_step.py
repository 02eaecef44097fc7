"""What all steps have in common."""

import abc
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import pyarrow as pa

from spark_tensor._tensor import _columns
from spark_tensor._tensor._columns import Column
from spark_tensor._tensor._spec import TensorSpec

Columns: TypeAlias = Mapping[str, Column]
# A tensor column's spec, or the Arrow type of any other. An MLlib vector is a list of float64.
ColumnType: TypeAlias = TensorSpec | pa.DataType


class Step(abc.ABC):
    """One fitted step. It is a frozen dataclass, whose fields are those of its JSON, in order."""

    NAME: ClassVar[str]
    """The value of "step" in its JSON."""

    @abc.abstractmethod
    def apply(self, columns: Columns) -> dict[str, Column]:
        """Returns the batch after this step, and changes no array that it is given.

        Raises `BadRows` if the fault is that of certain rows, and else `TensorError`.
        """


class Declared(Step):
    """A step that says which columns it reads and writes, so that a schema needs no run."""

    output: str

    @property
    @abc.abstractmethod
    def reads(self) -> tuple[str, ...]: ...

    @abc.abstractmethod
    def result(self, *types: ColumnType) -> ColumnType:
        """Returns the output's type, given those of `reads`, and refuses what they show to be wrong."""

    @abc.abstractmethod
    def compute(self, *columns: Column) -> Column:
        """Returns the output, given the columns of `reads`."""

    def apply(self, columns: Columns) -> dict[str, Column]:
        _columns.check_names(self.reads, list(columns))
        return {**columns, self.output: self.compute(*(columns[name] for name in self.reads))}


@dataclass(frozen=True)
class OneInput(Declared):
    input: str
    output: str

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.input,)


def apply(steps: Iterable[Step], columns: Columns) -> dict[str, Column]:
    """Runs steps in order. Columns that none of them writes pass through."""
    result = dict(columns)
    for step in steps:
        result = step.apply(result)
    return result


def type_of(column: Column) -> ColumnType:
    if isinstance(column, _columns.Stacked):
        return TensorSpec("fixed", column.dense.dtype, column.shape)
    if isinstance(column, _columns.Tensors):
        return TensorSpec(column.kind, column.rows.dtype, column.shape)
    if isinstance(column, _columns.Numbers):
        return pa.from_numpy_dtype(column.dense.dtype)
    return pa.list_(pa.float64()) if column.is_vector else column.array.type
