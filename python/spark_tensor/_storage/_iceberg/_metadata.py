"""A table's metadata: from a pyiceberg `Table`, a metadata file, or a folder with a version hint.

It is kept as JSON, since pyiceberg refuses a whole file for one column of a type that it lacks.
"""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Collection, Mapping
from typing import Any

from spark_tensor._storage._files._folders import Folder
from spark_tensor._storage._iceberg._file_io import FileIoSettings
from spark_tensor._tensor._errors import TensorError

FOLDER = "metadata"
_HINT = f"{FOLDER}/version-hint.text"
_ENDINGS = (".metadata.json", ".gz.metadata.json", ".metadata.json.gz")
_SNAPSHOT_KEYS = ("manifest-list", "manifests", "schema-id", "key-id")


class IcebergTable:
    """A table as of one metadata file. It can be pickled, and later commits do not change it."""

    def __init__(
        self, source: str, metadata: Mapping[str, Any], file_io: FileIoSettings | None = None
    ) -> None:
        self.source, self.file_io = source, file_io
        self.location: str = metadata["location"]
        if metadata["format-version"] > 3:
            raise self.refusal(
                f"has format version {metadata['format-version']}, and versions 1 to 3 are read",
                "Read it with Spark, and make a snapshot of that.",
            )
        self.uuid: str = metadata.get("table-uuid") or self.location
        # Version 1 may have a single schema and a single partition spec.
        schemas = metadata.get("schemas") or [metadata["schema"]]
        self.schemas = {each.get("schema-id", 0): each["fields"] for each in schemas}
        self.schema = self.schemas[metadata.get("current-schema-id", next(iter(self.schemas)))]
        specs = metadata.get("partition-specs")
        specs = specs or [{"spec-id": 0, "fields": metadata["partition-spec"]}]
        self.specs = {each["spec-id"]: each["fields"] for each in specs}
        self.snapshots = {
            each["snapshot-id"]: {key: each[key] for key in _SNAPSHOT_KEYS if key in each}
            for each in metadata.get("snapshots") or ()
        }
        current = metadata.get("current-snapshot-id")
        self.current: int | None = None if current == -1 else current
        mapping = (metadata.get("properties") or {}).get("schema.name-mapping.default")
        self.name_mapping: list[Any] | None = json.loads(mapping) if mapping else None

    def __repr__(self) -> str:
        return self.location

    def refusal(self, problem: str, remedy: str) -> TensorError:
        return TensorError(f"The Iceberg table {self.location} {problem}. {remedy}")


def of_table(given: Any) -> IcebergTable | None:
    """Returns None for anything but a pyiceberg `Table`."""
    module = sys.modules.get("pyiceberg.table")
    if module is None or not isinstance(given, module.Table):
        return None
    metadata = given.metadata.model_dump(mode="json")
    source = given.metadata_location or metadata["location"]
    return IcebergTable(source, metadata, FileIoSettings(given))


def is_file(name: str) -> bool:
    return name.endswith(_ENDINGS)


def is_among(names: Collection[str]) -> bool:
    """Tells whether a folder with these files is a table's."""
    return any(name.startswith(f"{FOLDER}/") and is_file(name) for name in names)


def of_file(folder: Folder, name: str) -> IcebergTable:
    with folder.naming(name):
        contents = bytes(folder.read(name))
        try:
            text = gzip.decompress(contents) if contents.startswith(b"\x1f\x8b") else contents
            return IcebergTable(f"{folder.where}/{name}", json.loads(text))
        except TensorError:
            raise
        except (ValueError, EOFError, zlib.error, LookupError, TypeError) as failure:
            raise TensorError(
                "It is not the metadata of an Iceberg table, or is cut off. Copy it again."
            ) from failure


def of_folder(folder: Folder, names: Collection[str]) -> IcebergTable:
    """`names` has those of the folder's metadata files."""

    def file(stem: str) -> str | None:
        spellings = (f"{FOLDER}/{stem}{ending}" for ending in ("", *_ENDINGS))
        return next((each for each in spellings if each in names and is_file(each)), None)

    hint = folder.text(_HINT)
    if hint is None:
        raise TensorError(
            f"{folder.where} is an Iceberg table, and only its catalog knows which metadata is "
            "current. Give open the pyiceberg Table from catalog.load_table, or the path of one "
            "*.metadata.json file."
        )
    text = hint.decode(errors="replace").strip()
    name = file(text.rpartition("/")[2])
    if re.fullmatch("[0-9]+", text):
        # A commit writes the hint last, and counts even if that fails.
        version = int(text)
        while later := file(f"v{version + 1}"):
            version, name = version + 1, later
        name = file(f"v{version}") or name
    if name is None:
        raise TensorError(
            f"{_HINT} in {folder.where} names no metadata file that is there. Give open the path "
            "of one *.metadata.json file."
        )
    return of_file(folder, name)
