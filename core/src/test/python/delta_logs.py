"""Writes Delta logs that Spark would not, whole and damaged, for the tests of both languages.

`cases.json` has each table's ids in their order, or the words of its refusal.
"""

import json
import struct
import sys
import uuid
import zlib
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap, BitMap64

Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
VECTORS = f"deletion_vector_{uuid.UUID(int=7 << 90)}.bin"
ROWS = 10


def z85(contents):
    words = struct.iter_unpack(">I", contents + bytes(-len(contents) % 4))
    return "".join(Z85[word // 85**power % 85] for (word,) in words for power in range(4, -1, -1))


def portable(rows):
    bitmap = BitMap64(rows)
    bitmap.run_optimize()
    return struct.pack("<I", 1681511377) + bitmap.serialize()


def native(rows, order):
    bitmap = BitMap(rows).serialize()
    return struct.pack(f"{order}III", 1681511376, 1, len(bitmap)) + bitmap


def inline(rows, contents=None):
    contents = contents or portable(rows)
    sizes = {"sizeInBytes": len(contents), "cardinality": len(rows)}
    return {"storageType": "i", "pathOrInlineDv": z85(contents), **sizes}


class Table:
    """Its files have ten ids each, in row groups of four."""

    def __init__(self, folder, features=("deletionVectors",), **partitions):
        self.folder, self.version = folder, -1
        (folder / "_delta_log").mkdir(parents=True)
        fields = [{"name": n, "type": t} for n, t in ({"id": "long"} | partitions).items()]
        metadata = {"id": "1", "schemaString": json.dumps({"type": "struct", "fields": fields})}
        protocol = {"minReaderVersion": 3, "readerFeatures": list(features)}
        metadata["partitionColumns"] = list(partitions)
        self.header = [{"protocol": protocol}, {"metaData": metadata}]
        self.commit(*self.header)

    def file(self, name, first=0, **partition):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"id": range(first, first + ROWS)}), path, row_group_size=4)
        return {"path": quote(name), "size": path.stat().st_size, "partitionValues": partition}

    def vectors(self, *sets, prefix=""):
        """Writes one file of vectors, and returns what the log says of each."""
        contents, found = b"\1", []
        for rows in sets:
            own = portable(rows)
            place = {"pathOrInlineDv": prefix + z85((7 << 90).to_bytes(16, "big"))}
            found.append(inline(rows) | place | {"storageType": "u", "offset": len(contents)})
            contents += struct.pack(">I", len(own)) + own + struct.pack(">I", zlib.crc32(own))
        (self.folder / prefix).mkdir(exist_ok=True)
        (self.folder / prefix / VECTORS).write_bytes(contents)
        return found

    def commit(self, *actions):
        self.version += 1
        self.log("json").write_text("".join(f"{json.dumps(each)}\n\n" for each in actions))

    def log(self, suffix):
        return self.folder / f"_delta_log/{self.version:020}.{suffix}"


def add(file, vector=None, **changes):
    return {"add": file | {"deletionVector": vector} | changes}


def remove(file, vector=None, **changes):
    return {"remove": add(file, vector, **changes)["add"]}


def without(count, *deleted):
    return [each for each in range(count) if each not in deleted]


def vectors(new):
    table = new(
        "kinds of vectors", without(70, 0, 9, 14, 15, 16, 17, 23, 31, 42, *range(50, 60), 65)
    )
    files = [table.file(f"{n}.parquet", n * ROWS) for n in range(7)]
    shared = table.vectors([0, 9], [4, 5, 6, 7], range(ROWS), prefix="x y")
    absolute = {"storageType": "p", "pathOrInlineDv": (table.folder / VECTORS).as_uri()}
    found = [*shared[:2], inline([3]), inline([1], native([1], "<")), inline([2], native([2], ">"))]
    table.commit(*map(add, files, [*found, shared[2], table.vectors([5])[0] | absolute]))

    table = new("a vector replaces another", without(ROWS, 1, 2))
    file, (first, second) = table.file("a.parquet"), table.vectors([1], [1, 2])
    table.commit(add(file))
    table.commit(add(file, first), remove(file))
    table.commit(add(file, second))
    table.commit(remove(file, first), remove(file))

    table = new("the newest vector counts", without(ROWS, 1))
    file = table.file("a.parquet")
    for rows in ([1], [2], [1]):
        table.commit(add(file, inline(rows)))

    table = new("all rows deleted", [])
    table.commit(add(table.file("a.parquet"), inline(range(ROWS))))


def damaged_vectors(new):
    def flipped(at):
        return lambda old: old[:at] + bytes([old[at] ^ 2]) + old[at + 1 :]

    for words, damage, changes in [
        ("checksum is wrong", flipped(-5), {}),
        ("format 3", flipped(0), {}),
        ("38 bytes, and 36 in the log", flipped(4), {}),
        ("ends after 44 bytes", lambda old: old[:-1], {}),
        ("ends after 0 bytes", lambda old: b"", {}),
        ("ends after 45 bytes", bytes, {"offset": 2**31 - 1}),
        ("2 rows, and 3 in the log", bytes, {"cardinality": 3}),
        ("missing, as after a VACUUM", None, {}),
    ]:
        table = new(words, VECTORS, words)
        table.commit(add(table.file("a.parquet"), table.vectors([1, 5])[0] | changes))
        file = table.folder / VECTORS
        file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    for words, vector in [
        ("no Z85", inline([1]) | {"pathOrInlineDv": "~" * 45}),
        ("36 bytes, and 99 in the log", inline([1]) | {"sizeInBytes": 99}),
        ("magic number", inline([1], b"\0" + portable([1]))),
        ("damaged deletion vector", inline([1, 5], portable([1, 5])[:-2])),
        ("storage type", inline([1]) | {"storageType": "x"}),
        ("has 10 rows", inline([ROWS])),
        ("row", inline([1 + 2**32])),
    ]:
        table = new(f"inline, {words}", "a.parquet", words)
        table.commit(add(table.file("a.parquet"), vector))


def places(new):
    table = new("clone", [*range(20, 30), *without(20, 3), *range(30, 50)])
    source = table.folder.parent / "source #1"
    files = [table.file(f"../source #1/{n}.parquet", n * ROWS) for n in range(6)]
    uris = [(source / f"{n}.parquet").as_uri() for n in range(6)]
    table.commit(
        add(files[2]),
        add(files[0], inline([3]), path=uris[0].removeprefix("file://")),
        add(files[1], path=uris[1]),
        add(files[3], path=uris[3].replace("///", "/")),
        add(table.file("own.parquet", 40)),
        add(files[5], path=uris[5].removeprefix("file://")),
    )
    table.commit(remove(files[5], path=uris[5].replace("///", "/")))
    for name, path in [
        ("a bucket", "s3a://bucket/a.parquet"),
        ("a host", "file://host/a.parquet"),
        ("a host with no scheme", "//host/a.parquet"),
    ]:
        table = new(f"a file in {name}", "another store", path)
        table.commit(add(table.file("a.parquet"), path=path))
    table = new("a vector elsewhere", "another store", "s3://bucket/v.bin")
    elsewhere = {"storageType": "p", "pathOrInlineDv": "s3://key:secret@bucket/v.bin"}
    table.commit(add(table.file("a.parquet"), inline([1]) | elsewhere))
    table = new("through the mount", "dbfs/spark-tensor-none/a.parquet", "missing")
    table.commit(add(table.file("a.parquet"), path="dbfs:/spark-tensor-none/a.parquet"))
    table = new("another size", "a.parquet", "bytes, and 99 in the log")
    table.commit(add(table.file("a.parquet"), size=99))


def checkpoints(new):
    table = new("empty checkpoints", without(ROWS, 8))
    file = table.file("a.parquet")
    table.commit(add(file, inline([8])))
    checkpoint = [*table.header, add(file, inline([8])), remove(file, inline([8]))]
    table.log(f"checkpoint.{uuid.UUID(int=1)}.json").write_text(
        "\n".join(map(json.dumps, checkpoint))
    )
    table.log("json").unlink()
    table.commit()
    table.log("checkpoint.parquet").touch()
    table.commit()
    table.log(f"checkpoint.{1:010}.{2:010}.parquet").write_text("PAR1")
    table.log(f"checkpoint.{2:010}.{2:010}.parquet").touch()

    table = new("types that are not read", without(ROWS), features=["geospatial", "variantType"])
    table.commit(add(table.file("a.parquet")))
    new("an unknown feature", "redirectReaderWriter", features=["redirectReaderWriter-preview"])


def partitions(folder):
    """Has the spellings of other writers than Spark, and times at which New York changes clocks."""
    table = Table(folder, at="timestamp", local="timestamp_ntz", number="float")
    rows = [
        ("2024-07-01 12:00:00", "2024-07-01 12:00:00.5", "inf"),
        ("2024-07-01T12:00:00.000001Z", "2024-07-01T12:00:00Z", "-inf"),
        ("2024-07-01T12:00:00+05:30", "2024-07-01", "nan"),
        ("2024-03-10 02:30:00", "1969-12-31 23:59:59.999999999", "1e-1"),
        ("2024-11-03 01:30:00", "", None),
    ]
    for n, (at, local, number) in enumerate(rows):
        table.commit(add(table.file(f"{n}.parquet", n * ROWS, at=at, local=local, NUMBER=number)))


def write(folder):
    cases = {}

    def new(name, *expected, **options):
        is_refused = isinstance(expected[0], str)
        cases[name] = {"words": expected} if is_refused else {"ids": expected[0]}
        return Table(folder / name, **options)

    for kind in (vectors, damaged_vectors, places, checkpoints):
        kind(new)
    partitions(folder / "partitions")
    table = Table(folder / "wrong values", n="byte", at="timestamp", ok="boolean")
    table.commit(add(table.file("a.parquet", n="300", at="noon", ok="maybe")))
    (folder / "cases.json").write_text(json.dumps(cases))
    return cases


if __name__ == "__main__":
    write(Path(sys.argv[1]))
