"""Finds the user's Unity Catalog server and their login, and calls its REST API."""

import importlib.util
import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from spark_tensor._storage._files import _retries, _web
from spark_tensor._storage._files._retries import Outage, ProbablyPermanent, Unanswered
from spark_tensor._tensor._errors import TensorError

DRIVER = "uc_driver"
"""The storage option in which a worker gets the `Handover` of its driver's `Login`."""
OPTIONS = {"uc_host", "uc_token", "databricks_profile", DRIVER}
_API = "/api/2.1/unity-catalog"


class Login(NamedTuple):
    host: str
    headers: Mapping[str, str] | None
    """They authenticate a request. None leaves that to databricks-sdk."""
    sdk_settings: Mapping[str, str] | None = None
    """What databricks-sdk logs in with, once the headers are rejected."""

    def __repr__(self) -> str:
        return f"Login({self.host})"


class Rejection(Exception):
    """The server's status and explanation, for a request that it will not serve."""

    def __init__(self, status: int, explanation: str) -> None:
        super().__init__(explanation)
        self.status = status


class Server:
    """One server, with the first login that the options, the environment or databricks-sdk give."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._configs: dict[int, Any] = {}
        self.is_proven = False
        """Whether a table has opened. Until then, no answer or an internal error is no outage."""
        handed = options.get(DRIVER)
        self._login: Login = handed.login if handed else self._find_login(options)
        self.host = self._login.host

    def login(self) -> Login:
        """Returns what lets another machine call the server, with or without databricks-sdk."""
        return self._login._replace(headers=self._headers())

    def call(self, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Makes one attempt. A request with a body is a POST."""
        answer = self._send(path, body)
        login = self._login
        if answer.status in (401, 403) and login.headers and login.sdk_settings and _has_sdk():
            self._login = login._replace(headers=None)
            answer = self._send(path, body)
        try:
            found = json.loads(answer.body)
        except ValueError:
            found = None
        if answer.status == 200 and isinstance(found, dict):
            return found
        explanation = f"{answer.status}{self._explanation(found)}"
        if answer.status in _retries.BUSY:
            kind = Outage if self.is_proven or answer.status != 500 else ProbablyPermanent
            raise kind(f"{self.host} answers {explanation}. Try again when it is mended.")
        if answer.status < 400:
            target = urlsplit(answer.headers.get("location", "")).hostname
            what = f"redirects to {target}" if target else f"answers {answer.status} with no JSON"
            raise TensorError(
                f"{self.host} {what}. Give the address of the Unity Catalog server or the "
                "workspace itself, since no other gets your token."
            )
        raise Rejection(answer.status, explanation)

    def _send(self, path: str, body: Mapping[str, Any] | None) -> _web.Answer:
        headers = {"Accept": "application/json", "User-Agent": "spark-tensor", **self._headers()}
        if "Authorization" in headers:
            _require_encryption(self.host)
        if body is not None:
            headers["Content-Type"] = "application/json"
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        try:
            return _web.request(method, self.host + _API + path, headers, data)
        except Unanswered as failure:
            kind = Outage if self.is_proven else ProbablyPermanent
            raise kind(f"{failure} Check the server's address.") from None

    def _explanation(self, error: Any) -> str:
        error = error.get("error", error) if isinstance(error, dict) else None
        text = str(error.get("message") or "") if isinstance(error, dict) else ""
        if token := self._headers().get("Authorization", "").partition(" ")[2]:
            text = text.replace(token, "…")
        return f": {' '.join(text.split()).rstrip('.')[:500]}" if text else ""

    def _headers(self) -> Mapping[str, str]:
        if self._login.headers is not None:
            return self._login.headers
        config = self._config(self._login.sdk_settings or {})
        try:
            headers = dict(config.authenticate())
        except OSError as failure:
            kind = Outage if self.is_proven else ProbablyPermanent
            raise kind(
                f"The login to {self.host} has failed with {type(failure).__name__}."
            ) from None
        except ValueError as failure:
            raise _no_login(failure) from None
        if workspace := getattr(config, "workspace_id", None):
            headers["X-Databricks-Workspace-Id"] = str(workspace)
        return headers

    def _config(self, settings: Mapping[str, str]) -> Any:
        """Each process has its own, since the SDK renews tokens in a thread that a fork lacks."""
        if os.getpid() not in self._configs:
            from databricks.sdk.core import Config

            try:
                self._configs[os.getpid()] = Config(**settings)
            except (ValueError, OSError) as failure:
                raise _no_login(failure) from None
        return self._configs[os.getpid()]

    def _find_login(self, options: Mapping[str, Any]) -> Login:
        """A token from the environment goes only to the host that is named beside it."""
        host, token = _address(options.get("uc_host")), options.get("uc_token")
        own, workspace = (_address(os.getenv(f"{each}_HOST")) for each in ("UC", "DATABRICKS"))
        profile = options.get("databricks_profile")
        if not profile:
            host = host or own or workspace
            token = token or (os.getenv("UC_TOKEN") if host and host == own else None)
            token = token or (os.getenv("DATABRICKS_TOKEN") if host and host == workspace else None)
            if host and (token or host != workspace):
                return Login(host, _bearer(token) if token else {})
        if not _has_sdk():
            raise TensorError(
                "Found no Unity Catalog server with a login. Set DATABRICKS_HOST and "
                "DATABRICKS_TOKEN, or UC_HOST for the open-source server. ~/.databrickscfg and "
                "OAuth need `pip install databricks-sdk`."
            )
        if host:
            _require_encryption(host)
        given = {"profile": profile, "host": host, "token": token}
        config = self._config({name: value for name, value in given.items() if value})
        # Another machine may need another way to log in.
        settings = {
            k: v for k, v in config.as_dict().items() if isinstance(v, str) and k != "auth_type"
        }
        return Login(_address(config.host), None, settings)


def _has_sdk() -> bool:
    return bool(
        importlib.util.find_spec("databricks") and importlib.util.find_spec("databricks.sdk")
    )


def _no_login(failure: Exception) -> TensorError:
    return TensorError(
        f"databricks-sdk finds no login: {' '.join(str(failure).split()).rstrip('.')}. Run "
        "`databricks auth login`, or set DATABRICKS_HOST and DATABRICKS_TOKEN, or UC_HOST for the "
        "open-source server."
    )


def _address(host: str | None) -> str:
    """Takes a bare host, or an address as a browser or another client has it."""
    if not host or not (host := host.strip()):
        return ""
    found = re.fullmatch(r"(?i)(?:(https?)://)?([\w.\[\]:-]+)(/[^?#\s]*)?([?#].*)?", host)
    if found is None:
        raise TensorError("The Unity Catalog server's address must be like https://host:port.")
    path = (found[3] or "").rstrip("/").removesuffix(_API)
    return f"{found[1] or 'https'}://{found[2]}".lower() + path


def _bearer(token: str) -> dict[str, str]:
    if not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise TensorError(
            "The token for Unity Catalog has a space or an odd character. Copy it again."
        )
    return {"Authorization": f"Bearer {token}"}


def _require_encryption(host: str) -> None:
    if not host.startswith("https:") and not _web.is_loopback(host):
        raise TensorError(
            f"{host} would get your token unencrypted. Use https, or a tunnel from localhost."
        )
