"""Batch prediction."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from pyspark.sql import DataFrame

from spark_tensor._load import _options
from spark_tensor._spark import _paths, _session
from spark_tensor._tensor._errors import TensorError, refusals
from spark_tensor._tensor._numbers import at_least, flag

if TYPE_CHECKING:
    from pyspark.ml import Transformer


def predict(
    df: DataFrame,
    path: str | os.PathLike[str],
    *,
    features: Sequence[str] | None = None,
    keep: Sequence[str] | None = None,
    batch_size: int = 256,
    device: str = "auto",
    as_arrays: bool = False,
    resources: Any = None,
    preprocessor: "Transformer | None" = None,
    trust_code: bool = False,
    on_error: Literal["raise", "null"] = "raise",
    key: str | None = None,
) -> DataFrame:
    """Scores the raw rows of a DataFrame with a saved model, in Spark's executors.

    The session needs the model's engine, as from `configure(builder, engines="onnx")`.

    Args:
        df: Raw rows. Those that have been through the model's own preprocessing are refused.
        path: The model's folder, on any Hadoop file system.
        features: The columns for the model's inputs, in their order, if their names differ.
        keep: The columns to return beside the outputs. By default, all of them.
        batch_size: The most rows in a batch. A batch also ends at 256 MiB of input.
        device: "cpu", "cuda", or one such as "cuda:1". "auto" is the task's GPU, or else the CPU.
        as_arrays: Whether outputs are nested Spark arrays, and not tensors.
        resources: A `ResourceProfile` with what the prediction's tasks need, such as a GPU.
        preprocessor: A stage to apply first that could not be saved with the model, such as
            one of Spark's own.
        trust_code: Whether the model's Python functions may run. They can do anything that you can.
        on_error: What happens to a row whose image cannot be decoded, on which a function raises,
            or which has a null feature: "raise" fails the job, and "null" gives it null outputs.
        key: The column that identifies such a row in messages. By default it is `path`, or else
            the first column of integers or strings.

    Returns:
        The kept columns and the outputs. An output with one value for each row is a plain column.
    """
    instead = "To predict here, give st.map_batches a class that loads the network"
    models = _session.bridge(df.sparkSession, "predict", instead).models()
    if on_error not in ("raise", "null"):
        raise TensorError(f'on_error is {on_error!r}. Use "raise" or "null", and filter nulls out.')
    rows = df if preprocessor is None else preprocessor.transform(df)
    named = [None if each is None else _options.names(each) for each in (features, keep)]
    size, context = at_least("batch_size", batch_size, 1), df.sparkSession.sparkContext
    if resources is not None:
        # Java needs its own ResourceProfile object, which may not have been made yet.
        resources = context.emptyRDD().withResources(resources)._jrdd.getResourceProfile()
    python = None
    if flag("trust_code", trust_code):
        # As Spark starts its own workers.
        files = ["", *(context._python_includes or ())]
        python = models.python(context.pythonExec, files, dict(context.environment))
    folder = _paths.resolved(df.sparkSession, path)
    with refusals(), _paths.storage_errors(df.sparkSession, f"Cannot read the model {folder}"):
        scored = models.predict(
            rows._jdf,
            folder,
            *named,
            size,
            str(device),
            flag("as_arrays", as_arrays),
            resources,
            on_error == "null",
            key,
            python,
        )
    return DataFrame(scored, df.sparkSession)
