"""Decides whether a model's folder is reached by Python, or by Hadoop in a classic session's JVM."""

import contextlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spark_tensor._models import _writing
from spark_tensor._serving import _address
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

StorageOptions = Mapping[str, Any] | None


def resolved(spark: "SparkSession | None", path: str | os.PathLike[str]) -> str:
    """A path with no scheme is this machine's. With the jar in reach, it is as Spark would take it."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text:
        raise TensorError(f"The path is {path!r}. Give that of a folder.")
    if spark is None:
        return text
    from spark_tensor._spark import _paths, _session

    return _paths.resolved(spark, text) if _session.in_jvm(spark) else text


def is_for_hadoop(spark: "SparkSession | None", folder: str, options: StorageOptions) -> bool:
    if spark is None or options is not None:
        return False
    from spark_tensor._models import _hadoop

    return _hadoop.reaches(spark, folder)


def write(
    spark: "SparkSession | None", files: Mapping[str, Path], folder: str, options: StorageOptions
) -> None:
    """With no session, any classic one that is running serves for Hadoop's file systems."""
    if "pyspark.sql" in sys.modules:
        from spark_tensor._models import _hadoop

        spark = spark or _hadoop.active_session()
        if spark is not None and is_for_hadoop(spark, folder, options):
            _hadoop.write(spark, files, folder)
            return
    _writing.write(files, folder, options)


def local_folder(
    spark: "SparkSession", folder: str, options: StorageOptions
) -> contextlib.AbstractContextManager[tuple[Path, str]]:
    """Gives the model's files on this machine, and its name for errors."""
    from spark_tensor._models import _hadoop

    if is_for_hadoop(spark, folder, options):
        return _hadoop.local_folder(spark, folder)
    return _address.local_folder(folder, options)
