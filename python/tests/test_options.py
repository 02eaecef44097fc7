"""Options and results as users really give them, and the refusals that they get."""

import datetime
import warnings

import numpy as np
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from helpers import as_lists, refused, spark_settings
from pyspark.sql import functions as sql
from spark_tensor import Padding, Ragged

import torch


def test_a_result_is_what_it_was_when_it_was_returned(spark):
    def grow(row):
        items, nested = [], {"inner": []}
        for number in (1, 2):
            items.append(number)
            nested["inner"].append(number)
            yield {"items": items, "nested": nested}

    rows = st.flat_map(spark.range(1), grow).collect()
    assert [(row["items"], row.nested.inner) for row in rows] == [([1], [1]), ([1, 2], [1, 2])]
    seen = []

    def add(row):
        seen.append(int(row["id"]))
        return {"seen": seen}

    rows = st.map(spark.range(0, 2, 1, 1), add, schema="seen array<bigint>").collect()
    assert [row.seen for row in rows] == [[0], [0, 1]]


@pytest.mark.parametrize(
    ("rows", "partitions", "make"), [(600, 4, np.array), (6000, 1, torch.tensor)]
)
def test_an_empty_result_says_nothing_about_its_type(spark, rows, partitions, make):
    def last(batch):
        return {"id": make([i for i in batch["id"].tolist() if i > rows - 100])}

    kept = st.map_batches(spark.range(0, rows, 1, partitions), last)
    assert (kept.dtypes, kept.count()) == ([("id", "bigint")], 99)


def test_results_that_are_all_empty_keep_their_type(spark):
    none = st.map_batches(spark.range(9), lambda batch: {"x": np.float32(batch["id"])[:0]})
    assert (none.dtypes, none.count()) == ([("x", "float")], 0)


@pytest.mark.parametrize("make", [np.array, torch.tensor])
def test_a_comparison_of_raggeds_has_no_truth(make):
    a, b = (Ragged(make([1, n, 3]), [0, 2, 3]) for n in (2, 9))
    with pytest.raises(ValueError, match="ambiguous"):
        bool(a == b)
    assert (bool(a), bool(a[:0]), bool(a[1:] == b[1:]), bool(a[1:] != b[1:])) == (
        True,
        False,
        True,
        False,
    )


def test_numpy_s_numbers_and_flags_are_as_good_as_python_s(spark):
    df = st.from_numpy(spark, [np.arange(2), np.arange(3)])
    padding = Padding(np.int64(-1), length=np.int64(4), axes=np.arange(1), left=np.False_)
    options = {"batch_size": np.int64(2), "exchange": np.True_, "drop_last": np.False_}
    (batch,) = st.iter_batches(df, pad={"value": padding}, **options)
    assert batch.values.tolist() == [[0, 1, -1, -1], [0, 1, 2, -1]]
    assert st.to_numpy(st.range(spark, np.int32(2), np.array([3]))).shape == (2, 3)


def test_impossible_and_misspelt_options_are_refused_by_name(spark):
    for name, make in {
        "length": lambda: Padding(0, length=8.7),
        "multiple_of": lambda: Padding(0, multiple_of=1.5),
        "axis": lambda: Padding(0, axes=[0.5]),
        "length of a shape": lambda: st.TensorSpec("fixed", "int8", [8.7]),
        "shufle_seed": lambda: st.iter_batches(spark.range(1), shufle_seed=None),
        "drop_last": lambda: st.iter_batches(spark.range(1), drop_last="false"),
    }.items():
        with pytest.raises(st.TensorError, match=name):
            make()
    with pytest.raises(TypeError, match="batch_size"):
        st.iter_batches(spark.range(1), batchsize=1)


def test_a_fill_replaces_the_nulls_of_columns_with_no_numbers(spark):
    day = datetime.date(2020, 1, 2)
    df = spark.createDataFrame([("Oslo", day), (None, None)] * 4, "city string, day date")
    fill = {"city": "?", "day": day.replace(year=1970)}
    for batch in st.iter_torch_batches(df, batch_size=2, fill=fill, dtypes=np.float32):
        assert (batch["city"].values, batch["city"].mask.tolist()) == (["Oslo", "?"], [True, False])
        assert batch["day"].values == [day, fill["day"]]
    assert list(st.to_numpy(df, fill=fill)["city"].values[:2]) == ["Oslo", "?"]
    mapped = st.map_batches(df, lambda batch: {"city": batch["city"].values}, fill=fill)
    assert [row.city for row in mapped.take(2)] == ["Oslo", "?"]
    with refused('"city"', "string", "7"):
        list(st.iter_batches(df, fill={"city": 7}))
    with refused('"id"', "Give a number"):
        list(st.iter_batches(spark.range(1), fill={"id": "?"}))


def test_one_dtype_for_all_columns_changes_no_id(spark):
    df = spark.sql(
        "SELECT 16777217 AS id, 16777218L AS even, array(1, null, 16777217) AS ids, 0.1D AS x"
    )
    for name, options in [
        ("id", {"dtypes": np.float32}),
        ("id", {"dtypes": np.float32, "batch_format": "pandas"}),
        ("id", {"dtypes": "bool"}),
        ("ids", {"dtypes": np.float32, "fill": {"ids": 0.5}}),
        ("x", {"dtypes": np.int64}),
    ]:
        with refused(f'"{name}"', "would change", "dict"):
            list(st.iter_batches(df.select(name, "even"), **options))
    (batch,) = st.iter_batches(df.select("even", "x"), dtypes=np.float32)
    assert (batch["even"][0], batch["x"][0]) == (16777218, np.float32(0.1))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        (batch,) = st.iter_batches(df.select("id"), dtypes={"id": np.float32})
    assert batch["id"].tolist() == [16777216]


BUFFER = {"batch_size": 20, "shuffle_seed": 1, "shuffle_buffer_bytes": 2000}


def ids_of(df, epoch, **more):
    return [b["id"].tolist() for b in st.iter_batches(df, epoch=epoch, **BUFFER, **more)]


def labels_in_order(batches):
    return list(dict.fromkeys(np.concatenate(batches) // 100))


def test_a_buffer_takes_the_files_in_a_new_order_in_each_epoch_and_resumes(spark, tmp_path):
    spark.range(0, 800, 1, 8).write.parquet(str(tmp_path / "sorted"))
    with spark_settings(spark, {"spark.sql.files.minPartitionNum": 1}):
        df = spark.read.parquet(str(tmp_path / "sorted"))
        assert df.rdd.getNumPartitions() == 1
        epochs = [ids_of(df, epoch) for epoch in range(3)]
        assert len({tuple(labels_in_order(epoch)) for epoch in epochs}) == 3
        assert sorted(np.concatenate(epochs[2])) == list(range(800))
        computed = df.selectExpr("id + 0 AS id").where("id >= 0")
        assert ids_of(computed, 1) == epochs[1]
        with st.iter_batches(df, epoch=2, **BUFFER) as batches:
            next(batches)
            state = batches.state()
        assert ids_of(df, 2, resume=state) == epochs[2][1:]
        # A sample would have other rows if its files moved.
        sample = df.sample(0.5, seed=1)
        assert sorted(np.concatenate(ids_of(sample, 1))) == sorted(r.id for r in sample.collect())


def test_a_buffer_shuffles_partitions_and_stored_states_keep_their_orders(spark):
    df = spark.range(0, 800, 1, 8)
    shuffled = ids_of(df, 2)
    assert labels_in_order(shuffled) not in (list(range(8)), labels_in_order(ids_of(df, 1)))
    with st.iter_batches(df, epoch=2, **BUFFER) as batches:
        state = batches.state()
    stored = state.replace(" of shuffled files", "")
    assert labels_in_order(ids_of(df, 3, resume=stored)) == list(range(8))
    stored = state.replace("shuffled files", "shuffled partitions")
    assert ids_of(df, 2, resume=stored, shuffle_partitions=True) == shuffled
    with refused("shuffle_partitions", "shuffle_seed"):
        st.spool(df, shuffle_partitions=True)


def test_options_name_columns_in_any_case_as_queries_do(spark):
    df = spark.range(3).selectExpr("id AS Id", "sequence(0, id) AS Bag")
    options = {
        "ragged": ["bag"],
        "dtypes": {"ID": "int8"},
        "key": "id",
        "element_budget": ("BAG", 99, [9]),
    }
    (batch,) = st.iter_batches(df, **options)
    assert (batch["Id"].dtype, len(batch["Bag"].values)) == (np.int8, 6)
    assert as_lists(st.to_numpy(df, ragged=["BAG"])["Bag"]) == [[0], [0, 1], [0, 1, 2]]
    sizes = st.map_batches(
        df, lambda b: {"n": np.diff(b["Bag"].offsets)}, ragged=["bag"], passthrough=["id"]
    )
    assert [tuple(row) for row in sizes.collect()] == [(0, 1), (1, 2), (2, 3)]
    with spark_settings(spark, {"spark.sql.caseSensitive": True}), refused('no column "bag"'):
        st.iter_batches(df, ragged=["bag"])


@pytest.mark.parametrize("batch_format", ["default", "pandas", "pyarrow"])
def test_reading_a_passthrough_column_names_the_option(spark, batch_format):
    df = spark.range(2).withColumn("label", sql.lit(1))
    with pytest.raises(st.TensorError, match="passthrough") as raised:
        st.map_batches(df, lambda b: b["label"], passthrough=["label"], batch_format=batch_format)
    assert raised.value.__cause__ is None and raised.value.__suppress_context__


def test_an_error_quotes_a_bounded_piece_of_its_input(spark):
    long = st.functions.tensor_cosine_similarity("value", sql.array(*map(sql.lit, range(3000))))
    with pytest.raises(Exception, match="Make one with tensor") as raised:
        st.range(spark, 1).select(long)
    assert max(map(len, str(raised.value).splitlines())) < 600
    with pytest.raises(st.TensorError, match="Give each a string of its own.$") as raised:
        st.from_numpy(spark, {n: [1] for n in range(5000)})
    assert len(str(raised.value)) <= 1200


def test_a_failed_read_has_its_cause(spark, tmp_path):
    spark.range(0, 9, 1, 1).write.parquet(str(tmp_path / "table"))
    df = spark.read.parquet(str(tmp_path / "table")).selectExpr("id + 1 AS id")
    (file,) = (tmp_path / "table").glob("*.parquet")
    file.unlink()
    with pytest.raises(st.TensorError, match="FileNotFoundException"):
        list(st.iter_batches(df))
    failing = st.map_batches(spark.range(1), lambda batch: 1 / 0, schema="id long")
    with pytest.raises(Exception, match="ZeroDivisionError"):
        list(st.iter_batches(failing))


def test_every_read_that_we_start_checks_the_pages(spark, tmp_path):
    rows = st.from_numpy(spark, {"id": np.full(1, 0x1122334455667788), "x": np.ones((1, 2))})
    st.writer(rows.coalesce(1)).option("compression", "none").parquet(str(tmp_path / "table"))
    for sums in (tmp_path / "table").glob(".*.crc"):
        sums.unlink()
    (file,) = (tmp_path / "table").glob("*.parquet")
    assert pq.read_table(file)["id"].to_pylist() == [0x1122334455667788]
    file.write_bytes(file.read_bytes().replace(b"\x88\x77\x66\x55", b"\x89\x77\x66\x55", 1))
    table = spark.read.parquet(str(file))
    spark.conf.unset(checks := "parquet.page.verify-checksum.enabled")
    assert table.collect()[0].id == 0x1122334455667789
    computed, nested = table.withColumn("next", table.id + 1), table.selectExpr("struct(id) AS s")
    for read in (
        spark.read.format("tensor").load(str(file)).collect,
        lambda: list(st.iter_batches(table)),
        lambda: list(st.iter_batches(computed.repartition(2))),
        lambda: st.to_numpy(table),
        lambda: st.snapshot(computed, tmp_path / "snapshot"),
        lambda: st.map_batches(nested, lambda batch: batch, schema=nested.schema).collect(),
        lambda: st.show(table),
        lambda: st.writer(table).parquet(tmp_path / "copy"),
    ):
        spark.conf.unset(checks)
        with pytest.raises(Exception) as raised:
            read()
        cause = getattr(raised.value, "java_exception", None) or getattr(
            raised.value, "_origin", None
        )
        while cause is not None and cause.getCause() is not None:
            cause = cause.getCause()
        assert "checksum" in f"{raised.value} {cause}"
