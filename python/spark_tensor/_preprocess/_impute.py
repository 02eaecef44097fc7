"""The step of the imputer."""

import functools
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa

from spark_tensor._preprocess import _encode, _numeric, _step
from spark_tensor._preprocess._layout import StatisticLayout
from spark_tensor._preprocess._numeric import FLOAT64
from spark_tensor._preprocess._step import ColumnType, OneInput
from spark_tensor._tensor import _collate, _lists
from spark_tensor._tensor._arrays import Array, DType
from spark_tensor._tensor._columns import Check, Column, Numbers, Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._spec import TensorSpec


@dataclass(frozen=True)
class Impute(OneInput):
    """Replaces nulls and NaNs.

    Args:
        fill: One value for each element of a row, or for all. As text, so that int64 stays exact.
        mean: Whether integers become float64, to hold it.
    """

    NAME = "impute"
    layout: StatisticLayout
    fill: tuple[str, ...]
    mean: bool

    def result(self, *types: ColumnType) -> ColumnType:
        if not isinstance(types[0], TensorSpec) and _lists.depth(types[0]) is None:
            return pa.string()
        dtype = self._dtype(_numeric.spec_of(self.input, types[0]).dtype)
        return _numeric.like(types[0], TensorSpec("fixed", dtype, self.layout.shape))

    def compute(self, *columns: Column) -> Column:
        column = columns[0]
        if not isinstance(column, Tensors | Numbers) and not column.is_numeric:
            return self._of_texts(_encode.decoded(column.array))
        kind = _step.type_of(column)
        dtype = self._dtype(_numeric.spec_of(self.input, kind).dtype)
        with in_column(self.input):
            dense = self._stacked(column, dtype)
            if _numeric.is_floating(dtype) and (missing := np.isnan(dense)).any():
                places = np.flatnonzero(missing)
                dense = dense.copy()
                dense.put(places, _numeric.cast(self._fills[places % len(self.fill)], dtype))
        return _numeric.stacked(dense, _numeric.is_number(kind))

    @functools.cached_property
    def _fills(self) -> Array:
        try:
            return np.array(list(map(float, self.fill)))
        except ValueError:
            raise _not_fitted_on_numbers() from None

    def _dtype(self, own: DType | None) -> DType:
        return FLOAT64 if own is None or (self.mean and not _numeric.is_floating(own)) else own

    def _stacked(self, column: Column, dtype: DType) -> Array:
        """Returns [rows, …], in which a null is NaN, or the fill if the dtype has no NaN."""
        blank = np.nan if _numeric.is_floating(dtype) else self.whole_fill(dtype)
        if isinstance(column, Stacked | Numbers) and column.dense.shape[1:] == self.layout.shape:
            return _numeric.cast(column.dense, dtype)
        rows = column.rows if isinstance(column, Tensors) else column.rows(blank, dtype.name)
        rows = rows.with_values(_numeric.cast(rows.values, dtype))
        spec = TensorSpec("fixed", dtype, self.layout.shape)
        return _collate.stack(Check(spec, "its fill is for", _numeric.ONE_SHAPE)(rows), blank)

    def whole_fill(self, dtype: DType) -> int:
        """Returns the fill for a dtype of integers, and refuses one that it cannot hold."""
        try:
            exact = Decimal(self.fill[0])
            whole = int(exact)
        except (ArithmeticError, ValueError):
            raise _not_fitted_on_numbers() from None
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if whole != exact or not low <= whole <= high:
            raise TensorError(
                f"{dtype} cannot hold {exact}. Use a number that it can, or cast to a wider dtype."
            )
        return whole

    def _of_texts(self, array: pa.Array) -> Column:
        if not _encode.is_text(array.type) and array.null_count < len(array):
            raise TensorError(
                f'Column "{self.input}" holds {array.type}, and an imputer takes numbers or strings. '
                "Cast it."
            )
        texts = array.cast(pa.string()) if _encode.is_text(array.type) else None
        return Plain(
            (pa.nulls(len(array), pa.string()) if texts is None else texts).fill_null(self.fill[0])
        )


def _not_fitted_on_numbers() -> TensorError:
    return TensorError(
        "It holds numbers, and its imputer's fill is none that they can have. Cast it to the type "
        "that it was fitted on."
    )
