"""Resolves a path once, so that Spark and this process mean the same files by it."""

import contextlib
import os
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from pyspark.sql import SparkSession

from spark_tensor._spark import _session, _settings
from spark_tensor._tensor._errors import TensorError, refusals

_PROBE = "io.sparktensor.spark.internal.python.PathProbe"
SCHEME = r"[A-Za-z][\w+.-]*:(?=/)(?://[^/]*)?"


def resolved(spark: SparkSession, path: str | os.PathLike[str]) -> str:
    """Returns a path that depends on no working folder and no default file system.

    One with no scheme is on Spark's default file system. If that is the local one, a relative path
    starts at Python's working folder, since the JVM's stays where the session began.
    """
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text:
        raise TensorError(f"The path is {path!r}. Give that of a file or a folder.")
    if re.match(SCHEME, text):
        return text
    at_home = os.path.expanduser(text)
    if _session.has_jar(spark):
        with refusals():
            working = spark.read.format(_PROBE).load().columns[0]
    else:
        working = _root(spark, at_home)
    if at_home != text or working.startswith("file:"):
        return "file:/" + os.path.abspath(at_home).lstrip("/")
    _, system, folder = re.split(f"({SCHEME})", working, maxsplit=1)
    return f"{system}/" + posixpath.normpath(posixpath.join(folder, text)).lstrip("/")


def _root(spark: SparkSession, path: str) -> str:
    """Returns the root of the file system that a path is on. Only the JVM knows its working folder."""
    # Databricks' serverless compute does not tell. Spark reaches its volumes only by dbfs:.
    system = _settings.default_file_system(spark) or (
        "dbfs:" if path.startswith("/Volumes/") else "file:"
    )
    if not system.startswith("file:") and not path.startswith("/"):
        raise TensorError(
            f'The path "{path}" is relative, and Spark\'s default file system is {system}. Give a '
            "whole path, or one that starts with file:."
        )
    return re.sub("/+$", "", system) + "/"


@contextlib.contextmanager
def storage_errors(spark: SparkSession, problem: str) -> Iterator[None]:
    """Raises the JVM's IOException as a refusal that starts with the problem."""
    jvm: Any = spark._jvm
    try:
        yield
    except Exception as failure:
        cause = getattr(failure, "java_exception", None)
        if cause is None or not jvm.java.lang.Class.forName("java.io.IOException").isInstance(
            cause
        ):
            raise
        raise TensorError(
            f"{problem}: {cause.toString()}. Check the path, its permissions and the free space."
        ) from None


def local(path: str) -> str | None:
    """Returns a resolved path as `open` takes it, or None if it is on another file system."""
    return re.sub(SCHEME, "", path, count=1) if path.startswith("file:") else None
