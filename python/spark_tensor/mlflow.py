"""The MLflow flavour of saved models. It needs `mlflow` or `mlflow-skinny`, 2.21 or later.

Such a model is also a pyfunc, for `mlflow.pyfunc.load_model`, `spark_udf` and `mlflow models serve`.
Those run its stored functions only where the variable `SPARK_TENSOR_TRUST_CODE` is `true`.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from spark_tensor._serving import _loaded, _registry
from spark_tensor._serving._loaded import Model


def save_model(
    model: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    input_example: Any = None,
    signature: Any = None,
    pip_requirements: Sequence[str] | str | None = None,
    extra_pip_requirements: Sequence[str] | str | None = None,
    conda_env: Mapping[str, Any] | str | None = None,
    code_paths: Sequence[str] | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Writes a saved model as an MLflow model. None of its code runs.

    Args:
        model: The folder that `spark_tensor.save_model` wrote, at any address that `load_model` takes.
        path: A local folder that is new or empty.
        input_example: A few raw rows, best as a pandas DataFrame, which MLflow shows with the model.
        signature: A `ModelSignature` in place of the one that is made from the model. MLflow converts
            each input to the type that it has there.
        pip_requirements: Requirements, or a file of them, in place of those that the model needs.
        extra_pip_requirements: Requirements, or a file of them, beside those that the model needs.
        conda_env: A Conda environment, or its file, in place of both.
        code_paths: Local modules and packages that MLflow stores, and puts on a pyfunc's path.
        metadata: Anything of yours to keep in the file `MLmodel`.
    """
    _registry.library()
    from spark_tensor._mlflow import _flavour

    flavour = _flavour.Flavour(
        model,
        input_example=input_example,
        signature=signature,
        pip_requirements=pip_requirements,
        extra_pip_requirements=extra_pip_requirements,
        conda_env=conda_env,
        code_paths=code_paths,
    )
    flavour.save(path, metadata)


def log_model(
    model: str | os.PathLike[str],
    name: str | None = None,
    *,
    registered_model_name: str | None = None,
    input_example: Any = None,
    signature: Any = None,
    pip_requirements: Sequence[str] | str | None = None,
    extra_pip_requirements: Sequence[str] | str | None = None,
    conda_env: Mapping[str, Any] | str | None = None,
    code_paths: Sequence[str] | None = None,
    metadata: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Logs a saved model to MLflow, in the active run if there is one. None of its code runs.

    Args:
        model: The folder that `spark_tensor.save_model` wrote, at any address that `load_model` takes.
        name: Its name in the run, by default "model". MLflow 2's `artifact_path` means the same.
        registered_model_name: Registers it as the next version of the model with this name.
        input_example: As for `save_model`. MLflow tries it, unless the model has stored functions.
        signature: As for `save_model`.
        pip_requirements: As for `save_model`.
        extra_pip_requirements: As for `save_model`.
        conda_env: As for `save_model`.
        code_paths: As for `save_model`.
        metadata: As for `save_model`.
        **options: Other arguments of `mlflow.models.Model.log`, such as `await_registration_for` and
            `run_id`, and in MLflow 3 `params`, `tags`, `model_type`, `step` and `model_id`.

    Returns:
        MLflow's `ModelInfo`, which has the `model_uri` and any `registered_model_version`.
    """
    _registry.library()
    from spark_tensor._mlflow import _flavour

    flavour = _flavour.Flavour(
        model,
        input_example=input_example,
        signature=signature,
        pip_requirements=pip_requirements,
        extra_pip_requirements=extra_pip_requirements,
        conda_env=conda_env,
        code_paths=code_paths,
    )
    return flavour.log(
        name, options | {"registered_model_name": registered_model_name, "metadata": metadata}
    )


def load_model(
    model_uri: str | os.PathLike[str], *, trust_code: bool = False, device: str = "cpu"
) -> Model:
    """Loads an MLflow model of this flavour, as `spark_tensor.load_model` does.

    Args:
        model_uri: Such as "models:/fares/3", "models:/fares@champion" or "runs:/ID/model", or a folder.
        trust_code: Whether the model's Python functions may run. They can do anything that you can.
        device: "cpu", "cuda", or one such as "cuda:1".
    """
    return _loaded.load_model(model_uri, trust_code=trust_code, device=device)


def _load_pyfunc(path: str, model_config: Mapping[str, Any] | None = None) -> Any:
    """Every stored MLflow model calls this, so it keeps its name and its arguments."""
    from spark_tensor._mlflow import _pyfunc

    return _pyfunc.Pyfunc(path, (model_config or {}).get("device", "cpu"))
