"""Iceberg tables on this machine: their metadata, deletes, columns and filters."""

import datetime
import decimal
import gzip
import json
import math
import pickle
import random
import struct
import sys
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from iceberg_tables import RawTable, field, rows_of
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from pyiceberg.types import LongType
from spark_tensor._storage._iceberg import _equality_deletes

ID, KIND = field(1, "id", "long"), field(2, "kind", "string")


@pytest.fixture
def catalog(tmp_path):
    with SqlCatalog("lake", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri()) as catalog:
        catalog.create_namespace("db")
        yield catalog


def numbers(start, end):
    return pa.table({"id": range(start, end), "x": [[n, -n] for n in range(start, end)]})


def appended(catalog, *ends, **properties):
    table = catalog.create_table("db.t", numbers(0, 1).schema, properties=properties)
    for start, end in zip((0, *ends), ends, strict=False):
        table.append(numbers(start, end))
    return table


def ids(data):
    return [row["id"] for row in rows_of(data)]


@pytest.mark.parametrize("version", ["1", "2"])
def test_rows_come_in_the_order_of_their_commits(catalog, open_table, version):
    table = appended(catalog, 2, 5, 6, 9, 12, **{"format-version": version})
    data = open_table(table)
    assert ids(data) == list(range(12)) and data[1:3]["x"].tolist() == [[1, -1], [2, -2]]
    assert repr(data) == f"Dataset({table.location()}, 12 rows of id, x)"
    for same in (table.metadata_location, StaticTable.from_metadata(table.metadata_location)):
        other = open_table(same, columns=["id"])
        assert ids(other) == list(range(12)) and other._view.identity == data._view.identity
    earlier = open_table(table, version=table.history()[1].snapshot_id)
    assert ids(earlier) == list(range(5)) and earlier._view.identity != data._view.identity
    with pytest.raises(st.TensorError, match="has no snapshot 3. Its current one is"):
        open_table(table, version=3)


def test_a_dataset_stays_on_its_snapshot_and_its_columns(catalog, open_table):
    table = appended(catalog)
    empty = open_table(table)
    table.append(numbers(0, 4))
    data = open_table(table)
    table.append(numbers(4, 6))
    table.update_schema().rename_column("id", "key").commit()
    assert ids(pickle.loads(pickle.dumps(data))) == [0, 1, 2, 3]
    assert len(pickle.loads(pickle.dumps(empty))) == 0 and empty.columns == ["id", "x"]
    assert open_table(table).columns == ["key", "x"]
    assert open_table(table, version=table.current_snapshot().snapshot_id).columns == ["id", "x"]


def test_a_state_finishes_its_epoch_on_the_snapshot_before_an_append(catalog, open_table):
    table = appended(catalog, 5, 12)
    options = {"batch_size": 4, "shuffle_seed": 1, "use_torch": False}
    with open_table(table).loader(**options) as loader:
        batches = iter(loader)
        seen, state = next(batches)["id"].tolist(), loader.state_dict()
    table.append(numbers(12, 20))
    with open_table(table).loader(resume=state, **options) as loader:
        assert sorted(seen + [n for batch in loader for n in batch["id"]]) == list(range(12))
        assert sorted(n for batch in loader for n in batch["id"]) == list(range(20))


def test_a_folder_opens_by_its_version_hint(tmp_path, open_table):
    table = RawTable(tmp_path / "t", [ID])
    table.commit(table.data({"id": [1]}))
    with pytest.raises(st.TensorError, match="only its catalog knows.*load_table"):
        open_table(table.folder, version=101)
    hint = table.folder / "metadata/version-hint.text"
    hint.write_text("1\n")
    first = pickle.dumps(open_table(table.folder))
    table.evolve([ID, KIND])
    second = table.commit(table.data({"id": [2]}))
    assert ids(open_table(table.folder)) == [1, 2], "A commit counts before the hint is written."
    assert ids(open_table(table.folder, version=101)) == [1]
    assert rows_of(pickle.loads(first)) == [{"id": 1}]
    for name in ("v2.gz.metadata.json", "v2.metadata.json.gz"):
        second.with_name(name).write_bytes(gzip.compress(second.read_bytes()))
        hint.write_text(name)
        assert ids(open_table(table.folder)) == ids(open_table(second.with_name(name))) == [1, 2]
    hint.write_text("7")
    with pytest.raises(st.TensorError, match="names no metadata file"):
        open_table(table.folder)


def test_without_the_extra_the_error_says_what_to_install(tmp_path, open_table, monkeypatch):
    path = RawTable(tmp_path / "t", [ID]).save()
    monkeypatch.setitem(sys.modules, "pyiceberg.manifest", None)
    with pytest.raises(st.TensorError, match=r"install spark-tensor\[iceberg]"):
        open_table(path)


def test_position_deletes_apply_by_partition_and_sequence_number(tmp_path, open_table):
    table = RawTable(tmp_path / "t", [ID, KIND], [[(2, "identity")], []])
    a, b = (table.data({"id": range(n, n + 7)}, partition=[k]) for n, k in ((0, "a"), (10, "b")))
    late = table.data({"id": [20, 21]}, partition=["a"])
    # Only the first two are in this file's partition, and not newer than it.
    shared = table.positions([(a, 0), (a, 4), (b, 1), (late, 0)], partition=["a"])
    table.commit(a, b, shared, table.positions([(b, 2)], spec=1))
    own = table.positions([(b, 6)], partition=["b"], referenced_data_file=b["file_path"])
    removed = table.positions([(a, 1)], partition=["a"], status=2)
    path = table.commit(late, own, removed, table.positions([(a, 4), (a, 3)], partition=["a"]))
    assert ids(open_table(path)) == [1, 2, 5, 6, 10, 11, 12, 13, 14, 15, 20, 21]
    # A vector replaces the position deletes of its file, which are then not read.
    path = table.commit(*table.vectors((b, [0, 1, 2, 6]), (late, [1])))
    Path(own["file_path"]).unlink()
    assert ids(open_table(path)) == [1, 2, 5, 6, 13, 14, 15, 20]
    Path(shared["file_path"]).unlink()
    assert ids(open_table(path, filter=[("kind", "==", "b")])) == [13, 14, 15]
    with pytest.raises(st.TensorError, match="has two deletion vectors"):
        open_table(table.commit(*table.vectors((b, [3]))))


@pytest.mark.parametrize("seed", range(3))
def test_equality_deletes_remove_older_rows_with_their_keys(
    tmp_path, open_table, monkeypatch, seed
):
    monkeypatch.setattr(_equality_deletes, "_ROWS_AT_ONCE", 20)
    inner = {"type": "struct", "fields": [field(5, "b", "long"), field(6, "c", "int")]}
    fields = [ID, KIND, field(3, "a", "string"), field(4, "s", inner)]
    table, rng = RawTable(tmp_path / "t", fields, [[], [(2, "identity")]]), random.Random(seed)

    def draw():
        inside = rng.choice([None, *({"b": 0, "c": c} for c in (None, 1, 2))])
        return {"kind": rng.choice("xy"), "a": rng.choice([None, "", "p", "q"]), "s": inside}

    def key(row, names):
        return [(row["s"] or {}).get("c") if name == "s" else row[name] for name in names]

    alive = []
    for step in range(8):
        kind = rng.choice([None, "x", "y"])
        where = {"spec": 1, "partition": [kind]} if kind else {}
        keys = rng.choice([{"a": 3}, {"a": 3, "s": 6}, {"s": 6, "kind": 2}])
        doomed = draw()
        alive = [
            (k, r) for k, r in alive if kind not in (None, k) or key(r, keys) != key(doomed, keys)
        ]
        deletes = table.equality({n: [doomed[n]] for n in keys}, list(keys.values()), **where)
        rows = [
            draw() | {"id": 10 * step + n} | ({"kind": kind} if kind else {}) for n in range(10)
        ]
        table.commit(table.data({n: [r[n] for r in rows] for n in rows[0]}, **where), deletes)
        alive += [(kind, row) for row in rows]
    # The deletes still go by the columns that have been dropped.
    table.evolve([ID])
    assert ids(open_table(table.save())) == [row["id"] for _, row in alive] and len(alive) < 75


def test_an_equality_delete_sees_defaults_and_promoted_keys(tmp_path, open_table):
    table = RawTable(tmp_path / "t", [field(1, "id", "int")])
    table.commit(table.data({"id": [1, 2, 3]}))
    table.commit(table.equality({"id": [1]}, [1]))
    table.evolve([ID, field(2, "n", "int", **{"initial-default": 7})])
    path = table.commit(table.equality({"id": [2, 3, 2**40], "n": [7, None, 7]}, [1, 2]))
    assert rows_of(open_table(path)) == [{"id": 3, "n": 7}]


def test_each_type_can_be_an_equality_delete_s_key(tmp_path, open_table):
    keys = {f"c{n}": each for n, each in enumerate(VALUES) if each[0] != "float"}
    fields = [field(n + 2, name, each[0]) for n, (name, each) in enumerate(keys.items())]
    table = RawTable(tmp_path / "t", [ID, *fields])
    table.commit(table.data({"id": [1, 2]} | {name: [v[3], None] for name, v in keys.items()}))
    deletes = table.equality({n: [v[3]] for n, v in keys.items()}, [f["id"] for f in fields])
    assert ids(open_table(table.commit(deletes))) == [2]


def test_columns_follow_their_ids(catalog, open_table):
    before = {"a": pa.array([1], pa.int32()), "b": ["old"], "s": [[{"p": 1, "q": 2}]]}
    table = catalog.create_table("db.t", pa.table(before).schema)
    table.append(pa.table(before))
    with table.update_schema() as update:
        update.update_column("a", LongType()).delete_column("b").delete_column("s.q")
    table.update_schema().rename_column("a", "c").rename_column("s.p", "q").commit()
    table.update_schema().add_column("b", LongType()).add_column(("s", "p"), LongType()).commit()
    assert rows_of(open_table(table)) == [{"c": 1, "s": [{"q": 1, "p": None}], "b": None}]


def test_added_files_are_read_where_they_lie_by_the_name_mapping(catalog, open_table, tmp_path):
    table = appended(catalog, 2)
    pq.write_table(numbers(2, 4), outside := tmp_path / "a b%20.parquet")
    table.add_files([str(outside)])
    table.update_schema().rename_column("x", "y").commit()
    assert open_table(table)[:]["y"].tolist() == [[0, 0], [1, -1], [2, -2], [3, -3]]
    table.transaction().remove_properties("schema.name-mapping.default").commit_transaction()
    with pytest.raises(st.TensorError, match="a b%20.parquet.*field id, and the file has none"):
        open_table(table)


MOMENT = datetime.datetime(2017, 11, 16, 22, 31, 8, 123456)
UUID = uuid.UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")
WIDE = "1234567890123456789012345678901234.5678"
VALUES = [
    # A type, a value as a default has it and as a partition has it, and the value itself.
    ("boolean", False, False, False),
    ("long", 2**53 + 1, 2**53 + 1, 2**53 + 1),
    ("float", 1, 1.0, 1.0),
    ("decimal(38, 4)", WIDE, decimal.Decimal(WIDE), decimal.Decimal(WIDE)),
    ("date", "1969-12-31", -1, datetime.date(1969, 12, 31)),
    ("time", "00:00:01.5", 1_500_000, datetime.time(0, 0, 1, 500_000)),
    ("timestamp", MOMENT.isoformat(), 1510871468123456, MOMENT),
    (
        "timestamptz",
        f"{MOMENT.isoformat()}+00:00",
        1510871468123456,
        MOMENT.replace(tzinfo=datetime.timezone.utc),
    ),
    ("string", "é", "é", "é"),
    ("uuid", str(UUID), UUID.bytes, UUID.bytes),
    ("fixed[2]", "00FF", b"\x00\xff", b"\x00\xff"),
    ("binary", "", b"", b""),
]


def test_a_column_that_a_file_lacks_has_its_partition_s_value_or_its_default(tmp_path, open_table):
    fields = [field(n + 2, f"c{n}", each[0]) for n, each in enumerate(VALUES)]
    table = RawTable(tmp_path / "t", [ID, *fields], [[], [(f["id"], "identity") for f in fields]])
    expected = [{"id": 1} | {f"c{n}": each[3] for n, each in enumerate(VALUES)}]
    file = table.data({"id": [1]}, spec=1, partition=[each[2] for each in VALUES])
    assert rows_of(open_table(table.commit(file))) == expected
    table.commit(table.data({"id": [1]}))
    inner = {"type": "struct", "fields": [field(51, "a", "int", **{"initial-default": 3})]}
    nested = [
        field(50, "s", inner, **{"initial-default": {}}),
        field(52, "l", {"type": "list", "element": "date"}, **{"initial-default": ["1970-01-02"]}),
    ]
    with_defaults = [f | {"initial-default": v[1]} for f, v in zip(fields, VALUES, strict=True)]
    table.evolve([ID, *with_defaults, *nested])
    more = {"s": {"a": 3}, "l": [datetime.date(1970, 1, 2)]}
    assert rows_of(open_table(table.save())) == [expected[0] | more] * 2
    # A `Table` has them as pyiceberg has parsed them.
    table.metadata["schemas"][1]["fields"] = [ID, *with_defaults]
    assert rows_of(open_table(StaticTable.from_metadata(str(table.save())))) == expected * 2


def test_what_is_not_read_is_refused_by_name(tmp_path, open_table):
    def refused(words, change=None, fields=(ID,), **entry):
        table = RawTable(tmp_path / str(len(list(tmp_path.iterdir()))), list(fields))
        file = table.data({"id": [1, 2]}) | entry
        table.commit(file)
        if change:
            change(table, file)
        with pytest.raises(st.TensorError, match=words):
            open_table(table.save())
        return table

    def cut(name, keep):
        return lambda t, _: (t.folder / name).write_bytes((t.folder / name).read_bytes()[:keep])

    def flipped(table, file):
        (vector,) = table.vectors((file, [1]))
        path = Path(vector["file_path"])
        path.write_bytes(path.read_bytes()[:-6] + b"\x00" + path.read_bytes()[-5:])
        table.commit(vector)

    refused("001.parquet.*in ORC", file_format="ORC")
    refused("001.parquet.*in Avro", file_format="AVRO")
    refused("001.parquet.*encrypted", key_metadata=b"key")
    refused("is encrypted", lambda t, _: t.metadata["snapshots"][0].update({"key-id": "k"}))
    refused("003.avro.*encrypted", lambda t, _: (t.folder / "003.avro").write_bytes(b"AGS1 "))
    refused("format version 4", lambda t, _: t.metadata.update({"format-version": 4}))
    refused("not the metadata of an Iceberg table", lambda t, _: t.metadata.pop("schemas"))
    refused("has 2 rows, and 3 in its manifest", record_count=3)
    refused("bytes, and 5 in its manifest", file_size_in_bytes=5)
    refused("001.parquet.*missing.*expired", lambda t, _: (t.folder / "001.parquet").unlink())
    refused("002.avro.*has 9 bytes", cut("002.avro", 9))
    refused("003.avro.*cut off", cut("003.avro", -20))
    refused(
        "partition spec 0", lambda t, _: t.metadata["partition-specs"][0].update({"spec-id": 1})
    )
    refused("004.puffin.*damaged", flipped)
    refused("deletes its row 2", lambda t, file: t.commit(t.positions([(file, 2)])))
    refused("in Avro", lambda t, file: t.commit(t.positions([(file, 1)], file_format="AVRO")))
    floats = ID, field(2, "x", "double")
    refused("equality deletes", lambda t, _: t.commit(t.equality({"x": [1]}, [2])), floats)
    refused('lacks "id"', lambda t, _: t.commit(t.equality({"x": [1]}, [1])), floats)
    for kind in ("variant", "geometry(srid:3857)", "later"):
        column = field(2, "v", {"type": "list", "element": kind})
        table = refused(f'"v".*holds {kind[:5]}', lambda t, _, v=column: t.evolve([ID, v]))
        assert ids(open_table(table.save(), columns=["id"])) == [1, 2]


def opened_files(open_table, path, condition):
    """Returns the first id of each file that opening with this filter needs."""
    needed = []
    for file in sorted(path.parents[1].glob("*.parquet")):
        hidden = file.rename(file.with_suffix(".hidden"))
        try:
            open_table(path, filter=condition)
        except st.TensorError as refusal:
            assert f"{file.name} in" in str(refusal)
            needed.append(pq.read_table(hidden)["id"][0].as_py())
        hidden.rename(file)
    return needed


def at(text):
    return datetime.datetime.fromisoformat(text)


@pytest.mark.parametrize(
    ("kind", "transform", "partitions", "values"),
    [
        ("string", "identity", ["a", "b"], ["a", "b"]),
        ("date", "year", [53, 54], [at("2023-12-31").date(), at("2024-01-01").date()]),
        ("timestamp", "month", [-3, 1], [at("1969-10-31 23:59:59.999999"), at("1970-02-01")]),
        ("timestamp", "day", [1, 2], [at("1970-01-02 23:59:59.999999"), at("1970-01-03")]),
        ("timestamp", "hour", [24, 25], [at("1970-01-02 00:59:59.999999"), at("1970-01-02 01:00")]),
        ("int", "truncate[10]", [-10, 0], [-1, 0]),
        ("string", "truncate[2]", ["aé", "b"], ["aé\U0010ffffz", "b"]),
        (
            "decimal(5, 2)",
            "truncate[50]",
            *[list(map(decimal.Decimal, n)) for n in (["1.00", "1.50"], ["1.49", "1.50"])],
        ),
        ("long", "bucket[16]", [3, 4], [34, 1]),
    ],
)
def test_a_filter_needs_only_its_partitions(
    tmp_path, open_table, kind, transform, partitions, values
):
    table = RawTable(tmp_path / "t", [ID, field(2, "v", kind)], [[(2, transform)]])
    pairs = enumerate(zip([*partitions, None], [*values, None], strict=True))
    path = table.commit(*(table.data({"id": [n], "v": [v]}, partition=[p]) for n, (p, v) in pairs))
    for number, value in enumerate(values):
        for condition in ([("v", "==", value)], [("v", "in", [value])], pc.field("v") == value):
            assert ids(open_table(path, filter=condition)) == [number]
            assert opened_files(open_table, path, condition) == [number]
    assert ids(open_table(path, filter=pc.field("v").is_null())) == [2]
    assert ids(open_table(path, filter=[[("v", "==", values[0])], [("id", "==", 1)]])) == [0, 1]
    assert ids(open_table(path, filter=pc.field("v") != values[0])) == [1]


def test_bounds_rule_out_files_and_never_a_row(tmp_path, open_table):
    fields = [field(1, "id", "int"), field(2, "x", "float"), field(3, "word", "string")]
    table = RawTable(tmp_path / "t", fields)

    def file(first, x, words, nans):
        floats = [each for each in x if each is not None and not math.isnan(each)]
        return table.data(
            {"id": [first, first + 1], "x": x, "word": words},
            lower_bounds={
                1: struct.pack("<i", first),
                2: struct.pack("<f", min(floats)),
                3: words[0][:2].encode(),
            },
            upper_bounds={1: struct.pack("<i", first + 1), 2: struct.pack("<f", max(floats))}
            | {3: {"abz": b"ac", "bbz": b"bc", "cé": b"c\xc3"}[words[1]]},
            null_value_counts={2: x.count(None)},
            nan_value_counts=nans,
        )

    table.commit(
        file(-2, [1, math.nan], ["aaa", "abz"], {2: 1}),
        file(0, [2, math.nan], ["baa", "bbz"], {}),
        file(2, [3, None], ["caa", "cé"], {2: 0}),
    )
    table.evolve([ID, field(2, "y", "double"), fields[2]])
    path, y = table.save(), pc.field("y")
    for condition, files, rows in [
        (pc.field("id") < -1, [-2], [-2]),
        (y > 5, [-2, 0], []),
        (~(y < 5), [-2, 0, 2], [-1, 1]),
        (y.is_null(), [-2, 0, 2], [3]),
        (pc.field("word") == "abz", [-2, 2], [-1]),
        (pc.field("word") == "cé", [2], [3]),
    ]:
        assert ids(open_table(path, filter=condition)) == rows
        assert set(opened_files(open_table, path, condition)) <= set(files)
    with pytest.raises(st.TensorError, match='no column "x"'):
        open_table(path, filter=pc.field("x") > 1)


@pytest.mark.parametrize(
    ("kind", "stored", "bound", "member"),
    [
        ("float", 0.1, struct.pack("<f", 0.1), 0.1),
        ("date", 1, struct.pack("<i", 1), datetime.datetime(1970, 1, 2, 12)),
    ],
)
def test_bounds_keep_a_row_that_equals_a_member_once_that_is_rounded(
    tmp_path, open_table, kind, stored, bound, member
):
    table = RawTable(tmp_path / "t", [ID, field(2, "x", kind)])
    statistics = {
        "lower_bounds": {2: bound},
        "upper_bounds": {2: bound},
        "nan_value_counts": {2: 0},
    }
    path = table.commit(table.data({"id": [7], "x": [stored]}, **statistics))
    condition = pc.field("x").isin([member])
    whole = open_table(path).take([0], batch_format="pyarrow")
    assert (
        ids(open_table(path, filter=condition)) == whole.filter(condition)["id"].to_pylist() == [7]
    )


def test_bounds_rule_out_nothing_for_a_comparison_with_nan(tmp_path, open_table):
    table = RawTable(tmp_path / "t", [ID, field(2, "x", "double")])
    bounds = {2: struct.pack("<d", 1)}
    statistics = {"lower_bounds": bounds, "upper_bounds": bounds, "nan_value_counts": {2: 0}}
    path = table.commit(table.data({"id": [7], "x": [1.0]}, **statistics))
    x, nan = pc.field("x"), float("nan")
    for condition in (~(x < nan), ~(x <= nan), ~(x > nan), ~(x >= nan), ~(x == nan), x != nan):
        assert ids(open_table(path, filter=condition)) == [7], condition


def test_version_1_may_have_one_schema_and_no_list_of_manifests(tmp_path, open_table):
    table = RawTable(tmp_path / "t", [ID])
    table.commit(table.data({"id": [1]}))
    path = table.commit(table.data({"id": [2]}))
    snapshot = {"snapshot-id": -5, "manifests": [each[0] for each in table.manifests]}
    old = {"format-version": 1, "location": str(table.folder), "schema": {"fields": [ID]}}
    old |= {"partition-spec": [], "snapshots": [snapshot], "current-snapshot-id": -5}
    path.write_text(json.dumps(old))
    assert ids(pickle.loads(pickle.dumps(open_table(path)))) == [1, 2]
