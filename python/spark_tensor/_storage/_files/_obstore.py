"""Makes single requests through obstore."""

import contextlib
import os
import re
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from spark_tensor._storage._files import _retries
from spark_tensor._storage._files._credentials import Credential
from spark_tensor._storage._files._folders import File, FileChanged
from spark_tensor._storage._files._retries import Outage, ProbablyPermanent, Unanswered

_CHUNK_BYTES = 256 << 10
# A larger file is sent in parts, since a request that gets no answer for some time is given up.
# A smaller one is not, since the parts of a process that is killed stay in the store.
_LARGEST_PUT, _PART_BYTES = 64 << 20, 16 << 20
_STATUS = re.compile(r"non-2xx status code: (\d+)[^:]*")
_BARE_REDIRECT = "redirect without LOCATION"


class Refused(OSError):
    """The store has answered, and will give the same answer to the same request."""

    status = 0
    code = ""
    """The store's name for the error, if the answer had a body."""
    url = ""
    """That of the request, with no query."""
    region: str | None = None
    """The bucket's, if the answer names it."""

    @property
    def is_wrong_region(self) -> bool:
        codes = ("AuthorizationHeaderMalformed", "IllegalLocationConstraintException")
        return self.status == 301 or self.code in codes

    @property
    def is_expiry(self) -> bool:
        return self.code in ("ExpiredToken", "TokenRefreshRequired") or self.status == 401

    @property
    def is_lack_of_rights(self) -> bool:
        return self.code in ("AccessDenied", "AuthorizationPermissionMismatch")


class Unconditional(Exception):
    """The store cannot write a file on the condition that it is unchanged."""


class Signing(NamedTuple):
    """What may change between two requests. Where it is None, obstore goes by its arguments."""

    credential: Credential | None
    region: str | None
    renewals: int


class Received(NamedTuple):
    """What one request brought. If it broke off, that is less than was asked for."""

    contents: pa.Buffer
    end: int
    version: str


class Client:
    """Makes each request once, and tells by the type of a failure whether to try again.

    Its failures quote no query and no body of an answer, which may hold a signature or a token.
    """

    def __init__(self, url: str, arguments: Mapping[str, Any]) -> None:
        self._url, self._arguments = url, arguments
        self._lock = threading.Lock()
        self._signing: Signing | None = None
        self._store: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._url, self._arguments)

    def __call__(self, signing: Signing, request: str, *arguments: Any) -> Any:
        from obstore.exceptions import BaseError, PreconditionError

        try:
            with self._lock:
                if signing != self._signing:
                    self._store, self._signing = self._connect(signing), signing
            return getattr(self, request)(*arguments)
        except PreconditionError:
            raise FileChanged from None
        except FileNotFoundError:
            raise FileNotFoundError("The store has no such file.") from None
        except (BaseError, ValueError) as failure:
            raise _sorted(str(failure)) from None

    def _connect(self, signing: Signing) -> Any:
        from obstore.exceptions import UnknownConfigurationKeyError
        from obstore.store import S3Store, from_url

        arguments = dict(self._arguments)
        if signing.region is not None:
            arguments = {k: v for k, v in arguments.items() if not k.lower().endswith("region")}
            arguments["region"] = signing.region
        if (credential := signing.credential) is not None:
            arguments["credential_provider"] = lambda: dict(credential)
        store = from_url(self._url, **arguments)
        # This variable beats every option but the one of its name, which `from_url` does not take.
        variable, endpoint = "AWS_ENDPOINT_URL_S3", arguments.get("endpoint")
        if isinstance(store, S3Store) and os.getenv(variable, endpoint) != endpoint:
            kept = ("client_options", "retry_config", "credential_provider")
            others: dict[str, Any] = {name: arguments.get(name) for name in kept} | {
                variable: endpoint
            }
            with contextlib.suppress(UnknownConfigurationKeyError):  # An older release ignores it.
                return S3Store(prefix=store.prefix, config=store.config, **others)
        return store

    def file(self, name: str) -> File:
        return self._file(self._store.head(name))._replace(name=name)

    def files(self, under: str) -> list[File]:
        files = list(map(self._file, self._store.list(under or None).collect()))
        # Hadoop and others mark a folder in Azure with an empty file of its name.
        folders = {file.name.rpartition("/")[0] for file in files}
        return [file for file in files if file.size or file.name not in folders]

    def entries(self, under: str) -> dict[str, File | None]:
        listed = self._store.list_with_delimiter(under or None)
        found = {file.name: file for file in map(self._file, listed["objects"])}
        return found | dict.fromkeys(listed["common_prefixes"])

    def read(self, name: str, options: Mapping[str, Any]) -> Received:
        response = self._store.get(name, options={k: v for k, v in options.items() if v})
        version = response.meta["e_tag"] or ""
        # A weak tag matches no request for the rest.
        return received(response, "" if version.startswith("W/") else version)

    def version(self, name: str) -> dict[str, str]:
        found = self._store.head(name)
        return {key: found[key] for key in ("e_tag", "version") if found.get(key)}

    def write(self, name: str, contents: Any, mode: Any) -> None:
        """`mode` is None, "create", or the `version` that the file must have."""
        from obstore.exceptions import AlreadyExistsError, BaseError, NotSupportedError

        data = memoryview(contents).cast("B")
        in_parts = mode is None and len(data) > _LARGEST_PUT
        try:
            self._store.put(name, data, mode=mode, use_multipart=in_parts, chunk_size=_PART_BYTES)
        except AlreadyExistsError:
            raise FileChanged from None
        except (BaseError, NotImplementedError) as failure:
            status = _STATUS.search(str(failure))
            is_lacking = isinstance(failure, NotSupportedError | NotImplementedError)
            if mode is not None and (is_lacking or (status and status[1] == "501")):
                raise Unconditional from None
            raise

    def delete(self, name: str) -> None:
        self._store.delete(name)

    def _file(self, listed: Mapping[str, Any]) -> File:
        time, version = listed["last_modified"], listed["e_tag"] or ""
        return File(listed["path"], listed["size"], version, str(time), time.timestamp())


def received(response: Any, version: str) -> Received:
    from obstore.exceptions import GenericError

    start, end = response.range
    contents, filled = pa.allocate_buffer(end - start), 0
    target = memoryview(contents).cast("B")
    with contextlib.suppress(GenericError):  # The caller sees that bytes are missing.
        for chunk in response.stream(_CHUNK_BYTES):
            target[filled : filled + len(chunk)] = memoryview(chunk).cast("B")
            filled += len(chunk)
            _retries.check_stop()
    return Received(contents[:filled], end, version)


def _sorted(text: str) -> Exception:
    """Sorts obstore's failures by whether to try again. Only their text tells them apart."""
    reason, _, details = text.partition("\n\nDebug source")
    answer, body = _STATUS.search(reason), ""
    if answer:
        reason, body = reason[: answer.end()], reason[answer.end() :]
    reason = re.sub(r"(?<=://)[^/\s]*@", "", re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", reason))
    code, region = (_element(body, name, r"[\w-]+") for name in ("Code", "Region"))
    # A web server's page may echo the request.
    explanation = _element(body, "Message", r"[^<\n?=]*") if code else ""
    reason = ": ".join(filter(None, (reason, code, explanation))).rstrip(".")
    status = int(answer[1]) if answer else 301 if _BARE_REDIRECT in reason else 0
    if status in _retries.BUSY or (not status and "ListResponseBody" in details):
        return Outage(f"{reason}. Try again when the store is back.")
    message = f"{reason}. Check the address, the credentials and storage_options."
    if status:
        refusal = Refused(message)
        refusal.status, refusal.code, refusal.region = status, code, region or None
        refusal.url = next(iter(re.findall(r"https?://\S+", reason)), "")
        return refusal
    if "InvalidListResponse" in details:
        return ProbablyPermanent(message)
    is_unanswered = "HttpError" in details and "builder error" not in reason
    return Unanswered(message) if is_unanswered else OSError(message)


def _element(xml: str, name: str, contents: str) -> str:
    found = re.search(f"<{name}>({contents})", xml)
    return found[1] if found else ""
