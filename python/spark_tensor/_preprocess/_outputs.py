"""The steps that map a prediction back."""

import functools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_tensor._preprocess import _numeric, _step
from spark_tensor._preprocess._layout import StatisticLayout
from spark_tensor._preprocess._numeric import FLOAT64
from spark_tensor._preprocess._step import ColumnType, OneInput
from spark_tensor._tensor import _arrays, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import DENSE, Column, Numbers, Plain, Tensors
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import TensorSpec


@dataclass(frozen=True)
class Unscale(OneInput):
    """Undoes a `Scale`: it computes `x * scale + shift`, in float64.

    A row may have more leading axes than the statistics, as a forecast of several steps does.
    """

    NAME = "unscale"
    layout: StatisticLayout
    shift: tuple[float, ...]
    scale: tuple[float, ...]

    def __post_init__(self) -> None:
        if not len(self.shift) == len(self.scale) == self.layout.size:
            raise TensorError(
                f'Cannot map column "{self.input}" back by {len(self.shift)} shifts and '
                f"{len(self.scale)} scales. Give {self.layout.size} of each."
            )

    def result(self, *types: ColumnType) -> ColumnType:
        own = _numeric.spec_of(self.input, types[0])
        return _numeric.like(types[0], TensorSpec(own.kind, FLOAT64, own.shape))

    def compute(self, *columns: Column) -> Column:
        column = _numeric.of_decimals(self.input, columns[0], FLOAT64)
        rows = _numeric.rows_of(self.input, column)
        out, size = rows.values.astype(np.float64), self.layout.size
        spans = [(0, len(out), 1)]
        if size != 1 and self.layout.axis is None:
            self._require_last_axes(rows)
        elif size != 1:
            spans = list(self.layout.spans(rows, self.input))
        for start, end, run in spans:
            if start < end:
                lines = out[start:end].reshape(-1, size, run)
                with np.errstate(all="ignore"):
                    lines *= self._statistics[1]
                    lines += self._statistics[0]
        if isinstance(column, DENSE):
            return _numeric.stacked(out.reshape(column.dense.shape), isinstance(column, Numbers))
        kind = self.result(_step.type_of(column))
        return _numeric.column_of(self.input, rows.with_values(out), kind)

    @functools.cached_property
    def _statistics(self) -> Array:
        return np.array([self.shift, self.scale], np.float64)[:, :, None]

    def _require_last_axes(self, rows: Ragged) -> None:
        shapes, wanted = rows.shapes[_ragged.present(rows)], self.layout.shape
        changes = np.flatnonzero((shapes[1:] != shapes[:-1]).any(1)) + 1
        for axes in [*shapes[:1], *shapes[changes]]:
            shape = tuple(axes[axes >= 0].tolist())
            if shape[-len(wanted) :] != wanted:
                raise TensorError(
                    f'Column "{self.input}" has a row of the shape {_arrays.signature("", shape)}, '
                    f"and the scaled column had {_arrays.signature('', wanted)}. Give rows that "
                    "end with those axes."
                )


@dataclass(frozen=True)
class Classify(OneInput):
    """Names each row's class, from its id or from a score for each class.

    Of equal scores, the first wins. A null row, or one with a NaN, gets a null.

    Args:
        keep_unknown: Whether the id after the last class may occur. It has no name, so it gets a null.
    """

    NAME = "classify"
    classes: tuple[str, ...]
    keep_unknown: bool

    def result(self, *types: ColumnType) -> ColumnType:
        _numeric.spec_of(self.input, types[0])
        return pa.string()

    def compute(self, *columns: Column) -> Column:
        column = _numeric.of_decimals(self.input, columns[0], FLOAT64)
        dtype = _numeric.spec_of(self.input, _step.type_of(column)).dtype
        if isinstance(column, Tensors | Numbers):
            rows = _numeric.rows_of(self.input, column)
        else:
            with in_column(self.input):
                rows = column.rows(np.nan, FLOAT64.name)
        sizes, real = np.diff(rows.offsets), _ragged.present(rows)
        ids = np.full(len(rows), len(self.classes))
        for size in np.unique(sizes[real]).tolist():
            alike = real & (sizes == size)
            values = rows.values[alike.repeat(sizes)].astype(np.float64).reshape(alike.sum(), size)
            if size == 1 and dtype is not None and not _numeric.is_floating(dtype):
                found = self._checked(values[:, 0])
            else:
                self._require_scores(rows.shapes[alike], size, dtype)
                found = values.argmax(1)
            ids[alike] = np.where(np.isnan(values).any(1), len(self.classes), found)
        return Plain(self._names.take(ids))

    @functools.cached_property
    def _names(self) -> pa.Array:
        return pa.array([*self.classes, None], pa.string())

    def _checked(self, ids: Array) -> Array:
        last = len(self.classes) + self.keep_unknown - 1
        if ((ids < 0) | (ids > last)).any():
            raise TensorError(
                f'Column "{self.input}" has an id that is none of its {len(self.classes)} classes. '
                f"Give ids from 0 to {last}."
            )
        return ids

    def _require_scores(self, shapes: Array, size: int, dtype: object) -> None:
        fits = size in (len(self.classes), len(self.classes) + self.keep_unknown)
        if (wrong := ((shapes >= 0).sum(1) != 1) | (not fits)).any():
            axes = shapes[wrong.argmax()]
            raise TensorError(
                f'Column "{self.input}" has a row of {_arrays.signature(dtype, axes[axes >= 0].tolist())}, '
                f"and there are {len(self.classes)} classes. Give a score for each class, or one "
                "integer id."
            )
