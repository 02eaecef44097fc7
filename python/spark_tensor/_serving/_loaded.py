"""A saved model in a plain Python process."""

import json
import os
import re
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._ipc._channel import MessageChannel
from spark_tensor._load._closing import Closing
from spark_tensor._serving import _java, _messages
from spark_tensor._tensor import _arrays, _lists, _ragged, _results
from spark_tensor._tensor._columns import Check, Column, Plain, Tensors
from spark_tensor._tensor._errors import RemoteError, TensorError, in_column
from spark_tensor._tensor._spec import TensorSpec


class Model(Closing):
    """A saved model that `load_model` has loaded, for prediction without Spark.

    Its preprocessing and its network run in a Java process of its own, which ends when the model is
    closed. Use it in a `with` block, or call `close`.
    """

    def __init__(self, options: dict[str, Any]) -> None:
        self._lock, self._owner = threading.Lock(), os.getpid()
        self._process = subprocess.Popen(
            _java.command("PipeServer"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # The functions' workers find the modules that this process does.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # A notebook's stop button is not meant for it.
        )
        self._channel = MessageChannel(self._process.stdout, self._process.stdin)
        self._finish: weakref.finalize[..., Model] = weakref.finalize(
            self, _end, self._process, self._owner
        )
        try:
            self._ask(options, {})
        except BaseException:
            self.close()
            raise
        manifest = json.loads(Path(options["folder"], "manifest.json").read_bytes())
        self._inputs = {port["name"]: port for port in manifest["inputs"]}
        self._shapes = {port["name"]: port["shape"] for port in manifest["outputs"]}
        self._has_code = any(step["step"] == "python" for step in manifest["steps"])
        self.classes: dict[str, list[str]] = manifest.get("classes", {})
        """The class names of each label column. A label is an index into its column's names."""
        self.inputs: dict[str, str] = {port["name"]: signature(port) for port in manifest["inputs"]}
        """The dtype and shape of a row of each column that `predict` takes."""
        self.outputs: dict[str, str] = {
            port["name"]: signature(port) for port in manifest["outputs"]
        }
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
        given = _results.by_name(batch)
        if given is None and len(self._inputs) > 1:
            raise TensorError(
                f"The model takes {self.inputs}. Give a dict or a DataFrame of those."
            )
        given = dict.fromkeys(self._inputs, batch) if given is None else given
        if missing := [name for name in self._inputs if name not in given]:
            why = " A Python function may read any column, so those are all that its example had."
            raise TensorError(
                f"The batch lacks {missing}, and the model takes {self.inputs}.{why * self._has_code}"
            )
        columns = {}
        for name, port in self._inputs.items():
            with in_column(name):
                columns[name] = _column(given[name], port)
        _results.same_length(columns)
        outputs: dict[str, Any] = self._ask({}, columns)
        for name, shape in self._shapes.items():
            rows = outputs[name].rows if shape else outputs[name].rows()
            outputs[name] = rows if -1 in shape else rows.values.reshape(len(rows), *shape)
        return outputs

    def __repr__(self) -> str:
        return f"Model({self.inputs} -> {self.outputs})"

    def _ask(self, header: dict[str, Any], columns: Mapping[str, Column]) -> dict[str, Column]:
        with self._lock:
            if not self._finish.alive or os.getpid() != self._owner:
                raise TensorError("This model is closed, or another process's. Load it again.")
            try:
                _messages.send(self._channel, header, columns)
                reply, outputs = _messages.receive(self._channel)
            except TensorError:  # Nothing has been sent.
                raise
            except BaseException as failure:
                self.close()  # Or the next call would get this one's answer.
                if isinstance(failure, OSError):
                    raise RemoteError(
                        f"The model's JVM has ended with the exit code {self._process.returncode}; see its "
                        "standard error. It needs Java 17 or later."
                    ) from failure
                raise
        if "refusal" in reply:
            raise TensorError(reply["refusal"]) from (
                RemoteError(reply["trace"]) if reply["trace"] else None
            )
        return outputs


def load_model(
    path: str | os.PathLike[str],
    *,
    trust_code: bool = False,
    device: str = "cpu",
    jars: Sequence[str | os.PathLike[str]] = (),
) -> Model:
    """Loads a saved model into this Python process. It needs Java 17, and no Spark.

    The environment variable `JAVA_OPTS` has any options for the model's Java process.

    Args:
        path: The local folder that `save_model` wrote. Copy a remote one to this machine first.
        trust_code: Whether the model's Python functions may run. They can do anything that you can.
            Without it, a model that has any is refused.
        device: "cpu", "cuda", or one such as "cuda:1".
        jars: Local jars with any Java classes that the model names.
    """
    options = {
        "folder": _local(path),
        "device": str(device),
        "jars": [_local(jar) for jar in jars],
    }
    return Model(options | {"python": sys.executable if trust_code is True else None})


def _local(path: str | os.PathLike[str]) -> str:
    """Takes a path literally, with or without "file:", as `save_model` does."""
    text = re.sub(r"^file:(//[^/]*)?(?=/)", "", os.fspath(path))
    if re.match(r"[A-Za-z][\w+.-]*:/", text):
        raise TensorError(f"{text} is not on this machine. Copy it here, and give that path.")
    return os.path.abspath(os.path.expanduser(text))


def signature(port: Mapping[str, Any]) -> str:
    shape = [None if length < 0 else length for length in port["shape"]]
    return _arrays.signature(port["dtype"], shape) if shape else str(port["dtype"])


def _column(value: Any, port: Mapping[str, Any]) -> Column:
    """Converts a column for an input. Python's numbers take its dtype, and others must fit unchanged."""
    if port["dtype"] == "string" and port["shape"] and not isinstance(value, Plain):
        value = [row.tolist() if _arrays.is_array(row) else row for row in value]
    column = _results.column_of(value)
    if port["dtype"] in ("string", "binary"):
        if isinstance(column, Tensors) or column.is_numeric:
            raise TensorError(
                f"It holds numbers, and the model takes {signature(port)}. Convert it."
            )
        return column
    dtype, untyped = (
        _arrays.dtype_of(port["dtype"]),
        isinstance(value, list) and isinstance(column, Plain),
    )
    if isinstance(column, Plain) and not column.is_numeric:
        kind, count = column.array.type, len(column.array)
        if column.array.null_count == count:
            column = Tensors("ragged", _ragged.nulls(count, dtype, len(port["shape"])))
        elif pa.types.is_list(kind) and pa.types.is_null(kind.value_type):
            # Lists that are all empty have no type of their own.
            column = Plain(column.array.cast(pa.list_(pa.int64())))
            untyped = True
        elif pa.types.is_decimal(kind):
            column = Plain(_messages.as_numbers(column.array))
        else:
            raise TensorError(
                f"It holds {kind}, and the model takes {signature(port)}. Convert it."
            )
    if dtype.kind in "iub" and _results.is_pandas(value, "Series") and value.dtype.kind == "f":
        column = Plain(pa.array(value))  # That is how pandas holds integers with a null.
    rows = column.rows if isinstance(column, Tensors) else column.rows()
    if _arrays.holds(dtype, rows.values) or (
        untyped and not np.issubdtype(dtype, np.integer) and dtype != bool
    ):
        rows = rows.astype(dtype)
    shape = [None if length < 0 else length for length in port["shape"]]
    spec = TensorSpec("ragged" if None in shape else "fixed", dtype, shape)
    checked = Check(spec, "the model takes", "The first axis is the rows.")(rows)
    return checked if shape else Plain(_lists.to_lists(checked.rows))


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    """Closes the Java process's input, which ends it and its Python workers."""
    if os.getpid() == owner:
        try:
            process.communicate(timeout=5)
        except (subprocess.TimeoutExpired, OSError, ValueError):
            process.kill()
            process.wait()
