"""Lists image or audio files with no jar.

Spark reads no empty file. Unless it has the option `ignoredPathSegmentRegex`, it also leaves out
names that start with an underscore, as many cameras' do. So where this machine has the folder too,
it is also walked here.
"""

import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from spark_tensor._spark import _input_files
from spark_tensor._spark._folder_classes import Subpath
from spark_tensor._spark._media import Media

# Each word for a split starts with one of these, or has it inside.
_SPLIT_WORDS = ("train", "val", "dev", "test", "holdout")


class Listing(NamedTuple):
    """The files below a folder, each as the names that lead to it. A lone file has none."""

    root: str
    """The folder, as Spark's paths spell it."""
    scan: DataFrame
    """Spark's rows for the files that it can read."""
    files: list[Subpath]
    missed: dict[Subpath, str]
    """The local path of each file that Spark leaves out or cannot read."""
    is_mounted: bool

    def path(self, file: Subpath) -> str:
        return "/".join((self.root, *file))

    def wanted(self, media: Media) -> list[Subpath]:
        return [file for file in self.files if media.has(self.path(file).rpartition("/")[2])]

    def others(self, media: Media) -> Mapping[str, int]:
        """Counts the files of other kinds, by their extensions."""
        names = (self.path(file).rpartition("/")[2] for file in self.files)
        found = (_extension(name) for name in names if not media.has(name))
        return dict(sorted(Counter(found).items()))


def of(spark: SparkSession, folder: str) -> Listing:
    scan = _scan(spark, _input_files.escaped(folder))
    root, listed = _below(folder, scan)
    local = _input_files.mounted(root)
    sizes = dict(_walk(local)) if local else {}
    # A remote server may have other files at the same path.
    if not local or not sizes.keys() >= set(listed):
        return Listing(root, scan, listed, {}, False)
    # Hadoop's local file system takes a colon in a file's name for the end of a scheme.
    read = {file for file in listed if sizes[file] and ":" not in (local, *file)[-1].split("/")[-1]}
    missed = {file: os.path.join(local, *file) for file in sizes if file not in read}
    return Listing(root, scan, list(sizes), missed, True)


def subpaths(files: Iterable[Subpath]) -> set[Subpath]:
    return {file[:-1] for file in files}


class Siblings:
    """The splits beside a listed one."""

    def __init__(self, spark: SparkSession, parent: str, inner: str, is_mounted: bool) -> None:
        """`inner` names the folder of files inside each split, or is empty."""
        self._inner = (inner,) if inner else ()
        self._local = _input_files.mounted(parent) if is_mounted else None
        self._files: list[Subpath] = []
        if self._local:
            self.names = [entry.name for entry in os.scandir(self._local) if entry.is_dir()]
            return
        # The listed split matches too, so the pattern always finds something.
        words = ("".join(f"[{c}{c.upper()}]" for c in word) for word in _SPLIT_WORDS)
        parts = [
            _input_files.escaped(parent.rstrip("/")),
            f"*{{{','.join(words)}}}*",
            *map(_input_files.escaped, self._inner),
        ]
        self._files = _below(parent, _scan(spark, "/".join(parts)))[1]
        self.names = list({file[0] for file in self._files if len(file) > 1})

    def subpaths(self, name: str, media: Media) -> set[Subpath]:
        start = (name, *self._inner)
        if self._local:
            folder = os.path.join(self._local, *start)
            files = [file for file, _ in _walk(folder)] if os.path.isdir(folder) else []
        else:
            files = [file[len(start) :] for file in self._files if file[: len(start)] == start]
        return subpaths(file for file in files if file and media.has(file[-1]))


def _scan(spark: SparkSession, pattern: str) -> DataFrame:
    options = {"recursiveFileLookup": "true", "ignoredPathSegmentRegex": r"^(\.|__MACOSX$)"}
    return spark.read.format("binaryFile").options(**options).load(pattern)


def _below(folder: str, scan: DataFrame) -> tuple[str, list[Subpath]]:
    """Returns the folder in Spark's spelling, and the files of a scan below it."""
    own = posixpath.normpath(_input_files.without_system(folder)).strip("/")
    own = f"/{own}/" if own else "/"
    root, files = folder.rstrip("/"), []
    for path in _input_files.of(scan):
        inside = _input_files.without_system(path)
        end = len(path) - len(inside) + f"{inside}/".index(own) + len(own)
        root, file = path[: end - 1], tuple(path[end:].split("/")) if path[end:] else ()
        if not any(map(_is_hidden, file)):
            files.append(file)
    return root, files


def _walk(path: str, start: Subpath = ()) -> Iterator[tuple[Subpath, int]]:
    """Gives each file and its size. Like Hadoop, it follows links and skips broken ones."""
    if os.path.isdir(path):
        for name in os.listdir(path):
            if not _is_hidden(name):
                yield from _walk(os.path.join(path, name), (*start, name))
    elif os.path.exists(path):
        yield start, os.path.getsize(path)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _extension(name: str) -> str:
    return name.rpartition(".")[2].lower() if "." in name else "none"
