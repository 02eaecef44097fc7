"""Reads a snapshot's list of manifests, and their entries, with pyiceberg's Avro reader."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from spark_tensor._storage._files import _retries
from spark_tensor._storage._files._folders import FileChanged
from spark_tensor._storage._iceberg._buckets import Buckets
from spark_tensor._tensor import _releases
from spark_tensor._tensor._errors import TensorError

DATA, POSITION_DELETES, EQUALITY_DELETES = 0, 1, 2
THROUGH_SPARK = "Read the table with Spark, and make a snapshot of that."
ENCRYPTED = f"It is encrypted. {THROUGH_SPARK}"
MISSING = "is missing, as after its snapshot has expired"
_ADDED, _DELETED = 1, 2
# The ids of fields in a manifest, and the names that those in its `data_file` have in an `Entry`.
_STATUS, _DATA_FILE, _SEQUENCE = 0, 2, 3
_FILE_FIELDS = {100: "path", 101: "format", 102: "partition", 103: "rows", 104: "size"}
_FILE_FIELDS |= {131: "key_metadata", 134: "content", 135: "equality_ids"}
_FILE_FIELDS |= {143: "referenced", 144: "offset", 145: "length"}
_STATISTICS = {110: "nulls", 125: "lower", 128: "upper", 137: "nans"}


class Manifest(NamedTuple):
    path: str
    size: int | None = None
    spec: int | None = None
    content: int = DATA
    sequence: int = 0
    files: int | None = None
    """How many of its entries are live."""
    partitions: Sequence[Any] = ()
    """A summary of each partition field."""


class Entry(NamedTuple):
    """A live file of data or deletes. Its statistics go by field id."""

    sequence: int
    """That of the commit whose data it has, which a compaction may keep."""
    spec: int
    partition: tuple[Any, ...]
    path: str
    format: str
    size: int
    rows: int
    content: int = DATA
    key_metadata: bytes = b""
    equality_ids: tuple[int, ...] = ()
    referenced: str = ""
    """The one data file that its deletes are for."""
    offset: int = 0
    length: int = 0
    nulls: Mapping[int, int] = {}
    nans: Mapping[int, int] = {}
    lower: Mapping[int, bytes] = {}
    upper: Mapping[int, bytes] = {}

    @property
    def scope(self) -> tuple[int, str]:
        """Its partition, within which deletes apply. As text, NaN is equal to itself."""
        return self.spec, repr(self.partition)


def require_readable(entry: Entry, expected: str = "PARQUET") -> None:
    if entry.key_metadata:
        raise TensorError(ENCRYPTED)
    if entry.format != expected:
        kind = "Avro" if entry.format == "AVRO" else entry.format
        raise TensorError(f"It is in {kind}, and only Parquet is read. {THROUGH_SPARK}")


def require_pyiceberg(where: str) -> None:
    try:
        import pyiceberg.manifest
    except ImportError as missing:
        raise TensorError(
            f"{where} is an Iceberg table, which needs pyiceberg. Run pip install pyiceberg, or "
            "install spark-tensor[iceberg]."
        ) from missing
    _releases.require(pyiceberg, "0.12")


def listed(folder: Buckets, snapshot: Mapping[str, Any]) -> list[Manifest]:
    from pyiceberg.manifest import read_manifest_list

    if snapshot.get("manifest-list") is None:  # Version 1 may list them in the snapshot.
        return [Manifest(path) for path in snapshot["manifests"]]

    def parsed(file: Any) -> Iterator[Manifest]:
        for each in read_manifest_list(file):
            if each.key_metadata:
                raise TensorError(ENCRYPTED)
            added, existing = each.added_files_count, each.existing_files_count
            yield Manifest(
                each.manifest_path,
                each.manifest_length,
                each.partition_spec_id,
                int(each.content),
                each.sequence_number or 0,
                None if added is None or existing is None else added + existing,
                each.partitions or (),
            )

    return _read(folder, snapshot["manifest-list"], None, parsed)


def entries(
    folder: Buckets, manifests: Sequence[Manifest], with_statistics: bool
) -> list[list[Entry]]:
    """Returns each manifest's live files. Those of deletes always have statistics."""

    def read(manifest: Manifest) -> list[Entry]:
        wanted = with_statistics or manifest.content != DATA
        return _read(folder, manifest.path, manifest.size, lambda f: _live(f, manifest, wanted))

    return _retries.in_parallel(read, manifests, 16)


def _live(file: Any, manifest: Manifest, with_statistics: bool) -> Iterator[Entry]:
    """pyiceberg's own way to the entries leaves out the fields of deletion vectors."""
    from pyiceberg.avro.file import AvroFile

    wanted, count = _FILE_FIELDS | (_STATISTICS if with_statistics else {}), 0
    with AvroFile[Any](file) as records:
        outer = {field.field_id: place for place, field in enumerate(records.schema.fields)}
        layout: Any = records.schema.find_type(_DATA_FILE)
        places = {
            wanted[f.field_id]: n for n, f in enumerate(layout.fields) if f.field_id in wanted
        }
        spec = manifest.spec
        spec = int(records.header.meta.get("partition-spec-id", 0)) if spec is None else spec
        for record in records:
            status, described = record[outer[_STATUS]], record[outer[_DATA_FILE]]
            if status == _DELETED:
                continue
            sequence = record[outer[_SEQUENCE]] if _SEQUENCE in outer else None
            if sequence is None and status != _ADDED and manifest.sequence:
                raise TensorError("It has an entry with no sequence number. Rewrite the manifests.")
            own = {name: described[n] for name, n in places.items() if described[n] is not None}
            own["partition"] = tuple(own["partition"][n] for n in range(len(own["partition"])))
            own["format"], own["equality_ids"] = (
                own["format"].upper(),
                tuple(own.get("equality_ids", ())),
            )
            count += 1
            yield Entry(manifest.sequence if sequence is None else sequence, spec, **own)
    if manifest.files not in (None, count):
        raise FileChanged(f"has {count} files, and {manifest.files} in the list of manifests")


class _InMemory(NamedTuple):
    """As much of pyiceberg's `InputFile` as its Avro reader uses."""

    contents: bytes

    def open(self) -> io.BytesIO:
        return io.BytesIO(self.contents)


def _read(
    folder: Buckets, path: str, size: int | None, parsed: Callable[[Any], Iterator[Any]]
) -> list[Any]:
    name = folder.name_of(path)
    with folder.naming(name, MISSING):
        contents = bytes(folder.read(name))
        if contents.startswith(b"AGS1"):
            raise TensorError(ENCRYPTED)
        if size not in (None, len(contents)):
            raise FileChanged(f"has {len(contents)} bytes, and {size} in the list of manifests")
        try:
            if _is_whole(contents):
                return list(parsed(_InMemory(contents)))
        except (TensorError, FileChanged):
            raise
        except Exception as failure:
            raise TensorError(f"pyiceberg cannot read it: {failure}") from failure
        raise TensorError("It is no Avro file, or is cut off. Copy it again.")


def _is_whole(contents: bytes) -> bool:
    """pyiceberg takes a file that is cut off for one with fewer records."""
    from pyiceberg.avro.file import AvroFile

    if not contents.startswith(b"Obj\x01"):
        return False
    with AvroFile[Any](cast(Any, _InMemory(contents))) as file:
        return contents.endswith(file.header.sync)
