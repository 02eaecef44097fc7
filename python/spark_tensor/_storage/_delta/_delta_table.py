"""A Delta table's rows at one version."""

from spark_tensor._storage import _block_index
from spark_tensor._storage._delta import _deletion_vectors, _delta_log, _delta_skipping
from spark_tensor._storage._delta._delta_partitions import Partitions
from spark_tensor._storage._delta._delta_schema import DeltaSchema
from spark_tensor._storage._files import _locations
from spark_tensor._storage._files._folders import File, FileChanged, Folder
from spark_tensor._storage._parquet import _footers, _row_groups
from spark_tensor._storage._request import Request

LOG = _delta_log.LOG


def of_log(
    table: Folder, log: list[File], request: Request, ratified: _delta_log.Ratified | None = None
) -> _row_groups.RowGroups:
    wanted = request.version if request.revision is None else int(request.revision_words(1)[0])
    version, metadata, adds = _delta_log.replay(
        table, log, wanted, request.filter is not None, ratified
    )
    schema = DeltaSchema(table, metadata)
    keys = metadata["partitionColumns"] or []
    partitions = Partitions(table, schema, keys, request.partition_time_zone)
    offsets = partitions.offsets(adds)
    identity = " ".join(map(str, [metadata["id"], version, *offsets]))
    if request.filter is not None:
        adds = _delta_skipping.matching(adds, request.filter, schema, partitions)
    folder, names = _locations.located(table, [add.path for add in adds])
    deleted = _deletion_vectors.read(table, adds)
    files = [File(name, add.size, "", "") for name, add in zip(names, adds, strict=True)]
    # A store names a file's version when it sends the footer, which saves a request.
    if not folder.is_remote:
        files = folder.map(lambda file: _on_disk(folder, file), files)
    footers = _footers.read(folder, files, with_heads=False, missing=_delta_log.VACUUMED)

    def select(columns: list[str] | None) -> _row_groups.RowGroups:
        values = partitions.values(adds, columns)
        parts = [
            p._replace(values=values[i], deleted=deleted.get(i)) for i, p in enumerate(footers)
        ]
        index = DeltaSchema(folder, metadata).row_groups(parts, columns)
        index.kind, index.version = f"a Delta table at version {version}", version
        index.identity = _block_index.digest(identity.encode())
        index.select, index.revision, index.zone_offsets = select, str(version), offsets
        return index

    return select(request.columns)


def _on_disk(folder: Folder, logged: File) -> File:
    with folder.naming(logged.name, _delta_log.VACUUMED):
        file = folder.file(logged.name)
        if file.size != logged.size:
            raise FileChanged(f"has {file.size} bytes, and {logged.size} in the log")
        return file
