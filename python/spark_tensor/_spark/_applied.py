"""Records in a column's metadata which fitted steps have written it, so that none runs twice."""

from collections.abc import Iterable

from pyspark.sql.types import StructField, StructType

from spark_tensor._preprocess import _java_text, _json
from spark_tensor._preprocess._impute import Impute
from spark_tensor._preprocess._step import Declared, Step
from spark_tensor._tensor._errors import TensorError

_KEY = "spark.tensor.applied"


def mark(output: StructField, step: Declared, before: StructType) -> StructField:
    """Returns the step's output, marked with it and with the steps that wrote what it replaces."""
    replaces = output.name in step.reads and output.name in before.names
    earlier = before[output.name].metadata.get(_KEY, []) if replaces else []
    metadata = {**output.metadata, _KEY: [*earlier, _digest(step)]}
    return StructField(output.name, output.dataType, output.nullable, metadata)


def require_raw(field: StructField, steps: Iterable[Step]) -> None:
    """Refuses a model's input that one of its own steps has written. Imputing twice does no harm."""
    marks = field.metadata.get(_KEY)
    if marks and any(
        isinstance(step, Declared) and not isinstance(step, Impute) and _digest(step) in marks
        for step in steps
    ):
        raise TensorError(
            f'Column "{field.name}" has been through the model\'s own preprocessing, which would '
            "run twice. Give the raw rows."
        )


def _digest(step: Step) -> int:
    """Tables store it, and Java's `AppliedSteps` must find the same."""
    return _java_text.hash_code(_java_text.of_json(_json.written(step)))
