"""Reads a folder of images or audio files with no jar, through Spark's source `binaryFile`."""

import logging
import posixpath
import warnings
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_tensor._spark import _folder_classes, _folder_listing
from spark_tensor._spark._folder_classes import Classes, Subpath
from spark_tensor._spark._folder_listing import Listing
from spark_tensor._spark._media import Media
from spark_tensor._storage._classes import SPARK_KEY
from spark_tensor._tensor._errors import TensorError

_NO_CLASS = -1


def read(spark: SparkSession, folder: str, names: list[str] | None, media: Media) -> DataFrame:
    try:
        listing = _folder_listing.of(spark, folder)
    except AnalysisException as failure:
        if "[PATH_NOT_FOUND]" not in str(failure):
            raise
        raise TensorError(
            f"File {folder}: It does not exist. Give the folder that holds the {media.plural}, with "
            "no wildcards."
        ) from None
    files, left = listing.wanted(media), listing.others(media)
    others = "{" + ", ".join(f"{key}={count}" for key, count in left.items()) + "}"
    subpaths = _folder_listing.subpaths(files)
    try:
        if not files:
            raise TensorError(
                f"No file below it ends in one of [{', '.join(media.extensions)}], and the others' "
                f"extensions are {others}. Give the folder that holds the {media.plural}."
            )
        root = posixpath.dirname(listing.root) if files == [()] else listing.root
        own = posixpath.basename(root)
        if names:
            classes = _folder_classes.named(subpaths, own, names, media)
        elif subpaths == {()}:
            classes = Classes([own], {(): own})
        else:
            classes = _folder_classes.inferred(subpaths, _classes_before(spark, listing, media))
    except TensorError as refusal:
        raise TensorError(f"File {folder}: {refusal}") from refusal.__cause__
    if left:
        logging.getLogger("spark_tensor").warning(
            "Files below %s are left out, by their extensions: %s", folder, others
        )
    return _labelled(_contents(spark, listing, files, media), root, subpaths, classes, media)


def _classes_before(spark: SparkSession, listing: Listing, media: Media) -> list[str]:
    """Returns the classes of earlier splits, if the folder is a split or lies right inside one."""
    above, name = posixpath.split(listing.root)
    split, inner = (listing.root, "") if _folder_classes.split_of(name) else (above, name)
    own = _folder_classes.split_of(posixpath.basename(split))
    known: list[str] = []
    if own is None or own.role == _folder_classes.TRAINING:
        return known
    try:
        parent = split.rpartition("/")[0] + "/"
        siblings = _folder_listing.Siblings(spark, parent, inner, listing.is_mounted)
        for earlier in _folder_classes.before(own, siblings.names):
            known = _folder_classes.inferred(siblings.subpaths(earlier, media), known).names
    except Exception as failure:  # Each file system and each kind of session has errors of its own.
        problem = (
            f"The splits beside {split} cannot be listed, so its labels may differ from theirs: "
            f"{str(failure).splitlines()[0]}. Give classes."
        )
        if not inner:
            raise TensorError(problem) from failure
        # A parent named dev or test is as likely to be a deployment as a split.
        warnings.warn(problem, stacklevel=5)
    return known


def _contents(
    spark: SparkSession, listing: Listing, chosen: list[Subpath], media: Media
) -> DataFrame:
    """Returns each chosen file's path and bytes."""
    missed = [
        (listing.path(each), listing.missed[each]) for each in chosen if each in listing.missed
    ]
    # Spark opens no file whose name fails a filter on its metadata.
    name = sql.col("_metadata.file_name")
    wanted = sql.lower(name).rlike(rf"(^|\.)({'|'.join(media.extensions)})$")
    if listing.is_mounted:
        wanted &= ~name.contains(":")
    found = listing.scan.where(wanted).select("path", sql.col("content").alias(media.column))
    if not missed:
        return found
    content = sql.udf(lambda path: Path(path).read_bytes(), "binary", useArrow=False)
    files = spark.createDataFrame(missed, "path string, local string")
    return found.union(files.select("path", content("local").alias(media.column)))


def _labelled(
    files: DataFrame, root: str, subpaths: set[Subpath], classes: Classes, media: Media
) -> DataFrame:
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
            sql.coalesce(media.column, sql.lit(bytearray())).alias(media.column),
        )
        .orderBy("path")
    )
