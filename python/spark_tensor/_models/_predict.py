"""Batch prediction."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pyspark.sql import DataFrame

from spark_tensor import _jar
from spark_tensor._load import _options
from spark_tensor._models import _addresses, _prediction
from spark_tensor._serving._manifest import Manifest
from spark_tensor._spark import _paths, _session, _writer
from spark_tensor._tensor._errors import TensorError, refusals
from spark_tensor._tensor._numbers import at_least, flag

if TYPE_CHECKING:
    from pyspark.ml import Transformer

_ONNX_ENGINE = "ai/djl/onnxruntime/engine/OrtEngine.class"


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
    storage_options: Mapping[str, Any] | None = None,
) -> DataFrame:
    """Scores the raw rows of a DataFrame with a saved model, in Spark's executors.

    It runs in their JVMs if the session is a classic one with the jar and the model's engine, as from
    `configure(builder, engines="onnx")`. Otherwise it runs in their Python, with ONNX Runtime.

    Args:
        df: Raw rows. Those that have been through the model's own preprocessing are refused.
        path: The model's folder, anywhere that `save_model` writes.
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
        storage_options: For a model in an object store, as in `save_model`.

    Returns:
        The kept columns and the outputs. An output with one value for each row is a plain column.
    """
    if on_error not in ("raise", "null"):
        raise TensorError(f'on_error is {on_error!r}. Use "raise" or "null", and filter nulls out.')
    options = _prediction.Options(
        features=None if features is None else _options.names(features),
        keep=None if keep is None else _options.names(keep),
        batch_size=at_least("batch_size", batch_size, 1),
        device=str(device),
        as_arrays=flag("as_arrays", as_arrays),
        resources=resources,
        trust_code=flag("trust_code", trust_code),
        null_on_error=on_error == "null",
        key=key,
    )
    spark, rows = df.sparkSession, df if preprocessor is None else preprocessor.transform(df)
    rows = _writer.adopted(rows)
    address, in_jvm = _addresses.resolved(spark, path), _session.in_jvm(spark)
    has_engine = in_jvm and _jar.driver_loader(spark).getResource(_ONNX_ENGINE) is not None
    if has_engine and _addresses.is_for_hadoop(spark, address, storage_options):
        if (scored := _in_jvm(rows, address, options)) is not None:
            return scored
        has_engine = False
    with _addresses.local_folder(spark, address, storage_options) as (folder, where):
        if has_engine or (in_jvm and Manifest.read(folder, where).needs_jvm):
            if (scored := _in_jvm(rows, f"file:{folder}", options)) is not None:
                return scored
            if Manifest.read(folder, where).needs_jvm:
                raise TensorError(
                    f"Only a JVM runs {where}, and this one cannot tokenize. Start Spark with "
                    "--packages ai.djl.huggingface:tokenizers:0.36.0."
                )
        return _prediction.plan(rows, folder, where, options)


def _in_jvm(df: DataFrame, folder: str, options: _prediction.Options) -> DataFrame | None:
    """Plans with Java's Predictor, which takes its own copy of the model.

    Returns None for a model that tokenizes, if the JVM lacks the library for that.
    """
    spark, context = df.sparkSession, df.sparkSession.sparkContext
    models, resources, python = _session.bridge(spark, "predict").models(), options.resources, None
    if resources is not None:
        # Java needs its own ResourceProfile object, which may not have been made yet.
        resources = context.emptyRDD().withResources(resources)._jrdd.getResourceProfile()
    if options.trust_code:
        # As Spark starts its own workers.
        files = ["", *(context._python_includes or ())]
        python = models.python(context.pythonExec, files, dict(context.environment))
    with refusals(), _paths.storage_errors(spark, f"Cannot read the model {folder}"):
        scored = models.predict(
            df._jdf,
            folder,
            options.features,
            options.keep,
            options.batch_size,
            options.device,
            options.as_arrays,
            resources,
            options.null_on_error,
            options.key,
            python,
        )
    return None if scored is None else DataFrame(scored, spark)
