import dataclasses
import json
import os
import random
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import spark_tensor as st
from helpers import DTYPES, as_lists, identical, random_array, refused
from pyspark.ml.linalg import Vectors
from spark_tensor import Padding
from spark_tensor._load import _torch
from spark_tensor._tensor import _arrays

import torch


def leaves_of(tree):
    """Returns every leaf, with arrays as their dtype and values."""
    leaves = []
    _torch._each(tree, leaves.append)
    arrays = [_arrays.as_numpy(each) if _arrays.is_array(each) else each for each in leaves]
    return [(a.dtype, a.shape, a.tolist()) if isinstance(a, np.ndarray) else a for a in arrays]


def test_every_dtype_arrives_in_torch_and_no_batch_is_overwritten(spark):
    data = {dtype: random_array(dtype, 40, 3) for dtype in DTYPES}
    df = st.from_numpy(spark, data | {"name": [f"n{i}" for i in range(40)]})
    batches = list(st.iter_torch_batches(df, batch_size=3))
    assert list(batches[0]) == df.columns and batches[-1]["name"] == ["n39"]
    for dtype, expected in data.items():
        assert batches[0][dtype].dtype == getattr(torch, dtype)
        assert identical(
            np.concatenate([_arrays.as_numpy(batch[dtype]) for batch in batches]), expected
        )


@pytest.mark.parametrize(
    "options",
    [
        {"fill": {"r": 0, "n": float("inf")}, "ragged": ["ids"], "dtypes": {"x": torch.float16}},
        {
            "pad": {"r": -1, "ids": Padding(7, left=True, multiple_of=4)},
            "fill": {"n": 1},
            "dtypes": "float64",
        },
        {"pad": {"r": Padding(axes=[0], length=5)}, "per_row": ["ids", "n"], "fill_uneven": "real"},
    ],
)
def test_a_transform_s_rows_are_collated_as_those_from_blocks(spark, options):
    data = {
        "x": random_array("uint8", 5, 2),
        "r": [None if i == 1 else random_array("int16", i, 2) for i in range(5)],
        "ids": [list(range(i + 1)) for i in range(5)],
        "n": [0.5, None, 1, 2, 3],
        "label": np.int8([1, 2, 3, 4, 5]),
        "name": list("abcde"),
    }
    vectors = spark.createDataFrame([(Vectors.sparse(2, [1], [5]),)], ["vector"])
    df = st.from_numpy(spark, data).crossJoin(vectors).orderBy("label")
    direct = list(st.iter_batches(df, batch_size=3, **options))
    transformed = list(
        st.iter_batches(df, batch_size=3, transform=lambda row: row, threads=1, **options)
    )
    assert leaves_of(transformed) == leaves_of(direct)
    assert [list(b) for b in transformed] == [list(b) for b in direct]


def test_a_transform_runs_in_processes_with_a_seed_for_each_row_and_epoch(spark):
    def transform(row):
        noise = torch.tensor([torch.rand(1).item(), np.random.rand(), random.random()])
        return {"noise": noise, "pid": os.getpid()}

    def noise(data, epoch):
        batches = list(data.epoch(epoch))
        return torch.cat([b["noise"] for b in batches]).tolist(), {
            int(p) for b in batches for p in b["pid"]
        }

    df = spark.range(24)
    with st.spool(df, transform=transform, batch_size=4, threads=2) as data:
        (first, pids), (second, _) = noise(data, 0), noise(data, 1)
    with st.spool(df, transform=transform, batch_size=7, threads=1) as data:
        assert noise(data, 0)[0] == first
        assert data.stats().stages["transform"].rows >= 24
    assert len({value for row in first + second for value in row}) == 2 * 24 * 3
    assert len(pids) == 2 and os.getpid() not in pids
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)


def test_a_transform_s_failures_reach_the_loop(spark):
    df = st.range(spark, 4, (2,))
    with pytest.raises(ZeroDivisionError):
        list(st.iter_batches(df, transform=lambda x: 1 // int(x[0]), threads=1))
    with refused('"value"', "int64[1]", "int64[2]"):
        list(st.iter_batches(df, transform=lambda x: x[: 1 + x[0] // 2], batch_size=2, threads=1))
    with pytest.raises(Exception, match="exit code 3"):
        list(st.iter_batches(df, transform=lambda x: os._exit(3), threads=1))


def test_collate_functions_choose_their_input_and_keep_the_order(spark):
    df = st.from_numpy(
        spark, {"x": np.arange(40).reshape(20, 2), "r": [np.arange(i % 2) for i in range(20)]}
    )
    kinds = {"numpy": dict, "pyarrow": pa.Table, "pandas": pd.DataFrame}
    for batch_format, kind in kinds.items():
        batches = st.iter_torch_batches(
            df, batch_size=2, batch_format=batch_format, collate_fn=lambda b: [type(b)]
        )
        assert list(batches) == [[kind]] * 10
    second_done = threading.Event()

    def overtaken(batch):
        assert batch["x"][0, 0] != 0 or second_done.wait(60)
        second_done.set()
        return batch["x"][0, 0]

    assert list(st.iter_batches(df, batch_size=2, collate_fn=overtaken, threads=2)) == list(
        range(0, 40, 4)
    )
    frame = next(st.iter_batches(df, batch_format="pandas", dtypes={"x": "int8"}))
    assert identical(frame.x[1], np.int8([2, 3])) and as_lists(frame.r[:2]) == [[], [0]]


@pytest.mark.parametrize(
    "options", [{}, {"shuffle_seed": 3}, {"shuffle_seed": 3, "shuffle_buffer_bytes": 4000}]
)
def test_resuming_gives_the_batches_that_were_left(spark, options):
    df = st.range(spark, 50, num_partitions=3)
    options = options | {"batch_size": 7, "prefetch_batches": 3}
    whole = as_lists(st.iter_batches(df, epoch=2, **options))
    with st.iter_batches(df, epoch=2, **options) as batches:
        seen = [next(batches).tolist() for _ in range(3)]
    assert seen + as_lists(st.iter_batches(df, resume=batches.state(), **options)) == whole
    as_dict = json.loads(batches.state())
    assert seen + as_lists(st.iter_batches(df, resume=as_dict, **options)) == whole
    with refused("closed before its end"):
        next(batches)
    with refused("batch_size was 7 and is now 8"):
        next(st.iter_batches(df, resume=batches.state(), **options | {"batch_size": 8}))


def test_budgets_keys_and_statistics(spark, capsys):
    df = st.from_numpy(
        spark, {"ids": [np.arange(1 + i % 30) for i in range(99)], "id": np.arange(99)}
    )
    padded = [
        b["ids"].values for b in st.iter_batches(df, element_budget=("ids", 64), pad={"ids": 0})
    ]
    assert max(each.size for each in padded) <= 64 and sum(map(len, padded)) == 99
    keyed = [
        next(st.iter_batches(each, key="id", shuffle_seed=1))["id"]
        for each in (df, df.repartition(5))
    ]
    assert identical(*keyed)
    batches = st.iter_batches(
        df, batch_size=10, drop_last=True, shuffle_seed=1, progress=True, prefetch_batches=0
    )
    assert len(list(batches)) == 9 and "9/9" in capsys.readouterr().err
    stats = batches.stats()
    assert [stats.stages[name].rows for name in ("spool", "collate", "transfer")] == [99, 90, 90]
    assert stats.dropped_rows == 9 and stats.waited > 0 and stats.verdict in str(stats)


def test_mistakes_are_named_before_any_job(spark):
    df = st.range(spark, 2)
    with pytest.raises(TypeError, match="Did you mean batch_size"):
        st.iter_batches(df, batchsize=1)
    for options, words in [
        ({"batch_size": 0}, ["batch_size is 0"]),
        ({"fill": 0}, ["dict by column"]),
        ({"pad": {"x": 0}}, ['no column "x"', "['value']"]),
        ({"pad": {"value": 0}, "ragged": ["value"]}, ["Choose one"]),
        ({"device": "cuda:99"}, ["GPU 99 is absent"]),
        ({"batch_format": "pandas"}, ["collate_fn"]),
        ({"resume": "{"}, ["no JSON"]),
        ({"key": "value"}, ["key column"]),
        ({"epoch": -1}, ["epoch is -1"]),
    ]:
        with refused(*words):
            st.iter_torch_batches(df, **options)
    with pytest.raises(Exception, match="went wrong"):
        list(st.iter_batches(spark.range(1).selectExpr("id + int(raise_error('went wrong'))")))


def test_torch_that_a_transform_imports_late_is_seeded_from_the_first_row(spark):
    def late(row):
        return {"noise": __import__("torch").rand(1)}

    def noise(transform):
        return next(st.iter_batches(spark.range(2), transform=transform, threads=1))["noise"]

    assert identical(noise(late), noise(lambda row: {"noise": torch.rand(1)}))


def test_packed_sequences_and_dataclasses_move_to_the_device():
    box = dataclasses.make_dataclass("Box", ["packed"], frozen=True)
    packed = torch.nn.utils.rnn.pack_sequence([torch.ones(2), torch.ones(1)])
    moved = _torch.DeviceSender(torch.device("meta"), False, True).send(box(packed))().packed
    assert moved.data.is_meta and moved.batch_sizes.tolist() == [2, 1]


def test_the_statistics_tell_which_rows_were_scanned_directly(spark, tmp_path):
    st.writer(st.range(spark, 30, [2])).parquet(str(tmp_path / "table"))
    batches = st.iter_batches(spark.read.parquet(str(tmp_path / "table")))
    assert sum(int(batch.sum()) for batch in batches) == 870
    assert batches.stats().route == "a direct scan"
    assert batches.stats().stages["scan"].rows == 30


def test_a_data_loader_s_workers_do_not_each_give_every_row(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq
    from torch.utils.data import DataLoader, IterableDataset

    class Wrapped(IterableDataset):
        def __iter__(self):
            return iter(loader)

    pq.write_table(pa.table({"id": range(4)}), tmp_path / "rows.parquet")
    with st.open(tmp_path / "rows.parquet").loader() as loader:
        batches = iter(DataLoader(Wrapped(), None, num_workers=2, multiprocessing_context="fork"))
        with pytest.raises(st.TensorError, match="each worker would give every row"):
            list(batches)
        batches._shutdown_workers()  # Left to the garbage collector, each takes 5 s to stop.
        assert [batch["id"].tolist() for batch in DataLoader(Wrapped(), None)] == [[0, 1, 2, 3]]
