"""Finds the jars that were built with this package, or says why there are none."""

from pathlib import Path

from spark_tensor._tensor._errors import TensorError

_PACKAGE = Path(__file__).resolve().parent
_CHECKOUT = _PACKAGE.parent.parent


def find(name: str, folder: str) -> Path:
    """Returns the jar of this name in a wheel, or in the `folder` where a checkout builds it."""
    for path in (_PACKAGE / "jars" / name, _CHECKOUT / folder / name):
        if path.is_file():
            return path
    if (_CHECKOUT / "python/hatch_build.py").is_file():
        raise TensorError(
            f"{name} is not built yet. With JDK 17 and Maven, run pip install -e {_PACKAGE.parent}"
        )
    if not _PACKAGE.is_dir():
        raise TensorError(
            f"spark-tensor was imported from an archive, which lacks {name}. Install it with pip."
        )
    raise TensorError(
        f"There is no {name}, since this spark-tensor was built with no Maven on the PATH. Install "
        "JDK 17 and Maven, and repeat its pip install with --force-reinstall --no-deps --no-cache-dir."
    )
