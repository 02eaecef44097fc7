"""Turns the properties of a pyiceberg table's FileIO into storage options, and renews its credentials."""

import datetime
import re
import sys
from collections.abc import Mapping
from typing import Any

from spark_tensor._ipc._handover import Handover
from spark_tensor._storage._files import _access
from spark_tensor._storage._files._retries import Outage
from spark_tensor._tensor._errors import TensorError

_PREFIXES = ("s3.", "client.", "adls.", "gcs.")
# Every property that is read here is in one of these two, and no other is kept. Azure's may end in
# an account.
_PLAIN = re.compile(
    r"\w+\.(endpoint|region|force-virtual-addressing|profile-name|anonymous|signer|role-arn|anon"
    r"|account-(name|host)|blob-storage-(authority|scheme)|(tenant|client)-id|service\.host|no-auth"
    r"|proxy-uri)(\..+)?"
)
_SECRET = re.compile(
    r"\w+\.(access-key-id|secret-access-key|account-key|client-secret|credential|connection-string"
    r"|(session-|sas-|oauth2\.)?token(-expires-at(-ms)?)?)(\..+)?"
)
# These stand for credentials that only pyiceberg can get.
_UNSUPPORTED = {
    "s3": ("s3.signer", "s3.role-arn", "client.role-arn"),
    "abfss": ("adls.credential",),
}

_Properties = Mapping[str, str]


class FileIoSettings:
    """What a `Table` knows of its store.

    Unlike the table, it can be pickled. Only a pickle for a worker has the credentials.
    """

    def __init__(self, table: Any) -> None:
        self.properties = _of_stores(table.io.properties)
        self.name = ".".join(table.name())
        rest, catalog = sys.modules.get("pyiceberg.catalog.rest"), table.catalog
        is_rest = rest is not None and isinstance(catalog, rest.RestCatalog)
        # Only a REST catalog vends credentials. Others pass on those that they were given.
        vends = is_rest and self.properties != _of_stores(catalog.properties)
        self._catalog = (type(catalog), catalog.name, dict(catalog.properties)) if vends else None
        self._identifier = table.name()
        has_secrets = self.properties != _without_secrets(self.properties)
        self._secrets = Handover((self.properties, self._catalog)) if has_secrets else None
        self._lacks_secrets = False

    def __getstate__(self) -> dict[str, Any]:
        if self._secrets is not None:
            self._secrets.keep()
        plain = _without_secrets(self.properties)
        lacks = self._lacks_secrets or plain != self.properties
        return vars(self) | {"properties": plain, "_catalog": None, "_lacks_secrets": lacks}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of an earlier release has the credentials among its properties."""
        vars(self).update({"_lacks_secrets": False} | state)
        if "_secrets" not in state:
            self._secrets = Handover((self.properties, self._catalog))
        if self._secrets is not None:
            self.properties, self._catalog = self._secrets.login
            self._lacks_secrets = False

    def options(self, scheme: str, host: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the options for one bucket. Those that are `given` come first."""
        if scheme not in _STORES:
            return dict(given)
        settings, identity, credential = _STORES[scheme](self.properties, host)
        if not _access.has_credentials(given):
            if self._lacks_secrets:
                raise TensorError(
                    f"This copy of {self.name} is from a pickle, which holds none of the table's "
                    "credentials. Load the table from its catalog in this process, or open it "
                    "with credentials in storage_options."
                )
            provider = {"credential_provider": _Provider(self, scheme, host)}
            settings |= provider if credential else identity
            for key in () if credential else _UNSUPPORTED.get(scheme, ()):
                if self.properties.get(key):
                    raise TensorError(
                        f"The table {self.name} gets its credentials by {key}, which only "
                        "pyiceberg can use. Give storage_options keys, a profile or a "
                        "credential_provider."
                    )
        taken = _access.settings_of({**(given.get("client_options") or {}), **given})
        own = {k: v for k, v in settings.items() if v and not any(k in name for name in taken)}
        return own | dict(given)

    def reloaded(self) -> _Properties:
        """Asks a new client of the catalog each time, so that a fork shares no connection."""
        if self._catalog is None:
            return self.properties
        import requests
        from pyiceberg import exceptions

        kind, name, properties = self._catalog
        try:
            return _of_stores(kind(name, **properties).load_table(self._identifier).io.properties)
        except Exception as failure:  # noqa: BLE001
            # The failure's text may quote the catalog's answer, with credentials in it.
            problem = (
                f"Renewing the credentials of {self.name} failed with {type(failure).__name__}"
            )
            passing = (requests.ConnectionError, requests.Timeout, exceptions.ServerError)
            cause = getattr(failure.__cause__, "response", None)
            is_busy = getattr(cause, "status_code", 0) in (408, 429, 502, 503, 504)
            if is_busy or isinstance(failure, passing):
                raise Outage(f"{problem}. Try again when its catalog is back.") from None
            raise TensorError(f"{problem}. Load the table from its catalog to see why.") from None


class _Provider:
    """Gives the credentials that the table came with, and from then on asks its catalog."""

    def __init__(self, file_io: FileIoSettings, scheme: str, host: str) -> None:
        self._file_io, self._scheme, self._host = file_io, scheme, host
        self._is_first = True

    def __call__(self) -> dict[str, Any]:
        is_first, self._is_first = self._is_first, False
        found = _STORES[self._scheme](self._file_io.properties, self._host)[2]
        expiry = found["expires_at"]
        if is_first and (expiry is None or expiry > datetime.datetime.now(datetime.timezone.utc)):
            return found
        found = _STORES[self._scheme](self._file_io.reloaded(), self._host)[2]
        if not found:
            raise TensorError(
                f"The catalog no longer gives credentials for {self._file_io.name}. Check your "
                "rights to the table."
            )
        return found


def _of_stores(properties: Mapping[str, Any]) -> _Properties:
    own = {k: str(v) for k, v in properties.items() if k.startswith(_PREFIXES) and v}
    return {k: v for k, v in own.items() if _PLAIN.fullmatch(k) or _SECRET.fullmatch(k)}


def _without_secrets(properties: _Properties) -> _Properties:
    """Keeps what says where the store is, also of a connection string and of a proxy's URL."""
    plain = {k: re.sub(r"[^/]*@", "", v) for k, v in properties.items() if _PLAIN.fullmatch(k)}
    for key, value in properties.items():
        if key.startswith("adls.connection-string"):
            plain[key] = ";".join(re.findall(r"(?:AccountName|BlobEndpoint)=[^;]*", value))
    return plain


def _expiry(milliseconds: str | None) -> datetime.datetime | None:
    if not (milliseconds and milliseconds.isdecimal() and len(milliseconds) <= 14):
        return None
    return datetime.datetime.fromtimestamp(int(milliseconds) / 1000, datetime.timezone.utc)


def _is_true(text: str | None) -> bool:
    return (text or "").lower() == "true"


def _url(address: str | None) -> str | None:
    return address if not address or "://" in address else f"https://{address}"


_Found = tuple[dict[str, Any], dict[str, Any], dict[str, Any]]
"""Where the store is, the settings that say who reads it, and any credential itself."""


def _s3(properties: _Properties, bucket: str) -> _Found:
    def own(name: str) -> str | None:
        return properties.get(f"s3.{name}") or properties.get(f"client.{name}")

    endpoint, is_virtual = _url(own("endpoint")), _is_true(own("force-virtual-addressing"))
    # Obstore takes such an endpoint with the bucket in it.
    endpoint = endpoint.replace("://", f"://{bucket}.") if endpoint and is_virtual else endpoint
    settings = {"endpoint": endpoint, "region": own("region"), "proxy_url": own("proxy-uri")}
    identity = {"profile": own("profile-name"), "skip_signature": _is_true(own("anonymous"))}
    credential = {
        "access_key_id": own("access-key-id"),
        "secret_access_key": own("secret-access-key"),
        "token": own("session-token"),
        "expires_at": _expiry(own("session-token-expires-at-ms")),
    }
    has_keys = own("access-key-id") and not identity["skip_signature"]
    return (
        {**settings, "virtual_hosted_style_request": is_virtual},
        identity,
        credential if has_keys else {},
    )


def _azure(properties: _Properties, host: str) -> _Found:
    server = host.partition("@")[2]
    account = server.partition(".")[0] or properties.get("adls.account-name", "")

    def own(name: str) -> str | None:
        """A catalog ends a key with the account that it is for."""
        ends = (f".{server}", f".{server.replace('.dfs.', '.blob.')}", f".{account}", "")
        return next(filter(None, (properties.get(f"adls.{name}{end}") for end in ends)), None)

    pairs = (each.partition("=") for each in (own("connection-string") or "").split(";"))
    connection = {key.strip(): value for key, _, value in pairs}
    account = account or connection.get("AccountName", "")
    endpoint = connection.get("BlobEndpoint") or _url(own("account-host"))
    if authority := own("blob-storage-authority"):
        place = account + authority if authority.startswith(".") else f"{authority}/{account}"
        endpoint = f"{own('blob-storage-scheme') or 'https'}://{place}"
    identity: dict[str, Any] = {"skip_signature": _is_true(own("anon"))}
    identity |= {n.replace("-", "_"): own(n) for n in ("tenant-id", "client-id", "client-secret")}
    secrets = {
        "sas_token": (own("sas-token") or connection.get("SharedAccessSignature", "")).lstrip("?"),
        "access_key": own("account-key") or connection.get("AccountKey"),
        "token": own("token"),
    }
    expiry = _expiry(own("sas-token-expires-at-ms"))
    credential = next(({k: v, "expires_at": expiry} for k, v in secrets.items() if v), {})
    return {"endpoint": endpoint, "account_name": not server and account}, identity, credential


def _gcs(properties: _Properties, _: str) -> _Found:
    token = properties.get("gcs.oauth2.token")
    expiry = _expiry(properties.get("gcs.oauth2.token-expires-at"))
    return (
        {"base_url": _url(properties.get("gcs.service.host"))},
        {"skip_signature": _is_true(properties.get("gcs.no-auth"))},
        {"token": token, "expires_at": expiry} if token else {},
    )


_STORES = {"s3": _s3, "abfss": _azure, "gs": _gcs}
