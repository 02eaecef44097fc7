"""Saves a network with its preprocessing."""

import contextlib
import json
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
from pyspark.ml import PipelineModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_tensor import ml
from spark_tensor._load import _options
from spark_tensor._models import _masks, _networks
from spark_tensor._serving import _code, _types
from spark_tensor._spark import _frames, _paths, _reader, _session, _writer
from spark_tensor._tensor import _cells
from spark_tensor._tensor._errors import TensorError, refusals
from spark_tensor._tensor._padding import Padding
from spark_tensor.types import TensorSpec

if TYPE_CHECKING:
    from pyspark.ml import Transformer

    import torch

_EXAMPLE_ROWS = 4
_CLASSES = "sparktensor.classes"


def save_model(
    path: str | os.PathLike[str],
    module: "torch.nn.Module | str | os.PathLike[str]",
    example: DataFrame,
    *,
    features: Sequence[str],
    outputs: Sequence[str] | None = None,
    preprocessor: "Transformer | None" = None,
    format: Literal["onnx", "torchscript"] = "onnx",
    pad: Mapping[str, float | Padding] | None = None,
    classes: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Saves a network with its preprocessing, for `predict`, `load_model` and the server.

    Args:
        path: A folder that does not exist yet, on any Hadoop file system.
        module: A torch module, or the path of a local ONNX file. A file is run once, so the session
            needs the ONNX engine.
        example: Raw rows. The first few give the dtypes and shapes of the inputs.
        features: The columns that the network takes after the `preprocessor`. They go by name if
            its arguments have those names, and else in order. A ragged one is two arguments: its
            flat values, and its int64 offsets.
        outputs: Names for the network's results, in order. Names that are keys of a dict that it
            returns pick from that. The default is the dict's keys, an ONNX file's own names,
            "output", or for a tuple "output_0" and so on.
        preprocessor: A fitted stage of `spark_tensor.ml`, or a `PipelineModel` of those. Only the
            steps that lead to the features are saved.
        format: How a module is exported. "torchscript" needs a torch that has `torch.jit.trace`.
        pad: The fill value or `Padding` of each feature whose rows differ in length, as for a
            loader. The model pads each batch, and gives the network a mask if it takes one.
        classes: Class names by label column. Those of the example's columns are kept anyway.
    """
    is_file = isinstance(module, str | os.PathLike)
    if format not in ("onnx", "torchscript") or (is_file and format != "onnx"):
        raise TensorError(f'The format is "{format}". Use onnx, or for a module torchscript.')
    instead = "A local one will do, with a few rows from st.from_numpy as the example"
    spark = example.sparkSession
    models = _session.bridge(spark, "save_model", instead).models()
    folder = _paths.resolved(spark, path)
    wanted, names = None if outputs is None else _options.names(outputs), _options.names(features)
    class_names = _classes(example, {} if classes is None else classes)
    network = (
        _networks.File(os.path.abspath(os.path.expanduser(module)), wanted)
        if isinstance(module, str | os.PathLike)
        else _networks.Module(module, wanted, format)
    )
    stages = [
        s if isinstance(s, ml.BatchMapper) else ml.chain(s)._chain() for s in _flat(preprocessor)
    ]
    declared = [step for each in stages if isinstance(each, list) for step in each]
    with refusals():
        example = _session.verified(example)
        rows = _first_rows(DataFrame(models.withFields(declared, example._jdf, names), spark))
    paddings = {
        name: rule.padding
        for name, rule in _options.rules({"pad": pad or {}}).items()
        if rule.padding
    }
    with refusals(), tempfile.TemporaryDirectory() as scratch:
        steps, columns = _steps(models, stages, rows)
        call = _masks.call(network, names, paddings, columns)
        python = models.python(sys.executable, _code.installed_path(), {})
        saver = models.saving(steps, json.dumps(call.padded), rows._jdf, call.features, python)
        with contextlib.closing(saver):
            trials = [list(map(_cells.decode, each)) for each in saver.arguments()]
            arguments = list(_arguments(json.loads(saver.features()), call))
            file, named, results = network.write(
                scratch, arguments, trials, call.by_name and len(arguments) == len(call.features)
            )
            cells = [[bytearray(_cells.encode(a)) for a in each] for each in results or ()] or None
            with _paths.storage_errors(spark, f"Cannot write the model {folder}"):
                by_length = saver.save(format, file, named, class_names, cells, folder)
            if by_length:
                warnings.warn(
                    "This network gets no mask, or padding changes its outputs, so only rows of one "
                    "padded length will run together. That is slower; give it a mask, and use that.",
                    stacklevel=2,
                )


def _classes(example: DataFrame, given: Any) -> dict[str, list[str]]:
    """Returns the class names by column: the example's own, and those that were given."""
    if not isinstance(given, Mapping) or not all(
        isinstance(names, list | tuple) and all(isinstance(each, str) for each in (column, *names))
        for column, names in given.items()
    ):
        raise TensorError(
            f"classes is {given!r}. Give a dict with a list of names for each column."
        )
    found = {field.name: list(field.metadata.get(_CLASSES, ())) for field in example.schema}
    for column, names in given.items():
        if found.get(column) and found[column] != list(names):
            raise TensorError(
                f'The classes given for "{column}" differ from those of the example\'s column. '
                "Give only one of the two."
            )
        found[column] = list(names)
    return {column: names for column, names in found.items() if names}


def _flat(stage: "Transformer | None") -> "list[Transformer]":
    if isinstance(stage, PipelineModel):
        return [own for each in stage.stages for own in _flat(each)]
    return [] if stage is None else [stage]


def _steps(models: Any, stages: list[Any], rows: DataFrame) -> tuple[list[str], list[str]]:
    """Returns the stored steps, and the columns after them. A function is stored with its types."""
    steps: list[str] = []
    for stage in stages:
        if isinstance(stage, list):
            steps += stage
            rows = DataFrame(models.transformAvailable(stage, rows._jdf), rows.sparkSession)
            continue
        stored = _code.stored(stage._function(), stage._format()) | {"takes": _types_of(rows)}
        rows = stage.transform(rows)
        stored |= {"gives": _types_of(rows), "step": "python", "format": stage._format()}
        steps.append(json.dumps({"version": 1, "steps": [stored]}))
    return steps, rows.columns


def _types_of(df: DataFrame) -> str:
    zone, types = df.sparkSession.conf.get("spark.sql.session.timeZone"), {}
    for field in df.schema:
        kind = TensorSpec.of(field) or (
            pa.list_(pa.float64())
            if _reader.is_vector(field)
            else _writer.arrow_type(field.dataType)
        )
        types[field.name] = pa.timestamp("us", zone) if getattr(kind, "tz", None) else kind
    return _types.written(types)


def _arguments(features: list[dict[str, Any]], call: _masks.Call) -> Iterator[_networks.Argument]:
    padded = {each[part] for each in call.padded for part in ("column", "mask")}
    for port in features:
        name, free = port["name"], [axis for axis, n in enumerate([-1, *port["shape"]]) if n < 0]
        if len(free) == 1 or name in padded:
            yield _networks.Argument(name, free)
        else:
            yield from (_networks.Argument(f"{name}_{part}", [0]) for part in ("values", "offsets"))


def _first_rows(example: DataFrame) -> DataFrame:
    """Returns a few rows, with a value for each column that has one."""
    rows = example.limit(_EXAMPLE_ROWS)
    columns = [sql.col(_frames.reference(name)) for name in example.columns]
    for column, values in zip(
        columns, rows.select(*map(sql.count, columns)).collect()[0], strict=True
    ):
        if not values:
            rows = rows.union(example.where(column.isNotNull()).limit(1))
    return rows
