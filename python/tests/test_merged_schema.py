"""Folders of Parquet files that differ in their columns, or lie in subfolders."""

import datetime
import itertools
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import refused
from parquet_tables import STORED, write_parquet
from spark_tensor._load._opened import view_of

X = {"x": [1]}


@pytest.fixture
def folder(tmp_path):
    """Returns what writes tables to a new folder, as files with the given names or with numbers."""
    numbers = itertools.count()

    def write(*tables, **named):
        path = tmp_path / str(next(numbers))
        for name, table in (*enumerate(tables), *named.items()):
            write_parquet(path / f"{name}.parquet", table)
        return path

    return write


def values(data, column="x"):
    found = [row[column] for row in data]
    return [each.tolist() if hasattr(each, "tolist") else each for each in found]


@pytest.mark.parametrize(
    ("one", "other", "wide"),
    [
        ((-(2**31), "int32"), (2**40, "int64"), "int64"),
        ((255, "uint8"), (-128, "int8"), "int16"),
        ((2**32 - 1, "uint32"), (-1, "int16"), "int64"),
        ((255, "uint8"), (2**64 - 1, "uint64"), "uint64"),
        ((0.5, "float32"), (0.1, "float64"), "float64"),
        ((2**24 + 1, "int32"), (0.5, "float32"), "float64"),
        ((-(2**53), "int64"), (0.1, "float64"), "float64"),
        ((Decimal("123.4"), None), (Decimal("0.125"), None), pa.decimal128(6, 3)),
        ((2**63 - 1, "int64"), (Decimal("0.25"), None), pa.decimal128(22, 2)),
        ((None, "null"), ("a", "string"), "string"),
    ],
)
def test_types_are_widened_at_any_depth_and_in_any_order(open_table, folder, one, other, wide):
    def nested(value, kind):
        kind = pa.array([value], kind).type
        return {
            "x": pa.array([value], kind),
            "l": pa.array([[{"a": value}]], pa.list_(pa.struct({"a": kind}))),
            "m": pa.array([[("k", value)]], pa.map_(pa.string(), kind)),
        }

    for pair in [(one, other), (other, one)]:
        data = open_table(folder(*(nested(*each) for each in pair)))
        assert view_of(data).store.index.types == [a.type for a in nested(None, wide).values()]
        assert values(data) == [value for value, _ in pair]
        assert values(data, "l") == [[{"a": value}] for value, _ in pair]
        assert values(data, "m") == [[("k", value)] for value, _ in pair]


def test_lists_of_numbers_are_widened_and_stacked(open_table, folder):
    fixed = pa.array([[1, 2]], pa.list_(pa.int8(), 2))
    data = open_table(folder({"x": [[]]}, {"x": fixed}, {"x": [[0.5, 3]]}))
    batch = data.take([1, 2])["x"]
    assert batch.dtype == np.float64 and batch.tolist() == [[1, 2], [0.5, 3]]
    assert values(open_table(folder({"x": fixed}, {"x": [[3]]}))) == [[1, 2], [3]]


def test_types_with_no_exact_union_are_refused(open_table, folder):
    for one, other in [
        (pa.array([1], "uint64"), [1]),
        ([Decimal(1)], [1.5]),
        (pa.array([1], pa.decimal128(38, 0)), [Decimal("0.5")]),
        ([True], [1]),
        ([[1]], [1]),
        (["a"], [b"a"]),
    ]:
        path = folder({"id": [0], "x": one}, {"id": [1], "x": other})
        with refused(
            '"x"', "0.parquet", "1.parquet", *(str(pa.array(a).type)[:4] for a in (one, other))
        ):
            open_table(path)
        assert values(open_table(path, columns=["id"]), "id") == [0, 1]
    with refused("2.parquet", "x[].a", "string here, and int64 in 1.parquet"):
        open_table(folder({"x": [[{"b": 1}]]}, {"x": [[{"a": 1}]]}, {"x": [[{"a": "1"}]]}))
    data = open_table(folder({"x": [0.5]}, {"x": [2**53 + 1]}))
    with refused("1.parquet", '"x"', "int64", "exactly"):
        data[1]


def test_struct_fields_are_matched_by_name_in_any_case(open_table, folder):
    tables = [{"s": [{"a": 1, "b": "x"}]}, {"S": [{"c": [2], "B": "y", "a": 3}, None]}]
    assert values(open_table(folder(*tables, {"s": [None]}, {"s": [{"d": {"e": 1}}]})), "s") == [
        {"a": 1, "b": "x", "c": None, "d": None},
        {"a": 3, "b": "y", "c": [2], "d": None},
        None,
        None,
        {"a": None, "b": None, "c": None, "d": {"e": 1}},
    ]


def test_two_spellings_in_one_file_stay_apart_in_all(open_table, folder):
    rows = [{"id": 0, "a": 1}, {"id": 1, "A": "x"}, {"id": 2, "A": "y", "a": 2}]
    path = folder(*(pa.Table.from_pylist([row | {"s": row}]) for row in rows))
    full = [{"a": None, "A": None} | row for row in rows]
    assert list(open_table(path)) == [row | {"s": row} for row in full]
    assert values(open_table(path, columns=["a"]), "a") == [1, None, 2]


def test_tensors_are_found_in_added_fields_and_beside_nulls(open_table, folder):
    cell = pq.read_table(STORED / "parquet", columns=["int8"])["int8"][0].as_py()
    udt = {"type": "udt", "class": "io.sparktensor.udt.TensorUDT"}
    inner = {"type": "struct", "fields": [{"name": "t", "type": udt}]}
    schema = {"fields": [{"name": "X", "type": udt}, {"name": "s", "type": inner}]}
    notes = {"org.apache.spark.sql.parquet.row.metadata": json.dumps(schema)}
    later = pa.table({"X": [cell], "s": [{"t": cell}]}, metadata=notes)
    data = open_table(folder({"x": [None], "s": [{"n": 1}]}, later))
    second, first = data[1], data[0]
    expected = open_table(STORED / "parquet", columns=["int8"])[0]["int8"].tolist()
    assert first == {"x": None, "s": {"n": 1, "t": None}}
    assert second["x"].tolist() == second["s"]["t"].tolist() == expected


def test_a_filter_uses_the_bounds_of_widened_and_respelt_columns(open_table, folder):
    path = folder({"n": pa.array([1, 200], "uint8")}, {"N": [-5, 2**40]}, {"n": [None]})
    facts = [view_of(open_table(path)).store.index.facts(i)["n"] for i in range(3)]
    assert [fact[:2] for fact in facts[:2]] == [tuple(pa.array(b)) for b in ([1, 200], [-5, 2**40])]
    assert values(open_table(path, filter=[("n", ">", 199)]), "n") == [200, 2**40]


def test_pandas_index_in_some_files_is_left_out_unless_it_is_named(open_table, folder):
    indexed = X | {"__index_level_0__": [7]}
    path = folder(indexed, X)
    assert open_table(path).columns == ["x"]
    assert values(open_table(path, columns=list(indexed)), "__index_level_0__") == [7, None]
    assert open_table(folder(indexed, indexed)).columns == list(indexed)


def test_a_file_of_no_bytes_is_skipped_unless_it_is_a_download(open_table, folder):
    path = folder(X)
    identity = view_of(open_table(path)).store.index.identity
    (path / "a.parquet").touch()
    for given in (path, path / "*.parquet", [path / "0.parquet", path / "a.parquet"]):
        assert view_of(open_table(given)).store.index.identity == identity
    with refused("a.parquet", "no bytes"):
        open_table(path / "a.parquet")
    (path / "a.parquet.part").write_text("PAR1")
    for given in (path, path / "*.parquet"):
        with refused("a.parquet.part", "unfinished"):
            open_table(given)
    path = folder(**{"train-00000-of-00002": X})
    (path / "train-00001-of-00002.parquet").touch()
    with refused("train-00001-of-00002.parquet", "no bytes"):
        open_table(path)


def test_plain_subfolders_are_read(open_table, folder):
    dated = {"2023/a": X, "2024/01/a": {"x": [2]}, "2024/02/a": {"x": [3], "y": ["new"]}}
    assert values(open_table(folder(**dated))) == [1, 2, 3]
    data = open_table(folder(**{"run_1/day=1/a": X, "run_2/day=2/07/a": {"X": [2.5]}}))
    assert list(data) == [{"x": 1, "day": 1}, {"x": 2.5, "day": 2}]
    assert len(open_table(folder(**{"set=a/1/train": X, "set=b/1/test": X}))) == 2
    named = ["2024/Jan", "2024-march", "0b5f3c1e-5c1d-4b7e-9a55-7f1d2c3b4a59", "5c1d4b7e9a55"]
    assert len(open_table(folder(**{f"raw/{name}/a": X for name in named}))) == 4


@pytest.mark.parametrize(
    ("one", "other", "columns", "words"),
    [
        ("2024/Train/a", "2024/extra/a", X, "different splits"),
        ("1/test-0", "2/train-0", X, "different splits"),
        ("all", "parts/1/a", X, "its subfolder"),
        ("v1/a", "v2/a", X, "versions"),
        ("data/a", "data_old/a", X, "copies"),
        ("clean/a", "raw/a", X, "different names"),
        ("2024/01/a", "2024/01_fixed/a", X, "different names"),
        ("2024/mart/a", "2024/t/a", X, "different names"),
        ("table1/2024/a", "table2/2024/a", X | {"name": ["a"]}, "['name']"),
    ],
)
def test_subfolders_that_are_not_one_table_are_refused(
    open_table, folder, one, other, columns, words
):
    path = folder(**{one: X, other: columns})
    with refused(one, other, words, "glob"):
        open_table(path)
    assert len(open_table(path / "*")) == 2


def test_subfolders_with_other_partitions_or_a_log_are_refused(open_table, folder):
    with refused("1/day=1/a.parquet", "2/a.parquet", "no partitions"):
        open_table(folder(**{"1/day=1/a": X, "2/a": X}))
    with refused("part of the table"):
        open_table(folder(**{"1/a": X, "2/a": X, "2/_delta_log/0.checkpoint": X}))


def test_a_folder_s_time_is_in_utc_or_the_given_zone(open_table, folder):
    declared = {"t": pa.array([0], pa.timestamp("ms", "UTC"))}
    path = folder(**{f"t=2024-0{month}-01 10%3A00%3A00/a": declared for month in (1, 7)})
    identities = set()
    for zone, hours in [(None, [10, 10]), ("UTC", [10, 10]), ("Europe/Paris", [9, 8])]:
        data = open_table(path, partition_time_zone=zone)
        times = [datetime.datetime(2024, 1 + 6 * i, 1, hours[i]) for i in range(2)]
        assert values(data, "t") == [t.replace(tzinfo=datetime.timezone.utc) for t in times]
        identities.add(view_of(data).store.index.identity)
    assert len(identities) == 2


def test_the_rows_are_those_of_spark_s_merge_schema(spark, open_table, tmp_path):
    path = str(tmp_path / "t")
    for where, columns in {
        "2024/01": [
            "id",
            "named_struct('a', id, 'b', 'x') AS s",
            "array(named_struct('p', 1)) AS l",
        ],
        "2024/02": ["named_struct('c', 1.5D, 'A', id) AS S", "id + 2 AS ID", "'new' AS word"],
        "2024/03": ["id + 4 AS id", "array(NULL, named_struct('q', 'y', 'p', 2)) AS l"],
    }.items():
        spark.range(0, 2, 1, 1).selectExpr(*columns).write.parquet(f"{path}/{where}")
    (tmp_path / "t/2024/empty.parquet").touch()
    merged = spark.read.options(mergeSchema=True, recursiveFileLookup=True).parquet(path)
    data = open_table(path)
    assert data.columns == merged.columns
    assert list(data) == [row.asDict(recursive=True) for row in merged.orderBy("id").collect()]
