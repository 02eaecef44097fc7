"""Folders in object stores."""

import contextlib
import io
import os
import re
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._ipc._process import Child
from spark_tensor._storage import _retries
from spark_tensor._storage._folders import File, FileChanged, Folder
from spark_tensor._storage._obstore import SCHEMES, Client, Received, Unanswered
from spark_tensor._storage._retries import Outage, ProbablyPermanent
from spark_tensor._tensor._errors import TensorError

_ADDRESS = re.compile(r"(\w+):(?://([^/]*))?(/.*|)", re.DOTALL)
# Obstore's threads do not survive a fork, as of a DataLoader's worker, and its calls there would hang.
# So a fork has its requests made by a process of their own, one at a time.
_in_fork: "threading.Lock | None" = None


def _after_fork() -> None:
    global _in_fork
    _in_fork = threading.Lock() if "obstore" in sys.modules else None


os.register_at_fork(after_in_child=_after_fork)


class RemoteFolder(Folder):
    is_remote = True

    def __init__(self, where: str, options: Mapping[str, Any]) -> None:
        super().__init__(where)
        self._options = dict(options)
        self._clients: dict[int, Callable[..., Any]] = {}
        self._has_answered = False
        # With the user's `retry_config`, obstore has waited out an outage already.
        self._outage = ProbablyPermanent if options.get("retry_config") else Outage
        scheme, host, self._key = _ADDRESS.findall(where)[0]
        self._is_url = scheme in ("http", "https")
        # For obstore, a key's #, ? and % are escaped.
        self._url = where if self._is_url else f"{scheme}://{host}{quote(self._key)}"
        settings = sorted({**os.environ, **options, **(options.get("config") or {})}.items())
        hosts = [str(v) for k, v in settings if re.search(r"(?i)endpoint|account_name", k)]
        self.origin = f"{where} {hosts}"

    def _ask(self, *request: Any) -> Any:
        def once() -> Any:
            with _in_fork or contextlib.nullcontext():
                if os.getpid() not in self._clients:
                    own = Client(self._url, self._options)
                    self._clients[os.getpid()] = (
                        Child("The store's client", own, {}).call if _in_fork else own
                    )
                return self._clients[os.getpid()](*request)

        try:
            result = _retries.interruptibly(once)
        except Unanswered as failure:
            raise (self._outage if self._has_answered else ProbablyPermanent)(
                *failure.args
            ) from failure
        except Outage as failure:
            self._has_answered = True
            raise self._outage(*failure.args) from failure
        except FileNotFoundError:
            self._has_answered = True
            raise
        self._has_answered = True
        return result

    @property
    def name(self) -> str:
        name = self._key.rpartition("/")[2]
        return unquote(name) if self._is_url else name

    def parent(self) -> Folder | None:
        if not self.name:
            return None
        parent = RemoteFolder(self.where.rpartition("/")[0], self._options)
        parent._has_answered = self._has_answered
        return parent

    def relative(self, inner: Folder) -> str:
        name = super().relative(inner)
        return unquote(name) if self._is_url else name

    def file(self, name: str) -> File:
        return File._make(_retries.retried(lambda: self._ask("file", name)))

    def files(self, under: str = "") -> list[File]:
        return sorted(_retries.retried(lambda: self._ask("files", under)))

    def entries(self, under: str = "") -> dict[str, File | None]:
        return dict(_retries.retried(lambda: self._ask("entries", under)))

    def read(self, name: str) -> pa.Buffer:
        # Another writer may replace the file between two parts of the transfer.
        with contextlib.suppress(FileChanged):
            return self.transfer(name, 0, None, "")
        return self.transfer(name, 0, None, "")

    def transfer(self, name: str, start: int, end: int | None, version: str) -> pa.Buffer:
        """Reads a range. After a break it asks for the rest, if the store names its versions."""
        parts: list[pa.Buffer] = []

        def once() -> Received:
            options: dict[str, Any] = {} if end is None else {"range": (start, end)}
            got: Received = self._ask("read", name, options | {"if_match": version or None})
            if start + len(got.contents) < got.end and not (got.version and len(got.contents)):
                raise self._outage("the transfer broke off. Check the connection.")
            return got

        while end is None or start < end:
            got = _retries.retried(once)
            parts.append(got.contents)
            start, end, version = start + len(got.contents), got.end, version or got.version
        return _blocks.joined(parts)

    def open(self, file: File) -> Any:
        return _RemoteFile(self, file)

    def require_unchanged(self, file: File) -> None:
        """Does nothing, since each request has named the version that it wants."""


class _RemoteFile(io.RawIOBase):
    """One version of a remote file, read by a request for each range."""

    def __init__(self, folder: RemoteFolder, file: File) -> None:
        self._folder, self._file, self._at = folder, file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._file.size)[whence]
        return self._at

    def read_buffer(self, size: int) -> pa.Buffer:
        start, end = self._at, min(self._file.size, self._at + size)
        if start >= end:
            return pa.py_buffer(b"")
        self._at = end
        return self._folder.transfer(self._file.name, start, end, self._file.version)

    def readinto(self, target: Any) -> int:
        got = self.read_buffer(len(target))
        memoryview(target).cast("B")[: len(got)] = memoryview(got).cast("B")
        return len(got)


def folder_at(path: str, options: Mapping[str, Any] | None) -> Folder:
    """Takes a path literally, as Hadoop does: #, ? and % are characters of a name."""
    address = _ADDRESS.fullmatch(path)
    if address is None or not re.match(r"\w+:/", path):
        return Folder(os.path.abspath(os.path.expanduser(path)))
    scheme, host, key = address[1].lower(), address[2] or "", address[3]
    if scheme in ("file", "dbfs"):
        if host not in ("", "localhost"):
            raise TensorError(f'{path} names the host "{host}". Write it as {scheme}:/{host}{key}.')
        # Databricks mounts its file system, and its volumes, on every machine.
        mount = "/dbfs" if scheme == "dbfs" and not key.startswith("/Volumes/") else ""
        return Folder(os.path.abspath(mount + key))
    if scheme not in SCHEMES:
        raise TensorError(
            f'Cannot open {path}: nothing here reads "{scheme}". Use a local path or one of '
            f"{', '.join(SCHEMES)}; copy or mount the folder, or open a snapshot from Java."
        )
    if not host:
        raise TensorError(f"{path} names no bucket. Write it as {scheme}://bucket/folder.")
    return RemoteFolder(f"{scheme}://{host}{re.sub('/+', '/', key).rstrip('/')}", options or {})
