"""Finds a saved model in an MLflow model's folder, in a run or in the registry.

Nothing else in that folder is read or imported, so it cannot run code or grant trust.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spark_tensor._serving import _manifest
from spark_tensor._tensor._errors import TensorError

MLMODEL = "MLmodel"
# The subfolder of an MLflow model that is the saved model.
DATA = "data"


def is_uri(address: str) -> bool:
    return address.startswith(("models:/", "runs:/"))


def name_of(uri: str) -> str:
    """Returns a registered model's name, or the last part of a run's path."""
    parts = re.sub(r"^\w+:(//[^/]*)?", "", uri).strip("/").split("/")
    return parts[0].rsplit("@", 1)[0] if uri.startswith("models:") else parts[-1]


def library() -> Any:
    try:
        import mlflow
    except ModuleNotFoundError as failure:
        if failure.name != "mlflow":
            raise
        raise TensorError(
            "This needs MLflow, which is not installed. Run pip install mlflow, or mlflow-skinny."
        ) from failure
    return mlflow


@contextlib.contextmanager
def downloaded(uri: str) -> Iterator[Path]:
    """Gives a copy that lasts for the block. All of it is one version, even if an alias moves."""
    mlflow = library()
    with tempfile.TemporaryDirectory(prefix="spark-tensor-") as folder:
        try:
            found = mlflow.artifacts.download_artifacts(uri, dst_path=folder)
        except (mlflow.MlflowException, OSError) as failure:
            raise TensorError(
                f"MLflow cannot fetch {uri}: {str(failure).rstrip('.')}. Check that address, and "
                "MLflow's tracking and registry URIs."
            ) from failure
        yield saved_model_in(Path(found), uri)


def saved_model_in(folder: Path, where: str) -> Path:
    """Returns any folder that is no MLflow model as it is."""
    # Unlike Path.is_file, this leaves a folder that cannot be read to the manifest's reader.
    if not os.path.isfile(folder / MLMODEL):
        return folder
    if not os.path.isfile(folder / DATA / _manifest.FILE):
        raise other_flavour(where)
    return folder / DATA


def other_flavour(where: str) -> TensorError:
    return TensorError(
        f"{where} is an MLflow model, but not of the flavour spark_tensor. Load it with "
        "mlflow.pyfunc, or save its network with st.save_model and log that with spark_tensor.mlflow."
    )
