"""Finds where a web server sends a request, so that no other host sees the user's headers or query.

Obstore follows redirects itself, and cannot be told not to. It gives the other host every header but
`Authorization` and cookies, and those too if that host redirects to itself. It also gives it the whole
URL, as the `Referer`.
"""

import functools
import string
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urljoin, urlsplit

from spark_tensor._storage._files import _aws, _retries, _web
from spark_tensor._storage._files._retries import Outage

if TYPE_CHECKING:
    from ssl import SSLContext

_MOVED = (301, 302, 303, 307, 308)
_MOST_HOPS = 10
# These make an answer small.
_LIMITS = {"GET": {"Range": "bytes=0-0"}, "PROPFIND": {"Depth": "0"}}


def elsewhere(method: str, url: str, client_options: Mapping[str, Any]) -> str | None:
    """Returns the first address of another scheme, host or port that a request is sent on to.

    That address is not asked. With None, the server answers the request itself.
    """
    headers = {"User-Agent": client_options.get("user_agent") or "spark-tensor"}
    headers |= {**(client_options.get("default_headers") or {}), **_LIMITS[method]}
    tls = _tls(
        _aws.is_true(client_options.get("allow_invalid_certificates")),
        *map(client_options.get, ("root_certificate", "proxy_ca_certificate")),
    )
    for _ in range(_MOST_HOPS):
        answer = _web.request(
            method,
            quote(url, string.punctuation),
            headers,
            proxy=client_options.get("proxy_url"),
            with_body=False,
            tls=tls,
        )
        if answer.status in _retries.BUSY:
            raise Outage(f"the server answers {answer.status}. Try again when it is back.")
        if answer.status not in _MOVED or "location" not in answer.headers:
            return None
        target = urljoin(url, answer.headers["location"])
        if _origin(target) != _origin(url):
            return target
        url = target
    raise OSError(f"the server redirects more than {_MOST_HOPS} times. Check the address.")


@functools.lru_cache(8)
def _tls(trusts_all: bool, *certificates: str | bytes | None) -> "SSLContext":
    """Trusts what obstore does with the same options."""
    import ssl

    context = ssl.create_default_context()
    for each in filter(None, certificates):
        context.load_verify_locations(cadata=each if isinstance(each, str) else each.decode())
    if trusts_all:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
