"""Writes the folder of an MLflow model, and logs it."""

import contextlib
import importlib.resources
import inspect
import os
import shutil
import tempfile
import types
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.models import Model
from mlflow.models.utils import _save_example
from mlflow.utils.model_utils import _validate_and_copy_code_paths

from spark_tensor._ipc import _package
from spark_tensor._mlflow import _environment, _signature
from spark_tensor._serving import _address, _inspect, _manifest, _registry
from spark_tensor._serving._manifest import Manifest
from spark_tensor._tensor._errors import TensorError, UnknownOption

_NAME, _CODE, _LOADER = "spark_tensor", "code", "spark_tensor_loader"


@dataclass(frozen=True)
class Flavour:
    """A saved model, with what the user wants stored beside it."""

    model: str | os.PathLike[str]
    input_example: Any
    signature: Any
    pip_requirements: Sequence[str] | str | None
    extra_pip_requirements: Sequence[str] | str | None
    conda_env: Mapping[str, Any] | str | None
    code_paths: Sequence[str] | None

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | os.PathLike):
            raise TensorError(
                f"The model is a {type(self.model).__name__}. Save it with st.save_model, and give "
                "that folder."
            )

    def save(self, path: str | os.PathLike[str], metadata: Mapping[str, Any] | None) -> None:
        """The folder appears whole or not at all."""
        if (target := _address.local_path(path)) is None:
            raise TensorError(
                f"{path} is not on this machine. Give a local folder, or use log_model."
            )
        if target.exists() and (target.is_file() or any(target.iterdir())):
            raise TensorError(f"{target} exists already. Give a new folder, or delete that one.")
        with _address.local_folder(self.model) as (folder, where):
            manifest = _checked(folder, where)
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
                described = Model(metadata=None if metadata is None else dict(metadata))
                self._write(folder, manifest, Path(scratch, "model"), described)
                if target.exists():
                    target.rmdir()
                shutil.move(Path(scratch, "model"), target)

    def log(self, name: str | None, options: Mapping[str, Any]) -> Any:
        options = dict(options)
        path = options.pop("artifact_path", None)
        if name is not None and path is not None:
            raise TensorError("name and artifact_path mean the same. Give only one.")
        name = name or path or "model"
        known = inspect.signature(Model.log).parameters.keys() - {"flavor", "kwargs"}
        if unknown := sorted(options.keys() - known):
            raise UnknownOption(
                f"log_model has no {unknown} under MLflow {mlflow.__version__}. It passes "
                f"{sorted(known)} on to MLflow."
            )
        # MLflow 2 has no names, and MLflow 3 warns of a path.
        options |= (
            {"artifact_path": None, "name": name} if "name" in known else {"artifact_path": name}
        )
        # MLflow 2 would start a run and leave it active, and the next model would overwrite this one.
        needs_run = "name" not in known and not (options.get("run_id") or mlflow.active_run())
        with (
            _address.local_folder(self.model) as (folder, where),
            mlflow.start_run() if needs_run else contextlib.nullcontext(),
        ):
            manifest = _checked(folder, where)

            def save_model(path: str, mlflow_model: Model, **_: Any) -> None:
                self._write(folder, manifest, Path(path), mlflow_model)

            module = types.SimpleNamespace(__name__=f"{_NAME}.mlflow", save_model=save_model)
            # MLflow tries the example by loading the pyfunc, and logging is no consent to run code.
            return Model.log(
                flavor=module, validate_serving_input=not manifest.functions, **options
            )

    def _write(self, saved: Path, manifest: Manifest, folder: Path, described: Model) -> None:
        (folder / _registry.DATA).mkdir(parents=True)
        for name in (_manifest.FILE, *manifest.checksums):
            shutil.copyfile(saved / name, folder / _registry.DATA / name)
        self._write_code(folder)
        _environment.write(
            folder, manifest, self.pip_requirements, self.extra_pip_requirements, self.conda_env
        )
        if self.signature is not False:  # That is how MLflow asks for none.
            described.signature = self.signature or _signature.of(manifest)
        _save_example(described, _with_no_decimals(self.input_example), str(folder))
        mlflow.pyfunc.add_to_model(
            described,
            loader_module=_LOADER,
            data=_registry.DATA,
            code=_CODE,
            conda_env=_environment.CONDA_FILE,
            python_env=_environment.PYTHON_FILE,
            model_config={"device": "cpu"},
        )
        described.add_flavor(
            _NAME,
            data=_registry.DATA,
            spark_tensor_version=importlib.import_module(_NAME).__version__,
            inputs={port.name: port.signature for port in manifest.inputs},
            outputs={port.name: port.signature for port in manifest.outputs},
            functions=[each.name for each in manifest.functions],
        )
        files = (each for each in folder.rglob("*") if each.is_file())
        described.model_size_bytes = sum(each.stat().st_size for each in files)
        described.save(str(folder / _registry.MLMODEL))

    def _write_code(self, folder: Path) -> None:
        (folder / _CODE).mkdir()
        _validate_and_copy_code_paths(self.code_paths, str(folder), _CODE)
        loader = importlib.resources.files(f"{_NAME}._mlflow") / "_loader.py"
        (folder / _CODE / f"{_LOADER}.py").write_bytes(loader.read_bytes())
        _package.write_archive(folder / _CODE / f"{_NAME}.zip")


def _checked(folder: Path, where: str) -> Manifest:
    """Refuses a damaged model now, and not once it has been registered and deployed."""
    manifest = Manifest.read(folder, where)
    for name, sha256 in manifest.checksums.items():
        _inspect.verify_weights(folder / name, sha256)
    if manifest.needs_jvm:
        warnings.warn(
            f"Only a JVM runs {where}. Its pyfunc needs Java 17 and an installed spark-tensor, which "
            "its requirements cannot provide. Save it as ONNX, with no Java mapper, to need neither.",
            stacklevel=4,
        )
    return manifest


def _with_no_decimals(example: Any) -> Any:
    """Gives decimals, as `toPandas` returns them, as the model's numbers. MLflow's JSON has none."""
    if isinstance(example, Decimal):
        return int(example) if example.as_tuple().exponent == 0 else float(example)
    if isinstance(example, list):
        return list(map(_with_no_decimals, example))
    if isinstance(example, dict):
        return {name: _with_no_decimals(each) for name, each in example.items()}
    if isinstance(example, pd.DataFrame):
        example = example.copy()
        for name, column in example.items():
            if any(isinstance(each, Decimal) for each in column):
                example[name] = pd.Series(_with_no_decimals(list(column)), column.index, object)
    return example
