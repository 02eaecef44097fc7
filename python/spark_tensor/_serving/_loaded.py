"""A saved model in a plain Python process."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from spark_tensor._load import _cores
from spark_tensor._load._closing import Closing
from spark_tensor._preprocess._step import Columns
from spark_tensor._serving import _address, _device_names, _inputs, _parts
from spark_tensor._serving._jvm_scorer import JvmScorer
from spark_tensor._serving._manifest import Manifest, Port
from spark_tensor._serving._scorer import Scorer
from spark_tensor._tensor import _collate
from spark_tensor._tensor._columns import DENSE, Column, Plain, Tensors
from spark_tensor._tensor._errors import BadRows, TensorError

# Larger batches run in parts, which bounds the memory of the steps and the network.
_MAX_ROWS = 256


class Model(Closing):
    """A saved model that `load_model` has loaded, for prediction without Spark.

    Threads may share it. Another process, even a fork, must load its own. `close`, or the end of a
    `with` block, frees its network.
    """

    def __init__(self, manifest: Manifest, scorer: Callable[[Columns], Columns]) -> None:
        self._manifest, self._owner = manifest, os.getpid()
        self._scorer: Callable[[Columns], Columns] | None = scorer
        self.classes: dict[str, list[str]] = {
            column: list(names) for column, names in manifest.classes.items()
        }
        """The class names of each label column. A label is an index into its column's names."""
        self.inputs: dict[str, str] = {port.name: port.signature for port in manifest.inputs}
        """The dtype and shape of a row of each column that `predict` takes."""
        self.outputs: dict[str, str] = {port.name: port.signature for port in manifest.outputs}
        """The dtype and shape of a row of each column that `predict` returns."""

    def predict(self, batch: Any) -> dict[str, Any]:
        """Runs the model's preprocessing and its network on raw rows.

        Args:
            batch: A dict of columns, a pandas DataFrame, an Arrow table, or the bare column of a model
                with one input. Columns that are no inputs are ignored. Python's own numbers take the
                input's dtype, and an array is converted only if no value changes. In a pandas column
                for integers, NaN is a null.

        Returns:
            Each output by name: an array whose first axis is the rows, or a `Ragged` if its length varies.
        """
        if (scorer := self._scorer) is None:
            raise TensorError("This model is closed. Load it again.")
        if os.getpid() != self._owner:
            raise TensorError(
                "This model was loaded before a fork, and belongs to the parent process. "
                "Call load_model in this one."
            )
        columns = _inputs.columns_of(batch, self._manifest.inputs)
        try:
            if isinstance(scorer, JvmScorer):  # It makes its own parts.
                outputs = scorer(columns)
            else:
                outputs = _parts.in_parts(scorer, columns, _MAX_ROWS)
        except BadRows as bad:
            row, failure = min(bad.failures.items())
            raise TensorError(f"Row {row}: {failure}") from failure.__cause__
        return {port.name: _result(outputs[port.name], port) for port in self._manifest.outputs}

    def _finish(self) -> None:
        # A call that is running in this process keeps the network until it ends.
        scorer, self._scorer = self._scorer, None
        if isinstance(scorer, JvmScorer):
            scorer.close()

    def __reduce__(self) -> NoReturn:
        raise TensorError(
            "A loaded model cannot be sent to another process. Call load_model there: in "
            "map_batches, in the constructor of a class. Or use st.predict."
        )

    def __repr__(self) -> str:
        return f"Model({self.inputs} -> {self.outputs})"


def load_model(
    path: str | os.PathLike[str],
    *,
    trust_code: bool = False,
    device: str = "cpu",
    jars: Sequence[str | os.PathLike[str]] = (),
    storage_options: Mapping[str, Any] | None = None,
) -> Model:
    """Loads a saved model into this Python process, with no Spark.

    An ONNX model runs here, with ONNX Runtime. One with DJL's weights, TorchScript or a Java mapper
    starts a JVM, which needs Java 17 and takes its options from the variable `JAVA_OPTS`.

    Args:
        path: The folder that `save_model` wrote: a local path, or an address as `open` takes it.
        trust_code: Whether the model's Python functions may run. They can do anything that you can.
            Without it, a model that has any is refused.
        device: "cpu", "cuda", or one such as "cuda:1". If that GPU cannot be used, loading fails.
        jars: Local jars with any Java classes that the model names.
        storage_options: The settings of an object store, as for `open`.
    """
    gpu = _gpu(str(device))
    with _address.local_folder(path, storage_options) as (folder, where):
        manifest = Manifest.read(folder, where)
        manifest.require_trust(trust_code)
        if manifest.needs_jvm:
            return Model(
                manifest, JvmScorer(folder, trust_code, str(device), list(map(_jar, jars)))
            )
        files, cores = manifest.files_in(folder), _cores.available()
        return Model(
            manifest,
            Scorer(manifest, files, trust_code=trust_code, gpu=gpu, threads=cores, where=where),
        )


def _gpu(device: str) -> int | None:
    kind, number = _device_names.parse(device)
    return (number or 0) if kind == "cuda" else None


def _jar(path: str | os.PathLike[str]) -> Path:
    if (local := _address.local_path(path)) is None:
        raise TensorError(f"{path} is not on this machine. Copy it here, and give that path.")
    return local


def _result(column: Column, port: Port) -> Any:
    if isinstance(column, DENSE) and -1 not in port.shape:
        return column.dense
    if isinstance(column, Plain) and port.spec is None:
        return _collate.objects(column.values())
    rows = column.rows if isinstance(column, Tensors) else column.rows()
    return rows if -1 in port.shape else rows.values.reshape(len(rows), *port.shape)
