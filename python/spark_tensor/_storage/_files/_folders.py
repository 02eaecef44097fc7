"""Reads the files of a folder, and names what goes wrong with them."""

import contextlib
import itertools
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from spark_tensor._storage._files import _retries
from spark_tensor._storage._files._retries import Item, Result, RetriesExhausted
from spark_tensor._tensor._errors import TensorError

_TIMED_TOGETHER, _MOST_WAITS, _THREADED_TOGETHER = 2, 3, 1024


class File(NamedTuple):
    name: str
    size: int
    version: str
    """If this changes while the data is open, the file is refused."""
    stamp: str
    """For cache keys: it changes even if a rewrite keeps the version, and at times for no reason."""
    modified: float = 0
    """When it was written, in seconds."""


class FileChanged(Exception):
    """A file is not the version that was asked for."""


class Folder:
    """A folder on this machine, and the base of `RemoteFolder`. A missing file is a FileNotFoundError."""

    is_remote = False

    def __init__(self, where: str) -> None:
        self.where = where
        self.origin = where
        """For cache keys: it differs for a folder of the same name in another store."""

    @property
    def name(self) -> str:
        return os.path.basename(self.where)

    def parent(self) -> "Folder | None":
        return Folder(os.path.dirname(self.where)) if self.name else None

    def relative(self, inner: "Folder") -> str:
        return inner.where[len(self.where) :].lstrip("/")

    def file(self, name: str) -> File:
        seen = os.stat(self._path(name))
        if stat.S_ISDIR(seen.st_mode):
            raise FileNotFoundError(name)
        # Copying tools can keep the time of modification, and never the time of change.
        return File(name, seen.st_size, _version(seen), str(seen.st_ctime_ns), seen.st_mtime)

    def _path(self, name: str) -> str:
        return name if name.startswith("/") else f"{self.where.rstrip('/')}/{name}"

    def files(self, under: str = "") -> list[File]:
        """Lists at any depth, by name."""
        found = []
        top = Path(self.where, under)
        for folder, _, names in (
            os.walk(top, True, _raise, followlinks=True) if top.is_dir() else ()
        ):
            inside = "".join(f"{name}/" for name in Path(folder).relative_to(self.where).parts)
            found += [self.file(inside + name) for name in names]
        return sorted(found)

    def map(self, request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Makes a request to this folder for each item, many at once if they have to wait.

        Threads only contend while the files are in memory, but a network's mount needs them.
        """
        if self.is_remote:
            return _retries.in_parallel(request, items)
        results, rest, waits = list[Result](), iter(items), 0
        while True:
            wall, cpu, count = time.perf_counter(), time.thread_time(), len(results)
            results += map(request, itertools.islice(rest, _TIMED_TOGETHER))
            if len(results) == count:
                return results
            # A busy machine holds up some requests, and a slow disk all.
            has_waited = time.perf_counter() - wall > 2 * (time.thread_time() - cpu)
            waits = waits + 1 if has_waited else 0
            if waits >= _MOST_WAITS:
                results += _retries.in_parallel(request, itertools.islice(rest, _THREADED_TOGETHER))

    def entries(self, under: str = "") -> dict[str, File | None]:
        """Lists one folder, by names that start with `under`. The folders in it are None."""
        top, found = Path(self.where, under), dict[str, File | None]()
        for path in top.iterdir() if top.is_dir() else ():
            name = Path(under, path.name).as_posix()
            # A link to nothing is an error only if it is opened.
            missing = None if path.is_dir() else File(name, 0, "", "")
            found[name] = self.file(name) if path.is_file() else missing
        return found

    def read(self, name: str) -> pa.Buffer:
        return pa.py_buffer(Path(self.where, name).read_bytes())

    def open(self, file: File) -> Any:
        self.require_unchanged(file)
        return pa.OSFile(self._path(file.name))

    def require_unchanged(self, file: File) -> None:
        if _version(os.stat(self._path(file.name))) != file.version:
            raise FileChanged

    def text(self, name: str) -> bytes | None:
        """Returns a small file, or None if it is missing."""
        with self.naming(name), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return bytes(self.read(name))
        return None

    @contextlib.contextmanager
    def naming(self, part: str, missing: str = "is missing") -> Iterator[None]:
        """Turns whatever goes wrong with a file or a block into a refusal that names it."""
        anew = "If the data was rewritten, open it anew; else copy or write it again."
        try:
            yield
        except (FileNotFoundError, NotADirectoryError) as failure:
            raise TensorError(f"{part} in {self.where} {missing}. {anew}") from failure
        except FileChanged as failure:
            problem = str(failure) or "has changed since it was opened"
            raise TensorError(f"{part} in {self.where} {problem}. {anew}") from failure
        except TensorError as refusal:
            raise TensorError(f"{part} in {self.where}: {refusal}") from refusal
        except (RetriesExhausted, OSError, pa.ArrowException) as failure:
            raise TensorError(f"{part} in {self.where} cannot be read: {failure}") from failure


def _version(seen: os.stat_result) -> str:
    return f"{seen.st_size}-{seen.st_mtime_ns}"


def _raise(failure: OSError) -> None:
    raise failure
