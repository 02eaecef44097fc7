"""Small HTTP requests that obstore has no call for. No redirect is followed."""

import ipaddress
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from spark_tensor._storage._files._retries import Unanswered

if TYPE_CHECKING:
    from ssl import SSLContext


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """By their names in lower case."""
    body: bytes


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def request(
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    proxy: str | None = None,
    with_body: bool = True,
    tls: "SSLContext | None" = None,
) -> Answer:
    import http.client
    import urllib.request

    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler(context=tls))
    # A proxy would see all of a plain request, and could not reach this machine's loopback.
    if not is_loopback(url):
        proxies = dict.fromkeys(("http", "https"), proxy) if proxy else None
        opener.add_handler(urllib.request.ProxyHandler(proxies))
    asked = urllib.request.Request(url, body, dict(headers or {}), method=method)
    try:
        with opener.open(asked, timeout=30) as response:
            found = {name.lower(): value for name, value in response.headers.items()}
            return Answer(response.status, found, response.read() if with_body else b"")
    except (OSError, http.client.HTTPException) as failure:
        reason = getattr(failure, "reason", failure)
        raise Unanswered(f"{urlsplit(url).netloc} gives no answer: {reason}.") from None
