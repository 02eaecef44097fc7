import datetime as dt
import decimal
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import spark_tensor as st
from helpers import (
    DTYPES,
    as_lists,
    collect_column,
    identical,
    random_array,
    refused,
)
from pyspark.ml.linalg import Vectors
from spark_tensor import TensorSpec

import torch

FORMATS = ["numpy", "pyarrow", "pandas"]


@pytest.mark.parametrize("batch_format", FORMATS)
def test_a_batch_that_is_returned_as_it_came_changes_nothing(spark, batch_format):
    data = {f"f_{dtype}": random_array(dtype, 3, 2, 2) for dtype in DTYPES}
    data |= {
        f"r_{dtype}": [random_array(dtype, 2, 2), None, random_array(dtype, 3)] for dtype in DTYPES
    }
    data |= {
        "holes": [None, np.ones(2), None],
        "scalars": [np.array(1), np.array(2), np.array(3)],
        "id": [1, 2, 2**53 + 1],
        "maybe": [2**53 + 1, None, 3],
        "nan": [float("nan"), None, 1.0],
        "text": [None, None, "a"],
        "bytes": [b"a\0", b"", None],
        "price": [decimal.Decimal("1.5"), None, decimal.Decimal("1000.25")],
        "at": [dt.datetime(2020, 1, 2, tzinfo=dt.timezone.utc), None, None],
        "even": [[1.5, 2], [3, 4], [5, 6]],
        "uneven": [[1], [], [None, 2]],
        "pair": [{"a": 1}, None, {"a": None}],
    }
    vectors = spark.createDataFrame([(Vectors.sparse(2, [1], [5]), {"k": 1})], ["vector", "map"])
    df = st.from_numpy(spark, data).crossJoin(vectors).coalesce(1)
    mapped = st.map_batches(df, lambda batch: batch, batch_size=2, batch_format=batch_format)
    assert mapped.dtypes == df.dtypes
    assert [TensorSpec.of(each) for each in mapped.schema] == [
        TensorSpec.of(each) for each in df.schema
    ]
    assert repr(mapped.collect()) == repr(df.collect())


def test_a_named_format_always_gives_its_own_type(spark):
    pure = st.range(spark, 4, (2,), num_partitions=1)

    def seen(df, batch_format):
        return st.map_batches(
            df, lambda b: {"type": [type(b).__name__]}, batch_format=batch_format
        ).first()[0]

    assert [seen(pure, each) for each in ["default", *FORMATS]] == [
        "ndarray",
        "dict",
        "Table",
        "DataFrame",
    ]
    assert seen(pure.toDF("x"), "default") == "dict"
    assert identical(
        st.to_numpy(st.map_batches(pure, lambda t: t[::2] * 2)), np.array([[0, 0], [4, 4]])
    )

    def by_pyarrow(table):
        array = table["value"].combine_chunks().to_numpy_ndarray()
        return pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(array + 1)})

    assert st.map_batches(pure, by_pyarrow, batch_format="pyarrow").first().x.tolist() == [1, 1]


def test_results_become_columns_by_their_form(spark):
    df = st.from_numpy(
        spark, {"x": np.ones((5, 2), "f4"), "id": np.arange(5), "name": list("abcde")}
    )

    def forms(batch):
        assert list(batch) == ["x"]
        x = batch["x"]
        return {
            "fixed": torch.from_numpy(x).half(),
            "ragged": list(x),
            "plain": x[:, 0].astype("u1"),
            "text": ["a"] * len(x),
            "array": x[:, :, None],
        }

    mapped = st.map_batches(
        df, forms, batch_size=2, passthrough=["id", "name"], as_arrays=["array"]
    )
    assert mapped.schema.simpleString() == (
        "struct<id:bigint,name:string,fixed:tensor,ragged:ragged_tensor,plain:smallint,text:string,"
        "array:array<array<float>>>"
    )
    assert [(row.name, row.array) for row in mapped.collect()] == [(c, [[1], [1]]) for c in "abcde"]
    for schema in ("x array<float>", {"x": "array<float>"}):
        assert st.map_batches(df, lambda b: {"x": b["x"]}, schema=schema).first().x == [1, 1]
    by_pandas = st.map_batches(
        df, lambda f: pd.DataFrame({"y": list(np.stack(f.x) * 2)}), batch_format="pandas"
    )
    assert st.describe(by_pandas) == {"y": TensorSpec("fixed", "float32", [2])}


def test_results_that_contradict_the_schema_fail(spark):
    df = st.range(spark, 4, (2,), num_partitions=1)
    for function, options, words in [
        (
            lambda t: t.astype("f4" if t[0, 0] else "f8"),
            {},
            ["float32[2]", "a sample run gave float64[2]"],
        ),
        (lambda t: t[:, : t[0, 0] + 1], {}, ["int64[2]", "int64[1]", "ragged"]),
        (lambda t: {"n": [0.5 if t[0, 0] else 1]}, {}, ['"n"', "double", "bigint"]),
        (lambda t: {"b" if t[0, 0] else "a": t}, {}, ["['b']", "['a']"]),
        (lambda t: {"x": t}, {"schema": "x array<int>"}, ["array<bigint>", "array<int>"]),
        (lambda t: {"a": [1], "b": [1, 2]}, {}, ["differ in their number of rows"]),
        (lambda t: None, {}, ["returned None"]),
    ]:
        with refused(*words):
            st.map_batches(df, function, batch_size=1, **options).collect()
    with refused("With passthrough"):
        st.map_batches(df.selectExpr("*", "1 AS id"), lambda t: t[:1], passthrough="id")


def test_a_class_is_built_once_in_each_python_worker(spark):
    class Model:
        def __init__(self, scale, *, shift):
            self.mark, self.change = os.urandom(8), lambda t: t * scale + shift

        def __call__(self, t):
            facts = {"mark": self.mark, "pid": os.getpid(), "device": st.task_device()}
            return {"y": self.change(t)} | {name: [fact] * len(t) for name, fact in facts.items()}

    arguments = {"fn_constructor_args": [2], "fn_constructor_kwargs": {"shift": 1}}
    rows = st.map_batches(st.range(spark, 80, num_partitions=40), Model, **arguments).collect()
    assert [row.y[0] for row in rows] == list(range(1, 160, 2)) and rows[0].device == "cpu"
    assert len({row.mark for row in rows}) == len({row.pid for row in rows}) < 40


def test_map_and_flat_map_work_on_rows(spark):
    pure = st.from_numpy(spark, [None, np.arange(2), np.arange(2) + 2])
    assert as_lists(collect_column(st.map(pure, lambda x: x[::-1]), "value")) == [
        None,
        [1, 0],
        [3, 2],
    ]
    assert as_lists(collect_column(st.flat_map(pure, lambda x: x.reshape(2, 1)), "value")) == [
        None,
        [0],
        [1],
        [2],
        [3],
    ]
    assert collect_column(st.map(pure, lambda x: {"n": len(x)}), "n") == [None, 2, 2]
    longer = st.map(pure, lambda x: np.arange(x[1]), schema=TensorSpec("ragged", "int64"))
    assert as_lists(collect_column(longer, "value")) == [None, [0], [0, 1, 2]]
    df = st.from_numpy(spark, {"r": [np.arange(1), np.arange(2)], "id": np.int8([1, 2])})
    copies = st.flat_map(df, lambda row: (row | {"twice": row["r"] * 2} for _ in range(row["id"])))
    assert copies.dtypes == [("r", "ragged_tensor"), ("id", "tinyint"), ("twice", "ragged_tensor")]
    assert as_lists(collect_column(copies, "twice")) == [[0], [0, 2], [0, 2]]


def test_a_stream_is_mapped_with_a_schema(spark, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(2))
    spec = TensorSpec("fixed", "float64", [2])
    stream = (
        spark.readStream.format("tensor")
        .schema(st.from_numpy(spark, np.eye(2)).schema)
        .load(str(tmp_path))
    )
    with refused("stream", "schema"):
        st.map_batches(stream, abs)
    sink = (
        st.map_batches(stream, np.negative, schema=spec)
        .writeStream.format("memory")
        .queryName("negated")
    )
    sink.trigger(availableNow=True).start().awaitTermination()
    assert identical(st.to_numpy(spark.table("negated")), -np.eye(2))


def test_rows_are_numpy_values_and_are_read_as_they_are_returned(spark):
    df = spark.sql("SELECT array(1F, 2F) AS x, named_struct('a', 1) AS s, map('k', 1) AS m")

    def copies(row):
        row["x"] = row["x"] * 2
        row["s"] = {"a": 0.5, "b": 1}
        for _ in range(2):
            row["x"] += 1
            yield row

    mapped = st.flat_map(df, copies)
    assert [kind for _, kind in mapped.dtypes] == [
        "array<float>",
        "struct<a:double,b:bigint>",
        "map<string,int>",
    ]
    assert [(row.x, tuple(row.s)) for row in mapped.collect()] == [
        ([3, 5], (0.5, 1)),
        ([4, 6], (0.5, 1)),
    ]
    filtered = st.map_batches(
        df.drop("x"), lambda b: {name: each[[True]] for name, each in b.items()}
    )
    assert filtered.dtypes == df.dtypes[1:]
    with refused("lose a fraction"):
        st.map(df, lambda row: {"s": {"a": 0.5}}, schema="s struct<a:int>").collect()
    with refused("tuple"):
        st.map_batches(df, lambda b: (b["x"], b["x"]))


def test_a_batch_of_null_arrays_is_filled_in_the_shape_of_earlier_rows(spark):
    def total(rows):
        df = spark.createDataFrame(rows, "x array<long>, n long").coalesce(1)
        return st.map_batches(
            df,
            lambda b: {"sum": b["x"].values.sum(1) + b["n"].values},
            batch_size=1,
            fill={"x": 5, "n": 100},
            schema="sum long",
        )

    assert collect_column(total([([1, 2, 3], None), (None, 1)]), "sum") == [106, 16]
    with refused('"x"', "no shape to fill"):
        st.to_numpy(total([(None, 1)]))
