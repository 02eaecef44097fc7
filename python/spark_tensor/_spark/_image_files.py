"""Reads a folder of images with no jar, through Spark's source `binaryFile`."""

import logging
import posixpath
import warnings
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_tensor._spark import _image_classes, _image_listing
from spark_tensor._spark._image_classes import Classes, Subpath
from spark_tensor._spark._image_listing import EXTENSIONS, Listing
from spark_tensor._storage._classes import SPARK_KEY
from spark_tensor._tensor._errors import TensorError

_NO_CLASS = -1


def read(spark: SparkSession, folder: str, names: list[str] | None) -> DataFrame:
    listing = _image_listing.of(spark, folder)
    images = listing.images()
    others = "{" + ", ".join(f"{key}={count}" for key, count in listing.others().items()) + "}"
    subpaths = _image_listing.subpaths(images)
    try:
        if not images:
            raise TensorError(
                f"No file below it ends in one of [{', '.join(EXTENSIONS)}], and the others' "
                f"extensions are {others}. Give the folder that holds the images."
            )
        root = posixpath.dirname(listing.root) if images == [()] else listing.root
        own = posixpath.basename(root)
        if names:
            classes = _image_classes.named(subpaths, own, names)
        elif subpaths == {()}:
            classes = Classes([own], {(): own})
        else:
            classes = _image_classes.inferred(subpaths, _classes_before(spark, listing))
    except TensorError as refusal:
        raise TensorError(f"File {folder}: {refusal}") from refusal.__cause__
    if len(images) < len(listing.files):
        logging.getLogger("spark_tensor").warning(
            "Files below %s are left out, by their extensions: %s", folder, others
        )
    return _labelled(_contents(spark, listing, images), root, subpaths, classes)


def _classes_before(spark: SparkSession, listing: Listing) -> list[str]:
    """Returns the classes of earlier splits, if the folder is a split or lies right inside one."""
    above, name = posixpath.split(listing.root)
    split, inner = (listing.root, "") if _image_classes.split_of(name) else (above, name)
    own = _image_classes.split_of(posixpath.basename(split))
    known: list[str] = []
    if own is None or own.role == _image_classes.TRAINING:
        return known
    try:
        parent = split.rpartition("/")[0] + "/"
        siblings = _image_listing.Siblings(spark, parent, inner, listing.is_mounted)
        for earlier in _image_classes.before(own, siblings.names):
            known = _image_classes.inferred(siblings.subpaths(earlier), known).names
    except Exception as failure:  # Each file system and each kind of session has errors of its own.
        problem = (
            f"The splits beside {split} cannot be listed, so its labels may differ from theirs: "
            f"{str(failure).splitlines()[0]}. Give classes."
        )
        if not inner:
            raise TensorError(problem) from failure
        # A parent named dev or test is as likely to be a deployment as a split.
        warnings.warn(problem, stacklevel=4)
    return known


def _contents(spark: SparkSession, listing: Listing, images: list[Subpath]) -> DataFrame:
    """Returns each image file's path and bytes."""
    missed = [
        (listing.path(each), listing.missed[each]) for each in images if each in listing.missed
    ]
    # Spark opens no file whose name fails a filter on its metadata.
    name = sql.col("_metadata.file_name")
    wanted = sql.lower(name).rlike(rf"(^|\.)({'|'.join(EXTENSIONS)})$")
    if listing.is_mounted:
        wanted &= ~name.contains(":")
    found = listing.scan.where(wanted).select("path", sql.col("content").alias("image"))
    if not missed:
        return found
    content = sql.udf(lambda path: Path(path).read_bytes(), "binary", useArrow=False)
    files = spark.createDataFrame(missed, "path string, local string")
    return found.union(files.select("path", content("local").alias("image")))


def _labelled(files: DataFrame, root: str, subpaths: set[Subpath], classes: Classes) -> DataFrame:
    labels = {name: label for label, name in enumerate(classes.names)}
    names = {"/".join((root, *each)): classes.by_subpath.get(each) for each in subpaths}
    folders = files.sparkSession.createDataFrame(
        [
            (folder, name, _NO_CLASS if name is None else labels[name])
            for folder, name in names.items()
        ],
        "folder string, class string, label long",
    )
    files = files.withColumn("folder", sql.regexp_replace("path", "/[^/]*$", ""))
    unknown = sql.raise_error(sql.concat("path", sql.lit(" is in a folder that was not listed.")))
    # The last value of each coalesce is never taken. It makes the column not nullable.
    label = sql.coalesce("label", unknown, sql.lit(_NO_CLASS))
    name = sql.col("class")
    if None in names.values():
        label = sql.when(label != _NO_CLASS, label)
    else:
        name = sql.coalesce(name, unknown, sql.lit(""))
    return (
        files.join(sql.broadcast(folders), "folder", "left")
        .select(
            sql.coalesce("path", sql.lit("")).alias("path"),
            name.alias("class"),
            label.alias("label", metadata={SPARK_KEY: classes.names}),
            sql.coalesce("image", sql.lit(bytearray())).alias("image"),
        )
        .orderBy("path")
    )
