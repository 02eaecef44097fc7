"""Maps predictions back, in a DataFrame or in an array."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame

from spark_tensor._preprocess import _step, _targets
from spark_tensor._preprocess._step import Declared, Step
from spark_tensor._storage import _classes
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._columns import DENSE, Column, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import Ragged

_NAME = "predictions"


def steps_for(df: DataFrame, fitted: Sequence[Step], targets: Any) -> list[Declared]:
    """Returns the steps for a DataFrame, whose label columns may have class names."""
    classes = _classes.in_spark(field.jsonValue() for field in df.schema)
    given = {targets: targets} if isinstance(targets, str) else _targets.checked(targets)
    return _targets.steps(fitted, classes, given)


def of_array(values: Any, fitted: Sequence[Step], target: Any) -> Any:
    if not isinstance(target, str):
        raise TensorError(f"targets is {target!r}. For an array, name the one column it predicts.")
    steps = _targets.steps(fitted, {}, {_NAME: target})
    result = _step.apply(steps, {_NAME: _column_of(values)})[steps[-1].output]
    if isinstance(result, DENSE):
        return result.dense
    if isinstance(result, Tensors):
        return result.rows
    return result.array.to_numpy(zero_copy_only=False)


def _column_of(values: Any) -> Column:
    if isinstance(values, Ragged):
        parts = (values.values, values.offsets, values.shapes)
        return Tensors("ragged", Ragged(*map(_arrays.as_numpy, parts)))
    dense = _arrays.as_tensor(values)
    if not dense.ndim:
        raise TensorError("The predictions have no axis. Give them with the rows as the first.")
    return Stacked(dense)
