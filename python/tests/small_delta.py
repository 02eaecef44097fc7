"""Writes the files of a Delta table with one column, which gains ten ids with each commit."""

import json

from s3_server import parquet_bytes

ID = {"name": "id", "type": "long", "nullable": True, "metadata": {}}


def commit(version, features=(), configuration=None):
    """Returns the data file and the log's file of one version, by their names."""
    name, data = f"part-{version}.parquet", parquet_bytes(range(10 * version, 10 * version + 10), 5)
    add = {"path": name, "size": len(data), "partitionValues": {}, "dataChange": True}
    actions = [{"add": add}]
    if version == 0:
        protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": list(features)}
        schema = json.dumps({"type": "struct", "fields": [ID]})
        metadata = {"id": "small", "schemaString": schema, "configuration": configuration}
        actions += [{"protocol": protocol}, {"metaData": metadata}]
    return {
        name: data,
        f"_delta_log/{version:020}.json": "\n".join(map(json.dumps, actions)).encode(),
    }


def staged(version):
    """Returns the name of a commit that only a catalog can vouch for, and the commit's files."""
    (data_name, data), (_, log) = commit(version).items()
    name = f"{version:020}.00000000-0000-0000-0000-{version:012}.json"
    return name, {data_name: data, f"_delta_log/_staged_commits/{name}": log}


def write(folder, files):
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    return folder
