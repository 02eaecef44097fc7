"""Reads and sets Spark's settings, of which a serverless platform refuses all but a few."""

import contextlib
import re
import weakref
from collections.abc import Iterator
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

_PAGE_CHECKS = "parquet.page.verify-checksum.enabled"
# The sessions that have refused a setting, and are not asked again.
_LOCKED: "weakref.WeakSet[Any]" = weakref.WeakSet()


def check_pages(spark: SparkSession) -> None:
    """Has Spark compare page checksums, as Java's side does, or it would read damage as values."""
    if spark not in _LOCKED:
        with _unless_refused(spark):
            if spark.conf.get(_PAGE_CHECKS, None) is None:
                spark.conf.set(_PAGE_CHECKS, "true")


def default_file_system(spark: SparkSession) -> str | None:
    """Returns an address such as hdfs://host, or None if the session does not tell."""
    if spark not in _LOCKED:
        with _unless_refused(spark):
            # Unlike conf.get, this also looks in Hadoop's own files.
            found: str = spark.sql("SET fs.defaultFS").collect()[0][1]
            return found if ":" in found else None
    return None


@contextlib.contextmanager
def _unless_refused(spark: SparkSession) -> Iterator[None]:
    try:
        yield
    except PySparkException as failure:
        if not re.search("CONFIG_NOT_AVAILABLE|CANNOT_MODIFY|not allowed", str(failure)):
            raise
        _LOCKED.add(spark)
