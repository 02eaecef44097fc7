"""Snapshots that Spark writes, and loaders on its workers."""

import pytest
import spark_tensor as st
from helpers import refused
from snapshots import batch_ids, ids_by_rank, sorted_ids


def numbers(spark, rows):
    return spark.range(0, rows, 1, 3).selectExpr(
        "id", "tensor(array_repeat(id % 256, 64), array(64), 'uint8') AS x"
    )


@pytest.mark.parametrize("local_mode", [False, True])
def test_workers_take_opened_data(spark, tmp_path, local_mode):
    data = st.snapshot(numbers(spark, 101), tmp_path, block_bytes=999)
    options = {"batch_size": 8, "shuffle_seed": 2}

    def work(worker):
        loaders = [worker.loader(), worker.loader("valid")]
        return [[batch["id"].tolist() for batch in each] for each in loaders], len(loaders[0])

    more = {"valid": data if local_mode else numbers(spark, 4)}
    results = st.run_workers(
        data, work, num_workers=2, data=more, local_mode=local_mode, use_torch=False, **options
    )
    assert [batches[0] for batches, _ in results] == ids_by_rank(data, 2, **options)
    assert len(sorted_ids(sorted_ids(batches[1]) for batches, _ in results)) == (
        101 if local_mode else 4
    )
    assert [steps for _, steps in results] == [7, 7]


def test_a_spool_is_a_loader_too(spark):
    df, options = numbers(spark, 50), {"batch_size": 8, "shuffle_seed": 2, "use_torch": False}
    with st.spool(df, **options) as loader:
        epochs = [batch_ids(loader.epoch(n)) for n in range(3)]
        loader.set_epoch(0)
        assert [batch_ids(loader), batch_ids(loader)] == epochs[:2] and len(loader) == 7
        batches = iter(loader)
        next(batches)
        state = loader.state_dict()
    with st.spool(df, **options) as loader:
        loader.load_state_dict(state)
        assert loader.state_dict() == state and batch_ids(loader) == epochs[2][1:]
    with st.spool(df.limit(9), **options) as loader, refused("other data"):
        loader.load_state_dict(state)
    with refused("window_bytes", "is for a dataset"):
        st.spool(df, window_bytes=5)


@pytest.mark.deployed
def test_workers_batch_a_snapshot_s_tensors_and_vectors_by_an_element_budget(spark, tmp_path):
    from pyspark.ml.linalg import Vectors

    def row(i):
        vector = Vectors.sparse(1 + i % 4, {}) if i % 2 else Vectors.dense([0] * (1 + i % 4))
        return i, [1] * (1 + i % 4), [[1] * (1 + i % 2)] * (1 + i % 4 // 2), vector

    df = spark.createDataFrame(map(row, range(41)), ["id", "line", "grid", "vector"])
    for name in ("line", "grid"):
        df = df.withColumn(name, st.functions.tensor_as_ragged(name))
    data = st.snapshot(df, tmp_path, block_bytes=999)
    options = {"use_torch": False, "shuffle_seed": 2, "per_row": ["line", "grid", "vector"]}
    for column, lengths in [
        ("line", [1, 2, 3, 4]),
        ("grid", [1, 2, 2, 4]),
        ("vector", [1, 2, 3, 4]),
    ]:
        options["element_budget"] = column, 12
        batches = batch_ids(data.loader(**options))
        assert all(len({lengths[i % 4] for i in batch}) == 1 for batch in batches)
        assert sorted(map(len, batches)) == sorted(map(len, batch_ids(st.spool(df, **options))))

    def work(worker):
        return [batch["id"].tolist() for batch in worker.loader()]

    results = st.run_workers(data, work, num_workers=2, **options)
    del options["use_torch"]
    assert results == ids_by_rank(data, 2, **options) and len(results[0]) == len(results[1])
    assert sorted_ids(results[0] + results[1]) == list(range(41))
