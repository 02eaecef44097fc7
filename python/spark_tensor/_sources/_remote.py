"""Folders in object stores."""

import contextlib
import functools
import io
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from spark_tensor._ipc._process import Child
from spark_tensor._sources._folders import Changed, Cut, File, Folder, retried
from spark_tensor._tensor._errors import TensorError

_SCHEMES = ("s3", "s3a", "gs", "az", "adl", "azure", "abfs", "abfss", "https", "http")
# Obstore's threads do not survive a fork, as of a DataLoader's worker, and its calls there would hang.
# So a fork has its requests made by a process of their own, one at a time.
_in_fork: "threading.Lock | None" = None


def _after_fork() -> None:
    global _in_fork
    _in_fork = threading.Lock() if "obstore" in sys.modules else None


os.register_at_fork(after_in_child=_after_fork)


class Remote(Folder):
    def __init__(self, where: str, options: Mapping[str, Any]) -> None:
        super().__init__(where)
        self._options = dict(options)
        self._clients: dict[int, Callable[..., Any]] = {}

    def _ask(self, *request: Any) -> Any:
        with _in_fork or contextlib.nullcontext():
            if os.getpid() not in self._clients:
                own = _Client(self.where, self._options)
                self._clients[os.getpid()] = (
                    Child("The store's client", own, {}).call if _in_fork else own
                )
            return self._clients[os.getpid()](*request)

    def local(self, name: str) -> Path | None:
        return None

    def file(self, name: str) -> File:
        return File._make(self._ask("file", name))

    def files(self, under: str = "") -> list[File]:
        return sorted(self._ask("files", under))

    def read(self, name: str, **options: Any) -> pa.Buffer:
        return self._ask("read", name, options)

    def open(self, file: File) -> Any:
        return _Ranges(self, file)


class _Client:
    """Obstore tries a failed request again by itself. What it gives up on is an OSError."""

    def __init__(self, where: str, options: Mapping[str, Any]) -> None:
        self._where, self._options = where, options

    @functools.cached_property
    def _store(self) -> Any:
        from obstore.store import from_url

        return from_url(self._where, **_arguments(self._options))

    def __call__(self, request: str, *arguments: Any) -> Any:
        with _failures(OSError):
            return getattr(self, request)(*arguments)

    def file(self, name: str) -> File:
        return _file(self._store.head(name))._replace(name=name)

    def files(self, under: str) -> list[File]:
        return list(map(_file, self._store.list(under or None).collect()))

    def read(self, name: str, options: Mapping[str, Any]) -> pa.Buffer:
        response = self._store.get(name, options=options)
        with _failures(Cut):
            return pa.py_buffer(response.bytes())


def _arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """Other libraries take allow_http among a store's settings, and obstore only as the client's."""
    arguments = dict(options)
    for key in options:
        if re.fullmatch(r"(?i)(aws_|azure_)?allow_http", key):
            client = arguments.get("client_options", {})
            arguments["client_options"] = {**client, "allow_http": arguments.pop(key)}
    return arguments


def _file(listed: Mapping[str, Any]) -> File:
    return File(listed["path"], listed["size"], listed["e_tag"] or "")


@contextlib.contextmanager
def _failures(kind: type[Exception]) -> Iterator[None]:
    from obstore.exceptions import BaseError, PreconditionError

    try:
        yield
    except PreconditionError as failure:
        raise Changed from failure
    except (BaseError, ValueError) as failure:
        reason = str(failure).partition("\n\nDebug source")[0].rstrip(".")
        raise kind(
            f"{reason}. Check the address, the credentials and storage_options."
        ) from failure


class _Ranges(io.RawIOBase):
    """One version of a remote file, read by a request for each range."""

    def __init__(self, folder: Remote, file: File) -> None:
        self._folder, self._file, self._at = folder, file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._file.size)[whence]
        return self._at

    def read_buffer(self, size: int) -> pa.Buffer:
        name, length, version = self._file
        start, end = self._at, min(length, self._at + size)
        if start >= end:
            return pa.py_buffer(b"")
        self._at = end
        pinned = {"if_match": version} if version else {}
        return retried(lambda: self._folder.read(name, range=(start, end), **pinned))

    def readinto(self, target: Any) -> int:
        got = self.read_buffer(len(target))
        memoryview(target).cast("B")[: len(got)] = memoryview(got).cast("B")
        return len(got)


def folder_at(path: str, options: Mapping[str, Any] | None) -> Folder:
    parts = urlsplit(path)
    if not re.match(r"\w+:/", path):
        return Folder(os.path.abspath(os.path.expanduser(path)))
    if parts.scheme in ("file", "dbfs"):
        # Databricks mounts its file system, and its volumes, on every machine.
        mount = "/dbfs" if parts.scheme == "dbfs" and not parts.path.startswith("/Volumes/") else ""
        return Folder(mount + unquote(parts.path))
    if parts.scheme not in _SCHEMES:
        raise TensorError(
            f'Cannot open {path}: nothing here reads "{parts.scheme}". Use a local path or one of '
            f"{', '.join(_SCHEMES)}; copy or mount the folder, or open a snapshot from Java."
        )
    return Remote(path.rstrip("/"), options or {})
