"""Folders in object stores and on web servers."""

import contextlib
import functools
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
from spark_tensor._storage._files import _retries
from spark_tensor._storage._files._access import SCHEMES, Access
from spark_tensor._storage._files._folders import File, FileChanged, Folder
from spark_tensor._storage._files._http import Url
from spark_tensor._storage._files._obstore import Received, Refused, Signing
from spark_tensor._storage._files._retries import Outage, ProbablyPermanent, Unanswered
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

    def __init__(self, where: str, access: Access) -> None:
        self.where, self.access = where, access
        self._clients: dict[int, Callable[..., Any]] = {}
        # With the user's `retry_config`, obstore has waited out an outage already.
        self._outage = ProbablyPermanent if access.options.get("retry_config") else Outage
        scheme, host, key = _ADDRESS.findall(where)[0]
        self._key: str = key
        # For obstore, a key's #, ? and % are escaped.
        self._url = f"{scheme}://{host}{quote(self._key)}"

    @functools.cached_property
    def origin(self) -> str:  # type: ignore[override]
        return f"{self.where} {self.access.hosts}"

    def _ask(self, request: str, name: str | Url, *arguments: Any) -> Any:
        access = self.access

        def send(signing: Signing) -> Any:
            with _in_fork or contextlib.nullcontext():
                if os.getpid() not in self._clients:
                    own = access.client(self._url)
                    self._clients.setdefault(
                        os.getpid(), Child("The store's client", own, {}).call if _in_fork else own
                    )
                return self._clients[os.getpid()](signing, request, name, *arguments)

        def once() -> Any:
            # One attempt may show the region to be wrong, and another the credentials to be stale.
            for _ in range(2):
                signing = access.signing()
                try:
                    return send(signing)
                except Refused as refusal:
                    if not access.mend(refusal, signing):
                        raise
            return send(access.signing())

        try:
            result = _retries.interruptibly(once)
        except Unanswered as failure:
            kind = self._outage if access.has_answered else ProbablyPermanent
            raise kind(access.explained(failure)) from failure
        except Outage as failure:
            access.has_answered = True
            raise self._outage(*failure.args) from failure
        except Refused as failure:
            if (better := access.explained(failure)) != str(failure):
                raise TensorError(better) from failure
            raise
        except FileNotFoundError:
            access.has_answered = True
            raise
        access.has_answered = True
        return result

    def request(self, request: str, name: str, *arguments: Any) -> Any:
        """Calls a method of the store's `Client`, again for as long as that may help."""
        return _retries.retried(lambda: self._ask(request, name, *arguments))

    @property
    def name(self) -> str:
        return self._key.rpartition("/")[2]

    def parent(self) -> Folder | None:
        return RemoteFolder(self.where.rpartition("/")[0], self.access) if self.name else None

    def file(self, name: str) -> File:
        return File._make(self.request("file", name))._replace(name=name)

    def files(self, under: str = "") -> list[File]:
        return sorted(self.request("files", under))

    def entries(self, under: str = "") -> dict[str, File | None]:
        return dict(self.request("entries", under))

    def read(self, name: str) -> pa.Buffer:
        # Another writer may replace the file between two parts of the transfer.
        with contextlib.suppress(FileChanged):
            return self.transfer(name, 0, None, "").contents
        return self.transfer(name, 0, None, "").contents

    def transfer(self, name: str, start: int, end: int | None, version: str) -> Received:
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
        return Received(_blocks.joined(parts), end, version)

    def open(self, file: File) -> Any:
        return _RemoteFile(self, file)

    def require_unchanged(self, file: File) -> None:
        """Does nothing, since each request has named the version that it wants."""


class UrlFolder(RemoteFolder):
    """A folder or a file at a URL, whose query goes with each request and is no part of `where`."""

    def __init__(self, url: Url, access: Access) -> None:
        super().__init__(url.shown, access)
        self._parts, self._url = url, url.whole
        self._links: dict[str, Url] = {}

    @property
    def name(self) -> str:
        return unquote(super().name)

    def parent(self) -> "UrlFolder | None":
        if not self._key:
            return None
        parent = UrlFolder(self._parts._replace(path=self._key.rpartition("/")[0]), self.access)
        parent.link(self)
        return parent

    def relative(self, inner: Folder) -> str:
        return unquote(super().relative(inner))

    def link(self, file: "UrlFolder") -> None:
        """Has a file inside asked for by its own URL, byte for byte, since that may be signed."""
        name = self.relative(file)
        if file._url != self._parts._replace(path=f"{self._key}/{name}").whole:
            self._links[name] = file._parts

    def _ask(self, request: str, name: str | Url, *arguments: Any) -> Any:
        if request in ("file", "read") and self.access.is_plain_http and isinstance(name, str):
            name = self._links.get(name, name)
        return super()._ask(request, name, *arguments)


class _RemoteFile(io.RawIOBase):
    """One version of a remote file, read by a request for each range."""

    def __init__(self, folder: RemoteFolder, file: File) -> None:
        self._folder, self._file, self._at = folder, file, 0
        self.version = file.version
        """If the file's is not known, the first answer settles it."""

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
        got = self._folder.transfer(self._file.name, start, end, self.version)
        if got.end < end:
            raise FileChanged(f"has {got.end} bytes, and should have {self._file.size}")
        self.version = got.version
        return got.contents

    def readinto(self, target: Any) -> int:
        got = self.read_buffer(len(target))
        memoryview(target).cast("B")[: len(got)] = memoryview(got).cast("B")
        return len(got)


def shown(path: object) -> str:
    """Returns a path, or a tuple of them, without what may be secret in a URL."""
    if not isinstance(path, str):
        return str(tuple(map(shown, path)) if type(path) is tuple else path)
    url = Url.of(path)
    return path if url is None else url.shown


def folder_at(path: str, options: Mapping[str, Any] | None) -> Folder:
    """Takes a path literally, as Hadoop does: #, ? and % are characters of a name."""
    if (url := Url.of(path)) is not None:
        if not url.host:
            raise TensorError(f"{url.shown} names no host. Write it as https://host/file.parquet.")
        url = url._replace(path=url.path.rstrip("/"))
        return UrlFolder(url, Access(url.whole, options or {}))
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
    if scheme == "uc":
        raise TensorError(f"{path} is a table, and no file. Open each table alone, and mix them.")
    if scheme not in SCHEMES:
        raise TensorError(
            f'Cannot open {path}: nothing here reads "{scheme}". Use a local path or one of '
            f"{', '.join(SCHEMES)}, uc; copy or mount the folder, or open a snapshot from Java."
        )
    if not host:
        raise TensorError(f"{path} names no bucket. Write it as {scheme}://bucket/folder.")
    where = f"{scheme}://{host}{re.sub('/+', '/', key).rstrip('/')}"
    return RemoteFolder(where, Access(f"{scheme}://{host}", options or {}))
