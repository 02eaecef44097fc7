"""Settles how a store is reached: obstore's arguments, the credentials, and a bucket's region."""

import base64
import contextlib
import functools
import os
import re
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from spark_tensor._storage._files import _aws, _http, _web
from spark_tensor._storage._files._credentials import Credentials
from spark_tensor._storage._files._obstore import Client, Refused, Signing
from spark_tensor._storage._files._retries import Unanswered
from spark_tensor._tensor._errors import TensorError

# For each scheme, what the names of its store's environment variables start with.
SCHEMES = dict.fromkeys(("s3", "s3a"), "AWS_") | {"gs": "GOOGLE_"}
SCHEMES |= dict.fromkeys(("az", "adl", "azure", "abfs", "abfss"), "AZURE_")
SCHEMES |= dict.fromkeys(("https", "http"), "")
# Obstore takes an https address on one of these hosts for a path in that store.
_STORE_HOSTS = {
    "AWS_": re.compile(r".*\.(amazonaws|r2\.cloudflarestorage)\.com"),
    "AZURE_": re.compile(r".*\.(blob|dfs)\.(core\.windows\.net|fabric\.microsoft\.com)"),
}
# A request may take any time, as long as its bytes keep coming.
_TIMEOUTS = {"timeout": "1year", "read_timeout": "30s"}
_CLIENT_SETTING = re.compile(
    r"allow_(http|invalid_certificates)|(connect_|read_|pool_idle_)?timeout|http[12]_only"
    r"|http2_keep_alive_(interval|timeout|while_idle)|pool_max_idle_per_host"
    r"|proxy_(url|ca_certificate|excludes)|randomize_addresses|user_agent|default_headers"
)
_CREDENTIAL_SETTING = re.compile(
    r"credential_provider|profile|access_key(_id)?|(account|master|sas)_key|(sas_|bearer_)?token"
    r"|client_id|service_account(_key|_path)?|application_credentials|skip_signature"
)
_regions: dict[tuple[str | None, str], str | None] = {}
"""What each endpoint has said of a bucket's region."""
_discovering = threading.Lock()


def _unlock_in_fork() -> None:
    global _discovering
    _discovering = threading.Lock()


os.register_at_fork(after_in_child=_unlock_in_fork)


class _Setup(NamedTuple):
    store: str
    """A value of `SCHEMES`."""
    arguments: dict[str, Any]
    endpoint: str | None
    credentials: Credentials | None


def settings_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options that have a value, each by the shortest of the names that obstore takes."""
    flat = {**(options.get("config") or {}), **options}
    return {_setting(key): value for key, value in flat.items() if value is not None}


def has_credentials(options: Mapping[str, Any]) -> bool:
    settings = settings_of(options)
    return any(_CREDENTIAL_SETTING.fullmatch(name) and settings[name] for name in settings)


def _setting(key: str) -> str:
    return re.sub("^(aws|azure(_storage)?|google)_", "", key.lower())


def _given_to_azure(settings: Mapping[str, Any]) -> Credentials | None:
    """Obstore would prefer a key or a service principal in the environment to a signature."""
    signature = settings.get("sas_key") or settings.get("sas_token")
    if not signature or "credential_type" in settings:
        return None
    return Credentials(lambda: {"sas_token": signature.lstrip("?")})


class Access:
    """What a folder and its relatives in the same bucket share. Nothing is looked up until it is used."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url, self._address, self.options = url, urlsplit(url), dict(options)
        self.has_answered = False
        self._renewals = 0

    @property
    def is_plain_http(self) -> bool:
        return not self._setup.store

    @functools.cached_property
    def hosts(self) -> list[str]:
        """Tells this store from another that has a bucket of the same name."""
        store, arguments, *_ = self._setup
        settings = {
            k: v for k, v in os.environ.items() if store and k.startswith(store)
        } | arguments
        named = (
            key for key in sorted(settings) if re.search("(?i)endpoint|account_name|base_url", key)
        )
        return [str(settings[key]) for key in named]

    def client(self, url: str) -> Client:
        return (_http.HttpClient if self.is_plain_http else Client)(url, self._setup.arguments)

    def signing(self) -> Signing:
        credentials = self._setup.credentials
        region = _regions.get((self._setup.endpoint, self._address.netloc))
        return Signing(credentials() if credentials else None, region, self._renewals)

    def mend(self, refusal: Refused, used: Signing) -> bool:
        """Finds the right region or new credentials, and tells whether to ask again."""
        store, _, endpoint, credentials = self._setup
        # The answer to HEAD has no body, so a 400 with no code may mean either.
        is_bare = refusal.status == 400 and not refusal.code
        if store == "AWS_" and (is_bare or refusal.is_wrong_region):
            key = endpoint, self._address.netloc
            with _discovering:
                if _regions.get(key) == used.region and (key not in _regions or not is_bare):
                    _regions[key] = refusal.region or self._ask_region(refusal.url)
            if _regions.get(key) != used.region:
                return True
        if credentials is not None:
            is_stale = refusal.status in (400, 401, 403) and not refusal.is_lack_of_rights
            return is_stale and credentials(used.credential) != used.credential
        # A new client of obstore reads the environment and asks for the machine's role again.
        if store and used.renewals == self._renewals and (is_bare or refusal.is_expiry):
            self._renewals += 1
        return used.renewals != self._renewals

    def explained(self, failure: Exception) -> str:
        """Returns a failure's message, or a better one if the machine has turned out to have no role."""
        is_role = self._setup.store == "AWS_" and re.search(
            "/latest/(api|meta-data)/", str(failure)
        )
        return _aws.no_credentials() if is_role and not self.has_answered else str(failure)

    def _ask_region(self, refused_url: str) -> str | None:
        """S3 names a bucket's region to anybody, even as it denies them."""
        scheme, host, path, *_ = urlsplit(refused_url)
        bucket = self._address.netloc
        path = f"/{bucket}" if path.split("/")[1:2] == [bucket] else "/"
        proxy = self._setup.arguments["client_options"].get("proxy_url")
        answer = _web.request("HEAD", f"{scheme}://{host}{path}", proxy=proxy)
        region = answer.headers.get("x-amz-bucket-region", "")
        return region if re.fullmatch(r"[\w-]+", region) else None

    @functools.cached_property
    def _setup(self) -> _Setup:
        store, settings = self._store(), settings_of(self.options)
        arguments, client = self._split_options(store)
        provider = arguments.pop("credential_provider", None)
        credentials = None
        if provider is not None and not _aws.is_true(settings.get("skip_signature")):
            credentials = provider if isinstance(provider, Credentials) else Credentials(provider)
            # Obstore lets a provider bring settings, such as its region.
            brought = getattr(provider, "config", None) or {}
            arguments |= {k: v for k, v in brought.items() if _setting(k) not in settings}
            settings = settings_of(brought) | settings
        endpoint = settings.get("endpoint") or settings.get("base_url")
        if store == "AWS_":
            found = _aws.setup(settings)
            arguments = {k: v for k, v in arguments.items() if _setting(k) not in _aws.SETTLED}
            arguments |= found.arguments
            endpoint, credentials = found.endpoint, credentials or found.credentials
        elif store == "AZURE_":
            # Obstore refuses an account that the address names too.
            if "." in self._address.netloc:
                named = ("account_name", "use_fabric_endpoint")
                arguments = {k: v for k, v in arguments.items() if _setting(k) not in named}
            credentials = credentials or _given_to_azure(settings)
            endpoint = (
                endpoint or os.getenv("AZURE_STORAGE_ENDPOINT") or os.getenv("AZURE_ENDPOINT")
            )
        elif not store and (unknown := sorted(arguments.keys() - {"retry_config"}) or provider):
            raise TensorError(
                f"A URL takes no {unknown if provider is None else 'credential_provider'} in "
                'storage_options. Give it headers, as in {"default_headers": {"Authorization": …}}.'
            )
        if not store and (user := self._address.username):
            pair = unquote(f"{user}:{self._address.password or ''}").encode()
            basic = {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
            client["default_headers"] = basic | dict(client.get("default_headers") or {})
        # Who has written http:// wants it.
        if str(endpoint or self._url).lower().startswith("http://"):
            client.setdefault("allow_http", True)
        arguments["client_options"] = client
        arguments["retry_config"] = arguments.get("retry_config") or {"max_retries": 0}
        return _Setup(store, arguments, endpoint, credentials)

    def _split_options(self, store: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the settings of the store, and those of its HTTP client.

        The latter include the environment's, which obstore ignores once it is given any.
        """
        arguments = {**(self.options.get("config") or {}), **self.options}
        arguments = {k: v for k, v in arguments.items() if k != "config" and v is not None}
        client: dict[str, Any] = dict(_TIMEOUTS)
        for variable, value in os.environ.items():
            setting = variable.partition("_")[2].lower()
            if variable.startswith(store or ("AWS_", "AZURE_")) and _CLIENT_SETTING.fullmatch(
                setting
            ):
                client[setting] = value
        # Other libraries take the client's settings among a store's, and obstore does not.
        for key in list(arguments):
            if _CLIENT_SETTING.fullmatch(_setting(key)):
                client[_setting(key)] = arguments.pop(key)
        client |= arguments.pop("client_options", {})
        return arguments, client

    def _store(self) -> str:
        """A URL on a store's host is read with credentials, unless it is signed or public."""
        scheme, _, path, query, _ = self._address
        if scheme != "https" or query:
            return SCHEMES[scheme]
        host = self._address.hostname or ""
        store = next((store for store, hosts in _STORE_HOSTS.items() if hosts.fullmatch(host)), "")
        arguments, client = self._split_options(store)
        if store and arguments.keys() <= {"retry_config"} and path.lower().endswith(_http.PARQUET):
            with contextlib.suppress(Unanswered):
                if _web.request("HEAD", self._url, proxy=client.get("proxy_url")).status == 200:
                    return ""
        return store
