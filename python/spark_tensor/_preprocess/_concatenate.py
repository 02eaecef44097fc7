"""The step of the concatenator."""

import math
from dataclasses import dataclass

import numpy as np

from spark_tensor._preprocess import _numeric
from spark_tensor._preprocess._step import ColumnType, Declared
from spark_tensor._tensor import _columns, _ragged
from spark_tensor._tensor._arrays import Array, DType
from spark_tensor._tensor._columns import DENSE, Column, Stacked
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._spec import TensorSpec


@dataclass(frozen=True)
class Concatenate(Declared):
    """Flattens columns, whose widths were fixed when it was fitted, into one tensor with one axis."""

    NAME = "concatenate"
    inputs: tuple[str, ...]
    widths: tuple[int, ...]
    output: str
    dtype: DType

    @property
    def reads(self) -> tuple[str, ...]:
        return self.inputs

    def result(self, *types: ColumnType) -> ColumnType:
        for name, kind in zip(self.inputs, types, strict=True):
            _numeric.spec_of(name, kind)
        return TensorSpec("fixed", self.dtype, [sum(self.widths)])

    def compute(self, *columns: Column) -> Column:
        out = np.empty((_columns.length(columns[0]), sum(self.widths)), self.dtype)
        start = 0
        for name, width, column in zip(self.inputs, self.widths, columns, strict=True):
            values = _values(name, _numeric.of_decimals(name, column, self.dtype), width)
            if not _numeric.fits_in(values.dtype, self.dtype):
                with in_column(name):
                    values = _numeric.cast(values, self.dtype)
            out[:, start : start + width] = values.reshape(len(out), width)
            start += width
        return Stacked(out)


def _values(name: str, column: Column, width: int) -> Array:
    """Returns a column's elements, and refuses a null or a row of another width."""
    if isinstance(column, DENSE) and math.prod(column.dense.shape[1:]) == width:
        return column.dense
    rows = _numeric.rows_of(name, column)
    real, sizes = _ragged.present(rows), np.diff(rows.offsets)
    if (wrong := ~real | (sizes != width)).any():
        row = wrong.argmax()
        raise TensorError(
            f'Column "{name}" has a row of {sizes[row]} elements, and had {width} when it was '
            "fitted. Give it as many."
            if real[row]
            else f'Column "{name}" has a null, which cannot be concatenated. Impute it first.'
        )
    return np.asarray(rows.values)
