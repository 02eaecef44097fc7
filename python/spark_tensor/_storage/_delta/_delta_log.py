"""Replays a Delta table's log up to one version.

That is done here, since the deltalake package refuses any table that has a user-defined type, and so
every table of tensors.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow.parquet as pq

from spark_tensor._storage._files import _locations, _retries
from spark_tensor._storage._files._folders import File, Folder
from spark_tensor._tensor._errors import TensorError

LOG = "_delta_log"
VACUUMED = "is missing, as after a VACUUM"
_LOG_FILE = re.compile(
    rf"{LOG}/(\d{{20}})\.(json|checkpoint(\.\d+\.(\d+)|\.[-\w]+)?\.(json|parquet))"
)
# A checkpoint's remove actions are for VACUUM alone.
_CHECKPOINT = ["add.path", "add.size", "add.partitionValues", "add.deletionVector"]
_CHECKPOINT += ["metaData", "protocol", "sidecar.path"]
_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint"}
_FEATURES |= {"vacuumProtocolCheck", "typeWidening"}
# These only add types, and a column that cannot be read is refused once it is asked for.
_FEATURES |= {"variantType", "variantShredding", "geospatial"}
_CATALOG_FEATURES = {"catalogManaged", "catalogOwned"}

_Actions = dict[str, list[Any]]
"""The actions in one file of the log, by their kind."""


class Add(NamedTuple):
    """One of the table's data files."""

    path: str
    """With no escapes. It is from the table's folder, or absolute."""
    size: int
    partition: Mapping[str, str | None]
    deletion_vector: Mapping[str, Any] | None
    statistics: str | None


class Ratified(NamedTuple):
    """What the catalog that manages a table says of its commits. It overrules the log's listing."""

    version: int
    commits: Mapping[int, str]
    """The files of the newest commits, which the log may not have yet."""


class TableState(NamedTuple):
    version: int
    metadata: Mapping[str, Any]
    adds: list[Add]
    """In the order of their paths, which does not depend on where the table lies."""


def replay(
    folder: Folder,
    log: list[File],
    version: int | None,
    with_statistics: bool,
    ratified: Ratified | None = None,
) -> TableState:
    """With no version, it goes up to the newest."""
    version, names = _replay_order(folder, log, version, ratified)
    columns = [*_CHECKPOINT, "add.stats"] if with_statistics else _CHECKPOINT
    adds: dict[tuple[str, object], Add] = {}
    latest: dict[str, Any] = {}
    read = folder.map(lambda name: _actions(folder, name, columns), names)
    for name, actions in zip(names, read, strict=True):
        try:
            _apply(actions, adds, with_statistics)
        except (KeyError, TypeError, ValueError, AttributeError) as failure:
            problem = f"has an action in {name} that is not whole"
            raise refusal(folder, problem, "Copy it again.") from failure
        latest |= {kind: actions[kind][-1] for kind in ("protocol", "metaData") if kind in actions}
    if len(latest) < 2 or not latest["metaData"].get("schemaString"):
        raise refusal(folder, "has no protocol or metadata in its log", "Copy it again.")
    _check(folder, latest["protocol"], ratified is not None)
    # A data file counts once, with its newest deletion vector.
    newest = {path: add for (path, _), add in adds.items()}
    metadata = {"configuration": None, "partitionColumns": None} | latest["metaData"]
    return TableState(version, metadata, sorted(newest.values(), key=lambda add: add.path))


def refusal(folder: Folder, problem: str, remedy: str) -> TensorError:
    return TensorError(f"The Delta table {folder.where} {problem}. {remedy}")


def _apply(actions: _Actions, adds: dict[tuple[str, object], Add], with_statistics: bool) -> None:
    for action in actions.get("remove", ()):
        adds.pop(_key(unquote(action["path"]), action.get("deletionVector")), None)
    for action in actions.get("add", ()):
        path, vector = unquote(action["path"]), action.get("deletionVector")
        key, partition = _key(path, vector), dict(action.get("partitionValues") or ())
        statistics = action.get("stats") if with_statistics else None
        adds.pop(key, None)  # The newest must come last.
        adds[key] = Add(path, int(action["size"]), partition, vector, statistics)


def _key(path: str, vector: Mapping[str, Any] | None) -> tuple[str, object]:
    """Identifies a logical file, which is a data file with one deletion vector or none."""
    rows = vector and (vector["storageType"], vector["pathOrInlineDv"], vector.get("offset"))
    return _locations.canonical(path), rows or None


def _replay_order(
    folder: Folder, log: list[File], version: int | None, ratified: Ratified | None
) -> tuple[int, list[str]]:
    """Returns the version, and the parts of the last whole checkpoint and the commits after it."""
    commits: dict[int, str] = {}
    checkpoints: dict[tuple[int, int, str], list[str]] = {}
    for file in log:
        found = _LOG_FILE.fullmatch(file.name)
        if found and found[2] == "json":
            commits[int(found[1])] = file.name
        elif found and file.size:  # A writer that fails may leave a checkpoint of no bytes.
            key = int(found[1]), int(found[4] or 1), "" if found[4] else file.name
            checkpoints.setdefault(key, []).append(file.name)
    whole = {key[0]: names for key, names in checkpoints.items() if len(names) == key[1]}
    newest = max([*commits, *whole], default=0)
    if ratified is not None:
        newest = ratified.version
        commits |= ratified.commits
    version = newest if version is None else version
    base = max((each for each in whole if each <= version), default=-1)
    later = range(base + 1, version + 1)
    if version > newest or any(each not in commits for each in later):
        problem = f"has no whole log for version {version}"
        raise refusal(folder, problem, f"Its newest is {newest}, and old ones expire.")
    return version, [*whole.get(base, ()), *(commits[each] for each in later)]


def _actions(folder: Folder, name: str, columns: list[str]) -> _Actions:
    """Those of a checkpoint include the files that its sidecars add."""
    actions = _own_actions(folder, name, columns)
    if ".checkpoint." in name:
        actions.pop("remove", None)
        paths = [unquote(each["path"]).rpartition("/")[2] for each in actions.get("sidecar", ())]
        for sidecar in _retries.in_parallel(
            lambda path: _own_actions(folder, f"{LOG}/_sidecars/{path}", columns), paths, 16
        ):
            actions.setdefault("add", []).extend(sidecar.get("add", ()))
    return actions


def _own_actions(folder: Folder, name: str, columns: list[str]) -> _Actions:
    with folder.naming(name):
        contents = folder.read(name)
        if name.endswith(".parquet"):
            table = pq.ParquetFile(contents).read(columns, use_threads=False)
            found = {kind: table[kind].drop_null().to_pylist() for kind in table.column_names}
            return {kind: each for kind, each in found.items() if each}
        actions: _Actions = {}
        try:
            for line in filter(bytes.strip, bytes(contents).splitlines()):
                for kind, action in json.loads(line).items():
                    if action is not None:
                        actions.setdefault(kind, []).append(action)
        except (ValueError, AttributeError) as failure:
            raise TensorError("It is no JSON, or is cut off. Copy it again.") from failure
        return actions


def _check(folder: Folder, protocol: Mapping[str, Any], is_ratified: bool) -> None:
    features = {each.removesuffix("-preview") for each in protocol.get("readerFeatures") or ()}
    if features & _CATALOG_FEATURES and not is_ratified:
        problem = "needs catalogManaged: only its catalog knows its newest commits"
        raise refusal(
            folder, problem, "Open it as uc://catalog.schema.table, or read it with Spark."
        )
    features -= _CATALOG_FEATURES
    if protocol["minReaderVersion"] > 3 or features - _FEATURES:
        needs = sorted(features - _FEATURES) or f"reader version {protocol['minReaderVersion']}"
        raise refusal(folder, f"needs {needs}", "Read it with Spark, and make a snapshot of that.")
