"""Compares the releases of installed libraries. A platform may have older ones than pip would allow."""

import re
from types import ModuleType

from spark_tensor._tensor._errors import TensorError


def is_before(library: ModuleType, release: str) -> bool:
    return _numbers(library.__version__) < _numbers(release)


def require(library: ModuleType, release: str) -> None:
    if is_before(library, release):
        name = library.__name__
        raise TensorError(
            f"spark-tensor needs {name} {release} or later, and this Python has {library.__version__}. "
            f'Run pip install "{name}>={release}", and restart Python.'
        )


def _numbers(release: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", release)[:2]]
