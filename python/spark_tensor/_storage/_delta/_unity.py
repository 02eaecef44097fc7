"""Looks up a table in Unity Catalog: where it lies, the credentials for that, and its newest commits."""

import contextlib
import datetime
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from spark_tensor._ipc import _handover
from spark_tensor._storage._delta import _delta_log, _unity_server
from spark_tensor._storage._delta._delta_log import Ratified
from spark_tensor._storage._delta._unity_server import Rejection, Server
from spark_tensor._storage._files import _access, _remote, _retries
from spark_tensor._storage._files._credentials import Credential, Credentials
from spark_tensor._storage._files._folders import Folder
from spark_tensor._storage._files._retries import RetriesExhausted
from spark_tensor._tensor._errors import TensorError

_PART = r"(`(?:[^`./]|``)+`|[^`./\s]+)"
_NAME = re.compile(rf"(?i:uc)://{_PART}\.{_PART}\.{_PART}/?")
_STORED = ("MANAGED", "EXTERNAL", "MANAGED_SHALLOW_CLONE", "EXTERNAL_SHALLOW_CLONE")
_CATALOG_MANAGED = re.compile(r"(?i)delta\.feature\.catalog(Managed|Owned)(-preview)?")
_THROUGH_SPARK = "Read it with Spark, and make a snapshot of that."


class Table(NamedTuple):
    folder: Folder
    is_delta: bool
    ratified: Ratified | None
    """Only for a table whose commits the catalog manages."""


def is_address(path: object) -> bool:
    return isinstance(path, str) and path[:4].lower() == "uc:/"


def table_at(address: str, options: Mapping[str, Any]) -> Table:
    try:
        return _Lookup(address, options).table()
    except (TensorError, RetriesExhausted) as failure:
        raise TensorError(f"Cannot open {address}: {failure}") from failure


def login_options(path: object, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what a dataset adds to its storage options as it is pickled."""
    if not (_handover.is_for_workers() and is_address(path)):
        return {}
    login = _retries.retried(Server(options).login)
    return {_unity_server.DRIVER: _handover.Handover(login)}


class _Lookup:
    def __init__(self, address: str, options: Mapping[str, Any]) -> None:
        found = _NAME.fullmatch(address)
        if found is None:
            raise TensorError(
                "Write it as uc://catalog.schema.table, with backquotes around any odd name."
            )
        self._parts = [p[1:-1].replace("``", "`") if p[0] == "`" else p for p in found.groups()]
        self._name, self._schema = ".".join(found.groups()), f"{found[1]}.{found[2]}"
        self._server = Server(options)
        self._options = {k: v for k, v in options.items() if k not in _unity_server.OPTIONS}

    def table(self) -> Table:
        try:
            path = f"/tables/{quote('.'.join(self._parts), safe='')}"
            info = _retries.retried(lambda: self._server.call(path))
        except Rejection as rejection:
            raise self._refusal(rejection, "") from None
        _check(info)
        is_managed = any(map(_CATALOG_MANAGED.fullmatch, info.get("properties") or ()))
        # The catalog is asked before the log is listed, or a commit could be missing from both.
        ratified = self._ratified(info) if is_managed else None
        return Table(self._folder(info), info["data_source_format"] == "DELTA", ratified)

    def _folder(self, info: Mapping[str, Any]) -> Folder:
        location = info["storage_location"]
        folder = _remote.folder_at(location, self._options)
        if not folder.is_remote:
            # Servers differ in whether they escape a local path.
            return folder if os.path.exists(folder.where) else Folder(unquote(folder.where))
        if _access.has_credentials(self._options):
            return folder
        unused = [_retries.retried(lambda: self._vend(info["table_id"]))]
        own = (unused[0].get("external_location_settings") or {}).get("s3_compatible") or {}
        given = _access.settings_of(self._options)
        settings = {"region": own.get("region")} if "region" not in given else {}
        if not any(name.startswith("endpoint") for name in given):
            settings["endpoint"] = own.get("endpoint")

        def provider() -> Credential:
            return _credential(unused.pop() if unused else self._vend(info["table_id"]))

        credentials = Credentials(provider)
        credentials()
        self._server.is_proven = True
        return _remote.folder_at(
            location, settings | self._options | {"credential_provider": credentials}
        )

    def _vend(self, table_id: str) -> dict[str, Any]:
        try:
            body = {"table_id": table_id, "operation": "READ"}
            return self._server.call("/temporary-table-credentials", body)
        except Rejection as rejection:
            raise self._refusal(rejection, "credentials for ") from None

    def _ratified(self, info: Mapping[str, Any]) -> Ratified:
        catalog, schema, table = (quote(part, safe="") for part in self._parts)
        path = f"/delta/v1/catalogs/{catalog}/schemas/{schema}/tables/{table}"
        unknown = f"Only the catalog knows its newest commits, and {self._server.host}"
        try:
            found = _retries.retried(lambda: self._server.call(path))
        except Rejection as rejection:
            if rejection.status in (401, 403):
                raise self._refusal(rejection, "the commits of ") from None
            raise TensorError(f"{unknown} answers {rejection}. {_THROUGH_SPARK}") from None
        try:
            if found["metadata"]["table-uuid"] != info["table_id"]:
                raise TensorError("It has just been replaced. Open it again.")
            names = {int(each["version"]): each["file-name"] for each in found.get("commits") or ()}
            if not all(re.fullmatch(r"\d{20}\.[\w-]+\.json", name) for name in names.values()):
                raise ValueError
            staged = {v: f"{_delta_log.LOG}/_staged_commits/{name}" for v, name in names.items()}
            return Ratified(int(found["latest-table-version"]), staged)
        except (KeyError, TypeError, ValueError):
            raise TensorError(
                f"{unknown} names them in an unknown form. {_THROUGH_SPARK}"
            ) from None

    def _refusal(self, rejection: Rejection, what: str) -> TensorError:
        grants = f"USE CATALOG, USE SCHEMA on {self._schema} and SELECT on the table"
        if rejection.status == 401:
            remedy = "Log in again, or give a valid DATABRICKS_TOKEN, UC_TOKEN or uc_token."
        elif rejection.status == 404:
            remedy = "Check the name and the server."
        elif what:
            remedy = (
                f"Besides {grants}, Databricks needs `GRANT EXTERNAL USE SCHEMA ON SCHEMA "
                f"{self._schema}`, and external data access turned on for the metastore."
            )
        else:
            remedy = f"Check your token, and that you have been granted {grants}."
        return TensorError(
            f"Asked for {what}{self._name}, {self._server.host} answers {rejection}. {remedy}"
        )


def _check(info: Mapping[str, Any]) -> None:
    """Refuses a table whose files do not hold just the rows that a query of it would give."""
    kind, form = info.get("table_type"), info.get("data_source_format")
    masked = [each.get("name") for each in info.get("columns") or () if each.get("mask")]
    properties = {key.lower(): value for key, value in (info.get("properties") or {}).items()}
    if kind not in _STORED:
        problem = f"It is of the type {kind}, and not a table of files"
    elif "ICEBERG" in f"{form} {info.get('securable_kind')}":
        raise TensorError("It is an Iceberg table. Load it with pyiceberg, and open that table.")
    elif form not in ("DELTA", "PARQUET"):
        problem = f"Its format is {form}, and not Delta or Parquet"
    elif info.get("row_filter"):
        problem = "It has a row filter, which only a query applies"
    elif masked:
        problem = f"It has column masks on {masked}, which only a query applies"
    elif any(key.startswith("delta.coordinatedcommits.commitcoordinator") for key in properties):
        problem = "Only its commit coordinator knows its newest commits"
    elif str(properties.get("partitionmetadataenabled")).lower() == "true":
        problem = "Only the catalog's partition metadata tells which of its folders count"
    elif not (info.get("storage_location") and info.get("table_id")):
        problem = "The catalog does not tell where it is stored"
    else:
        return
    raise TensorError(f"{problem}. {_THROUGH_SPARK}")


def _credential(vended: Mapping[str, Any]) -> Credential:
    """Returns the catalog's temporary credentials in obstore's form."""
    found: dict[str, Any]
    if aws := vended.get("aws_temp_credentials"):
        found = {name: aws.get(name) for name in ("access_key_id", "secret_access_key")}
        found["token"] = aws.get("session_token") or None
    elif sas := vended.get("azure_user_delegation_sas"):
        found = {"sas_token": sas.get("sas_token", "").lstrip("?")}
    elif entra := vended.get("azure_aad"):
        found = {"token": entra.get("aad_token")}
    elif google := vended.get("gcp_oauth_token"):
        found = {"token": google.get("oauth_token")}
    else:
        raise TensorError(
            "The catalog gives no credentials for S3, Azure or Google Cloud. Give your own in "
            "storage_options."
        )
    if milliseconds := vended.get("expiration_time"):
        epoch = datetime.datetime.fromtimestamp(0, datetime.timezone.utc)
        with contextlib.suppress(OverflowError):  # That is for ever.
            found["expires_at"] = epoch + datetime.timedelta(milliseconds=int(milliseconds))
    return found
