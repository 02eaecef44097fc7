"""The packages that a model's pyfunc needs, in the files from which MLflow builds an environment."""

import copy
import importlib.metadata
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mlflow
import yaml
from mlflow.utils import environment

from spark_tensor._preprocess._tokenize import Tokenize
from spark_tensor._serving._manifest import Manifest

CONDA_FILE, PYTHON_FILE = "conda.yaml", "python_env.yaml"
# What loading and scoring import. The rest of the package's dependencies are for Spark and for datasets.
_PACKAGES = (
    *("cloudpickle", "cykooz-resizer", "ml-dtypes", "numpy", "onnxruntime"),
    *("pandas", "pillow", "pyarrow", "simplejpeg"),
)


def requirements(manifest: Manifest) -> list[str]:
    """Pins what is installed here, and for a stored function, what it was saved with."""
    versions = {name: _version(name) for name in _PACKAGES}
    if any(isinstance(step, Tokenize) for step in manifest.steps):
        versions["tokenizers"] = _version("tokenizers")
    for function in manifest.functions:
        versions |= {re.sub(r"[-_.]+", "-", n).lower(): v for n, v in function.packages.items()}
    # The full distribution has upper bounds, which packages beside the skinny one may be above.
    versions.setdefault("mlflow" if _version("mlflow") else "mlflow-skinny", mlflow.__version__)
    # An index has no local versions, such as torch's +cu124.
    lines = [f"{n}=={v.partition('+')[0]}" if v else n for n, v in sorted(versions.items())]
    # MLflow's server calls what Starlette 1 has removed, in the releases that do not name Starlette.
    declared = importlib.metadata.requires("mlflow-skinny") if _version("mlflow-skinny") else None
    knows = any(each.startswith("starlette") for each in declared or ())
    return lines if knows or "starlette" in versions else [*lines, "starlette<1"]


def write(
    folder: Path,
    manifest: Manifest,
    pip: Sequence[str] | str | None,
    extra: Sequence[str] | str | None,
    conda: Mapping[str, Any] | str | None,
) -> None:
    environment._validate_env_arguments(conda, pip, extra)
    python = environment._PythonEnv.current()
    if conda is not None:
        described, lines, constraints = environment._process_conda_env(copy.deepcopy(conda))
    else:
        described, lines, constraints = environment._process_pip_requirements(
            requirements(manifest), pip, extra
        )
        # A function runs only under the minor version that pickled it.
        for function in manifest.functions[:1]:
            if function.python != f"{sys.version_info.major}.{sys.version_info.minor}":
                listed = described["dependencies"]
                listed[listed.index(f"python={python.python}")] = f"python={function.python}"
                python.python = function.python
    (folder / CONDA_FILE).write_text(yaml.safe_dump(described, default_flow_style=False))
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in lines))
    if constraints:
        (folder / "constraints.txt").write_text("".join(f"{line}\n" for line in constraints))
    python.to_yaml(folder / PYTHON_FILE)


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None
