"""Reads the files of a folder, and names what goes wrong with them."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from spark_tensor._storage._retries import RetriesExhausted
from spark_tensor._tensor._errors import TensorError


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
        seen = os.stat(Path(self.where, name))
        if stat.S_ISDIR(seen.st_mode):
            raise FileNotFoundError(name)
        # Copying tools can keep the time of modification, and never the time of change.
        version = f"{seen.st_size}-{seen.st_mtime_ns}"
        return File(name, seen.st_size, version, str(seen.st_ctime_ns), seen.st_mtime)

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
        return pa.OSFile(str(Path(self.where, file.name)))

    def require_unchanged(self, file: File) -> None:
        if self.file(file.name).version != file.version:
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


def _raise(failure: OSError) -> None:
    raise failure
