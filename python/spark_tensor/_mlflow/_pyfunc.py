"""A saved model behind MLflow's pyfunc interface."""

import base64
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import INVALID_PARAMETER_VALUE, MlflowException

from spark_tensor._mlflow import _signature
from spark_tensor._serving import _loaded
from spark_tensor._serving._manifest import Manifest, Port
from spark_tensor._tensor import _arrays, _cells
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._ragged import Ragged

# Trust comes from the loading process alone. A `model_config` will not do, since the artifact has its
# defaults.
_TRUST = "SPARK_TENSOR_TRUST_CODE"
_EXACT_FLOATS = 2**53


class PyfuncTensorError(TensorError, MlflowException):  # type: ignore[misc]
    """MLflow's server tells its client the message of no other kind of error."""

    def __init__(self, message: str) -> None:
        MlflowException.__init__(self, message, INVALID_PARAMETER_VALUE)


class Pyfunc:
    """What `mlflow.pyfunc.load_model` wraps."""

    def __init__(self, path: str, device: str) -> None:
        manifest = Manifest.read(Path(path), path)
        trusted = os.environ.get(_TRUST, "").lower() in ("true", "1")
        if manifest.functions and not trusted:
            raise TensorError(
                f"This model has Python code, [{', '.join(each.name for each in manifest.functions)}], "
                "which can do anything that you can. If you trust where it came from, set the variable "
                f"{_TRUST}=true in the process that loads it, or in the extra_env of spark_udf."
            )
        self._inputs, self._outputs = manifest.inputs, manifest.outputs
        self._model = _loaded.load_model(path, trust_code=trusted, device=device)

    def get_raw_model(self) -> _loaded.Model:
        return self._model

    def predict(self, data: Any, params: Any = None) -> Any:
        """Returns the array of a lone output of one shape, and else a DataFrame of the outputs."""
        try:
            return self._predict(data)
        except TensorError as refusal:
            raise PyfuncTensorError(str(refusal)) from refusal.__cause__

    def _predict(self, data: Any) -> Any:
        is_frame = isinstance(data, pd.DataFrame)
        # Only under a signature of the user's own does MLflow pass anything else on.
        given = self._model.predict(self._columns(data) if is_frame else data)
        results = {}
        for port in self._outputs:
            with in_column(port.name):
                results[port.name] = _widened(given[port.name], port)
        if _signature.is_bare(self._outputs):
            return results[self._outputs[0].name]
        return pd.DataFrame(
            {port.name: _series(results[port.name], port) for port in self._outputs}
        )

    def _columns(self, frame: Any) -> dict[str, Any]:
        ports = [port for port in self._inputs if port.name in frame]
        cells = {port.name: _cells_of(frame[port.name]) for port in ports}
        # MLflow makes one row of a dict in which all lists hold only strings.
        if len(frame) == 1 and all(
            not port.shape and isinstance(cells[port.name][0], list) for port in ports
        ):
            cells = {name: rows[0] for name, rows in cells.items()}
        columns = {}
        for port in ports:
            with in_column(port.name):
                columns[port.name] = [_value(each, port) for each in cells[port.name]]
        return columns


def _cells_of(series: Any) -> list[Any]:
    """A NaN is a null, since MLflow and pandas have made NaN of the nulls in JSON and in Spark."""
    return [None if null else each for each, null in zip(series, series.isna(), strict=True)]


def _value(cell: Any, port: Port) -> Any:
    """Undoes what JSON, pandas and Spark do to a value. The model then checks its type and its shape."""
    if isinstance(cell, float):
        if "int" in port.dtype and abs(cell) >= _EXACT_FLOATS:
            raise TensorError(
                "It has come as floats, as integers beside a null do, and one is too large to be "
                "exact. Send the rows with nulls apart, or use pandas' dtype Int64."
            )
    elif isinstance(cell, str) and port.dtype == "binary":
        try:
            return base64.b64decode("".join(cell.split()), validate=True)
        except ValueError as failure:
            raise TensorError(
                "It holds text that is not base64, and the model takes bytes. Encode each file."
            ) from failure
    elif isinstance(cell, bytes | bytearray):
        # Without its type, Spark gives a tensor as its stored bytes.
        return bytes(cell) if port.spec is None else _cells.decode(bytes(cell))
    elif isinstance(cell, np.generic) and not port.shape:
        return cell.item()
    elif isinstance(cell, np.ndarray) and cell.dtype == object and port.spec is not None:
        return _stacked(cell)
    return cell


def _stacked(rows: Any) -> Any:
    """Makes one array of a nested array of Spark's, which comes as arrays of arrays."""
    if not isinstance(rows, np.ndarray) or rows.dtype != object:
        return rows
    parts = [_stacked(each) for each in rows]
    if not all(isinstance(each, np.ndarray) for each in parts):
        raise TensorError("A row has a null or an object among its numbers. Give only numbers.")
    if len(shapes := {each.shape for each in parts}) > 1:
        raise TensorError(
            f"A row has parts of the shapes {sorted(shapes)}. Give them all one shape."
        )
    return np.stack(parts) if parts else rows


def _widened(values: Any, port: Port) -> Any:
    """Gives an output the dtype that the signature has for it."""
    if port.spec is None:
        return values
    dtype = _signature.element_type(port).to_numpy()
    numbers = values.values if isinstance(values, Ragged) else values
    if port.dtype == "uint64" and not _arrays.holds(dtype, numbers):
        raise TensorError("A value is too large for MLflow's long. Predict with st.load_model.")
    return values if numbers.dtype == dtype else values.astype(dtype)


def _series(values: Any, port: Port) -> Any:
    if not port.shape:
        return pd.Series(values, dtype=values.dtype)
    rows = np.empty(len(values), object)
    for at, row in enumerate(values):
        rows[at] = row
    return pd.Series(rows)
