"""Reads the files of a folder, and names what goes wrong with them."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from spark_tensor._tensor._errors import TensorError

Result = TypeVar("Result")

_ATTEMPTS = 4


class File(NamedTuple):
    """`version` changes when the contents do."""

    name: str
    size: int
    version: str


class Changed(Exception):
    """A file is not the version that was asked for."""


class Cut(Exception):
    """A transfer broke off, or brought other bytes than it should."""


def retried(request: Callable[[], Result]) -> Result:
    for attempt in range(_ATTEMPTS - 1):
        with contextlib.suppress(Cut):
            return request()
        time.sleep(0.1 * 2**attempt)
    return request()


class Folder:
    """One on this machine. A missing file is a FileNotFoundError."""

    def __init__(self, where: str) -> None:
        self.where = where

    def local(self, name: str) -> Path | None:
        return Path(self.where, name)

    def file(self, name: str) -> File:
        seen = os.stat(Path(self.where, name))
        return File(name, seen.st_size, f"{seen.st_size}-{seen.st_mtime_ns}")

    def files(self, under: str = "") -> list[File]:
        """Lists at any depth, by name."""
        found = []
        top = Path(self.where, under)
        for folder, _, names in (
            os.walk(top, True, _raise, followlinks=True) if top.is_dir() else ()
        ):
            inside = Path(folder).relative_to(self.where)
            found += [self.file((inside / name).as_posix()) for name in names]
        return sorted(found)

    def read(self, name: str) -> pa.Buffer:
        return pa.py_buffer(Path(self.where, name).read_bytes())

    def open(self, file: File) -> Any:
        if self.file(file.name) != file:
            raise Changed
        return pa.OSFile(str(Path(self.where, file.name)))

    def text(self, name: str) -> bytes | None:
        """Returns a small file, or None if it is missing."""
        try:
            with self.naming(name, missing=None):
                return bytes(retried(lambda: self.read(name)))
        except (FileNotFoundError, NotADirectoryError):
            return None

    @contextlib.contextmanager
    def naming(self, part: str, missing: str | None = "is missing") -> Iterator[None]:
        """Turns whatever goes wrong with a file or a block into a refusal that names it."""
        anew = "If the data was rewritten, open it anew; else copy or write it again."
        try:
            yield
        except (FileNotFoundError, NotADirectoryError) as failure:
            if missing is None:
                raise
            raise TensorError(f"{part} in {self.where} {missing}. {anew}") from failure
        except Changed as failure:
            problem = str(failure) or "has changed since it was opened"
            raise TensorError(f"{part} in {self.where} {problem}. {anew}") from failure
        except TensorError as refusal:
            raise TensorError(f"{part} in {self.where}: {refusal}") from refusal
        except (Cut, OSError, pa.ArrowException) as failure:
            raise TensorError(f"{part} in {self.where} cannot be read: {failure}") from failure


def _raise(failure: OSError) -> None:
    raise failure
