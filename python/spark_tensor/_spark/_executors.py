"""Gets this package to the Python workers that the jar does not bring it to."""

import atexit
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from spark_tensor import _jar
from spark_tensor._ipc import _package
from spark_tensor._tensor._errors import TensorError

# The Connect sessions and SparkContexts whose workers have the package.
_READY: "weakref.WeakSet[Any]" = weakref.WeakSet()


def provide(spark: SparkSession, version: str) -> None:
    """Asks one worker, and sends this package to all if it has none or another version."""
    owner = spark if _jar.is_connect(spark) else spark.sparkContext
    if owner in _READY:
        return
    remedy = f"Install spark-tensor {version} there with pip, and restart the session."
    found, failure = _ask(spark, version)
    if found != version:
        has = f"have spark-tensor {found}" if found else "lack spark-tensor"
        try:
            _send(spark, _archive(version))
        except Exception as error:
            raise TensorError(f"The executors {has}, and Spark takes no copy. {remedy}") from error
        found, failure = _ask(spark, version)
        if found != version:
            raise TensorError(f"The executors {has}, even after it was sent to them. {remedy}")
    if failure:
        raise TensorError(f"The executors cannot import spark-tensor: {failure}. {remedy}")
    _READY.add(owner)


def add_to_path(spark: SparkSession, archive: str) -> None:
    """Puts an archive on the path of a classic session's workers, and not on the driver's."""
    context = spark.sparkContext
    if Path(archive).is_file() and Path(archive).name not in (context._python_includes or []):
        before = list(sys.path)
        context.addPyFile(archive)
        sys.path[:] = before


def _ask(spark: SparkSession, version: str) -> tuple[str, str]:
    """Returns a worker's version of the package, and why importing it fails. Either may be empty."""

    # It is pickled by value, so it may use no name of this module. It imports no other version,
    # which would stay in the worker.
    def look() -> list[str]:
        import importlib.util
        import re

        loader: Any = getattr(importlib.util.find_spec("spark_tensor"), "loader", None)
        source = loader.get_source("spark_tensor") if hasattr(loader, "get_source") else None
        found = "".join(re.findall(r'__version__ = "(.*)"', source or ""))
        try:
            if found == version:
                importlib.import_module("spark_tensor._spark._map")
        except ImportError as failure:
            return [found, str(failure)]
        return [found, ""]

    # Without Arrow, which may be what the workers lack.
    asked = sql.udf(look, "array<string>", useArrow=False)
    found, failure = spark.range(0, 1, 1, 1).select(asked()).collect()[0][0]
    return found, failure


def _send(spark: SparkSession, archive: str) -> None:
    if _jar.is_connect(spark):
        spark.addArtifacts(archive, pyfile=True)
    else:
        add_to_path(spark, archive)


def _archive(version: str) -> str:
    """Zips the package's sources. A classic driver serves the file for as long as it runs."""
    folder = tempfile.mkdtemp(prefix="spark-tensor-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = f"{folder}/spark_tensor-{version}.zip"
    _package.write_archive(path)
    return path
