"""A snapshot has the same rows, order and manifest in every kind of session."""

import datetime
import decimal
import json
import os
from concurrent import futures

import numpy as np
import pyarrow as pa
import pytest
import spark_tensor as st
from helpers import DTYPES, identical, random_array, refused, spark_settings, wait_until
from pyspark.sql.types import ArrayType, StructType
from s3_server import S3Server
from spark_tensor._order import _shuffle
from spark_tensor._spark import _snapshot_shuffle, _snapshots
from spark_tensor._storage._files._writing import FolderWriter

# For each column: its value, with nulls and empty lists at every depth, and that of row 2.
PLAIN = {
    "flag": ("if(id = 1, null, id = 2)", True),
    "text": ("if(id = 1, null, 'é' || id)", "é2"),
    "raw": ("binary(string(id))", b"2"),
    "price": ("cast(id / 4 AS decimal(30, 2))", decimal.Decimal("0.50")),
    "day": ("date_add(date'2020-01-01', int(id))", datetime.date(2020, 1, 3)),
    "time": ("timestamp_ntz'2020-01-01 00:00:01'", datetime.datetime(2020, 1, 1, 0, 0, 1)),
    "span": ("make_dt_interval(int(id))", datetime.timedelta(2)),
    "nothing": ("null", None),
    "words": ("if(id = 2, array('a', null), slice(array('b'), 1, 0))", ["a", None]),
    "flags": ("if(id = 3, null, map(id, array(id = 2, null)))", [(2, [True, None])]),
    "pair": ("if(id = 0, null, struct(id > 1 AS a, array(id) AS b))", {"a": True, "b": [2]}),
}


def manifest(folder):
    return json.loads((folder / "snapshot.json").read_text())


def without_jar(df, path, mode="error", seed=None, block_bytes=1 << 20):
    return _snapshots._in_python(df, path, mode, seed, block_bytes, None)


@pytest.fixture
def jar(spark, kind):
    if kind != "jar":
        pytest.skip("It holds the two routes equal in one session.")
    return spark


@pytest.fixture
def no_jar(spark, has_jar):
    if has_jar:
        pytest.skip("The jar's own writer is tested in Java.")
    return spark


def tensors():
    columns = {dtype: random_array(dtype, 9, 2, 3) for dtype in DTYPES}
    columns["ragged"] = [
        None if i == 4 else random_array("int16", i % 3, i % 2, 2) for i in range(9)
    ]
    columns["wide"] = [None if i == 4 else random_array("float32", 99) + i for i in range(9)]
    return columns


def test_every_dtype_comes_back(spark, tmp_path):
    columns = tensors()
    df = st.from_numpy(spark, {"id": np.arange(9), **columns})
    data = st.snapshot(df, tmp_path, shuffle_seed=1, block_bytes=900)
    rows = sorted(data, key=lambda row: row["id"])
    for name, values in columns.items():
        assert identical([row[name] for row in rows], list(values))
    assert repr(data.specs["wide"]) == "fixed float32[99]" and len(manifest(tmp_path)["blocks"]) > 3
    stored = manifest(tmp_path)["spark_schema"]["fields"][-1]["type"]
    assert stored["class"] == "io.sparktensor.udt.TensorUDT" and "serializedClass" not in stored
    with refused("already"):
        st.snapshot(df, tmp_path)
    with refused("mode"):
        st.snapshot(df, tmp_path, mode="replace")
    with refused("size of a block"):
        st.snapshot(df, tmp_path, block_bytes=2**30 + 1)
    assert st.snapshot(st.range(spark, 3, (2,)), tmp_path, mode="overwrite")[2].tolist() == [2, 2]
    with refused("missing", "open it anew"):
        data[0]
    empty = st.snapshot(df.limit(0), tmp_path, mode="overwrite", shuffle_seed=1)
    assert list(empty.loader(shuffle_seed=1)) == [] and empty.columns == df.columns


def plain(spark):
    return spark.range(0, 5, 1, 2).selectExpr("id", *(f"{v[0]} AS {k}" for k, v in PLAIN.items()))


def test_other_types_and_class_names_come_back(spark, tmp_path):
    def labelled(df, *classes):
        return df.withMetadata("id", {"sparktensor.classes": list(classes)})

    df = plain(spark)
    st.snapshot(labelled(df, "a", "b"), tmp_path, block_bytes=1)
    data = st.snapshot(df.select(df.columns[::-1]), tmp_path, mode="append", shuffle_seed=1)
    assert data.classes == {"id": ["a", "b"]} and "shuffled" not in manifest(tmp_path)
    table = pa.concat_tables(data.loader(batch_format="pyarrow", use_torch=False))
    found = [row for row in table.to_pylist() if row["id"] == 2]
    assert found == [{"id": 2} | {name: value for name, (_, value) in PLAIN.items()}] * 2
    with refused('"id"', 'label 1 is "c" in these rows and "b"'):
        st.snapshot(labelled(df, "a", "c"), tmp_path, mode="append")
    with refused("Cannot append", "id:int,", "id:bigint,"):
        st.snapshot(df.withColumn("id", df.id.cast("int")), tmp_path, mode="append")


@pytest.mark.parametrize("coalesces", ["true", "false"])
def test_a_shuffle_has_one_order(spark, tmp_path, coalesces):
    positions = np.arange(3000) // 1000 << 40 | np.arange(3000) % 1000
    order = _shuffle.seeded_hash(-7, _shuffle.EXCHANGE, 0, positions).view(np.int64).argsort()
    settings = {"spark.sql.adaptive.coalescePartitions.enabled": coalesces}
    if coalesces == "false":  # Buckets then share partitions, and not with their neighbours.
        settings = {"spark.sql.adaptive.coalescePartitions.initialPartitionNum": "2"}
        settings["spark.sql.adaptive.coalescePartitions.minPartitionSize"] = "1b"
    with spark_settings(spark, settings):
        data = st.snapshot(spark.range(0, 3000, 1, 3), tmp_path, shuffle_seed=-7)
    assert data[:]["id"].tolist() == order.tolist() and manifest(tmp_path)["shuffled"]


def test_blocks_end_at_their_size_and_at_partitions(spark, tmp_path):
    data = st.snapshot(spark.range(0, 50, 1, 2), tmp_path, block_bytes=80)
    assert [block["rows"] for block in manifest(tmp_path)["blocks"]] == [10, 10, 5] * 2
    assert data[:]["id"].tolist() == list(range(50))


def test_a_failed_job_leaves_the_snapshot_as_it_was(spark, tmp_path):
    st.snapshot(st.range(spark, 4, (2,)), tmp_path)
    before = sorted(tmp_path.rglob("*"))
    with refused('"value"', "int64[3]", "int64[2]"):
        st.snapshot(st.range(spark, 4, (3,)), tmp_path, mode="append")
    failing = spark.range(0, 40000, 1, 2).selectExpr("if(id = 39999, raise_error('no'), id) AS id")
    with pytest.raises(Exception, match="USER_RAISED|no"):
        st.snapshot(failing, tmp_path, mode="overwrite", block_bytes=40000)
    assert sorted(tmp_path.rglob("*")) == before


def test_executors_write_to_a_bucket(no_jar, tmp_path):
    server = S3Server(lambda request: False)
    try:
        df, options = st.range(no_jar, 9, (2,)), {"storage_options": server.options}
        st.snapshot(df, "s3://bucket/anywhere", mode="overwrite", **options)
        data = st.open("s3://bucket/anywhere", cache_dir=tmp_path, **options)
        assert data[:][:, 0].tolist() == list(range(9))
    finally:
        server.http.shutdown()


def test_a_path_starts_at_the_client_and_must_be_shared(no_jar, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(st.snapshot(no_jar.range(2), "train")) == len(st.open(tmp_path / "train")) == 2
    with refused("hdfs", "mounted"):
        st.snapshot(no_jar.range(2), "hdfs://cluster/train")
    if os.path.exists("/proc/self/cwd"):  # Another folder in each process.
        with refused("executor", "share"):
            st.snapshot(no_jar.range(2), "/proc/self/cwd/own")
        assert os.listdir() == ["train"]


def test_the_routes_write_the_same_and_append_to_each_other(jar, tmp_path):
    from pyspark.ml.linalg import Vectors

    vectors = [(0, Vectors.dense([1.0, 2.0])), (1, None), (2, Vectors.sparse(2, {1: 3.0}))]
    more = ["array(wide) AS inner", "timestamp_seconds(id) AS instant"]
    more += ["parse_json(if(id = 1, null, '{\"a\": ' || id || '}')) AS doc"] * (jar.version > "4")
    df = (
        st.from_numpy(jar, {"id": np.arange(9), **tensors()})
        .join(plain(jar), "id", "left")
        .join(jar.createDataFrame(vectors, ["id", "vector"]), "id", "left")
        .selectExpr("*", "array(cast(id AS decimal(20, 0))) AS big", *more)
        .coalesce(1)
        .sortWithinPartitions("id")
        .localCheckpoint()
    )
    java, python = tmp_path / "java", tmp_path / "python"
    st.snapshot(df, java, shuffle_seed=3)
    without_jar(df, python, seed=3)
    assert manifest(python) | {"blocks": []} == manifest(java) | {"blocks": []}
    schemas = [pa.ipc.open_file(next(each.rglob("*.arrow"))).schema for each in (java, python)]
    assert schemas[0].types == schemas[1].types
    with spark_settings(jar, {"spark.sql.execution.arrow.useLargeVarTypes": jar.version > "4"}):
        without_jar(df, java, "append", block_bytes=1)
    portable = ArrayType(st.types.PortableTensorUDT())
    inner = jar.createDataFrame([], StructType().add("inner", portable))
    st.snapshot(df.drop("inner").limit(0).crossJoin(inner), python, mode="append")
    st.snapshot(df, python, mode="append")

    def text(rows):
        cells = [
            f"tensor_to_cell({f.name})" if st.TensorSpec.of(f) else f.name for f in rows.schema
        ]
        cells[rows.columns.index("inner")] = "tensor_to_cell(inner[0])"
        return rows.selectExpr(*(f"hex(string({each}))" for each in cells)).collect()

    one, other = (jar.read.format("tensor").load(str(each)) for each in (java, python))
    found = text(one)
    assert found == text(other) and found[9:] == text(df) and one.schema == other.schema


def test_the_jar_waits_for_the_lock_of_a_writer_with_none(jar, tmp_path, monkeypatch):
    st.snapshot(jar.range(100), tmp_path)
    replace, others = FolderWriter.replace, []

    def slowly(*arguments):
        others.append(pool.submit(st.snapshot, jar.range(100, 101), tmp_path, mode="append"))
        wait_until(lambda: len(list(tmp_path.glob("_blocks/*"))) == 3)
        assert not futures.wait(others, 0.5).done
        replace(*arguments)

    monkeypatch.setattr(FolderWriter, "replace", slowly)
    with futures.ThreadPoolExecutor(1) as pool:
        without_jar(jar.range(101, 111, 1, 1), tmp_path, "append")
    assert others[0].result()[:]["id"].tolist() == [*range(100), *range(101, 111), 100]


def test_intervals_with_months_are_written_and_not_shuffled(jar, tmp_path):
    df = jar.range(2).selectExpr("make_ym_interval(int(id)) AS years")
    if jar.version > "4":
        df = df.selectExpr("*", "array(make_interval(1, 2, 3)) AS gap")
    if hasattr(pa, "MonthIntervalArray"):
        without_jar(df, tmp_path)
    else:
        with refused("year-month", "Upgrade"):
            without_jar(df, tmp_path)
        st.snapshot(df, tmp_path)
    texts = [f"string({name})" for name in df.columns]
    back = jar.read.format("tensor").load(str(tmp_path))
    assert back.selectExpr(*texts).collect() == df.selectExpr(*texts).collect()
    with refused('"years"', "shuffle_seed"):
        without_jar(df, tmp_path, "append", seed=1)


def test_a_shuffle_refuses_a_partition_that_came_in_two_orders(jar, tmp_path, monkeypatch):
    keys = jar.createDataFrame([(int(key),) for key in _snapshot_shuffle._keys(5)], "key int")
    assert [row[0] for row in keys.selectExpr("hash(key)").collect()] == list(range(5))
    dealt = _snapshot_shuffle._dealt

    def rerun(batches, seed, buckets):
        """Gives the first bucket what one attempt sent, and the others what a second did."""
        (batch,) = batches
        for order, is_first in ((batch, True), (batch[::-1], False)):
            for each in dealt([order], seed, buckets):
                in_first = _snapshot_shuffle._buckets_of(each["hash"].to_numpy(), buckets) == 0
                yield each.filter(in_first == is_first)

    frame = type(jar.range(1))
    mapped, calls = frame.mapInArrow, iter([lambda batches: rerun(batches, 1, 3)])
    monkeypatch.setattr(
        frame, "mapInArrow", lambda df, fn, schema: mapped(df, next(calls, fn), schema)
    )
    with refused("another order"):
        without_jar(jar.range(0, 99, 1, 1), tmp_path, seed=1)
    assert not list(tmp_path.iterdir())
