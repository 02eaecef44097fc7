"""Runs fitted steps on a DataFrame with no jar, in one pass."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from spark_tensor._preprocess import _step
from spark_tensor._preprocess._impute import Impute
from spark_tensor._preprocess._numeric import FLOAT64
from spark_tensor._preprocess._step import Declared, Step
from spark_tensor._spark import _fields, _passthrough, _session, _step_schemas, _writer
from spark_tensor._tensor import _columns, _lists
from spark_tensor._tensor._columns import Column, Tensors
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import TensorSpec

_BATCH_ROWS = 1 << 16
_BATCH_BYTES = 16 << 20


def transform(given: DataFrame, steps: Sequence[Step]) -> DataFrame:
    """Returns the rows with the steps' outputs, in the schema that the jar would give."""
    declared = [step for step in steps if isinstance(step, Declared)]
    if len(declared) < len(steps):
        raise TensorError(
            "These steps have a function or padding, which only a saved model runs here. Use predict."
        )
    if not declared:
        return given
    _writer.check_names(given)
    reads = [name for step in declared for name in step.reads]
    outputs = list(dict.fromkeys(step.output for step in declared))
    df = _with_step_spelling(_fields.added(given, reads), reads)
    schema, to_widen = df.schema, []
    for step in declared:
        schema, before = _step_schemas.after(schema, step), schema
        spec = TensorSpec.of(before[step.reads[0]])
        to_widen.append(isinstance(step, Impute) and spec is not None and spec.dtype is None)

    def compute(columns: dict[str, Column]) -> dict[str, Column]:
        columns = {name: _columns.densified(column) for name, column in columns.items()}
        for step, widens in zip(declared, to_widen, strict=True):
            own = {step.reads[0]: _widened(columns[step.reads[0]])} if widens else {}
            columns[step.output] = _step.apply([step], columns | own)[step.output]
        return {name: _for_spark(columns[name]) for name in outputs}

    written = StructType([schema[name] for name in outputs])
    fields = df.columns[len(given.columns) :]
    return _passthrough.with_columns(
        df,
        _raw_inputs(declared),
        written,
        compute,
        rows=_rows_per_batch(written),
        keep=[name for name in df.columns if name not in fields or name in outputs],
    )


def _raw_inputs(steps: Sequence[Declared]) -> list[str]:
    """Returns the columns that are read before any step writes them."""
    found: list[str] = []
    written: set[str] = set()
    for step in steps:
        found += [name for name in step.reads if name not in written]
        written.add(step.output)
    return found


def _with_step_spelling(df: DataFrame, reads: Sequence[str]) -> DataFrame:
    """Renames the columns that a step names in another case, as `withColumn` would."""
    loose = _session.loose_names(df)
    renamed = {_columns.spelled(name, loose): name for name in reversed(reads)}
    names = [renamed.get(name, name) for name in df.columns]
    return df if names == df.columns else df.toDF(*names)


def _widened(column: Column) -> Column:
    """An imputer's result is declared float64 if no hint tells the dtype of its input."""
    assert isinstance(column, Tensors)
    return Tensors(column.kind, column.rows.astype(FLOAT64), column.shape)


def _for_spark(column: Column) -> Column:
    """Spark holds plain float16 as float, and older PyArrow cannot cast it."""
    if isinstance(column, _columns.Plain) and str(column.array.type) == "halffloat":
        values = column.array.to_numpy(zero_copy_only=False).astype(np.float32)
        return _columns.Plain(pa.array(values, mask=~_lists.valid(column.array)))
    return column


def _rows_per_batch(written: StructType) -> int:
    """Bounds a batch by its results, since images and one-hot rows grow far larger."""
    shapes = [spec.shape for spec in map(TensorSpec.of, written) if spec and spec.shape]
    size = 1 + sum(4 * math.prod(n or 1 for n in shape) for shape in shapes)
    return max(1, min(_BATCH_ROWS, _BATCH_BYTES // size))
