"""Saves a network with its preprocessing. Only a DataFrame or a preprocessor brings PySpark in."""

import os
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from spark_tensor._load import _options
from spark_tensor._models import _addresses, _example, _masks, _networks, _steps
from spark_tensor._models._tracer import ModelTracer
from spark_tensor._preprocess import _targets
from spark_tensor._preprocess._functions import PythonFunction
from spark_tensor._preprocess._pad import Pad
from spark_tensor._preprocess._step import Declared
from spark_tensor._serving import _arguments, _manifest, _weights
from spark_tensor._serving._manifest import Manifest, Port
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._padding import Padding

if TYPE_CHECKING:
    from pyspark.ml import Transformer

    import torch


def save_model(
    path: str | os.PathLike[str],
    module: "torch.nn.Module | str | os.PathLike[str]",
    example: Any,
    *,
    features: Sequence[str],
    outputs: Sequence[str] | None = None,
    preprocessor: "Transformer | None" = None,
    format: Literal["onnx", "torchscript"] = "onnx",
    pad: Mapping[str, float | Padding] | None = None,
    classes: Mapping[str, Sequence[str]] | None = None,
    targets: Mapping[str, str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Saves a network with its preprocessing, for `predict`, `load_model` and the server.

    Args:
        path: A folder that does not exist yet: on a disk, a mounted volume or an object store, or
            in a classic session on any Hadoop file system.
        module: A torch module, or the path of a local ONNX file, whose weights may be in other
            files of its folder.
        example: Raw rows, as a dict of columns, a pandas DataFrame, an Arrow table or a Spark
            DataFrame. The first few give the dtypes and shapes of the inputs.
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
        targets: By output, the column that it predicts, as the `preprocessor` writes it. The model
            then gives a scaled column's output as float64 in the raw unit. For a label, it adds
            the name of the class as `predicted_COLUMN`.
        storage_options: For an object store, as in `open`. Without them, a classic session writes
            with Spark's own credentials where Hadoop has the store's connector.
    """
    is_file = isinstance(module, str | os.PathLike)
    if format not in ("onnx", "torchscript") or (is_file and format != "onnx"):
        raise TensorError(f'The format is "{format}". Use onnx, or for a module torchscript.')
    spark = example.sparkSession if _is_spark_frame(example) else None
    folder = _addresses.resolved(spark, path)
    wanted, names = None if outputs is None else _options.names(outputs), _options.names(features)
    network = (
        _networks.File(os.path.abspath(os.path.expanduser(module)), wanted)
        if isinstance(module, str | os.PathLike)
        else _networks.Module(module, wanted, format)
    )
    rules = _options.rules({"pad": {} if pad is None else pad})
    paddings = {name: rule.padding for name, rule in rules.items() if rule.padding}
    named_masks = [each.mask for each in paddings.values() if isinstance(each.mask, str)]
    fitted, targets = list(_steps.stages_of(preprocessor)), _targets.checked(targets)
    stages, needed = _steps.leading_to(names, fitted, targets.values())
    # A column with a mask's name is looked for, in order to be refused.
    needed = None if needed is None else needed.union(named_masks)
    declared = [each for each in stages if isinstance(each, Declared)]
    if spark is None:
        raw = _example.of(example, needed)
        if len(declared) < len(stages):
            from spark_tensor._models import _spark_example

            _spark_example.require_session_zone(raw)
    else:
        from spark_tensor._models import _spark_example

        named = [*names, *(name for step in declared for name in step.reads)]
        raw = _spark_example.of(example, named, needed)
        _spark_example.require_raw(example, list(raw.columns), declared)
    class_names = _classes(raw.classes, {} if classes is None else classes)
    fitted_steps = [each for each in fitted if isinstance(each, Declared)]
    output_steps = _targets.steps(fitted_steps, class_names, targets)
    steps, prepared = _steps.run(stages, raw)
    call = _masks.call(network, names, paddings, prepared.columns)
    padding = Pad(tuple(call.padded), (), False)
    tracer = ModelTracer(raw, steps, prepared, padding, call.features)
    arguments = list(_network_arguments(tracer.features, padding))
    by_name = call.by_name and len(arguments) == len(call.features)
    with tempfile.TemporaryDirectory(prefix="spark-tensor-") as scratch:
        written = network.write(scratch, arguments, tracer.arguments(), by_name)
        ports, padding = tracer.finish(written.outputs, written.results)
        has_code = any(step.NAME == PythonFunction.NAME for step in steps)
        sums = {name: _weights.checksum(file) for name, file in written.files.items()}
        kind: Literal["ONNX", "TORCHSCRIPT"] = "ONNX" if format == "onnx" else "TORCHSCRIPT"
        manifest = Manifest(
            version=3 if class_names or _manifest.DATA_FILE in sums else 2 if has_code else 1,
            inputs=tracer.inputs,
            steps=(*steps, padding) if padding.columns else tuple(steps),
            features=tracer.features,
            outputs=ports,
            weights=kind,
            block_class="",
            sha256=sums[_manifest.WEIGHTS_FILES[kind]],
            classes=class_names,
            data_sha256=sums.get(_manifest.DATA_FILE, ""),
        ).with_output_steps(output_steps)
        text = Path(scratch, _manifest.FILE)
        text.write_text(manifest.to_json(), "utf-8")
        _addresses.write(spark, {**written.files, _manifest.FILE: text}, folder, storage_options)
    if padding.by_length:
        warnings.warn(
            "This network gets no mask, or padding changes its outputs, so only rows of one "
            "padded length will run together. That is slower; give it a mask, and use that.",
            stacklevel=2,
        )


def _is_spark_frame(example: Any) -> bool:
    """Spark 3.5 has two classes of DataFrame, and neither may be imported to find out."""
    return "pyspark" in sys.modules and hasattr(type(example), "mapInArrow")


def _classes(own: Mapping[str, list[str]], given: Any) -> dict[str, tuple[str, ...]]:
    """Returns the class names by column: the example's own, and those that were given."""
    if not isinstance(given, Mapping) or not all(
        isinstance(names, list | tuple) and all(isinstance(each, str) for each in (column, *names))
        for column, names in given.items()
    ):
        raise TensorError(
            f"classes is {given!r}. Give a dict with a list of names for each column."
        )
    for column, names in given.items():
        if own.get(column, list(names)) != list(names):
            raise TensorError(
                f'The classes given for "{column}" differ from those of the example\'s column. '
                "Give only one of the two."
            )
    return {column: tuple(names) for column, names in sorted({**own, **given}.items()) if names}


def _network_arguments(features: Sequence[Port], pad: Pad) -> Iterator[_networks.Argument]:
    for port in features:
        if _arguments.is_ragged(port, pad):
            for part in ("values", "offsets"):
                yield _networks.Argument(f"{port.name}_{part}", [0])
        else:
            free = [axis for axis, length in enumerate([-1, *port.shape]) if length < 0]
            yield _networks.Argument(port.name, free)
