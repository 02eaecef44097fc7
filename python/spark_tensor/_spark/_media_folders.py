"""Folders of images or audio files, with a folder for each class."""

import json
import os
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import Literal

from pyspark.sql import DataFrame, SparkSession

from spark_tensor._spark import _folder_files, _media, _paths, _session
from spark_tensor._spark._audio_rows import AudioDecoder
from spark_tensor._tensor import _numbers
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
    return _files(spark, folder, classes, _media.IMAGE)


def read_audio(
    spark: SparkSession,
    folder: str | os.PathLike[str],
    *,
    sample_rate: int | None = None,
    classes: Iterable[str] | None = None,
    chunk_length: int | None = None,
    on_error: Literal["raise", "skip", "null"] = "raise",
    decode: bool = True,
) -> DataFrame:
    """Returns the `path`, `class`, `label` and `audio` of each WAV, FLAC, MP3 or Ogg file below a folder.

    The audio is mono, as ragged float32. Classes and labels are found as in `read_images`.

    Args:
        spark: The session.
        folder: A folder on any Hadoop file system.
        sample_rate: The rate in Hz that all files are resampled to. Decoding needs it.
        classes: The class names in the order of their labels, as in `read_images`.
        chunk_length: Cuts each file into rows of at most this many samples, and adds the place of
            each row's first as `chunk_start`. By default a file is one row.
        on_error: What a file that cannot be decoded gives: "raise", an error that names it; "skip",
            no row; or "null", a row whose audio is null. The last two warn in the executor's log.
        decode: With False, `audio` has the file's bytes, for a loader to decode.
    """
    if on_error not in ("raise", "skip", "null"):
        raise TensorError(f"on_error is {on_error!r}. Use one of ['raise', 'skip', 'null'].")
    if not _numbers.flag("decode", decode):
        if (sample_rate, chunk_length, on_error) != (None, None, "raise"):
            raise TensorError(
                "With decode=False, the files stay as they are. Remove sample_rate, chunk_length and "
                "on_error, and give the loader audio.Decode(sample_rate)."
            )
        return _files(spark, folder, classes, _media.AUDIO)
    if sample_rate is None:
        raise TensorError(
            "Files may differ in their rates. Give the sample_rate that your model takes, such as "
            "16000, or keep the files with decode=False."
        )
    decoder = AudioDecoder(
        _numbers.length("sample_rate", sample_rate, 1),
        None if chunk_length is None else _numbers.length("chunk_length", chunk_length, 1),
        on_error,
    )
    return decoder.decoded(_files(spark, folder, classes, _media.AUDIO))


def _files(
    spark: SparkSession,
    folder: str | os.PathLike[str],
    classes: Iterable[str] | None,
    media: _media.Media,
) -> DataFrame:
    names = None if classes is None else _checked(classes)
    with refusals():
        path = _paths.resolved(spark, folder)
        if not _session.has_jar(spark):
            return _folder_files.read(spark, path, names, media)
        options = {"classes": json.dumps(names, ensure_ascii=False)} if names else {}
        files = spark.read.format("tensor-images").options(media=media.column, **options).load(path)
        _ = files.schema  # Under Spark Connect, only this lists the folder and meets its refusals.
        return files


def _checked(classes: Iterable[str]) -> list[str]:
    is_list = isinstance(classes, Iterable) and not isinstance(classes, str | AbstractSet | Mapping)
    names = list(classes) if is_list else []
    if not (names and all(isinstance(n, str) and n for n in names)) or len(set(names)) < len(names):
        raise TensorError(
            f"classes is {names or classes!r}. Give a list of folder names, each once, in the order "
            "of their labels."
        )
    return [str(name) for name in names]
