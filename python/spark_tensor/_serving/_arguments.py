"""Turns a preprocessed batch into the tensors that a network is called with."""

from collections.abc import Sequence

import numpy as np

from spark_tensor._preprocess import _numeric
from spark_tensor._preprocess._pad import Pad
from spark_tensor._preprocess._step import Columns, Step
from spark_tensor._preprocess._tokenize import Tokenize
from spark_tensor._serving._manifest import Port
from spark_tensor._tensor import _arrays, _columns, _lists, _ragged
from spark_tensor._tensor._arrays import Array, DType
from spark_tensor._tensor._columns import DENSE, Check, Column, Tensors
from spark_tensor._tensor._errors import BadRows, TensorError, in_column
from spark_tensor._tensor._spec import TensorSpec


def of(padded: Columns, features: Sequence[Port], pad: Pad) -> list[Array]:
    """Returns one tensor for each feature, but two for a ragged one: its values and its offsets."""
    _columns.check_names([each.name for each in features], list(padded))
    return [
        tensor
        for each in features
        for tensor in _gathered(padded[each.name], each, is_ragged(each, pad))
    ]


def is_ragged(feature: Port, pad: Pad) -> bool:
    return -1 in feature.shape and pad.of(feature.name) is None


def require_whole(
    unpadded: Columns, features: Sequence[Port], pad: Pad, steps: Sequence[Step]
) -> None:
    """Refuses the rows in which a feature is null, as `BadRows`. The `steps` made the columns."""
    _columns.check_names([pad.source(each.name) for each in features], list(unpadded))
    failures: dict[int, TensorError] = {}
    for feature in features:
        column = unpadded[pad.source(feature.name)]
        if isinstance(column, DENSE):
            continue
        real = (
            _ragged.present(column.rows)
            if isinstance(column, Tensors)
            else _lists.valid(column.array)
        )
        refusal = _null(feature, pad, steps)
        failures = dict.fromkeys(np.flatnonzero(~real).tolist(), refusal) | failures
    if failures:
        raise BadRows(dict(sorted(failures.items())))


def _null(feature: Port, pad: Pad, steps: Sequence[Step]) -> TensorError:
    for step in steps:
        if isinstance(step, Tokenize) and step.output == pad.source(feature.name):
            return TensorError(
                f'The text in column "{step.input}" is null. Filter such rows out, or give them an '
                "empty string."
            )
    return TensorError(
        f"The network takes {feature}, and a row is null. Filter such rows out, or save the "
        "model with a TensorImputer."
    )


def matches(shape: Sequence[int], wanted: Sequence[int]) -> bool:
    return len(shape) == len(wanted) and all(
        length in (own, -1) for own, length in zip(shape, wanted, strict=True)
    )


def _gathered(column: Column, feature: Port, ragged: bool) -> list[Array]:
    dtype = _arrays.dtype_of(feature.dtype)
    if isinstance(column, DENSE) and not ragged:
        _check(feature, column.dense.dtype, column.dense.shape[1:])
        return [column.dense.astype(dtype, copy=False)]
    if isinstance(column, Tensors) and column.kind == "ragged" and not ragged:
        raise TensorError(
            f'Column "{feature.name}" is ragged, so it is never stacked. Stack its rows in '
            "map_batches, or with the jar, convert it with tensor_as_fixed."
        )
    rows = _numeric.rows_of(feature.name, column)
    if not ragged:
        with in_column(feature.name):
            Check(TensorSpec("fixed"), "", _numeric.ONE_SHAPE)(rows)
    shapes, wanted = rows.shapes, np.array(feature.shape, np.int64)
    # One row stands for all: the first that does not fit, if there is one.
    wrong = (shapes >= 0).sum(1) != len(wanted)
    if shapes.shape[1] >= len(wanted):
        wrong |= ((shapes[:, : len(wanted)] != wanted) & (wanted >= 0)).any(1)
    shape = [length for length in shapes[wrong.argmax()].tolist() if length >= 0]
    _check(feature, rows.dtype, shape)
    values = rows.values.astype(dtype, copy=False)
    if ragged:
        return [values, rows.offsets.astype(np.int64, copy=False)]
    return [values.reshape(len(rows), *shape)]


def _check(feature: Port, dtype: DType, row: Sequence[int]) -> None:
    """Lets a narrower dtype pass, since widening it changes no value."""
    wanted = _arrays.dtype_of(feature.dtype)
    if not _numeric.fits_in(dtype, wanted) or not matches(row, feature.shape):
        raise TensorError(
            f"The network takes {feature}, and a row is {_arrays.signature(dtype, row)}. "
            "Cast or reshape the column."
        )
