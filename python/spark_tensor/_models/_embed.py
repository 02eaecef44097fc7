"""`embed`: a column of texts to vectors, by a saved model and `predict`."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame

from spark_tensor._models import _embedders, _predict
from spark_tensor._preprocess import _tokenize
from spark_tensor._serving import _manifest
from spark_tensor._serving._manifest import Manifest
from spark_tensor._spark import _fields, _session, _step_schemas, _writer
from spark_tensor._tensor import _columns
from spark_tensor._tensor._errors import TensorError


def embed(
    df: DataFrame,
    column: str,
    model: Any,
    *,
    output: str = "embedding",
    prompt_name: str | None = None,
    prompt: str | None = None,
    max_length: int | None = None,
    batch_size: int = 1024,
    device: str = "auto",
    as_arrays: bool = False,
    resources: Any = None,
    storage_options: Mapping[str, Any] | None = None,
) -> DataFrame:
    """Adds the embedding of each text, as a float32 tensor. A null stays null.

    The vectors are those of `SentenceTransformer.encode`, with the model's own pooling,
    normalization, default prompt and length limit. The driver exports the model once, and keeps that
    for later calls. Executors run it as `predict` does, with no network.

    Args:
        df: The rows, which may be a stream.
        column: The strings.
        model: A name on the Hugging Face Hub, a model's folder on the driver, what `save_embedder`
            wrote, or a `SentenceTransformer`, which is exported at each call.
        output: The name of the new column.
        prompt_name: Which of the model's prompts goes before each text, such as "query".
        prompt: A text to put there, in place of a named one.
        max_length: Truncates a text to this many tokens, in place of the model's own higher limit.
        batch_size: How many rows are sorted by length together. The network runs fewer at a time.
        device: "cpu", "cuda", or one such as "cuda:1". "auto" is the task's GPU, or else the CPU.
        as_arrays: Whether the column is an `array<float>`, and not a tensor.
        resources: A `ResourceProfile` with what the tasks need, such as a GPU.
        storage_options: For a saved model in an object store, as in `save_model`.
    """
    if not isinstance(column, str) or not isinstance(output, str):
        raise TensorError(f"column is {column!r}, and output {output!r}. Give one name for each.")
    options, df = _embedders.Options.of(prompt_name, prompt, max_length), _writer.adopted(df)
    # An export takes seconds, so the columns are checked first.
    wider = _fields.added(df, [column])
    loose = _session.loose_names(wider)
    source = _columns.spelled(column, loose)
    _columns.check_names([source], wider.columns)
    _tokenize.require_text(source, _step_schemas.type_of(wider.schema[source]))
    if (taken := _columns.spelled(output, loose)) in wider.columns:
        raise TensorError(f'There is a column "{taken}" already. Drop it, or give another output.')
    with (
        _embedders.local_folder(df.sparkSession, model, storage_options) as (folder, where),
        tempfile.TemporaryDirectory(prefix="spark-tensor-") as scratch,
    ):
        manifest = options.applied(Manifest.read(folder, where), where)
        manifest = replace(manifest, outputs=(replace(manifest.outputs[0], name=output),))
        # predict takes its own copy, so the lazy result needs neither folder.
        Path(scratch, _manifest.FILE).write_text(manifest.to_json(), "utf-8")
        for name, file in manifest.files_in(folder).items():
            if not file.is_file():
                raise _manifest.missing(where, name)
            Path(scratch, name).symlink_to(file)
        return _predict.predict(
            df,
            f"file:{scratch}",
            features=[column],
            batch_size=batch_size,
            device=device,
            as_arrays=as_arrays,
            resources=resources,
        )
