"""Small inputs that have hurt users of similar tools."""

import numpy as np
import pyarrow as pa
import pytest
import spark_tensor as st
from conftest import leaked_resources
from helpers import as_lists, collect_column, identical, random_array, refused
from pyspark.sql import functions as sql
from spark_tensor import Masked, Ragged, TensorSpec
from spark_tensor import functions as tf

import torch

SQUARE = np.array([[1, 2], [3, 4]])


def test_one_ragged_row_stays_ragged_and_goes_back_into_the_column(spark):
    df = st.from_numpy(spark, {"x": [SQUARE, np.ones((3, 1), int)]})

    def first(batch):
        assert isinstance(batch["x"], Ragged)
        return {"x": batch["x"][:1] * 1}

    mapped = st.map_batches(df, first, batch_size=1)
    assert st.describe(mapped)["x"] == TensorSpec("ragged", "int64", [None, None])
    assert identical(mapped.first().x, SQUARE)
    assert identical(next(st.iter_batches(df, batch_size=1))["x"], [SQUARE])


@pytest.mark.parametrize("other", [SQUARE, np.ones((2, 3), int)])
def test_ragged_rows_that_look_alike_are_not_stacked(spark, other):
    df = st.from_numpy(spark, [SQUARE, other], ragged=True).coalesce(1)
    (batch,) = st.iter_batches(st.map_batches(df, lambda rows: rows))
    assert isinstance(batch, Ragged) and identical(batch, [SQUARE, other])


def test_int64_unpacks_to_bigint_with_its_last_digit(spark):
    df = st.from_numpy(spark, np.array([[1, 2, 3, 2**53 + 1]]))
    unpacked = st.map_batches(df, lambda t: {"n": t.ravel()})
    assert unpacked.dtypes == [("n", "bigint")]
    assert collect_column(unpacked, "n") == [
        1,
        2,
        3,
        2**53 + 1,
    ]


def test_lists_give_the_offsets_that_embedding_bag_takes(spark):
    df = spark.createDataFrame([([0, 1],), ([1, 2, 3],), ([1],)], "ids array<long>")
    (batch,) = st.iter_torch_batches(df, ragged=["ids"])
    ids = batch["ids"]
    assert as_lists([ids.values, ids.offsets, ids.starts]) == [
        [0, 1, 1, 2, 3, 1],
        [0, 2, 5, 6],
        [0, 2, 5],
    ]
    bag = torch.nn.EmbeddingBag.from_pretrained(torch.arange(4.0)[:, None], mode="sum")
    assert bag(ids.values, ids.starts).ravel().tolist() == [1, 6, 1]


@pytest.mark.parametrize("partitions", [1, 3, 200])
def test_partitions_change_neither_types_nor_rows(spark, partitions):
    rows = [np.arange(n) for n in (2, 2, 1, 0)]
    df = st.from_numpy(spark, {"x": rows, "id": np.arange(4)}).repartition(partitions)
    mapped = st.map_batches(df, lambda b: {"x": b["x"] + 1, "id": b["id"]})
    assert mapped.dtypes == df.dtypes
    assert identical(collect_column(mapped, "x"), [row + 1 for row in rows])


def test_an_odd_image_is_named_with_both_shapes(spark):
    small, large = (
        st.from_numpy(spark, {"image": np.zeros((1, n, n, 3), "u1")}) for n in (224, 256)
    )
    df = small.union(large)
    for use in (
        st.describe,
        st.to_numpy,
        st.iter_batches,
        lambda df: st.map_batches(df, dict.copy).collect(),
    ):
        with refused('"image"', "uint8[256,256,3]", "uint8[224,224,3]", "tensor_as_ragged"):
            list(use(df))
    ragged = df.select(tf.tensor_as_ragged("image").alias("image"))
    assert st.describe(ragged)["image"].shape == (None, None, 3)


def test_no_rows_keep_the_schema_and_give_no_batches(spark, tmp_path):
    np.save(tmp_path / "none.npy", np.zeros((0, 2), int))
    some = st.range(spark, 3, (2,))
    spec = TensorSpec("fixed", "int64", [2])
    for df in (
        spark.read.format("tensor").load(str(tmp_path)),
        st.from_numpy(spark, np.zeros((0, 2), int)),
        some.where(tf.tensor_sum("value") < 0),
        st.map_batches(some, lambda t: t[:0]),
        st.map_batches(some.limit(0), abs, schema=spec),
    ):
        assert st.describe(df) == {"value": spec} and st.to_numpy(df).shape == (0, 2)
        assert list(st.iter_torch_batches(df)) == []
    with refused("empty", "Give a schema"):
        st.map_batches(some.limit(0), abs)


def test_bools_survive_an_arrow_slice_that_starts_inside_a_byte(spark):
    flags = random_array("bool", 5, 3, 3)
    df = st.from_numpy(spark, flags).coalesce(1)
    assert identical(
        st.to_numpy(st.map_batches(df, lambda t: t.slice(1), batch_format="pyarrow")), flags[1:]
    )
    (table,) = st.iter_batches(df, batch_format="pyarrow")
    assert table["value"].type == pa.fixed_shape_tensor(pa.bool_(), [3, 3])
    assert identical(st.to_numpy(st.from_numpy(spark, table.slice(3))), flags[3:])


def test_a_null_row_stays_in_place_and_needs_a_fill_to_be_dense(spark, tmp_path):
    rows = [[1, 2], None, [3, 4], [5, 6]]
    data = {"x": [row and np.array(row) for row in rows], "id": np.arange(4)}
    st.from_numpy(spark, data).write.parquet(str(tmp_path / "t"))
    df = spark.read.parquet(str(tmp_path / "t")).repartition(2).orderBy("id")
    assert (
        as_lists(collect_column(st.map_batches(df, lambda b: {**b, "more": b["id"]}), "x")) == rows
    )
    assert (
        as_lists(
            collect_column(st.map_batches(df.select(df.x.alias("value")), lambda t: t * 1), "value")
        )
        == rows
    )
    doubled = st.map_batches(
        df, lambda b: b | {"x": Masked(b["x"].values * 2, b["x"].mask)}, fill={"x": 0}
    )
    assert as_lists(collect_column(doubled, "x")) == [[2, 4], None, [6, 8], [10, 12]]
    for use in (
        st.iter_torch_batches,
        st.to_numpy,
        lambda df: st.map_batches(df, lambda b: {"x": b["x"] * 2}).collect(),
    ):
        with refused('"x"', "null", "fill"):
            list(use(df))
    values, mask = next(st.iter_torch_batches(df, fill={"x": -1}))["x"]
    assert values[1].tolist() == [-1, -1] and mask.tolist() == [True, False, True, True]


@pytest.mark.parametrize("query", ["array(1L, NULL)", "CAST(NULL AS bigint)"])
def test_a_null_element_is_an_error_or_the_fill(spark, query):
    df = spark.sql(f"SELECT {query} AS x")
    for use in (
        st.iter_batches,
        st.to_numpy,
        lambda df: st.map_batches(df, lambda b: {"y": np.abs(b["x"])}),
    ):
        with refused('"x"', "null", "fill"):
            list(use(df))
    for filled in (next(st.iter_batches(df, fill={"x": 7})), st.to_numpy(df, fill={"x": 7})):
        assert filled["x"].values.dtype == np.int64 and filled["x"].values.ravel()[-1] == 7


def test_the_last_batch_of_one_row_keeps_its_rank_and_dtype(spark):
    df = st.from_numpy(spark, random_array("float16", 21, 1, 2))
    forms = [(*batch.shape, batch.dtype) for batch in st.iter_torch_batches(df, batch_size=10)]
    assert forms == [(10, 1, 2, torch.float16), (10, 1, 2, torch.float16), (1, 1, 2, torch.float16)]


def test_a_shuffle_buffer_of_over_2_to_the_31_elements_is_refused_clearly(spark):
    row = tf.tensor_from_bytes(
        sql.expr("CAST(repeat(chr(id % 100), 1100000) AS binary)"), "float16", [1000, 550]
    )
    df = spark.range(0, 4000, 1, 1).select(row.alias("x"))
    with refused("shuffle buffer", "heap"):
        next(st.iter_batches(df, shuffle_seed=1, shuffle_buffer_bytes=4000 * 1_100_200))


def test_breaking_out_200_times_releases_everything(spark):
    df = st.range(spark, 10**12, (64,), num_partitions=2)
    for turn in range(200):
        for batch in st.iter_torch_batches(df, batch_size=8):
            assert batch[7, 0] == 7
            break
        if turn % 50 == 0:
            assert "bytes" not in leaked_resources(spark)


def test_1001_rows_over_4_workers_take_equal_steps(spark):
    def ids(worker):
        return [batch[:, 0].tolist() for batch in worker.epoch(0)]

    shards = st.run_workers(
        st.range(spark, 1001), ids, num_workers=4, batch_size=50, use_torch=False
    )
    assert [len(shard) for shard in shards] == [6] * 4
    assert sorted(i for shard in shards for batch in shard for i in batch) == list(range(1001))


def test_one_seed_gives_each_epoch_its_own_repeatable_order(spark):
    def order(epoch):
        batches = st.iter_torch_batches(
            st.range(spark, 100), batch_size=32, shuffle_seed=1, epoch=epoch
        )
        return torch.cat(list(batches)).ravel().tolist()

    assert order(0) == order(0) != order(1) and sorted(order(1)) == list(range(100))


def test_a_collate_function_s_tensors_move_and_the_rest_passes_through(spark):
    df = st.from_numpy(spark, {"x": SQUARE, "name": ["a", "b"]})

    def collate(batch):
        return (
            {"x": torch.as_tensor(batch["x"]), "rows": list(batch["x"])},
            list(batch["name"]),
            "text",
        )

    ((tensors, names, text),) = st.iter_torch_batches(df, collate_fn=collate, device="meta")
    assert tensors["x"].is_meta
    assert [(row.is_meta, row.shape) for row in tensors["rows"]] == [(True, (2,))] * 2
    assert (names, text) == (["a", "b"], "text")
