"""Loads a spark-tensor model as a pyfunc. Each MLflow model has a copy of this file.

MLflow puts this file's folder first on the path. The package is kept in an archive there, so that it
serves where none is installed, and never hides one that is.
"""

import importlib.util
import os
import sys
from typing import Any


def _load_pyfunc(path: str, model_config: Any = None) -> Any:
    if importlib.util.find_spec("spark_tensor") is None:
        sys.path.append(
            os.path.join(os.path.dirname(os.path.abspath(__file__)), "spark_tensor.zip")
        )
    return importlib.import_module("spark_tensor.mlflow")._load_pyfunc(path, model_config)
