"""The statistics from which the scalers and the imputer are fitted."""

from dataclasses import dataclass

import numpy as np

from spark_tensor._preprocess import _java_text, _numeric, _scale, _step
from spark_tensor._preprocess._impute import Impute
from spark_tensor._preprocess._layout import StatisticLayout
from spark_tensor._preprocess._numeric import FLOAT64
from spark_tensor._preprocess._scale import Scale
from spark_tensor._tensor import _ragged
from spark_tensor._tensor._arrays import Array, DType
from spark_tensor._tensor._columns import Column, Numbers, Tensors
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._ragged import Ragged

# Bounds the float64 copy of the values.
_CHUNK = 1 << 19
# With fewer statistics, NumPy's loops over a row of them are too short, so the values are transposed.
_FEW = 64


@dataclass(frozen=True)
class Summary:
    """The statistics as they are stored beside a scaler's step, for its user to read."""

    shape: tuple[int, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    min: tuple[float, ...]
    max: tuple[float, ...]


class Moments:
    """The count, mean, spread and range of each element or channel. Nulls and NaNs are left out.

    Those of different partitions can be merged.
    """

    def __init__(self, column: str, axis: int | None) -> None:
        self._column, self._axis = column, axis
        self._layout: StatisticLayout | None = None
        self._source = FLOAT64
        # The counts, the means, the sums of squared distances from those, the minima and the maxima.
        self._table = np.empty((5, 0))

    def add(self, column: Column) -> None:
        column = _numeric.of_decimals(self._column, column, FLOAT64)
        rows = self._rows(column)
        shapes = rows.shapes[_ragged.present(rows)]
        if not len(shapes):
            return
        layout = self._layout
        if layout is None:
            dtype = _numeric.spec_of(self._column, _step.type_of(column)).dtype
            layout = self._start(self._layout_of(shapes[0]), FLOAT64 if dtype is None else dtype)
        if not layout.shape and (ranked := (shapes >= 0).any(1)).any():
            raise self._two_layouts(layout, self._layout_of(shapes[ranked.argmax()]))
        for start, end, run in layout.spans(rows, self._column):
            if start < end:
                lines = rows.values[start:end].reshape(-1, layout.size, run)
                step = max(1, _CHUNK // lines[0].size)
                for at in range(0, len(lines), step):
                    self._include(_table_of(lines[at : at + step]))

    def merge(self, other: "Moments") -> None:
        if other._layout is None:
            return
        if self._layout is None:
            self._start(other._layout, other._source)
        elif self._layout != other._layout:
            raise self._two_layouts(self._layout, other._layout)
        self._include(other._table)

    def standardizing(self, output: str, dtype: DType) -> Scale:
        """Returns a step that divides by the population's deviation, and only shifts a constant."""
        found = self.summary()
        return self._scaling(output, dtype, found.mean, np.array(found.std))

    def to_unit_range(self, output: str, dtype: DType) -> Scale:
        found = self.summary()
        return self._scaling(output, dtype, found.min, np.subtract(found.max, found.min))

    def imputing(self, output: str) -> Impute:
        fill = tuple(map(_java_text.of_double, self.summary().mean))
        return Impute(self._column, output, self._complete(), fill, True)

    def summary(self) -> Summary:
        shape = self._complete().shape
        counts, means, squares, lows, highs = self._table
        parts = (means, np.sqrt(squares / counts), lows, highs)
        return Summary(shape, *(tuple(each.tolist()) for each in parts))

    def _scaling(self, output: str, dtype: DType, shift: tuple[float, ...], spread: Array) -> Scale:
        _, means, _, lows, highs = self._table
        noisy = highs - lows <= _scale.noise(self._source, means)
        scale = np.where(lows == highs, 1, np.where(noisy, _scale.NOISY_CONSTANT, spread))
        return Scale(self._column, output, dtype, self._complete(), shift, tuple(scale.tolist()))

    def _rows(self, column: Column) -> Ragged:
        """A null inside an array becomes NaN."""
        if isinstance(column, Tensors):
            return column.rows
        if isinstance(column, Numbers):
            return _ragged.of_stacked(column.dense)
        with in_column(self._column):
            return column.rows(np.nan, FLOAT64.name)

    def _layout_of(self, axes: Array) -> StatisticLayout:
        row, axis = tuple(axes[axes >= 0].tolist()), self._axis
        if axis is None:
            return StatisticLayout(None, row)
        layout = StatisticLayout(axis, (row[axis] if -len(row) <= axis < len(row) else 0,))
        layout.run(row, self._column)  # It refuses an axis that the row lacks.
        return layout

    def _start(self, layout: StatisticLayout, source: DType) -> StatisticLayout:
        self._layout, self._source = layout, source
        self._table = np.array([[0], [0], [0], [np.inf], [-np.inf]]).repeat(layout.size, 1)
        return layout

    def _include(self, other: Array) -> None:
        """Merges by the distance between the means. A sum of plain squares would lose precision."""
        counts, means, squares, lows, highs = self._table
        with np.errstate(all="ignore"):
            share = other[0] / np.maximum(counts + other[0], 1)
            distance = other[1] - means
            means += distance * share
            squares += other[2] + distance * share * counts * distance
        counts += other[0]
        np.fmin(lows, other[3], out=lows)
        np.fmax(highs, other[4], out=highs)

    def _complete(self) -> StatisticLayout:
        if self._layout is None or not (self._table[0].all() and np.isfinite(self._table[1]).all()):
            raise TensorError(
                f'Column "{self._column}" has no rows, an infinity, or an element with nothing but '
                "nulls and NaNs. Fit on rows that give it finite values."
            )
        return self._layout

    def _two_layouts(self, one: StatisticLayout, other: StatisticLayout) -> TensorError:
        return TensorError(
            f'Column "{self._column}" has rows of both {list(one.shape)} and {list(other.shape)}. '
            "Give them one shape, or use an axis of channels that they share."
        )


def _table_of(lines: Array) -> Array:
    """Returns the five statistics of each index on the middle one of three axes."""
    order: str = "C" if lines.shape[1] < _FEW else "K"
    wide = np.array(lines.transpose(1, 0, 2), np.float64, order=order)  # type: ignore[call-overload]
    axes, missing = (1, 2), np.isnan(wide)
    counts = np.full(len(wide), float(wide[0].size))
    if has_missing := missing.any():
        counts -= missing.sum(axes)
    lows, highs = np.fmin.reduce(wide, axes), np.fmax.reduce(wide, axes)
    with np.errstate(all="ignore"):
        # Measured from the least value, a constant's mean is that constant to the last bit.
        origins = np.where(counts > 0, lows, 0)
        wide -= origins[:, None, None]
        if has_missing:
            wide[missing] = 0
        offsets = wide.sum(axes) / np.maximum(counts, 1)
        wide -= offsets[:, None, None]
        if has_missing:
            wide[missing] = 0
        squares = np.square(wide, out=wide).sum(axes)
        return np.array([counts, origins + offsets, squares, lows, highs])
