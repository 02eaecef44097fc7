"""Writes Parquet files and Delta logs."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
from conftest import ROOT

STORED = ROOT / "integration-tests/src/test/stored/0.1.0"


def write_parquet(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)


def edit_footer(path, old, new):
    """Replaces bytes in a file's footer, to give it what PyArrow does not write."""
    contents = path.read_bytes()
    start = len(contents) - 8 - int.from_bytes(contents[-8:-4], "little")
    assert old in contents[start:-8]
    footer = contents[start:-8].replace(old, new, 1)
    path.write_bytes(contents[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")


def write_delta_log(folder, fields, mapping=None):
    """Writes the log of the Parquet files in a folder."""
    table = {"id": "1", "configuration": {}, "partitionColumns": []}
    table["configuration"] |= {"delta.columnMapping.mode": mapping} if mapping else {}
    table["schemaString"] = json.dumps({"type": "struct", "fields": fields})
    actions = [{"protocol": {"minReaderVersion": 1}}, {"metaData": table}]
    for file in folder.glob("*.parquet"):
        add = {"path": file.name, "size": file.stat().st_size, "partitionValues": {}}
        actions.append({"add": add})
    (folder / "_delta_log").mkdir(exist_ok=True)
    (folder / f"_delta_log/{0:020}.json").write_text("\n".join(map(json.dumps, actions)))
    return folder


def row_values(row):
    """Returns a row's values, with lists for its arrays."""
    return [value.tolist() if hasattr(value, "tolist") else value for value in row.values()]
