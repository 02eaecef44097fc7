"""Works out the schema that fitted steps give, without running a job."""

from collections.abc import Iterable

import pyarrow as pa
from pyspark.sql.types import StructField, StructType

from spark_tensor._preprocess._step import ColumnType, Declared, Step
from spark_tensor._spark import _applied, _reader, _writer
from spark_tensor._tensor import _columns
from spark_tensor._tensor._spec import TensorSpec


def transform_schema(schema: StructType, steps: Iterable[Step]) -> StructType:
    """Skips a step whose input is not there: a function before it may add that."""
    for step in steps:
        if isinstance(step, Declared) and set(step.reads) <= set(schema.names):
            schema = after(schema, step)
    return schema


def after(schema: StructType, step: Declared) -> StructType:
    """Replaces or adds the step's output, and refuses what the schema shows to be wrong."""
    _columns.check_names(step.reads, schema.names)
    kind = step.result(*(type_of(schema[name]) for name in step.reads))
    fields = {field.name: field for field in schema}
    fields[step.output] = _applied.mark(_field_of(step.output, kind), step, schema)
    return StructType(list(fields.values()))


def type_of(field: StructField) -> ColumnType:
    if (spec := TensorSpec.of(field)) is not None:
        return spec
    if _reader.is_vector(field):
        return pa.list_(pa.float64())
    try:
        return _writer.arrow_type(field.dataType)
    except TypeError:
        # Arrow has no such type, and no step takes it.
        return pa.struct([])


def _field_of(name: str, kind: ColumnType) -> StructField:
    if isinstance(kind, TensorSpec):
        return kind.field(name)
    field = _writer.field_of(name, _columns.Plain(pa.nulls(0, kind)))
    assert field is not None
    return field
