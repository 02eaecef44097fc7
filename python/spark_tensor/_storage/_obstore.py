"""Makes single requests through obstore."""

import contextlib
import functools
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from spark_tensor._storage import _retries
from spark_tensor._storage._folders import File, FileChanged
from spark_tensor._storage._retries import Outage, ProbablyPermanent

# For each scheme, what the names of its store's environment variables start with.
SCHEMES = dict.fromkeys(("s3", "s3a"), "AWS_") | {"gs": "GOOGLE_"}
SCHEMES |= dict.fromkeys(("az", "adl", "azure", "abfs", "abfss"), "AZURE_")
SCHEMES |= dict.fromkeys(("https", "http"), "")
# A request may take any time, as long as its bytes keep coming.
_TIMEOUTS = {"timeout": "1year", "read_timeout": "30s"}
_CLIENT_SETTING = re.compile(
    r"allow_(http|invalid_certificates)|(connect_|read_|pool_idle_)?timeout|http[12]_only"
    r"|http2_keep_alive_(interval|timeout|while_idle)|pool_max_idle_per_host"
    r"|proxy_(url|ca_certificate|excludes)|randomize_addresses|user_agent"
)
_CHUNK_BYTES = 256 << 10


class Unanswered(Exception):
    """A request got no answer: an outage if others have had one, and else a wrong address."""


class Received(NamedTuple):
    """What one request brought. If it broke off, that is less than was asked for."""

    contents: pa.Buffer
    end: int
    version: str


class Client:
    """Makes each request once, and tells by the type of a failure whether to try again."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url, self._options = url, options

    @functools.cached_property
    def _store(self) -> Any:
        from obstore.store import from_url

        return from_url(self._url, **_arguments(self._url, self._options))

    def __call__(self, request: str, *arguments: Any) -> Any:
        from obstore.exceptions import BaseError, PreconditionError

        try:
            return getattr(self, request)(*arguments)
        except PreconditionError as failure:
            raise FileChanged from failure
        except (BaseError, ValueError) as failure:
            reason, _, details = str(failure).partition("\n\nDebug source")
            kind = _failure_type(reason, details)
            remedy = "Check the address, the credentials and storage_options."
            remedy = "Try again when the store is back." if kind is Outage else remedy
            raise kind(f"{reason.rstrip('.')}. {remedy}") from failure

    def file(self, name: str) -> File:
        return _file(self._store.head(name))._replace(name=name)

    def files(self, under: str) -> list[File]:
        return list(map(_file, self._store.list(under or None).collect()))

    def entries(self, under: str) -> dict[str, File | None]:
        listed = self._store.list_with_delimiter(under or None)
        found = {file.name: file for file in map(_file, listed["objects"])}
        return found | dict.fromkeys(listed["common_prefixes"])

    def read(self, name: str, options: Mapping[str, Any]) -> Received:
        from obstore.exceptions import GenericError

        response = self._store.get(name, options={k: v for k, v in options.items() if v})
        (start, end), version = response.range, response.meta["e_tag"] or ""
        contents, filled = pa.allocate_buffer(end - start), 0
        target = memoryview(contents).cast("B")
        with contextlib.suppress(GenericError):  # The caller sees that bytes are missing.
            for chunk in response.stream(_CHUNK_BYTES):
                target[filled : filled + len(chunk)] = memoryview(chunk).cast("B")
                filled += len(chunk)
                _retries.check_stop()
        # A weak tag matches no request for the rest.
        return Received(contents[:filled], end, "" if version.startswith("W/") else version)


def _arguments(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Adds the environment's client settings, which obstore ignores once it is given any."""
    arguments, client = dict(options), dict(_TIMEOUTS)
    prefix = SCHEMES[url.partition(":")[0].lower()] or ("AWS_", "AZURE_")
    for variable, value in os.environ.items():
        setting = variable.partition("_")[2].lower()
        if variable.startswith(prefix) and _CLIENT_SETTING.fullmatch(setting):
            client[setting] = value
    # Other libraries take the client's settings among a store's, and obstore does not.
    for key in options:
        if _CLIENT_SETTING.fullmatch(setting := re.sub("^(aws|azure|google)_", "", key.lower())):
            client[setting] = arguments.pop(key)
    arguments["client_options"] = client | (options.get("client_options") or {})
    arguments["retry_config"] = options.get("retry_config") or {"max_retries": 0}
    return arguments


def _file(listed: Mapping[str, Any]) -> File:
    time = listed["last_modified"]
    return File(listed["path"], listed["size"], listed["e_tag"] or "", str(time), time.timestamp())


def _failure_type(reason: str, details: str) -> type[Exception]:
    """Sorts obstore's failures by whether to try again. Only their text tells them apart."""
    if status := re.search(r"non-2xx status code: (\d+)", reason):
        return Outage if status[1] in ("408", "429", "500", "502", "503", "504") else OSError
    if "ListResponseBody" in details:
        return Outage
    if "InvalidListResponse" in details:
        return ProbablyPermanent
    return Unanswered if "HttpError" in details and "builder error" not in reason else OSError
