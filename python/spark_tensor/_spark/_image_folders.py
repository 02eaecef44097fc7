"""Folders of images, with a folder for each class."""

import json
import os
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet

from pyspark.sql import DataFrame, SparkSession

from spark_tensor._spark import _image_files, _paths, _session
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
    names = None if classes is None else _checked(classes)
    with refusals():
        path = _paths.resolved(spark, folder)
        if not _session.has_jar(spark):
            return _image_files.read(spark, path, names)
        options = {"classes": json.dumps(names, ensure_ascii=False)} if names else {}
        images = spark.read.format("tensor-images").options(**options).load(path)
        _ = images.schema  # Under Spark Connect, only this lists the folder and meets its refusals.
        return images


def _checked(classes: Iterable[str]) -> list[str]:
    is_list = isinstance(classes, Iterable) and not isinstance(classes, str | AbstractSet | Mapping)
    names = list(classes) if is_list else []
    if not (names and all(isinstance(n, str) and n for n in names)) or len(set(names)) < len(names):
        raise TensorError(
            f"classes is {names or classes!r}. Give a list of folder names, each once, in the order "
            "of their labels."
        )
    return [str(name) for name in names]
