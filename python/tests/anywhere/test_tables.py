"""Writing tables, their plain form, and tables that another kind of session wrote."""

import datetime
import shutil
from decimal import Decimal

import numpy as np
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from conftest import ROOT
from helpers import DTYPES, as_lists, collect_column, identical, random_array, refused
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as sql
from pyspark.sql.types import StructType
from spark_tensor import TensorSpec
from spark_tensor._spark import _input_files
from spark_tensor.types import TensorUDT

STORED = ROOT / "integration-tests/src/test/stored"
PAIRS = np.array([[0, 1], [1, 0], [1, 1], [0, 0]])
BAGS = [[1, 2], None, [], [[2**53 + 1]]]
X = np.arange(12, dtype="f4").reshape(3, 2, 2)
RAGGED = [np.array(row, "i2") for row in ([1, 2], [], [3])]


def sample(spark):
    return st.from_numpy(spark, {"id": np.arange(3), "x": X, "r": RAGGED}).coalesce(1)


def assert_is_sample(columns, copies=1):
    order = np.argsort(columns["id"], kind="stable")
    assert identical(columns["x"][order], X.repeat(copies, 0))
    assert identical([columns["r"][i] for i in order], [r for r in RAGGED for _ in range(copies)])


def test_the_writer_compresses_only_what_shrinks(spark, tmp_path):
    noise = np.random.default_rng(1).random((8, 500))
    for rows, codec in [(noise, "UNCOMPRESSED"), (noise * 0, "SNAPPY")]:
        st.writer(st.from_numpy(spark, {"x": rows}).coalesce(1)).parquet(tmp_path / codec)
        (file,) = (tmp_path / codec).glob("*.parquet")
        chunk = pq.read_metadata(file).row_group(0).column(0)
        assert (chunk.compression, chunk.has_dictionary_page) == (codec, False)


def test_portable_tables_read_as_tensors_everywhere(spark, has_jar, tmp_path, open_table):
    path = tmp_path / "table"
    st.writer(sample(spark).withColumn("pair", sql.array("x", "x")), portable=True).parquet(path)
    (file,) = path.glob("*.parquet")
    assert "io.sparktensor" not in str(pq.read_metadata(file).metadata)
    table = spark.read.parquet(str(path))
    assert identical(collect_column(table, "x"), list(X))
    assert identical(collect_column(table, "pair"), [[x, x] for x in X])
    assert_is_sample(st.to_numpy(table.drop("pair")))
    assert identical(open_table(path)[:]["pair"][1], [X[1], X[1]])
    if has_jar:
        assert collect_column(table.selectExpr("id", "tensor_shape(x) AS s"), "s") == [[2, 2]] * 3
    # The folder now has files of both forms, if this session has the jar.
    sample(spark).write.mode("append").parquet(str(path))
    assert_is_sample(open_table(path, columns=["id", "x", "r"])[:], copies=2)
    assert_is_sample(st.to_numpy(spark.read.parquet(str(path)).drop("pair")), copies=2)


def test_a_portable_catalog_table_takes_this_sessions_rows(spark, tmp_path):
    df = sample(spark)
    try:
        st.writer(df, portable=True).option("path", str(tmp_path)).saveAsTable("crossing")
        df.select("r", "x", "id").write.mode("append").saveAsTable("crossing")
        st.writer(df).insertInto("crossing")
        table = spark.table("crossing")
        assert "io.sparktensor" not in table.schema.json()
        assert_is_sample(st.to_numpy(df.union(table)), copies=4)
    finally:
        spark.sql("DROP TABLE IF EXISTS crossing")


def test_binary_with_the_hint_is_a_tensor_column(spark, has_jar, tmp_path, open_table):
    hints = {"x": "float32[2,2]", "r": "int16[?]"}
    cells = {n: sql.unwrap_udt(n).alias(n, metadata={"spark.tensor.hint": hints[n]}) for n in hints}
    sample(spark).select("id", *cells.values()).write.parquet(str(tmp_path / "binary"))
    assert_is_sample(open_table(tmp_path / "binary")[:])
    table = spark.read.parquet(str(tmp_path / "binary"))
    st.writer(table).parquet(tmp_path / "typed")
    assert identical(collect_column(spark.read.parquet(str(tmp_path / "typed")), "r"), RAGGED)
    if has_jar:
        assert identical(
            collect_column(table.selectExpr("id", "tensor_add(x, x) y"), "y"), [*2 * X]
        )


@pytest.mark.parametrize(("release", "is_mounted"), [("0.1.0", True), ("0.2.0", False)])
def test_released_parquet_reads_as_tensors(spark, release, is_mounted, tmp_path, monkeypatch):
    if not is_mounted:
        monkeypatch.setattr(_input_files, "mounted", lambda path: None)
    folder = shutil.copytree(STORED / release / "parquet", tmp_path / "a table/day=1")
    table = spark.read.parquet(str(folder.parent)).orderBy("id")
    columns = st.to_numpy(table.select("r", "uint8", sql.col("float16").alias("renamed")))
    assert as_lists(columns["r"]) == BAGS
    assert identical(
        [columns["uint8"], columns["renamed"]], [PAIRS.astype(t) for t in ("u1", "f2")]
    )


def test_ordinary_bytes_stay_bytes(spark, tmp_path):
    table = spark.read.parquet(str(STORED / "0.2.0/parquet")).orderBy("id")
    replaced = table.select("id", sql.encode("word", "utf-8").alias("int8"))
    assert list(st.to_numpy(replaced)["int8"]) == [b"b", "é".encode(), None, b"b"]
    # These bytes are a cell, but their table says that they are binary.
    cell = TensorUDT().serialize(np.array([0, 1], "i1"))
    spark.createDataFrame([(0, cell)], "id long, int8 binary").write.parquet(str(tmp_path / "own"))
    own = spark.read.parquet(str(tmp_path / "own"))
    for df in (own, own.join(table.select("id"), "id")):
        assert list(st.to_numpy(df)["int8"]) == [cell]


def test_every_dtype_goes_to_plain_arrays_and_back(spark):
    given = {name: random_array(name, 3, 2, 2) for name in DTYPES}
    given |= {"hollow": np.zeros((3, 2, 0, 4), "u1"), "a.`b": [X[0], None, X[1]]}
    given["r"] = [np.array(2**64 - 1, "u8"), None, np.zeros((0, 3), "u8")]
    given["scalar"] = [np.array(1.5, "f2"), None, np.array(2, "f2")]
    df = st.from_numpy(spark, {"id": np.arange(3), **given}).coalesce(1)
    when = datetime.datetime(2024, 1, 2, 3, 4, 5)
    df = df.withMetadata("uint8", df.schema["uint8"].metadata | {"own": 1})
    plain = st.to_plain(df.withColumn("at", sql.lit(when)))
    kinds = dict(plain.dtypes)
    assert [kinds[name][12:-2] for name in DTYPES] == [
        *("tinyint", "smallint", "int", "bigint", "smallint", "int", "bigint", "decimal(20,0)"),
        *("boolean", "float", "float", "float", "double"),
    ]
    assert kinds["r"] == "struct<data:array<decimal(20,0)>,shape:array<int>>"
    assert plain.schema["uint8"].metadata == {"own": 1, "spark.tensor.plain": "fixed uint8[2,2]"}
    rows = plain.collect()
    assert all(row[name] == given[name][row.id].tolist() for row in rows for name in DTYPES)
    assert [row.r for row in rows] == [([Decimal(2**64 - 1)], []), None, ([], [0, 3])]
    assert [(row.scalar, row.at) for row in rows] == [(1.5, when), (None, when), (2, when)]
    again = st.from_plain(plain)
    assert again.drop("at").schema == df.schema
    rows = again.collect()
    assert all(identical([row[name] for row in rows], list(given[name])) for name in given)


def test_a_column_that_arrow_cannot_hold_passes_by_a_conversion(spark):
    df = sample(spark).withColumn("months", sql.expr("make_ym_interval(1, int(id))"))
    again = st.from_plain(st.to_plain(df))
    assert again.dtypes == df.dtypes
    schema = df.drop("months").schema
    mapped = st.map_batches(again, lambda batch: batch, passthrough=["months"], schema=schema)
    assert dict(mapped.dtypes) == dict(df.dtypes)
    rows = mapped.selectExpr("int(months) AS months", "x").collect()
    assert [row.months for row in rows] == [12, 13, 14]
    assert identical([row.x for row in rows], list(X))


def test_released_plain_tables_become_tensors(spark):
    table = st.from_plain(spark.read.parquet(str(STORED / "0.1.0/plain")))
    columns = st.to_numpy(table.orderBy("id"))
    assert as_lists(columns["r"]) == BAGS
    assert all(identical(columns[name], PAIRS.astype(columns[name].dtype)) for name in DTYPES)
    assert [columns[name].dtype.name for name in DTYPES] == DTYPES


@pytest.mark.filterwarnings("ignore:'verifySchema' is ignored")
def test_to_plain_takes_what_the_hint_lacks_from_the_first_row(spark):
    schema = StructType([TensorSpec("fixed").field("x"), TensorSpec("ragged").field("r")])
    rows = [(None, None), (X[0], RAGGED[0]), (X[0, 0], RAGGED[2])]
    df = spark.createDataFrame(rows, schema, verifySchema=False).coalesce(1)
    plain = st.to_plain(df)
    notes = [field.metadata["spark.tensor.plain"] for field in plain.schema]
    assert notes == ["fixed float32[2,2]", "ragged int16[...]"]
    with refused('Column "x"', "is fixed float32[2,2], and has a row of float32[2]"):
        plain.collect()
    with refused('Column "x"', "no row to tell"):
        st.to_plain(df.limit(0))
    with refused('Column "both"', "tensors inside"):
        st.to_plain(df.select(sql.array("x").alias("both")))


def test_from_plain_refuses_what_its_spec_does_not_hold(spark):
    def restored(value, *spec):
        df = spark.range(0, 1, 1, 1).selectExpr(f"{value} AS x")
        return st.from_plain(df, {"X": TensorSpec(*spec)}).collect()[0].x

    assert identical(restored("array(1.0D, 2.0D)", "ragged", "u1"), np.array([1, 2], "u1"))
    vectors = spark.createDataFrame([(Vectors.sparse(2, {1: 3}),)], ["x"]).coalesce(1)
    found = st.from_plain(vectors, {"x": TensorSpec("fixed", "u1")}).collect()[0].x
    assert identical(found, np.array([0, 3], "u1"))
    for value, words in [
        ("array(1.5D, 2D)", "float64[2] does not fit fixed uint8[2] exactly"),
        ("array(1, 2, 3)", "int32[3] does not fit"),
        ("array(1, 256)", "outside"),
        ("array(1, NULL)", "null"),
        ("named_struct('data', array(1), 'shape', CAST(NULL AS array<int>))", "lacks its data"),
        ("named_struct('data', array(1), 'shape', array(2))", "[2]"),
        ("'text'", "is string, which is not what to_plain makes"),
    ]:
        with refused('Column "x"', words):
            restored(value, "fixed", "u1", [2])
    with refused("[id]", "from_plain"):
        st.from_plain(spark.range(1))
    with refused('no column "y"'):
        st.from_plain(spark.range(1), {"y": TensorSpec("fixed")})
