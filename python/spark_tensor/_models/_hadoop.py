"""Copies a model to and from any Hadoop file system, through the JVM of a classic session."""

import contextlib
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from spark_tensor._models import _writing
from spark_tensor._serving import _manifest
from spark_tensor._serving._manifest import Manifest
from spark_tensor._spark import _paths, _session
from spark_tensor._storage._files._access import SCHEMES


def active_session() -> SparkSession | None:
    spark = SparkSession._instantiatedSession
    return spark if spark is not None and spark.sparkContext._jsc is not None else None


def reaches(spark: SparkSession, path: str) -> bool:
    """Tells whether a path is for Hadoop, which then uses Spark's credentials, and not for Python."""
    scheme = re.match(r"([A-Za-z][\w+.-]*):/", path)
    if scheme is None or scheme[1] in ("file", "models", "runs") or _session.is_connect(spark):
        return False
    # A client for Spark Connect alone has no Py4J.
    from py4j.protocol import Py4JJavaError

    try:
        _hadoop(spark).FileSystem.getFileSystemClass(scheme[1], _settings(spark))
    except Py4JJavaError:
        # Hadoop's error is the better one, unless Python has a way.
        return scheme[1].lower() not in (*SCHEMES, "dbfs")
    return True


def write(spark: SparkSession, files: Mapping[str, Path], folder: str) -> None:
    """Writes a temporary folder, and renames it.

    Where a rename copies file by file, as on S3, the weights' checksum protects an early reader.
    """
    named = _hadoop(spark).Path
    with _paths.storage_errors(spark, f"Cannot write the model {folder}"):
        system = named(folder).getFileSystem(_settings(spark))
        target = system.makeQualified(named(folder))
        temporary = named(target.getParent() or target, f".{uuid.uuid4()}")
        try:
            for name, file in files.items():
                system.copyFromLocalFile(named(f"file:{file}"), named(temporary, name))
            if system.exists(target) or not system.rename(temporary, target):
                raise _writing.exists(folder)
            # Onto a folder that has just appeared, a rename moves ours inside it.
            if system.delete(named(target, temporary.getName()), True):
                raise _writing.exists(folder)
        finally:
            system.delete(temporary, True)


@contextlib.contextmanager
def local_folder(spark: SparkSession, folder: str) -> Iterator[tuple[Path, str]]:
    """Gives a copy that lasts until the block ends, and the model's name for errors."""
    named = _hadoop(spark).Path
    with tempfile.TemporaryDirectory(prefix="spark-tensor-") as copy:

        def fetch(name: str) -> None:
            with _paths.storage_errors(spark, f"Cannot read the model {folder}"):
                system = named(folder).getFileSystem(_settings(spark))
                if not system.exists(named(folder, name)):
                    raise _manifest.missing(folder, name)
                system.copyToLocalFile(
                    False, named(folder, name), named(f"file:{copy}", name), True
                )

        fetch(_manifest.FILE)
        for name in Manifest.read(Path(copy), folder).checksums:
            fetch(name)
        yield Path(copy), folder


def _hadoop(spark: Any) -> Any:
    return spark._jvm.org.apache.hadoop.fs


def _settings(spark: Any) -> Any:
    return spark._jsparkSession.sessionState().newHadoopConf()
