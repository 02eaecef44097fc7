"""The step of the scalers and the normalizer."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from spark_tensor._preprocess import _numeric, _step
from spark_tensor._preprocess._layout import StatisticLayout
from spark_tensor._preprocess._numeric import FLOAT32, FLOAT64
from spark_tensor._preprocess._step import ColumnType, OneInput
from spark_tensor._tensor._arrays import Array, DType
from spark_tensor._tensor._columns import DENSE, Column, Numbers
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._spec import TensorSpec

# A scale that marks an element which varied only by rounding. It is shifted like a constant, and
# values within that noise become exactly 0.
NOISY_CONSTANT = math.nextafter(1.0, 2.0)
# The float64 values of a chunk, and its statistics, stay in the second-level cache.
_CHUNK = 16_384


@dataclass(frozen=True)
class Scale(OneInput):
    """Computes `(x - shift) / scale` in float64, and rounds once."""

    NAME = "scale"
    dtype: DType
    layout: StatisticLayout
    shift: tuple[float, ...]
    scale: tuple[float, ...]

    def __post_init__(self) -> None:
        if not (
            _numeric.is_floating(self.dtype)
            and len(self.shift) == len(self.scale) == self.layout.size
            and np.isfinite(self._statistics).all()
            and self._statistics[1].all()
        ):
            raise TensorError(
                f'Cannot scale column "{self.input}" to {self.dtype} by {len(self.shift)} means and '
                f"{len(self.scale)} deviations. Give a floating dtype, and as many finite numbers of "
                "each, with no deviation of 0; remove infinities before fitting."
            )

    def result(self, *types: ColumnType) -> ColumnType:
        own = _numeric.spec_of(self.input, types[0])
        shape = self.layout.shape if self.layout.axis is None and self.layout.shape else own.shape
        return _numeric.like(types[0], TensorSpec(own.kind, self.dtype, shape))

    def compute(self, *columns: Column) -> Column:
        column = _numeric.of_decimals(self.input, columns[0], FLOAT64)
        if isinstance(column, DENSE):
            dense = column.dense
            out: Array = np.empty(dense.shape, self.dtype)
            if len(dense):
                run = self.layout.run(dense.shape[1:], self.input)
                self._write(dense.reshape(-1), out.reshape(-1), run)
            return _numeric.stacked(out, isinstance(column, Numbers))
        rows = _numeric.rows_of(self.input, column)
        out = np.empty(len(rows.values), self.dtype)
        for start, end, run in self.layout.spans(rows, self.input):
            self._write(rows.values[start:end], out[start:end], run)
        kind = self.result(_step.type_of(column))
        return _numeric.column_of(self.input, rows.with_values(out), kind)

    @functools.cached_property
    def _statistics(self) -> Array:
        return np.array([self.shift, self.scale], np.float64)

    def _for(self, dtype: DType) -> Array:
        """Returns the shifts and the divisors, and if any is noisy, the distances that count as 0."""
        shift, scale = self._statistics
        noisy = scale == NOISY_CONSTANT
        if not noisy.any():
            return self._statistics
        # Twice, as the shift may lie below a power of two that the mean was above.
        near = np.where(noisy, 2 * noise(dtype, shift), -1)
        return np.array([shift, np.where(noisy, 1, scale), near])

    def _write(self, values: Array, out: Array, run: int) -> None:
        """Scales whole rows, in which `run` neighbouring elements share a statistic."""
        if not values.size:
            return
        period = self.layout.size * run
        length = min(len(values), period * max(1, _CHUNK // period))
        with np.errstate(all="ignore"), in_column(self.input):
            statistics = self._for(values.dtype)
            if self.layout.size == 1:
                statistics = np.broadcast_to(statistics, (len(statistics), length))
            else:
                statistics = np.tile(statistics.repeat(run, 1), length // period)
            wide = np.empty(min(length, _CHUNK))
            for first in range(0, len(values), length):
                for at in range(0, min(length, len(values) - first), _CHUNK):
                    part = slice(first + at, first + min(at + _CHUNK, length))
                    count = len(out[part])
                    _scale(values[part], statistics[:, at : at + count], wide[:count], out[part])


def noise(dtype: DType, values: Array) -> Array:
    """Returns how far apart rounding alone can put values near these.

    Integers are exact, and in half precision, neighbours differ by enough to mean something.
    """
    if dtype not in (FLOAT32, FLOAT64):
        return np.zeros(np.shape(values))
    # The largest finite value has no next one, and lies as far from its other neighbour.
    sizes = np.minimum(
        np.abs(values).astype(dtype), np.nextafter(np.finfo(dtype).max, dtype.type(0))
    )
    return np.asarray(np.spacing(sizes), np.float64) * (16 if dtype == FLOAT64 else 4)


def _scale(values: Array, statistics: Array, wide: Array, out: Array) -> None:
    wide[:] = values
    wide -= statistics[0]
    wide /= statistics[1]
    if len(statistics) > 2:
        wide[np.abs(wide) <= statistics[2]] = 0
    if out.dtype == FLOAT32:
        out[:] = wide
        if not np.isinf(out).any():
            return
    out[:] = _numeric.cast(wide, out.dtype)
