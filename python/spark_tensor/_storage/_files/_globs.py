"""Finds the files that a glob or a list names."""

import contextlib
import fnmatch
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from spark_tensor._storage._files import _remote, _retries
from spark_tensor._storage._files._folders import File, Folder
from spark_tensor._tensor._errors import TensorError

_WILDCARD = re.compile(r"[*?\[{]")


class Matches(NamedTuple):
    """All names are relative to `root`, the last folder before the first wildcard."""

    root: Folder
    files: list[File]
    seen: set[str]
    """The files and folders that were listed on the way."""


def is_glob(path: str) -> bool:
    return _WILDCARD.search(path) is not None


def expand(pattern: Folder) -> Matches:
    """A name that exists stands for itself, and a folder that matches for all its files."""
    root, segments = pattern, list[str]()
    while is_glob(root.where) and (parent := root.parent()) is not None:
        if segments and root.entries():
            break
        root, segments = parent, [root.name, *segments]
    seen: set[str] = set()
    found: dict[str, File | None] = {"": None}
    for segment in segments:
        folders = [name for name, file in found.items() if file is None]
        if segment == "**":
            below = {
                file.name for files in _retries.in_parallel(root.files, folders) for file in files
            }
            inner = {name[: slash.start()] for name in below for slash in re.finditer("/", name)}
            starts = tuple(f"{name}/" if name else "" for name in folders)
            found = dict.fromkeys({*folders, *(name for name in inner if name.startswith(starts))})
            continue
        found = {}
        for entries in _retries.in_parallel(root.entries, folders):
            seen.update(entries)
            names = {name.rpartition("/")[2]: name for name in entries}
            for name in [segment] if segment in names else _matching(segment, list(names)):
                found[names[name]] = entries[names[name]]
    folders = [name for name, file in found.items() if file is None]
    inside = [file for files in _retries.in_parallel(root.files, folders) for file in files]
    files = {file.name: file for file in (*found.values(), *inside) if file is not None}
    return Matches(root, sorted(files.values()), seen | files.keys())


def _matching(segment: str, names: list[str]) -> set[str]:
    if braces := re.search(r"\{([^{}]*)\}", segment):
        before, after = segment[: braces.start()], segment[braces.end() :]
        return set().union(*(_matching(before + c + after, names) for c in braces[1].split(",")))
    # Hadoop negates a class with ^, and shells with !.
    return {name for name in names if fnmatch.fnmatchcase(name, segment.replace("[^", "[!"))}


def listed(paths: Sequence[str], options: Mapping[str, Any] | None) -> tuple[Folder, list[File]]:
    """Returns the last folder that all files share, and them in the order of their names.

    The order of the list does not count, since one from a set or a listing may differ between ranks.
    """
    if not paths:
        raise TensorError("The list of files is empty. Give at least one.")
    places = [_remote.folder_at(path, options) for path in paths]
    root = places[0].parent()
    for place in places:
        while root is not None and not place.where.startswith(root.where.rstrip("/") + "/"):
            root = root.parent()
        if root is None:
            raise TensorError(
                f"{places[0].where} and {place.where} are not files of one disk or bucket, "
                "or of one host. Open them apart, and mix them."
            )
    assert root is not None
    folder, names = root, set[str]()
    for place in places:
        if (name := folder.relative(place)) in names:
            raise TensorError(f"The list has {place.where} twice. Give each file once.")
        names.add(name)
        if isinstance(folder, _remote.UrlFolder) and isinstance(place, _remote.UrlFolder):
            folder.link(place)

    def file(name: str) -> File:
        with folder.naming(name), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return folder.file(name)
        raise TensorError(
            f"{name} in {folder.where} is missing, or is no file. A list takes Parquet files, and "
            "no folder or glob."
        )

    return folder, folder.map(file, sorted(names))
