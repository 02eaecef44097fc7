"""Writes tables whose files differ from each other, or from the table, in their columns."""

import datetime
import json
import sys
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(sys.argv[1])
SPARK = "org.apache.spark.sql.parquet.row.metadata"


def files(name, *tables, **options):
    (FOLDER / name).mkdir(parents=True)
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), FOLDER / name / f"{number}.parquet", **options)


def struct(**types):
    return {"type": "struct", "fields": [{"name": n, "type": t} for n, t in types.items()]}


def array(element):
    return {"type": "array", "elementType": element}


def in_spark(columns, **types):
    return pa.table(columns, metadata={SPARK: json.dumps(struct(**types))})


def nested(value, kind):
    kind = pa.array([value], kind).type
    return {
        "id": [0],
        "x": pa.array([value], kind),
        "l": pa.array([[{"a": value}, {"a": None}]], pa.list_(pa.struct({"a": kind}))),
        "m": pa.array([[("k", value)]], pa.map_(pa.string(), kind)),
    }


def pairs():
    time = datetime.datetime(2024, 1, 1, 0, 0, 1)
    for name, pair in {
        "int32 int64": [(-(2**31), "int32"), (2**40, "int64")],
        "uint8 int8": [(255, "uint8"), (-128, "int8")],
        "uint32 int16": [(2**32 - 1, "uint32"), (-1, "int16")],
        "uint8 uint64": [(255, "uint8"), (2**64 - 1, "uint64")],
        "float16 float32": [(0.5, "float16"), (0.25, "float32")],
        "float32 float64": [(0.5, "float32"), (0.1, "float64")],
        "int32 float32": [(2**24 + 1, "int32"), (0.5, "float32")],
        "int64 float64": [(-(2**53), "int64"), (0.1, "float64")],
        "decimals": [(Decimal("123.4"), None), (Decimal("0.125"), None)],
        "uint64 decimal": [(2**64 - 1, "uint64"), (Decimal("0.25"), None)],
        "times": [(time, pa.timestamp("ms")), (time.replace(microsecond=1), pa.timestamp("us"))],
        "null string": [(None, "null"), ("a", "string")],
        "null list": [(None, "null"), ([1], None)],
        "uint64 int64": [(1, "uint64"), (1, "int64")],
        "decimal float": [(Decimal(1), None), (1.5, None)],
        "39 digits": [(1, pa.decimal128(38, 0)), (Decimal("0.5"), None)],
        "bool int": [(True, None), (1, None)],
        "list int": [([1], None), (1, None)],
        "string binary": [("a", None), (b"a", None)],
        "rounded": [(0.5, None), (2**53 + 1, None)],
        "rounded unsigned": [(0.5, None), (2**64 - 1, "uint64")],
    }.items():
        files(name, *(nested(*each) for each in pair))
        files(f"{name} reversed", *(nested(*each) for each in reversed(pair)))


def structs():
    first = {"s": [{"a": 1, "b": "x"}]}
    second = {"S": [{"c": [2], "B": "y", "a": 3}, None]}
    files("structs", first, second, {"s": [None]}, {"s": [{"d": {"e": 1}}]})
    rows = [{"id": 0, "a": 1}, {"id": 1, "A": "x"}, {"id": 2, "A": "y", "a": 2}]
    files("spellings", *(pa.Table.from_pylist([row | {"s": row}]) for row in rows))
    files("twice", {"id": [0], "a": [1]}, pa.table([[1], [2], [3]], names=["id", "a", "a"]))
    release = min((Path(__file__).parents[4] / "integration-tests/src/test/stored").iterdir())
    cell = pq.read_table(release / "parquet", columns=["int8"])["int8"][0].as_py()
    udt = {"type": "udt", "class": "io.sparktensor.udt.TensorUDT"}
    later = in_spark({"X": [cell], "s": [{"t": cell}]}, X=udt, s=struct(t=udt))
    files("tensors", {"x": [None], "s": [{"n": 1}]}, later)
    files("indexed", {"x": [1], "__index_level_0__": [7]}, {"x": [2]})
    files("zoned", {"t": pa.array([0], pa.timestamp("ms", "UTC"))})


def variants():
    value = {"metadata": b"\1\0\0", "value": b"\0"}
    columns = {"id": [0], "v": [value], "deep": [{"l": [value]}]}
    files("variant in Spark", in_spark(columns, v="variant", deep=struct(l=array("variant"))))
    # PyArrow cannot write Parquet's annotation. It takes the place of each group's long name.
    marked = pa.struct([pa.field("metadata", pa.binary()), pa.field("value", pa.binary())])
    columns = {"id": [0], "v#####": pa.array([value], marked), "deep": [{"v#####": value}]}
    for name, logical in {"variant": 16, "unknown": 60}.items():
        files(name, columns, store_schema=False)
        file = FOLDER / name / "0.parquet"
        # A name, two children and the end, become a short name, two children and a logical type.
        old, new = b"\x06v#####\x15\x04\0", b"\x01v\x15\x04\x5c\x0c%c\0\0\0" % (2 * logical)
        assert file.read_bytes().count(old) == 2
        file.write_bytes(file.read_bytes().replace(old, new))


def stored(name, kind, number):
    return pa.field(name, kind, metadata={"PARQUET:field_id": str(number)})


def mapped(name, kind, number):
    notes = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"c{number}"}
    return {"name": name, "type": kind, "metadata": notes}


def fields(*each):
    return {"type": "struct", "fields": list(each)}


def delta(name, mode, table, *versions):
    files(name, table, data_page_size=1, write_batch_size=2)
    add = {"path": "0.parquet", "size": (FOLDER / name / "0.parquet").stat().st_size}
    (FOLDER / name / "_delta_log").mkdir()
    for number, schema in enumerate(versions):
        metadata = {"id": name, "schemaString": json.dumps(schema), "partitionColumns": []}
        actions = [
            {"protocol": {"minReaderVersion": 2}},
            {"metaData": metadata | {"configuration": {"delta.columnMapping.mode": mode}}},
            {"add": add | {"partitionValues": {}}},
        ]
        log = FOLDER / name / f"_delta_log/{number:020}.json"
        log.write_text("\n".join(map(json.dumps, actions)))


def mappings():
    def table(name):
        pair = pa.struct([stored(name(3), pa.int32(), 3), stored(name(4), pa.string(), 4)])
        lists = pa.struct([stored(name(6), pa.list_(pa.int8()), 6)])
        schema = [
            stored(name(1), pa.int64(), 1),
            stored(name(2), pair, 2),
            stored(name(5), pa.list_(lists), 5),
            stored(name(7), pa.map_(pa.string(), pair), 7),
            stored(name(8), pa.string(), 8),
        ]
        columns = [
            [0, 1, 2],
            [(1, "a"), None, (None, "b")],
            [[([1, 2, 3],), None, ([],), (None,)], None, []],
            [[("k", (2, "c")), ("l", None)], [], None],
            ["old"] * 3,
        ]
        return pa.table(columns, pa.schema(schema))

    def schema(note, a, b, inner):
        pair = fields(mapped("b", "string", b), mapped("a", "long", a))
        return fields(
            mapped("id", "long", 1),
            mapped("note", "string", note),
            mapped("s", pair, 2),
            mapped("l", array(fields(mapped("p", array("byte"), inner))), 5),
            mapped("m", {"type": "map", "keyType": "string", "valueType": pair}, 7),
            mapped("v", fields(mapped("deep", array("variant"), 21)), 20),
        )

    # In the second version, some fields were dropped, and added again with their names.
    versions = schema(8, 3, 4, 6), schema(9, 3, 10, 11)
    delta("by name", "name", table(lambda number: f"C{number}"), *versions)
    # The names are those of other fields.
    delta("by id", "id", table(lambda number: f"c{9 - number}"), *versions)
    delta("no ids", "id", {"c1": [0]}, versions[0])
    plain = pa.schema([stored("c2", pa.struct({"c3": pa.int32()}), 2)])
    delta("no inner ids", "id", pa.table([[(1,)]], plain), versions[0])


pairs()
structs()
variants()
mappings()
