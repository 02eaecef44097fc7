"""Imports the libraries that only an extra installs."""

import importlib
from typing import Any

from spark_tensor._tensor._errors import TensorError


def imported(name: str, task: str, remedy: str) -> Any:
    """Returns a module, or says which package the task lacks."""
    try:
        return importlib.import_module(name)
    except ImportError as missing:
        raise TensorError(
            f"{task} needs the package {missing.name or name}, which this Python lacks. {remedy}"
        ) from missing
