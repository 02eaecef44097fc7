"""Workers whose spools leave tensors in their Parquet files, against local mode, which copies."""

import os
import resource
import shutil

import numpy as np
import pytest
import spark_tensor as st
from helpers import random_array, refused

ROWS = random_array("float32", 300, 5, 40)


@pytest.fixture
def table(spark, tmp_path):
    frame = st.from_numpy(spark, {"x": ROWS, "id": np.arange(len(ROWS))})
    st.writer(frame.repartition(3)).parquet(str(tmp_path / "rows"))
    return tmp_path / "rows"


def test_linked_rows_give_the_batches_and_states_of_a_copy_after_their_table_is_deleted(
    spark, table
):
    files = sorted(table.glob("*.parquet"))
    options = {"batch_size": 32, "shuffle_seed": 5, "use_torch": False}
    df = spark.read.parquet(str(table))
    with st.spool(df, **options) as loader:
        expected = [(batch["id"].tolist(), loader.state()) for batch in loader]

    def work(worker):
        links = [each.stat().st_nlink for each in files]
        shutil.rmtree(table)
        return links, [(batch, worker.state()) for batch in worker]

    ((links, batches),) = st.run_workers(df, work, **options)
    assert links == [2, 2, 2]
    assert [(batch["id"].tolist(), state) for batch, state in batches] == expected
    for batch, _ in batches:
        assert np.array_equal(batch["x"], ROWS[batch["id"]])
        assert batch["x"].flags.writeable


@pytest.mark.parametrize("options", [{}, {"batch_format": "pyarrow"}, {"ragged": ["x"]}])
def test_workers_mix_linked_and_copied_files(spark, table, options):
    max(table.glob("*.parquet")).rename(table / "plain.parquet")

    def work(worker):
        return list(worker)

    df = spark.read.parquet(str(table))
    shares = st.run_workers(df, work, num_workers=2, shuffle_seed=1, use_torch=False, **options)
    ids = []
    for batch in (batch for share in shares for batch in share):
        own, x = np.asarray(batch["id"]), batch["x"]
        if "batch_format" in options:
            x = x.combine_chunks().to_numpy_ndarray()
        assert np.array_equal(np.ravel(getattr(x, "values", x)), ROWS[own].ravel())
        ids += own.tolist()
    assert sorted(ids) == list(range(len(ROWS)))


def test_a_file_may_be_touched_but_not_changed_in_place(spark, table):
    file = min(table.glob("*.parquet"))

    def work(worker):
        os.utime(file, (1, 1))
        worker.report({"rows": sum(len(batch["id"]) for batch in worker.epoch(0))})
        with file.open("r+b") as contents:
            contents.seek(500)
            contents.write(bytes(range(64)))
        list(worker.epoch(1))

    reports = []
    with refused(file.name, "changed in place"):
        st.run_workers(
            spark.read.parquet(str(table)), work, use_torch=False, on_report=reports.append
        )
    assert reports[0].values == {"rows": len(ROWS)}


def test_a_file_that_is_truncated_in_an_epoch_is_named_though_the_worker_crashes(spark, table):
    file = min(table.glob("*.parquet"))

    def work(worker):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        try:
            for _ in worker:
                os.truncate(file, 0)
        finally:
            (table / "survived").touch()

    # With a collate_fn, batches are gathered one by one, and not all before the first.
    options = {"batch_size": 8, "shuffle_seed": 1, "collate_fn": dict, "use_torch": False}
    with refused(file.name, "changed in place"):
        st.run_workers(spark.read.parquet(str(table)), work, threads=1, **options)
    assert not (table / "survived").exists()
