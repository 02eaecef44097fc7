import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from helpers import DTYPES, as_lists, identical, random_array, refused, spark_settings
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, StructType
from spark_tensor import TensorSpec
from spark_tensor._spark import _paths, _session, _show
from spark_tensor._tensor import _cells
from spark_tensor.types import PortableRaggedTensorUDT, RaggedTensorUDT, TensorUDT


def test_the_route_is_found(spark, has_jar, kind):
    assert _session.has_jar(spark) == has_jar
    assert _session.in_jvm(spark) == (kind == "jar")
    assert not _session.is_case_sensitive(spark)
    with spark_settings(spark, {"spark.sql.caseSensitive": "true"}):
        assert _session.is_case_sensitive(spark)


def test_a_path_is_on_the_default_file_system(spark, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert _paths.resolved(spark, "a/../b") == f"file:{tmp_path}/b"
    if kind == "connect-no-jar":
        assert _paths.resolved(spark, "/Volumes/c/s/v") == "dbfs:/Volumes/c/s/v"
    elif kind == "no-jar":
        with spark_settings(spark, {"fs.defaultFS": "viewfs://paths"}):
            assert _paths.resolved(spark, "/a/b") == "viewfs://paths/a/b"
            with refused("is relative", "viewfs://paths"):
                _paths.resolved(spark, "b")


def test_a_damaged_page_is_refused_wherever_spark_may_be_told_to(spark, kind, tmp_path):
    if kind == "connect-no-jar":
        pytest.skip("The platform refuses the setting.")
    file, plain = tmp_path / "a.parquet", {"compression": "none", "write_page_checksum": True}
    pq.write_table(pa.table({"word": ["needle"]}), file, write_statistics=False, **plain)
    file.write_bytes(file.read_bytes().replace(b"needle", b"oeedle"))
    for read in (st.to_numpy, lambda df: list(st.iter_batches(df))):
        with pytest.raises(Exception, match=r"(?i)checksum"):
            read(spark.read.parquet(str(file)))


def test_every_dtype_survives_a_shuffle_and_each_way_out(spark):
    data = {f"f.{dtype}": random_array(dtype, 3, 4, 2)[:, ::-2] for dtype in DTYPES}
    data |= {
        f"r.{dtype}": [random_array(dtype, 2, 2).T, None, random_array(dtype, 0, 2)]
        for dtype in DTYPES
    }
    df = st.from_numpy(spark, data | {"id": np.arange(3)}).repartition(2).orderBy("id")
    rows, arrays, specs, frame = df.collect(), st.to_numpy(df), st.describe(df), df.toPandas()
    for name, expected in data.items():
        assert identical([row[name] for row in rows], expected)
        assert identical(arrays[name], expected)
        assert identical(list(frame[name]), expected)
        kind, shape = ("fixed", (2, 2)) if name[0] == "f" else ("ragged", (None, 2))
        assert specs[name] == TensorSpec(kind, name[2:], shape)
    assert df.schema["f.bool"].dataType == TensorUDT() != df.schema["r.bool"].dataType
    assert df.schema["f.int8"].metadata == {"spark.tensor.hint": "int8[2,2]"}


def test_range_and_empty_frames(spark):
    df = st.range(spark, 3, (2, 1), num_partitions=2)
    assert TensorSpec.of(df.schema["value"]) == TensorSpec("fixed", "int64", (2, 1))
    assert identical(st.to_numpy(df), np.arange(3).repeat(2).reshape(3, 2, 1))
    assert identical(st.to_numpy(st.range(spark, 2, (), num_partitions=1)), np.arange(2))
    empty = st.from_numpy(spark, np.zeros((0, 4), "f2"))
    assert identical(st.to_numpy(empty), np.zeros((0, 4), "f2"))
    assert st.describe(empty) == {"value": TensorSpec("fixed", "float16", (4,))}
    assert identical(st.to_numpy(spark.range(2))["id"], np.arange(2))


def test_a_user_s_own_schemas_name_the_same_types(spark):
    ids = spark.range(1, 4, 1, 1)
    ones = sql.udf(lambda n: np.ones((n, 2), "f4"), RaggedTensorUDT())
    pair = sql.udf(lambda n: [np.int8([n])] * 2, ArrayType(TensorUDT()))
    df = ids.select(ones("id").alias("x"), pair("id").alias("pair"))
    assert st.describe(df) == {"x": TensorSpec("ragged", "float32", (None, 2))}
    same = st.map_batches(df, lambda batch: batch).collect()[2]
    assert identical([same.x, *same.pair], [np.ones((3, 2), "f4"), np.int8([3]), np.int8([3])])
    schema = StructType([TensorSpec("fixed", "uint8", [2]).field("x")])
    assert spark.createDataFrame([], schema).schema == schema


def test_describe_refuses_rows_that_differ(spark, has_jar):
    ids = spark.range(1, 3, 1, 2)
    for make, words in [
        (lambda n: np.ones(n, "i1"), ["is fixed", "int8[1]", "int8[2]"]),
        (lambda n: np.ones(1, f"i{n}"), ["both int8 and int16"]),
    ]:
        with pytest.raises(st.TensorError) as raised:
            st.describe(ids.select(sql.udf(make, TensorUDT())("id").alias("x")))
        assert all(word in str(raised.value) for word in ['Column "x"', *words])
        assert ("tensor_" in str(raised.value)) == has_jar
    ranks = ids.select(sql.udf(lambda n: np.ones([1] * n), RaggedTensorUDT())("id").alias("x"))
    assert st.describe(ranks) == {"x": TensorSpec("ragged", "float64")}


def test_hinted_binary_and_the_types_of_a_session_with_no_jar_are_tensors(spark, capsys):
    x = np.float32([[1, 2], [3, 4]])
    cells = spark.createDataFrame([(bytearray(_cells.encode(row)),) for row in x], "c binary")
    df = cells.coalesce(1).select(
        sql.col("c").alias("x", metadata={"spark.tensor.hint": "float32[2]"}),
        sql.col("c").alias("y", metadata={"spark.tensor.hint": "ragged float32[2]"}),
        sql.udf(lambda cell: _cells.decode(cell), PortableRaggedTensorUDT())("c").alias("z"),
    )
    assert list(map(str, st.describe(df).values())) == [
        f"{kind} float32[2]" for kind in ("fixed", "ragged", "ragged")
    ]
    mapped = st.map_batches(df, lambda batch: batch, passthrough=["y"])
    assert identical(list(mapped.first()), [x[0]] * 3)
    for batch in (st.to_numpy(df), *st.iter_batches(df)):
        assert identical(batch["x"], x)
        assert as_lists(batch["y"]) == as_lists(batch["z"]) == x.tolist()
    st.show(df)
    assert capsys.readouterr().out.count("float32[2] [3.0, 4.0]") == 3


def test_show_prints_summaries_and_draws_images(spark, capsys):
    data = {
        "image": np.arange(2 * 9 * 12, dtype="u1").reshape(2, 9, 12),
        "x": [np.float32([1e-5, 0.1, 1e7, np.nan, -np.inf]), None],
        "flags": [np.array([True, False]), np.zeros(0, bool)],
    }
    df = st.from_numpy(spark, data)
    st.show(df, 1)
    text = capsys.readouterr().out
    assert "uint8[9,12] [[0, 1, ..., 10, 11], [12, 13, ..., 22, 23], ..., [84, 85, ..." in text
    assert "float32[5] [1.0E-5, 0.1, 1.0E7, NaN, -Infinity]" in text
    assert "bool[2] [true, false]" in text and "only showing top 1 row" in text
    page = _show.to_html(df, 5, None, 24)
    assert page.count("<img") == 2 and page.count("<i>null</i>") == 1
    assert "<code>bool[0] []</code>" in page
    assert "<img" not in _show.to_html(df, 5, ["x"], 24)


def test_what_needs_the_jar_says_what_works(spark, has_jar, kind):
    df = st.from_numpy(spark, np.eye(2))
    if has_jar:
        assert df.select(st.functions.tensor_sum("value")).first()[0] == 1
    else:
        with refused("tensor_sum needs spark-tensor's jar", "map_batches"):
            st.functions.tensor_sum("value")
    if kind != "jar":
        with refused("run_workers", "snapshot", "loader()"):
            st.run_workers(df, print)


def test_a_fill_of_zero_is_not_taken_for_none(spark):
    with refused("fill is 0", "dict"):
        st.to_numpy(spark.range(1), fill=0)
    with refused("fill is 0", "dict"):
        st.map_batches(spark.range(1), lambda batch: batch, fill=0)
