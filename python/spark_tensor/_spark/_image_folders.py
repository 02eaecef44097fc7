"""Folders of images, with a folder for each class."""

import os

from pyspark.sql import DataFrame, SparkSession

from spark_tensor._spark import _session
from spark_tensor._tensor._errors import refusals


def read_images(spark: SparkSession, folder: str | os.PathLike[str]) -> DataFrame:
    """Returns the `path`, `class`, `label` and undecoded `image` of each image file below a folder.

    The class is the name of the file's folder, and the label its number among the sorted classes.
    """
    _session.require(spark)
    with refusals():
        return spark.read.format("tensor-images").load(os.fspath(folder))
