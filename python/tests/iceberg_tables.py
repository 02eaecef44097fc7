"""Writes Iceberg tables file by file, with the deletes and statistics that pyiceberg cannot write."""

import json
import struct
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest as layouts
from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.io.pyarrow import PyArrowFileIO, schema_to_pyarrow
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record
from pyroaring import BitMap64


def field(number, name, kind, **more):
    return {"id": number, "name": name, "type": kind, "required": False} | more


def rows_of(data):
    return data.take(slice(None), batch_format="pyarrow").to_pylist() if len(data) else []


class RawTable:
    """A table in version 3. Each spec is a list of source ids with their transforms."""

    def __init__(self, folder, fields, specs=((),)):
        self.folder, self.manifests, self.count = folder, [], 0
        (folder / "metadata").mkdir(parents=True)
        self.metadata = {
            "format-version": 3,
            "table-uuid": "0b5f3c1e-5c1d-4b7e-9a55-7f1d2c3b4a59",
            "location": str(folder),
            "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
            "current-schema-id": 0,
            "partition-specs": [
                {
                    "spec-id": number,
                    "fields": [
                        {
                            "source-id": source,
                            "field-id": 1000 + i,
                            "name": f"p{i}",
                            "transform": how,
                        }
                        for i, (source, how) in enumerate(spec)
                    ],
                }
                for number, spec in enumerate(specs)
            ],
            "last-column-id": 99,
            "snapshots": [],
        }

    @property
    def schema(self):
        return Schema.model_validate(self.metadata["schemas"][-1])

    def evolve(self, fields):
        number = self.metadata["current-schema-id"] = len(self.metadata["schemas"])
        self.metadata["schemas"].append({"type": "struct", "schema-id": number, "fields": fields})

    def path(self, ending):
        self.count += 1
        return self.folder / f"{self.count:03}.{ending}"

    def entry(self, path, rows, **more):
        """`more` has other fields of the manifest's entry, and `spec` and `sequence`."""
        return {
            "content": 0,
            "file_path": str(path),
            "file_format": "PARQUET",
            "partition": (),
            "record_count": rows,
            "file_size_in_bytes": path.stat().st_size,
        } | more

    def data(self, columns, **more):
        """A `pa.Table` is written as it is, and a dict with the table's types and ids."""
        if isinstance(columns, dict):
            whole = schema_to_pyarrow(self.schema)
            columns = pa.table(columns, pa.schema([whole.field(name) for name in columns]))
        pq.write_table(columns, path := self.path("parquet"), row_group_size=3)
        return self.entry(path, len(columns), **more)

    def equality(self, columns, ids, **more):
        return self.data(columns, content=2, equality_ids=ids, **more)

    def positions(self, pairs, **more):
        paths = [file["file_path"] for file, _ in pairs]
        rows = pa.table({"file_path": paths, "pos": [row for _, row in pairs]})
        return self.data(rows, content=1, **more)

    def vectors(self, *pairs):
        """Writes one Puffin file, but for its footer, with a vector for each data file."""
        contents, places = b"PFA1", []
        for _, rows in pairs:
            body = b"\xd1\xd3\x39\x64" + BitMap64(rows).serialize()
            places.append({"content_offset": len(contents), "content_size_in_bytes": len(body) + 8})
            contents += struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))
        (path := self.path("puffin")).write_bytes(contents)
        return [
            self.entry(path, len(rows), content=1, file_format="PUFFIN", **place)
            | {"referenced_data_file": file["file_path"]}
            | {key: file[key] for key in ("partition", "spec") if key in file}
            for (file, rows), place in zip(pairs, places, strict=True)
        ]

    def commit(self, *entries):
        """Gives each entry a manifest of its own. A snapshot's id is 100 plus its sequence number."""
        sequence = len(self.metadata["snapshots"]) + 1
        self.manifests[:0] = [self.manifest(each, sequence) for each in entries]
        listed = self.avro(layouts.MANIFEST_LIST_FILE_SCHEMAS[2], self.manifests)
        snapshot = {"snapshot-id": 100 + sequence, "manifest-list": str(listed)}
        snapshot["schema-id"] = self.metadata["current-schema-id"]
        self.metadata["snapshots"].append(snapshot)
        self.metadata["current-snapshot-id"] = snapshot["snapshot-id"]
        return self.save()

    def save(self):
        path = self.folder / f"metadata/v{len(self.metadata['snapshots'])}.metadata.json"
        path.write_text(json.dumps(self.metadata))
        return path

    def manifest(self, entry, sequence):
        spec = PartitionSpec.model_validate(self.metadata["partition-specs"][entry.get("spec", 0)])
        layout = layouts.data_file_with_partition(spec.partition_type(self.schema), 3)
        values = entry | {"partition": Record(*entry["partition"])}
        file = Record(*(values.get(each.name) for each in layout.fields))
        record = Record(entry.get("status", 1), None, entry.get("sequence"), None, file)
        path = self.avro(layouts.manifest_entry_schema_with_data_file(3, layout), [record])
        summaries = layouts.construct_partition_summaries(spec, self.schema, [values["partition"]])
        is_live, content = entry.get("status") != 2, min(1, entry["content"])
        head = (
            str(path),
            path.stat().st_size,
            spec.spec_id,
            content,
            sequence,
            sequence,
            100 + sequence,
        )
        return Record(*head, int(is_live), 0, 0, 0, 0, 0, summaries, None)

    def avro(self, schema, records):
        path = self.path("avro")
        with AvroOutputFile(PyArrowFileIO().new_output(str(path)), schema, "entry") as file:
            file.write_block(records)
        return path
