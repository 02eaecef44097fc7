"""Reads files from a web server, which may offer much less than an object store."""

import contextlib
import functools
import os
import re
import tempfile
import threading
from collections.abc import Mapping
from typing import IO, Any, NamedTuple
from urllib.parse import quote

import pyarrow as pa

from spark_tensor._storage._files import _redirects, _retries
from spark_tensor._storage._files._folders import File, FileChanged
from spark_tensor._storage._files._obstore import Client, Received, Refused, Signing, received
from spark_tensor._storage._files._retries import Outage

PARQUET = (".parquet", ".parq", ".pq")
_PLAIN_IN_PATH = "/!$&'()*+,;=:@"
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
    """Asks with GET alone, since a URL is signed for one method. A file is a name, or its own `Url`.

    Versions are compared here, as a server may ignore If-Match, or redirect to one with other tags.
    """

    def __init__(self, url: str, arguments: Mapping[str, Any]) -> None:
        super().__init__(url, arguments)
        self._store_at = functools.lru_cache(64)(self._new_store)
        self._has_headers = bool(arguments["client_options"].get("default_headers"))
        self._targets: dict[str | Url, str | None] = {}
        """For a request with secrets: where on another host its server has sent us, if anywhere."""
        self._copying = threading.Lock()
        self._copies: dict[str | Url, _Copy] = {}
        """The files whose server gives no ranges. They lie one after another in `_spill`."""
        self._spill: IO[bytes] | None = None

    def _connect(self, signing: Signing) -> Any:
        return self._new_store(self._url)

    def _new_store(self, url: str, with_headers: bool = True) -> Any:
        from obstore.store import HTTPStore

        arguments = dict(self._arguments)
        if not with_headers:
            client = arguments["client_options"].items()
            arguments["client_options"] = {k: v for k, v in client if k != "default_headers"}
        return HTTPStore.from_url(url, **arguments)

    def files(self, under: str) -> list[File]:
        self._require_listed_here(under)
        return super().files(under)

    def entries(self, under: str) -> dict[str, File | None]:
        self._require_listed_here(under)
        return super().entries(under)

    def _require_listed_here(self, under: str) -> None:
        if self._elsewhere("PROPFIND", under) is not None:
            raise Refused("the server leaves its listing to another host. Give the URL there.")

    def _elsewhere(self, method: str, name: str | Url) -> str | None:
        url = name if isinstance(name, Url) else Url.of(self._url)
        assert url is not None
        if not (self._has_headers or url.query):
            return None
        if isinstance(name, str) and name:
            url = url._replace(path=f"{url.path}/{quote(name, _PLAIN_IN_PATH)}")
        return _redirects.elsewhere(
            method, url.shown + url.query, self._arguments["client_options"]
        )

    def file(self, name: str | Url) -> File:
        found = self._range(name, (0, 1))
        if isinstance(found, _Copy):
            return found.file
        file = self._file(found.meta)
        received(found, "")  # A connection serves again only once its answer has been read.
        return file

    def read(self, name: str | Url, options: Mapping[str, Any]) -> Received:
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

    def _get(self, name: str | Url, options: Mapping[str, Any]) -> Any:
        from obstore.exceptions import BaseError

        # An address on another host is often signed, and expires.
        if (target := self._targets.get(name)) is not None:
            with contextlib.suppress(BaseError, FileNotFoundError):
                return self._store_at(target, False).get("", options=options)
        if target is not None or name not in self._targets:
            target = self._targets[name] = self._elsewhere("GET", name)
        try:
            if target is not None:
                return self._store_at(target, False).get("", options=options)
            if isinstance(name, Url):
                return self._store_at(name.whole).get("", options=options)
            return self._store.get(name, options=options)
        except BaseError as failure:
            if "Content-Length Header missing" in str(failure):
                problem = "the server does not tell its size. Download it, and open the copy."
                raise OSError(problem) from None
            raise

    def _range(self, name: str | Url, span: tuple[int, int]) -> Any:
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

    def _download(self, name: str | Url) -> _Copy:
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
