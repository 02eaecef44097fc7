"""Scores a DataFrame in Spark's Python workers, as Java's `Prediction` does in the JVM."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from spark_tensor._models import _example, _prediction_schema
from spark_tensor._models._shipping import ShippedModel
from spark_tensor._serving import _device_names, _parts
from spark_tensor._serving._manifest import Manifest
from spark_tensor._spark import _devices, _fields, _passthrough, _session
from spark_tensor._tensor import _columns, _lists, _ragged, _results
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Column, Plain, Stacked, Tensors
from spark_tensor._tensor._errors import BadRows, TensorError

_LOG = logging.getLogger("spark_tensor")


@dataclass(frozen=True)
class Options:
    """Those of `predict`, checked."""

    features: list[str] | None
    keep: list[str] | None
    batch_size: int
    device: str
    as_arrays: bool
    resources: Any
    trust_code: bool
    null_on_error: bool
    key: str | None


def plan(table: DataFrame, folder: Path, where: str, options: Options) -> DataFrame:
    model = Manifest.read(folder, where)
    if model.needs_jvm:
        raise TensorError(
            f"{where} has DJL or TorchScript weights, or a Java mapper, which need a classic session "
            "with the jar. Predict there, or save it as ONNX with no Java mapper."
        )
    model.require_trust(options.trust_code)
    device = _device_names.parse(options.device)
    inputs = [port.name for port in model.inputs]
    named = inputs if options.features is None else options.features
    if len(named) != len(inputs):
        raise TensorError(
            f"The model's inputs are [{', '.join(map(str, model.inputs))}], and the feature columns "
            f"[{', '.join(named)}]. Give one for each."
        )
    df = _fields.added(table, named)
    loose = _session.loose_names(df)
    sources = {own: _columns.spelled(name, loose) for own, name in zip(inputs, named, strict=True)}
    _prediction_schema.check(df.schema, sources, model)
    keep = table.columns if options.keep is None else options.keep
    kept = [_columns.spelled(name, loose) for name in keep]
    key = _columns.spelled(options.key, loose) if options.key else _passthrough.key_of(df.schema)
    _columns.check_names(kept if key is None else [*kept, key], df.columns)
    for output in model.outputs:
        if output.name in kept:
            raise TensorError(
                f'The column "{output.name}" has the name of one of the model\'s outputs. Rename it, '
                "or leave it out of keep."
            )
    written = StructType([_prediction_schema.field_of(p, options.as_arrays) for p in model.outputs])
    prediction = _Prediction(
        ShippedModel(df.sparkSession, folder, model, where),
        sources,
        device,
        options.trust_code,
        options.null_on_error,
        key,
    )
    return _passthrough.with_columns(
        df,
        [*sources.values(), *([key] if key and options.null_on_error else [])],
        written,
        prediction,
        rows=options.batch_size,
        keep=kept,
        key=key,
        resources=options.resources,
    )


@dataclass(frozen=True)
class _Prediction:
    model: ShippedModel
    sources: dict[str, str]
    device: _device_names.Device
    trust_code: bool
    null_on_error: bool
    key: str | None

    def __call__(self, batch: dict[str, Column]) -> dict[str, Column]:
        task = TaskContext.get()
        scorer = self.model.scorer(self.trust_code, self._gpu(), task.cpus() if task else 0)
        raw = {name: batch[column] for name, column in self.sources.items()}
        count = _results.same_length(raw)
        good = np.arange(count)
        if scorer.manifest.embedding is not None:  # A null text is no failure.
            good = np.flatnonzero(_example.present(*raw.values()))
        while True:
            try:
                outputs = scorer(raw if len(good) == count else _parts.take(raw, good))
                break
            except BadRows as bad:
                if not self.null_on_error:
                    raise
                named = batch[self.key] if self.key else None
                keys = named.array.take(good) if isinstance(named, Plain) else None
                first = _passthrough.named(bad, self.key, keys)
                _LOG.warning("%d rows get null outputs. The first: %s", len(bad.failures), first)
                good = np.delete(good, list(bad.failures))
        for port in scorer.manifest.outputs:
            column = outputs[port.name]
            if isinstance(column, Stacked) and _prediction_schema.is_plain(port):
                column = Plain(_lists.flat(column.dense.reshape(-1)))
            outputs[port.name] = column if len(good) == count else _spread(column, good, count)
        return outputs

    def _gpu(self) -> int | None:
        kind, number = self.device
        if number is not None or kind == "cpu":
            return number
        own = _devices.task_gpu()
        return 0 if own is None and kind == "cuda" else own


def _spread(column: Column, rows: Array, count: int) -> Column:
    """Puts the values at these rows, and nulls at all others."""
    places = np.full(count, len(rows))
    places[rows] = np.arange(len(rows))
    if isinstance(column, Plain):
        return Plain(column.array.take(pa.array(places, mask=places == len(rows))))
    null = _ragged.nulls(1, column.rows.dtype, column.rows.shapes.shape[1])
    return Tensors(column.kind, _ragged.joined([column.rows, null])[places], column.shape)
