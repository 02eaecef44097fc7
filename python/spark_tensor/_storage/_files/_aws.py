"""Finds S3's endpoint, region and credentials where the AWS CLI does. Botocore reads the profiles."""

import collections
import functools
import importlib.util
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from spark_tensor._storage._files._credentials import Credential, Credentials
from spark_tensor._storage._files._retries import Outage
from spark_tensor._tensor._errors import TensorError

_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
_PROFILE_CREDENTIALS = {"aws_access_key_id", "credential_process", "role_arn", "login_session"}
_PROFILE_CREDENTIALS |= {"sso_session", "sso_start_url", "sso_account_id", "sso_role_name"}
# With one of these settings, obstore finds the role of a container or a pod.
_ROLE_SETTINGS = {"web_identity_token_file", "role_arn", "metadata_endpoint"}
_ROLE_SETTINGS |= {"container_credentials_relative_uri", "container_credentials_full_uri"}
_ENDPOINTS = ("endpoint_url_s3", "endpoint_url", "endpoint")
_REGIONS = ("region", "default_region")
SETTLED = {"profile", *_ENDPOINTS}
"""The user's settings that obstore gets only by way of `setup`."""


class Setup(NamedTuple):
    arguments: dict[str, Any]
    """Settings for obstore, which the user's own lack."""
    endpoint: str | None
    credentials: Credentials | None
    """None leaves them to obstore."""


def setup(settings: Mapping[str, Any]) -> Setup:
    """`settings` are the user's, by their names in lower case with no prefix."""
    environment = {
        name[4:].lower(): value
        for name, value in os.environ.items()
        if name.startswith("AWS_") and value
    }
    chosen = settings.get("profile")
    name = chosen or environment.get("default_profile") or environment.get("profile")
    profiles, services = _configuration()
    profile = profiles.get(name or "default", {})
    arguments: dict[str, Any] = {}

    endpoint = _first(settings, _ENDPOINTS) or _first(environment, _ENDPOINTS)
    ignored = "ignore_configured_endpoint_urls"
    if not endpoint and not is_true(environment.get(ignored, profile.get(ignored))):
        for_s3 = services.get(profile.get("services"), {}).get("s3") or {}
        endpoint = for_s3.get("endpoint_url") or profile.get("endpoint_url")
    if endpoint:
        arguments["endpoint"] = endpoint
    if profile.get("region") and not _first({**environment, **settings}, _REGIONS):
        arguments["region"] = profile["region"]

    credentials = None
    if "credential_provider" in settings or is_true(
        {**environment, **settings}.get("skip_signature")
    ):
        pass
    elif "access_key_id" in settings:
        credentials = _keys_alone(settings, environment)
    elif settings.keys() & _ROLE_SETTINGS or ("access_key_id" in environment and not chosen):
        pass
    elif chosen or profile.keys() & _PROFILE_CREDENTIALS or (name and name not in profiles):
        credentials = _of_profile(chosen, name, _fingerprint())
    elif not environment.keys() & _ROLE_SETTINGS:
        if is_true(environment.get("ec2_metadata_disabled")):
            raise TensorError(no_credentials())
        metadata = "ec2_metadata_service_endpoint"
        if address := environment.get(metadata) or profile.get(metadata):
            arguments["metadata_endpoint"] = address.rstrip("/")
    return Setup(arguments, endpoint, credentials)


def is_true(value: Any) -> bool:
    return str(value).lower() in ("true", "1", "yes", "y", "on")


def no_credentials() -> str:
    unread = "" if _has_botocore() else " Profiles in ~/.aws need `pip install botocore`."
    return (
        "Found no AWS credentials in storage_options, the environment, ~/.aws or the machine's "
        "role. Set AWS_PROFILE or run `aws configure`, or for a public bucket give "
        f'storage_options={{"skip_signature": True}}.{unread}'
    )


def _first(settings: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return next(filter(None, map(settings.get, names)), None)


def _keys_alone(settings: Mapping[str, Any], environment: Mapping[str, str]) -> Credentials | None:
    """Keeps obstore from adding the environment's session token to keys that it is not for."""
    tokens = ("session_token", "token")
    is_foreign = settings["access_key_id"] != environment.get("access_key_id")
    if _first(settings, tokens) or not (is_foreign and _first(environment, tokens)):
        return None
    keys = {name: settings.get(name) for name in ("access_key_id", "secret_access_key")}
    return Credentials(lambda: keys | {"token": None})


def _has_botocore() -> bool:
    return importlib.util.find_spec("botocore") is not None


def _paths() -> list[str]:
    given = (os.environ.get(variable, default) for variable, default in _FILES.items())
    return [os.path.expanduser(os.path.expandvars(path)) for path in given]


def _fingerprint() -> tuple[Any, ...]:
    """Returns what changes whenever a profile may give other credentials."""
    files = [(path, os.path.isfile(path) and os.stat(path).st_mtime_ns) for path in _paths()]
    return *files, *sorted(pair for pair in os.environ.items() if pair[0].startswith("AWS_"))


def _configuration() -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the profiles and the sections of services. It loads only a small part of botocore."""
    config, credentials = _paths()
    if not (os.path.isfile(config) or os.path.isfile(credentials)) or not _has_botocore():
        return {}, {}
    from botocore import configloader, exceptions

    try:
        found = configloader.load_config(config) if os.path.isfile(config) else {}
        keys = configloader.raw_config_parse(credentials) if os.path.isfile(credentials) else {}
    except exceptions.BotoCoreError as failure:
        # The parser's own error quotes the line, which may hold a key.
        raise TensorError(f"{failure}. Mend it, as the AWS CLI cannot read it either.") from None
    profiles = found.get("profiles", {})
    merged = {name: profiles.get(name, {}) | keys.get(name, {}) for name in profiles | keys}
    return merged, found.get("services", {})


@functools.lru_cache(16)
def _of_profile(chosen: str | None, name: str | None, fingerprint: object) -> Credentials:
    """All datasets of a process share a profile's credentials, until its `fingerprint` changes."""
    return Credentials(functools.partial(_resolve, chosen, name or "default"))


def _resolve(chosen: str | None, name: str) -> Credential:
    """Asks a new session each time. That sees a new login, and shares no connection with a fork."""
    if not _has_botocore():
        raise TensorError(f'The AWS profile "{name}" needs botocore. Run `pip install botocore`.')
    from botocore import config, exceptions, session, utils

    def refuse_prompt(_: str) -> str:
        raise TensorError(
            f'The AWS profile "{name}" needs an MFA code. Give it once to `aws sts '
            f"get-caller-identity --profile {name}`, whose session is then used."
        )

    try:
        own = session.Session(profile=chosen)
        # Outages are waited out by the caller.
        quick = config.Config(connect_timeout=5, read_timeout=30, retries={"max_attempts": 0})
        own.set_default_client_config(quick)
        # STS needs a region, and any will do.
        own.set_config_variable(
            "region", os.getenv("AWS_REGION") or own.get_config_variable("region") or "us-east-1"
        )
        if "mfa_serial" in own.get_scoped_config():
            roles = own.get_component("credential_provider").get_provider("assume-role")
            of_cli = utils.JSONFileCache(os.path.expanduser("~/.aws/cli/cache"))
            roles.cache, roles._prompter = collections.ChainMap({}, of_cli), refuse_prompt
        found = own.get_credentials()
        if found is None:
            raise TensorError(no_credentials())
        keys = found.get_frozen_credentials()
    except TensorError:
        raise
    except Exception as failure:  # noqa: BLE001 - a credential_process can fail in any way
        problem = f'The AWS profile "{name}" gives no credentials: {failure}'
        problem = " ".join(problem.split()).rstrip(".")[:500]
        is_answer = isinstance(failure, exceptions.ClientError)
        answer = getattr(failure, "response", {}) if is_answer else {}
        status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        is_busy = status == 429 or status >= 500 or "(Throttling)" in problem
        if is_busy or isinstance(failure, exceptions.ConnectionError | exceptions.HTTPClientError):
            raise Outage(f"{problem}. Check the connection.") from None
        is_login = isinstance(failure, exceptions.SSOError | exceptions.TokenRetrievalError)
        remedy = "Run `aws sso login" if is_login else "Try it with `aws sts get-caller-identity"
        raise TensorError(f"{problem}. {remedy} --profile {name}`.") from None
    return {
        "access_key_id": keys.access_key,
        "secret_access_key": keys.secret_key,
        "token": keys.token,
        # Botocore has no public name for it. If it goes, the store's rejection still renews them.
        "expires_at": getattr(found, "_expiry_time", None),
    }
