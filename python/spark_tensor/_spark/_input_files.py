"""The files that a DataFrame reads, and where this machine has them."""

import os
import re
import urllib.parse

from pyspark.sql import DataFrame

from spark_tensor._spark import _paths


def of(df: DataFrame) -> list[str]:
    """Returns paths as Hadoop prints them, with no escapes and no empty host."""
    return [urllib.parse.unquote(re.sub("^([^/]*:)///", r"\1/", uri)) for uri in df.inputFiles()]


def without_system(path: str) -> str:
    return re.sub(f"^{_paths.SCHEME}", "", path)


def mounted(path: str) -> str | None:
    """Returns a path as `open` takes it, if it exists on a disk or on Databricks' mount here."""
    local = without_system(path)
    if path.startswith("dbfs:"):
        local = local if local.startswith("/Volumes/") else f"/dbfs{local}"
    elif not path.startswith("file:"):
        return None
    return local if os.path.exists(local) else None


def escaped(path: str) -> str:
    """Returns a pattern that matches only this path, since Spark's readers take globs."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)
