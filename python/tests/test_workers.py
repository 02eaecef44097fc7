import atexit
import os
import signal
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from helpers import refused

import torch


@pytest.mark.parametrize("local_mode", [False, True])
def test_ddp_on_skewed_partitions_ends_with_identical_weights(spark, local_mode):
    x = np.random.default_rng(0).normal(size=(403, 3)).astype("f4")
    parts = [
        st.from_numpy(spark, {"x": rows, "y": rows @ np.float32([1, 2, 3])})
        for rows in (x[:400], x[400:])
    ]
    skewed = parts[0].coalesce(1).union(parts[1].coalesce(1))

    def train(worker):
        torch.distributed.init_process_group("gloo")
        torch.manual_seed(worker.rank)
        model = torch.nn.parallel.DistributedDataParallel(
            torch.nn.Linear(3, 1, bias=False).to(worker.device)
        )
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        rows = 0
        for epoch in range(5):
            for batch in worker.epoch(epoch):
                optimizer.zero_grad()
                torch.nn.functional.mse_loss(model(batch["x"])[:, 0], batch["y"]).backward()
                optimizer.step()
                rows += len(batch["y"])
        return model.module.weight.detach(), rows

    results = st.run_workers(
        skewed, train, num_workers=2, batch_size=67, shuffle_seed=1, local_mode=local_mode
    )
    assert [rows for _, rows in results] == [5 * 202, 5 * 201]
    assert torch.equal(results[0][0], results[1][0])
    assert torch.allclose(results[0][0], torch.tensor([[1.0, 2, 3]]), atol=0.1)
    assert spark.sparkContext.range(8).map(lambda _: os.environ.get("RANK")).collect() == [None] * 8


def test_local_mode_deals_the_same_batches_and_both_resume(spark):
    df = st.range(spark, 100, num_partitions=7)
    options = {"num_workers": 3, "batch_size": 8, "shuffle_seed": 5, "use_torch": False}

    def epochs(worker):
        return [
            (batch.ravel().tolist(), worker.state(), worker.state_dict())
            for epoch in range(worker.first_epoch, 2)
            for batch in worker.epoch(epoch)
        ]

    whole = st.run_workers(df, epochs, **options)
    for state in whole[0][2][1:]:
        rest = st.run_workers(df, epochs, resume=state, local_mode=True, **options)
        assert rest == [shard[3:] for shard in whole]


def test_workers_have_other_data_reports_transforms_and_ways_to_even_out(spark):
    def work(worker):
        real = [batch["real"].tolist() for batch in worker.epoch(0)]
        for _ in worker.data("valid").epoch(0):
            break
        valid = [batch.tolist() for batch in worker.data("valid").epoch(1)]
        worker.report({"rows": np.int8(worker.rows)})
        return real, valid, worker.steps, worker.stats().stages["spool"].rows

    reports = []
    valid = (
        st.range(spark, 5, num_partitions=2),
        {"exchange": False, "drop_uneven": True, "transform": np.negative, "threads": 1},
    )
    results = st.run_workers(
        spark.range(5),
        work,
        num_workers=2,
        batch_size=2,
        fill_uneven="real",
        data={"valid": valid},
        on_report=reports.append,
        use_torch=False,
    )
    assert results[0][:3] == ([[True, True], [True, False]], [[[0], [-1]]], 2)
    assert results[1][:3] == ([[True, True], [False, False]], [[[-2], [-3]]], 2)
    assert sorted(reports) == [(0, 0, {"rows": 3}), (1, 0, {"rows": 2})]


@pytest.mark.parametrize("local_mode", [False, True])
def test_the_first_failure_is_the_one_that_is_raised(spark, local_mode):
    def work(worker):
        next(worker.epoch(0))
        worker.report({})
        if worker.rank == 1:
            raise KeyError("rank one")
        time.sleep(600)

    options = {"num_workers": 2, "local_mode": local_mode, "use_torch": False}
    with pytest.raises(KeyError, match="rank one") as raised:
        st.run_workers(st.range(spark, 10), work, **options)
    assert "Worker 1 failed" in str(raised.value.__cause__)
    with pytest.raises(ZeroDivisionError):
        st.run_workers(st.range(spark, 10), work, on_report=lambda report: 1 // 0, **options)


def test_what_the_cluster_or_the_data_cannot_do_is_refused(spark):
    with refused("9 workers", "4 task slots"):
        st.run_workers(st.range(spark, 10), print, num_workers=9)
    with refused("drop_uneven", "fill_uneven"):
        st.run_workers(st.range(spark, 3), print, num_workers=2, batch_size=1, use_torch=False)
    assert st.run_workers(
        st.range(spark, 0), lambda worker: list(worker.epoch(0)), use_torch=False
    ) == [[]]


def test_a_local_worker_that_succeeds_ends_normally(spark, tmp_path):
    def work(worker):
        atexit.register((tmp_path / "ended").touch)

    st.run_workers(st.range(spark, 1), work, local_mode=True, use_torch=False)
    assert (tmp_path / "ended").exists()


@pytest.mark.parametrize("local_mode", [False, True])
def test_a_large_report_arrives_and_one_that_the_heap_cannot_carry_is_refused(spark, local_mode):
    def work(worker):
        worker.report({"weights": np.arange(5_000_000)})
        with pytest.raises(st.TensorError, match="A report .* spark.executor.memory"):
            worker.report({"weights": bytes(300_000_000)})
        return {name: os.environ.get(name) for name in ("GROUP_RANK", "TORCHELASTIC_RUN_ID")}

    reports = []
    options = {"on_report": reports.append, "use_torch": False, "local_mode": local_mode}
    (environment,) = st.run_workers(spark.range(1), work, **options)
    assert np.array_equal(reports[0].values["weights"], np.arange(5_000_000))
    assert environment["GROUP_RANK"] == "0" and environment["TORCHELASTIC_RUN_ID"]


def test_a_worker_that_is_killed_is_named(spark):
    def work(worker):
        if worker.rank == 1:
            os.kill(os.getpid(), 9)
        time.sleep(60)

    with pytest.raises(Exception, match="Worker 1's Python process was killed"):
        st.run_workers(spark.range(2), work, num_workers=2, use_torch=False)


def test_an_interrupt_cancels_the_job(spark):
    def work(worker):
        worker.report({})
        time.sleep(600)

    # As in a notebook, where PySpark's own handler is not the one.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    main = threading.get_ident()
    try:
        with pytest.raises(KeyboardInterrupt):
            stop = lambda report: signal.pthread_kill(main, signal.SIGINT)
            st.run_workers(spark.range(1), work, use_torch=False, on_report=stop)
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_plain_scan_gives_workers_the_batches_of_local_mode_with_no_shuffle(spark, tmp_path):
    st.writer(st.range(spark, 101, (2,), num_partitions=5)).parquet(str(tmp_path / "rows"))
    df = spark.read.parquet(str(tmp_path / "rows"))
    options = {"num_workers": 2, "batch_size": 8, "shuffle_seed": 5, "use_torch": False}

    def work(worker):
        return [(batch.tolist(), worker.state()) for batch in worker], worker.stats().stages

    shared, local = (st.run_workers(df, work, local_mode=mode, **options) for mode in (False, True))
    assert [batches for batches, _ in shared] == [batches for batches, _ in local]
    assert [stages["spool"].rows for _, stages in shared] == [51, 50]
    assert shared[0][1]["scan"].rows == 101
    damaged = min((tmp_path / "rows").glob("*.parquet"))
    contents = bytearray(damaged.read_bytes())
    contents[40] ^= 1
    damaged.write_bytes(contents)
    with refused(damaged.name):
        st.run_workers(df, work, **options)


def test_workers_share_out_a_view_of_opened_data(spark, tmp_path, open_table):
    pq.write_table(pa.table({"id": range(200)}), tmp_path / "rows.parquet", row_group_size=30)
    data = open_table(tmp_path / "rows.parquet", filter=pc.field("id") >= 50)
    train, valid = data.split([0.8, 0.2], seed=1)

    def work(worker):
        return [[batch["id"] for batch in each] for each in (worker, worker.data("valid"))]

    options = {"num_workers": 2, "batch_size": 8, "shuffle_seed": 1, "use_torch": False}
    ranks = st.run_workers(train, work, data={"valid": valid}, **options)
    for part, (first, second) in zip((train, valid), zip(*ranks, strict=True), strict=True):
        assert len(first) == len(second)
        assert sorted(np.concatenate(first + second)) == part[:]["id"].tolist()
    assert sorted([*train[:]["id"], *valid[:]["id"]]) == list(range(50, 200))
