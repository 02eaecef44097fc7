"""Reads files from a web server, which may offer much less than an object store."""

import functools
import os
import re
import tempfile
import threading
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

import pyarrow as pa

from spark_tensor._storage._files import _retries
from spark_tensor._storage._files._folders import File, FileChanged
from spark_tensor._storage._files._obstore import Client, Received, Signing, received
from spark_tensor._storage._files._retries import Outage

PARQUET = (".parquet", ".parq", ".pq")
_URL = re.compile(r"(?is)(https?)://([^/?#]*@|)([^/?#]*)([^?#]*)(\?[^#]*|)(?:#.*)?")


class Url(NamedTuple):
    """The parts of a URL, each with its punctuation. The user and the query may be secrets."""

    scheme: str
    user: str
    host: str
    path: str
    query: str

    @staticmethod
    def of(text: str) -> "Url | None":
        found = _URL.fullmatch(text)
        return Url(found[1].lower(), found[2], found[3], found[4], found[5]) if found else None

    @property
    def shown(self) -> str:
        return f"{self.scheme}://{self.host}{self.path}"

    @property
    def whole(self) -> str:
        return f"{self.scheme}://{self.user}{self.host}{self.path}{self.query}"


class _Copy(NamedTuple):
    file: File
    offset: int


class HttpClient(Client):
    """Asks with GET alone, since a URL is signed for one method. A file's name may be a whole URL.

    Versions are compared here, as a server may ignore If-Match, or redirect to one with other tags.
    """

    def __init__(self, url: str, arguments: Mapping[str, Any]) -> None:
        super().__init__(url, arguments)
        self._store_at = functools.lru_cache(64)(self._new_store)
        self._copying = threading.Lock()
        self._copies: dict[str, _Copy] = {}
        """The files whose server gives no ranges. They lie one after another in `_spill`."""
        self._spill: IO[bytes] | None = None

    def _connect(self, signing: Signing) -> Any:
        return self._new_store(self._url)

    def _new_store(self, url: str) -> Any:
        from obstore.store import HTTPStore

        return HTTPStore.from_url(url, **self._arguments)

    def file(self, name: str) -> File:
        found = self._range(name, (0, 1))
        if isinstance(found, _Copy):
            return found.file
        file = self._file(found.meta)
        received(found, "")  # A connection serves again only once its answer has been read.
        return file

    def read(self, name: str, options: Mapping[str, Any]) -> Received:
        span = options.get("range")
        found = self._range(name, span) if span else self._get(name, {})
        file = found.file if isinstance(found, _Copy) else self._file(found.meta)
        if options["if_match"] not in (None, file.version):
            raise FileChanged
        if not isinstance(found, _Copy):
            return received(found, file.version)
        assert self._spill is not None and span
        start, end = span
        # One call brings 2 GiB at most, and the caller asks for the rest.
        contents = os.pread(self._spill.fileno(), end - start, found.offset + start)
        return Received(pa.py_buffer(contents), end, file.version)

    def _file(self, listed: Mapping[str, Any]) -> File:
        file = super()._file(listed)
        return file._replace(version=f"{file.size} {file.version or file.stamp}")

    def _get(self, name: str, options: Mapping[str, Any]) -> Any:
        from obstore.exceptions import BaseError

        store, name = (self._store_at(name), "") if Url.of(name) else (self._store, name)
        try:
            return store.get(name, options=options)
        except BaseError as failure:
            if "Content-Length Header missing" in str(failure):
                problem = "the server does not tell its size. Download it, and open the copy."
                raise OSError(problem) from None
            raise

    def _range(self, name: str, span: tuple[int, int]) -> Any:
        """Returns obstore's response, or the copy of a file whose server gives no ranges."""
        from obstore.exceptions import BaseError

        if name not in self._copies:
            try:
                return self._get(name, {"range": span})
            except BaseError as failure:
                if "Range request not supported" not in str(failure):
                    raise
            with self._copying:
                if name not in self._copies:
                    self._copies[name] = self._download(name)
        return self._copies[name]

    def _download(self, name: str) -> _Copy:
        from obstore.exceptions import GenericError

        response = self._get(name, {})
        spill = self._spill = self._spill or tempfile.TemporaryFile()  # noqa: SIM115
        copy = _Copy(self._file(response.meta), spill.tell())
        try:
            for chunk in response.stream(1 << 20):
                spill.write(chunk)
                _retries.check_stop()
        except GenericError:
            spill.seek(copy.offset)
            raise Outage("the transfer broke off. Check the connection.") from None
        spill.flush()
        return copy
