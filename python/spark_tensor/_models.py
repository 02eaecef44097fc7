"""Saves torch modules with their preprocessing, and scores DataFrames with saved models."""

import copy
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType

from spark_tensor._load import _options
from spark_tensor._spark import _frames, _session
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._errors import TensorError, refusals
from spark_tensor._tensor._numbers import at_least
from spark_tensor._tensor._ragged import Ragged

if TYPE_CHECKING:
    from pyspark.ml import Transformer

    import torch

_EXAMPLE_ROWS = 4

# The newest that DJL's ONNX Runtime and torch's exporter both have in full.
_OPSET = 18


def save_model(
    path: str | os.PathLike[str],
    module: "torch.nn.Module",
    example: DataFrame,
    *,
    features: Sequence[str],
    outputs: Sequence[str] | None = None,
    preprocessor: "Transformer | None" = None,
    format: Literal["onnx", "torchscript"] = "onnx",
) -> None:
    """Writes a new folder with the network, its preprocessing and its signature.

    `example` has raw rows, of which the first few give the signature. `features` are the columns
    that the module takes after the `preprocessor`, in its order; a ragged one is two arguments, its
    values and offsets. `outputs` name what it returns: by default a dict's keys, or "output". Names
    that are keys of that dict pick from it.
    """
    import torch
    from spark_tensor import ml

    if format not in ("onnx", "torchscript"):
        raise TensorError(f'The format is "{format}". Use onnx or torchscript.')
    trace: Any = getattr(torch.jit, "trace", None)
    if format == "torchscript" and trace is None:
        raise TensorError(f"torch {torch.__version__} no longer writes TorchScript. Use onnx.")
    steps = [] if preprocessor is None else ml.chain(preprocessor)._chain()
    instead = "A local one will do, with a few rows from st.from_numpy as the example"
    models = _session.bridge(example.sparkSession, "save_model", instead).models()
    names = _options.names(features)
    rows = _first_rows(
        DataFrame(models.withFields(steps, example._jdf, names), example.sparkSession)
    )
    with refusals():
        draft = models.draft(steps, rows._jdf, names)
        prepared = DataFrame(models.prepared(draft, rows._jdf), example.sparkSession)
    # A null row says nothing of the network's arguments.
    for name in names:
        prepared = prepared.where(sql.col(_frames.reference(name)).isNotNull())
    arguments: list[torch.Tensor] = []
    for name in names:
        column = _feature(prepared, name)
        # An exporter takes a length of 1 for a constant.
        column = column[[0, 0]] if len(column) == 1 else column
        arguments += map(
            torch.as_tensor,
            (column.values, column.offsets) if isinstance(column, Ragged) else [column],
        )
        count = len(column)

    class Flat(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.inner = copy.deepcopy(module).cpu()

        def forward(self, *given: torch.Tensor) -> tuple[torch.Tensor, ...]:
            return tuple(_named(self.inner(*given), wanted).values())

    wanted = None if outputs is None else _options.names(outputs)
    flat = Flat().eval()
    with torch.no_grad():
        results = _named(flat.inner(*arguments), wanted)
    ports = _ports(results, list(results) if wanted is None else wanted, count)
    with tempfile.TemporaryDirectory() as scratch, refusals():
        file = os.path.join(scratch, "weights")
        if format == "onnx":
            varying = tuple({0: torch.export.Dim.DYNAMIC} for _ in arguments)
            torch.onnx.export(
                flat,
                tuple(arguments),
                file,
                dynamo=True,
                dynamic_shapes=(varying,),
                opset_version=_OPSET,
                external_data=False,
                verbose=False,
            )
            # Past that size, torch puts the weights in a second file, whatever it was told.
            if len(os.listdir(scratch)) > 1:
                raise TensorError(
                    "The weights are over the 1.5 GiB that torch exports in one ONNX file. "
                    "Save the module in half precision, or call it in map_batches."
                )
        else:
            trace(flat, tuple(arguments)).save(file)
        models.save(draft, rows._jdf, json.dumps(ports), format, file, os.fspath(path))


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


def _feature(prepared: DataFrame, name: str) -> Any:
    alone = prepared.select(_frames.reference(name))
    if isinstance(alone.schema[0].dataType, ArrayType):
        lengths = alone.select(sql.size(_frames.reference(name))).distinct().count()
        if lengths > 1:
            raise TensorError(
                f'The arrays in column "{name}" differ in length. In the example, make it ragged '
                "with st.functions.tensor_as_ragged(st.functions.tensor(column))."
            )
    columns = _frames.to_numpy(alone)
    return columns[name] if isinstance(columns, dict) else columns


def _named(result: Any, wanted: list[str] | None) -> dict[str, Any]:
    if isinstance(result, Mapping):
        if not wanted or result.keys().isdisjoint(wanted):
            return dict(result)
        if not result.keys() >= set(wanted):
            raise TensorError(
                f"The module returns {list(result)}, and the outputs are named {wanted}. "
                "Name only its keys, or give all of them new names."
            )
        return {name: result[name] for name in wanted}
    if isinstance(result, tuple | list):
        return {f"output_{i}": each for i, each in enumerate(result)}
    return {"output": result}


def _ports(results: dict[str, Any], names: list[str], rows: int) -> list[dict[str, Any]]:
    shapes = {name: tuple(getattr(each, "shape", ())) for name, each in results.items()}
    if len(names) != len(results) or any(shape[:1] != (rows,) for shape in shapes.values()):
        raise TensorError(
            f"For {rows} rows, the module gives {shapes}, and the outputs are named {names}. "
            "Name each, and return only tensors whose first axis is the rows."
        )
    return [
        {"name": name, "dtype": _arrays.dtype_of(each.dtype).name, "shape": each.shape[1:]}
        for name, each in zip(names, results.values(), strict=True)
    ]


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
) -> DataFrame:
    """Returns the `keep` columns, by default all, and a saved model's outputs. It runs in the JVM.

    `features` are the columns for the model's inputs, if their names differ. A `preprocessor` that
    could not be saved with the model, such as one with a Python function, is applied first.
    `resources` is a ResourceProfile for the prediction's stage.
    """
    instead = "To predict here, give st.map_batches a class that loads the network"
    models = _session.bridge(df.sparkSession, "predict", instead).models()
    rows = df if preprocessor is None else preprocessor.transform(df)
    named = [None if each is None else _options.names(each) for each in (features, keep)]
    size = at_least("batch_size", batch_size, 1)
    if resources is not None:
        # The JVM's profile, which a builder may not have made yet.
        resources = (
            df.sparkSession.sparkContext.emptyRDD()
            .withResources(resources)
            ._jrdd.getResourceProfile()
        )
    with refusals():
        scored = models.predict(
            rows._jdf, os.fspath(path), *named, size, str(device), bool(as_arrays), resources
        )
    return DataFrame(scored, df.sparkSession)
