"""A Delta table's rows at one version."""

from spark_tensor._storage import (
    _block_index,
    _deletion_vectors,
    _delta_log,
    _delta_skipping,
    _footers,
    _locations,
    _parquet,
)
from spark_tensor._storage._delta_partitions import Partitions
from spark_tensor._storage._delta_schema import DeltaSchema
from spark_tensor._storage._folders import File, FileChanged, Folder
from spark_tensor._storage._request import Request

LOG = _delta_log.LOG


def of_log(
    table: Folder, log: list[File], request: Request, ratified: _delta_log.Ratified | None = None
) -> _parquet.RowGroups:
    wanted = request.version if request.revision is None else int(request.revision_words(1)[0])
    version, metadata, adds = _delta_log.replay(
        table, log, wanted, request.filter is not None, ratified
    )
    schema = DeltaSchema(table, metadata)
    keys = metadata["partitionColumns"] or []
    partitions = Partitions(table, schema, keys, request.partition_time_zone)
    identity = " ".join(map(str, [metadata["id"], version, *partitions.offsets(adds)]))
    if request.filter is not None:
        adds = _delta_skipping.matching(adds, request.filter, schema, partitions)
    folder, names = _locations.located(table, [add.path for add in adds])
    deleted = _deletion_vectors.read(table, adds)
    sizes = [add.size for add in adds]
    files = folder.map(lambda pair: _file(folder, *pair), zip(names, sizes, strict=True))
    footers = _footers.read(folder, files, with_heads=False)

    def select(columns: list[str] | None) -> _parquet.RowGroups:
        values = partitions.values(adds, columns)
        parts = [
            p._replace(values=values[i], deleted=deleted.get(i)) for i, p in enumerate(footers)
        ]
        index = DeltaSchema(folder, metadata).row_groups(parts, columns)
        index.kind, index.version = f"a Delta table at version {version}", version
        index.identity = _block_index.digest(identity.encode())
        index.select, index.revision = select, str(version)
        return index

    return select(request.columns)


def _file(folder: Folder, name: str, size: int) -> File:
    with folder.naming(name, "is missing, as after a VACUUM"):
        file = folder.file(name)
        if file.size != size:
            raise FileChanged(f"has {file.size} bytes, and {size} in the log")
        return file
