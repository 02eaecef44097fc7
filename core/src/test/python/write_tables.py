"""Writes the tables that TableLoadingTest opens, and beside each the text of its values in Java."""

import datetime
import decimal
import json
import sys
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(sys.argv[1])
ROWS = 60
IDS = range(ROWS)
X = np.arange(ROWS * 6).astype(np.uint8).reshape(ROWS, 2, 3)
BAGS = [np.arange(2 * (i % 3), dtype=np.int32).reshape(-1, 2) for i in IDS]
NOON = datetime.datetime(1969, 7, 20, 12, 0, 1, 250_000)
SPARK = "org.apache.spark.sql.parquet.row.metadata"


def text(value):
    match value:
        case None | bool():
            return json.dumps(value)
        case np.ndarray():
            shape = ",".join(map(str, value.shape))
            return f"{value.dtype}[{shape}] {text(value.tolist() if value.size else [])}"
        case dict() | [tuple(), *_]:
            return "{" + ", ".join(f"{k}={text(v)}" for k, v in dict(value).items()) + "}"
        case list():
            return "[" + ", ".join(map(text, value)) + "]"
        case bytes():
            return value.hex()
        case datetime.datetime():
            return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        case datetime.timedelta():
            return f"PT{value.seconds}S"
    return str(value)


def expect(name, columns):
    texts = {
        key: [text(v) for v in (values.to_pylist() if isinstance(values, pa.Array) else values)]
        for key, values in columns.items()
    }
    (FOLDER / f"{name}.json").write_text(json.dumps(texts))


def holed(value, kind=None):
    return pa.array([None if i % 7 == 3 else value(i) for i in IDS], kind)


def put(path, table, **options):
    (FOLDER / path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), FOLDER / path, **options)


def extension(name, notes):
    return {"ARROW:extension:name": name, "ARROW:extension:metadata": notes}


VALUES = {
    "id": pa.array(IDS),
    "flag": holed(lambda i: i % 2 == 0),
    "small": holed(lambda i: 200 + i % 3, pa.uint8()),
    "huge": holed(lambda i: 2**63 + i, pa.uint64()),
    "half": holed(lambda i: i + 0.5).cast(pa.float16()),
    "word": holed(lambda i: "é" * (i % 4), pa.large_string()),
    "bytes": holed(lambda i: bytes([i, 255])),
    "code": holed(lambda i: bytes([i % 2] * 3), pa.binary(3)),
    "price": holed(
        lambda i: decimal.Decimal(i - 30) + decimal.Decimal("0.25"), pa.decimal128(30, 2)
    ),
    "day": holed(lambda i: datetime.date(1950 + i, 2, 3)),
    "time": holed(lambda i: NOON, pa.timestamp("ms", "UTC")),
    "local": holed(lambda i: NOON, pa.timestamp("us")),
    "wait": holed(lambda i: datetime.timedelta(seconds=i), pa.duration("ms")),
    "nothing": pa.nulls(ROWS),
    "bag": holed(lambda i: [None if n == 20 else n for n in range(i)], pa.large_list(pa.int16())),
    "deep": holed(lambda i: [[i], None, [], [0, None]][: i % 5]),
    "pair": holed(lambda i: {"a": None if i % 2 else i, "b": [{"c": "d"}, None][: i % 3]}),
    "map": holed(lambda i: [("k", [i]), ("l", None)], pa.map_(pa.string(), pa.list_(pa.int8()))),
}


def parquet():
    """Every type, in every codec and page version, with lists that cross pages."""
    fixed = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    turned = pa.fixed_shape_tensor(pa.uint8(), [2, 3], permutation=[1, 0])
    table = pa.table(
        VALUES | {"x": fixed, "turned": pa.ExtensionArray.from_storage(turned, fixed.storage)}
    )
    rays = pa.array([{"data": bag.ravel(), "shape": np.array(bag.shape)} for bag in BAGS])
    notes = extension("ray.data.arrow_variable_shaped_tensor", "2")
    table = table.append_column(pa.field("ray", rays.type, metadata=notes), rays)
    for n, codec in enumerate(["none", "snappy", "zstd", "gzip", "lz4"]):
        put(
            f'types/n={n}/{["ｚ", "😀"][n % 2]} "{codec}".parquet',
            table.slice(12 * n, 12),
            compression=codec,
            row_group_size=n + 2,
            data_page_version=f"{1 + n % 2}.0",
            data_page_size=1,
            write_batch_size=8,
            use_dictionary=n < 3,
            write_page_checksum=True,
        )
    put("types/n=0/empty.parquet", {"other": pa.array([], pa.int8())})
    (FOLDER / "types/n=0/README").write_text("About")
    tensors = {"x": X, "turned": X.swapaxes(1, 2), "ray": BAGS}
    expect("types", VALUES | tensors | {"n": [i // 12 for i in IDS]})


def writers():
    """Files that differ where they may. The last two names sort the other way round in UTF-16."""
    parts = {"a.parquet.gzip": "ms", "b_from_trino": "us", "ｚ.pq": "ms", "😀.pq": "us"}
    for n, (name, unit) in enumerate(parts.items()):
        own = IDS[15 * n : 15 * n + 15]
        columns = {
            "id": own,
            "time": pa.array([NOON] * 15, pa.timestamp(unit)),
            "word": ["a" * n if n else None] * 15,
        }
        folder = f"day=2024-01-0{1 + n // 2}/p=1.5/a%20b={['x%2Fy', '__HIVE_DEFAULT_PARTITION__'][n // 2]}"
        put(f"writers/{folder}/{name}", columns, row_group_size=4)
    columns = {
        "id": IDS,
        "time": [NOON] * ROWS,
        "word": ["a" * (i // 15) or None for i in IDS],
        "day": [datetime.date(2024, 1, 1 + i // 30) for i in IDS],
        "p": [1.5] * ROWS,
        "a b": ["x/y" if i < 30 else None for i in IDS],
    }
    expect("writers", columns)


def merged():
    """Files that Spark's mergeSchema joins, and numbers that it does not, in plain subfolders."""
    early, middle, late = IDS[:20], IDS[20:40], IDS[40:]
    first = {
        "id": pa.array(early, pa.int32()),
        "level": pa.array([200] * 20, pa.uint8()),
        "score": pa.array(early, pa.int64()),
        "price": [decimal.Decimal("123.5")] * 20,
        "bag": pa.array([[i, None] for i in early], pa.list_(pa.int16(), 2)),
        "pair": [{"a": i, "b": "x"} if i % 2 else None for i in early],
        "items": [[{"n": i}, None] for i in early],
        "map": pa.array(
            [[("k", {"p": 1})]] * 20, pa.map_(pa.string(), pa.struct({"p": pa.int8()}))
        ),
        "__index_level_0__": early,
    }
    second = {
        "PAIR": [{"c": [i], "B": "y", "a": i + 0.5} for i in middle],
        "ID": middle,
        "level": pa.array([-1] * 20, pa.int8()),
        "score": pa.array([0.5] * 20, pa.float32()),
        "price": [decimal.Decimal("0.125")] * 20,
        "bag": [[2**40]] * 20,
        "items": [[{"m": "z"}]] * 20,
        "map": pa.array(
            [[("l", {"q": 2})]] * 20, pa.map_(pa.string(), pa.struct({"q": pa.int8()}))
        ),
        "word": ["new"] * 20,
    }
    third = {"id": late, "price": pa.array([7] * 20, pa.int16()), "pair": pa.nulls(20)}
    for folder, columns in {"2023": first, "2024/01": second, "2024/02": third}.items():
        put(f"merged/{folder}/a.parquet", columns, row_group_size=6)
    put("merged/2024/02/no rows.parquet", {"id": pa.array([], pa.string())})
    (FOLDER / "merged/2024/no bytes.parquet").touch()
    nulls = [None] * 20
    columns = {
        "id": IDS,
        "level": [200] * 20 + [-1] * 20 + nulls,
        "score": [float(i) for i in early] + [0.5] * 20 + nulls,
        "price": ["123.500"] * 20 + ["0.125"] * 20 + ["7.000"] * 20,
        "bag": [[i, None] for i in early] + [[2**40]] * 20 + nulls,
        "pair": [{"a": float(i), "b": "x", "c": None} if i % 2 else None for i in early]
        + [{"a": i + 0.5, "b": "y", "c": [i]} for i in middle]
        + nulls,
        "items": [[{"n": i, "m": None}, None] for i in early]
        + [[{"n": None, "m": "z"}]] * 20
        + nulls,
        "map": [{"k": {"p": 1, "q": None}}] * 20 + [{"l": {"p": None, "q": 2}}] * 20 + nulls,
        "word": nulls + ["new"] * 20 + nulls,
    }
    expect("merged", columns)


def mapped(mode):
    """A Delta table whose fields were renamed, moved, widened, and dropped and added again."""

    def stored(number, kind):
        name = f"COL-{number}" if mode == "name" else f"col-{number + 1}"
        return pa.field(name, kind, metadata={"PARQUET:field_id": str(number)})

    def field(name, number, kind):
        notes = {"id": number, "physicalName": f"col-{number}"}
        notes = {f"delta.columnMapping.{key}": value for key, value in notes.items()}
        return {"name": name, "type": kind, "metadata": notes}

    old = pa.struct([stored(11, pa.int32()), stored(12, pa.string()), stored(13, pa.float32())])
    kinds = [pa.int64(), old, pa.list_(old), pa.map_(pa.string(), old), pa.int8()]
    pairs = [None if i % 7 == 3 else (i, "dropped", 0.5) for i in IDS]
    columns = [IDS, pairs, [[each] for each in pairs], [[("k", each)] for each in pairs], IDS]
    schema = pa.schema([stored(number, kind) for number, kind in enumerate(kinds, 1)])
    inner = [field("z", 13, "double"), field("b", 14, "string"), field("a", 11, "long")]
    new = {"type": "struct", "fields": inner}
    fields = [
        field("id", 1, "long"),
        field("map", 4, {"type": "map", "keyType": "string", "valueType": new}),
        field("list", 3, {"type": "array", "elementType": new}),
        field("pair", 2, new),
        field("again", 6, "byte"),
    ]
    name = f"mapped by {mode}"
    put(f"{name}/a b.parquet", pa.table(columns, schema=schema), row_group_size=7)
    log(name, fields, features=["columnMapping"], configuration={"delta.columnMapping.mode": mode})
    now = [each and {"z": 0.5, "b": None, "a": each[0]} for each in pairs]
    columns = {"id": IDS, "map": [{"k": each} for each in now], "list": [[each] for each in now]}
    expect(name, columns | {"pair": now, "again": [None] * ROWS})


def hugging_face():
    columns = {name: values for name, values in VALUES.items() if name not in ("map", "code")}
    features = {
        "x": datasets.Array2D((2, 3), "uint8"),
        "bags": datasets.Array2D((None, 2), "int32"),
    }
    tensors = {"x": X, "bags": BAGS}
    arrays = datasets.Dataset.from_dict(tensors, datasets.Features(features))
    saved = datasets.concatenate_datasets([datasets.Dataset(pa.table(columns)), arrays], axis=1)
    datasets.config.DEFAULT_MAX_BATCH_SIZE = 4
    datasets.DatasetDict(train=saved).save_to_disk(FOLDER / "saved", num_shards={"train": 6})
    expect("saved/train", columns | tensors)


def delta(name, fields, adds=(), features=(), **table):
    """A log of one commit, over a file with narrower types than most schemas give it."""
    stored = {
        "id": pa.array(IDS, pa.int32()),
        "Score": pa.array([i / 2 for i in IDS], pa.float32()),
        "count": VALUES["small"],
        "price": pa.array([decimal.Decimal("1.5")] * ROWS),
        "day": pa.array([NOON.date()] * ROWS),
        "pair": VALUES["pair"],
    }
    put(f"{name}/a b.parquet", stored, row_group_size=7, store_decimal_as_integer=True)
    schema = [{"name": key, "type": kind, "metadata": {}} for key, kind in fields.items()]
    log(name, schema, adds, features, **table)


def log(name, schema, adds=(), features=(), **table):
    size = (FOLDER / name / "a b.parquet").stat().st_size
    metadata = {"id": name, "schemaString": json.dumps({"fields": schema})}
    actions = [
        {"protocol": {"minReaderVersion": 3, "readerFeatures": list(features)}},
        {"metaData": metadata | {"partitionColumns": [], "configuration": {}} | table},
        {"add": {"path": "a%20b.parquet", "size": size, "partitionValues": {}} | dict(adds)},
    ]
    (FOLDER / name / "_delta_log").mkdir()
    (FOLDER / name / f"_delta_log/{0:020}.json").write_text("\n".join(map(json.dumps, actions)))


def deltas():
    pair = {"type": "struct", "fields": [{"name": n, "type": "long"} for n in ("a", "late")]}
    wider = {"id": "long", "score": "double", "count": "decimal(12,1)", "price": "decimal(9,3)"}
    wider |= {"day": "timestamp_ntz", "pair": pair, "at": "timestamp", "ok": "boolean"}
    values = {"partitionValues": {"at": "1969-07-20T12:00:01.250000Z", "ok": "true"}}
    delta("widened", wider, values, ["typeWidening-preview"], partitionColumns=["at", "ok"])
    columns = {
        "id": IDS,
        "score": [i / 2 for i in IDS],
        "count": holed(lambda i: f"{200 + i % 3}.0"),
        "price": ["1.500"] * ROWS,
        "day": ["1969-07-20T00:00"] * ROWS,
        "pair": holed(lambda i: {"a": None if i % 2 else i, "late": None}),
        "at": [NOON.replace(tzinfo=datetime.UTC)] * ROWS,
        "ok": [True] * ROWS,
    }
    expect("widened", columns)
    delta("catalog", {"id": "long"}, features=["catalogManaged"])
    delta("clone", {"id": "long"}, {"path": "s3://other/a.parquet"})
    delta("vacuumed", {"id": "long"}, {"path": "gone.parquet"})
    odd = {"id": "long", "v": "variant", "score": "integer", "count": "byte", "at": "timestamp"}
    delta("odd", odd, {"partitionValues": {"at": "noon"}}, partitionColumns=["at"])


def unfit():
    put("unlike/a.parquet", {"id": [0], "x": [1], "y": [1]})
    put("unlike/b.parquet", {"id": [1], "x": [1.5]})
    declared = {"wide": "fixed uint8[2]", "jagged": "fixed int64[2,1]", "holed": "fixed int64[2]"}
    fields = [{"name": n, "metadata": {"spark.tensor.plain": s}} for n, s in declared.items()]
    table = pa.table({"wide": [[1, 256]], "jagged": [[[1], []]], "holed": [[1, None]]})
    put("declared.parquet", table.replace_schema_metadata({SPARK: json.dumps({"fields": fields})}))
    put("brotli.parquet", {"id": [0]}, compression="brotli")
    plain = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    put("checked.parquet", {"id": range(1000), "other": range(1000)}, **plain)
    # The first, the middle and the last row group are sampled.
    text = ["x" * 5000 if i // 10 in (1, 2, 4) else "" for i in IDS]
    put("text.parquet", {"id": IDS, "text": text}, row_group_size=10)


parquet()
writers()
merged()
mapped("name")
mapped("id")
hugging_face()
deltas()
unfit()
