"""Folders of images, with a folder for each class."""

import json
import os
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet

from pyspark.sql import DataFrame, SparkSession

from spark_tensor._spark import _paths, _session
from spark_tensor._tensor._errors import TensorError, refusals


def read_images(
    spark: SparkSession, folder: str | os.PathLike[str], *, classes: Iterable[str] | None = None
) -> DataFrame:
    """Returns the `path`, `class`, `label` and undecoded `image` of each image file below a folder.

    A file's class is the outermost folder that it is in below `folder`, and its label is that
    class's number. The label column's metadata has the class names.

    Args:
        spark: The session.
        folder: A folder on any Hadoop file system.
        classes: The class names in the order of their labels. By default they are sorted, and a
            split such as `val` has the numbers of the `train` beside it.
    """
    _session.require(spark)
    reader = spark.read.format("tensor-images")
    if classes is not None:
        if isinstance(classes, str | AbstractSet | Mapping) or not isinstance(classes, Iterable):
            raise TensorError(
                f"classes is {classes!r}. Give a list of folder names, in the order of their labels."
            )
        names = [name if isinstance(name, str) else None for name in classes]
        reader = reader.option("classes", json.dumps(names, ensure_ascii=False))
    with refusals():
        return reader.load(_paths.resolved(spark, folder))
