"""Python functions on blocks from the JVM: what fuses, and that mapInArrow gives the same rows."""

import concurrent.futures
import contextlib
import gc
import os
import random
import signal
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
import spark_tensor as st
from helpers import as_lists, collect_column, identical, refused, spark_settings
from pyspark import TaskContext
from pyspark.sql import types
from spark_tensor._ipc import _window
from spark_tensor._spark import _collector

COLUMNS = (
    "id",
    "tensor(array(id, -id, 7, 1), array(2, 2), 'bfloat16') AS x",
    "if(id % 11 = 0, null, tensor_as_ragged(sequence(0, id % 4))) AS bag",
    "tensor_as_ragged(tensor(array_repeat(id, 2 * int(id % 3)), array(-1, 2))) AS pairs",
    "if(id % 5 = 0, null, 'é' || id) AS word",
    "if(id % 7 = 0, null, array(array(float(id)), null)) AS floats",
    "if(id % 13 = 0, null, id % 2 = 0) AS even",
    "cast(id / 7 AS decimal(30, 9)) AS wide",
    "timestamp_micros(id) AS time",
    "date_add(date'2020-01-01', int(id)) AS day",
    "map(id, named_struct('a', 1)) AS nested",
)


@pytest.fixture(scope="module")
def table(session, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("columnar") / "table")
    session.range(0, 90, 1, 2).selectExpr(*COLUMNS).write.parquet(path)
    return session.read.parquet(path)


def plan_of(df):
    return df._jdf.queryExecution().executedPlan().toString()


def random_plan(table, seed):
    def in_place(batch):
        batch["x"] *= 2
        batch["pairs"].values[:] += 1
        return batch

    def without(batch):
        return {name: column for name, column in batch.items() if name != "wide"}

    choose, df = random.Random(seed), table
    for _ in range(2):
        kept = ["nested", *choose.sample(["word", "floats", "bag", "id"], choose.randrange(3))]
        options = {
            "batch_size": choose.randrange(1, 40),
            "max_batch_bytes": choose.choice([900, 1 << 20]),
        }
        function = choose.choice([in_place, without])
        df = st.map_batches(df, function, passthrough=kept, **options)
        df = choose.choice([df, df.where("id % 4 != 1"), df.repartition(2)])
    return df


@pytest.mark.parametrize("seed", range(3))
def test_random_plans_give_the_same_rows_either_way(spark, table, seed):
    results = []
    for columnar in (True, False):
        with spark_settings(spark, {"spark.tensor.columnarUdfs": columnar}):
            df = random_plan(table, seed)
            assert ("TensorBatches" in plan_of(df), "MapInArrow" in plan_of(df)) == (
                columnar,
                not columnar,
            )
            results.append((df.schema.json(), sorted(map(repr, df.collect()))))
    assert results[0] == results[1] and len(results[0][1]) > 60


def test_bare_buffers_give_the_same_rows_as_arrow(spark, table):
    plain = table.selectExpr(
        *("id", "x", "pairs", "id % 2 = 0 AS even", "tinyint(id) AS tiny", "float(id) AS real"),
        "tensor(id) AS scalar",
        "tensor_as_ragged(x) AS alike",
    )

    def changed(batch):
        batch["x"] *= 2
        batch["tiny"] += 1
        memory = batch["x"]
        while getattr(memory, "base", None) is not None:
            memory = memory.base
        turned = {"turned": batch["x"].transpose(0, 2, 1), "odd": ~batch["even"]}
        # Only in bare buffers is a column alone in its memory, which is then at most 45 rows.
        return (
            batch | turned | {"bytes": np.full(len(batch["id"]), memory.nbytes if columnar else 0)}
        )

    results = []
    for columnar in (True, False):
        with spark_settings(spark, {"spark.tensor.columnarUdfs": columnar}):
            df = st.map_batches(plain, changed, batch_size=7)
            rows = [row.asDict() for row in df.collect()]
            sizes = {row.pop("bytes") for row in rows}
            assert not columnar or all(0 < size <= 45 * 8 for size in sizes)
            results.append((df.schema.json(), sorted(map(repr, rows))))
    assert results[0] == results[1] and len(results[0][1]) == 90


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="It has no files in memory.")
@pytest.mark.parametrize("label", ["id", "string(id)"])
def test_large_batches_pass_through_shared_memory_and_stay_their_own(spark, label):
    maps = Path(f"/proc/{spark._jvm.java.lang.ProcessHandle.current().pid()}/maps")
    ramp, kept = np.arange(1 << 17), []
    schema = {"x": st.TensorSpec("fixed", "int64", ramp.shape)}

    def made(batch):
        return {"x": batch["id"][:, None] * 7 + ramp}

    def negated(batch):
        assert "memfd:spark-tensor" in maps.read_text()
        kept.append((batch["x"], batch["x"].copy()))
        assert all(np.array_equal(*pair) for pair in kept)
        return batch | {"x": -batch["x"]}

    # A row is 1 MiB, so messages are smaller than the window, just as large, and larger.
    ids = spark.range(0, 13, 1, 1).selectExpr("id", f"{label} AS label")
    df = st.map_batches(ids, made, batch_size=4, schema=schema, passthrough=["label"])
    df = st.map_batches(df, negated, batch_size=9, schema=df.schema)
    assert identical(collect_column(df, "x"), [-7 * row - ramp for row in range(13)])
    assert len(df.take(1)) == 1
    assert "memfd:spark-tensor" not in maps.read_text()


@pytest.mark.parametrize("elements", [1 << 14, 1 << 17, (1 << 19) + 3])
def test_results_in_a_row_do_not_overwrite_each_other(spark, elements):
    ramp = np.arange(elements)

    def made(batch):
        return {"x": batch["id"][:, None] * 7 + ramp}

    def slowly(batch):
        time.sleep(0.002)
        return {"right": (batch["x"] - ramp == batch["x"][:, :1]).all(1), "first": batch["x"][:, 0]}

    # Python gets groups of small batches, so it has the next result before the last has been read.
    schema = {"x": st.TensorSpec("fixed", "int64", ramp.shape)}
    df = st.map_batches(spark.range(0, 40, 1, 2), made, batch_size=1, schema=schema)
    df = st.map_batches(df, slowly, batch_size=1, schema="right boolean, first long")
    assert [tuple(row) for row in df.collect()] == [(True, 7 * row) for row in range(40)]


def test_a_large_batch_and_its_result_are_freed_before_the_next_call(spark):
    earlier = []

    def doubled(batch):
        assert all(each() is None for each in earlier)
        x = memory = batch["x"]
        while isinstance(memory.base, np.ndarray):
            memory = memory.base
        twice = x + x
        earlier.extend(map(weakref.ref, (memory, twice)))
        return {"x": twice}

    df = spark.range(0, 4, 1, 1).selectExpr("tensor(array_repeat(id, 300000)) AS x")
    schema = {"x": st.TensorSpec("fixed", "int64", (300000,))}
    found = collect_column(st.map_batches(df, doubled, batch_size=1, schema=schema), "x")
    assert [each[-1] for each in found] == [0, 2, 4, 6]


def test_large_batches_stay_on_the_socket_if_the_jvm_cannot_open_the_window(spark):
    maps = Path(f"/proc/{spark._jvm.java.lang.ProcessHandle.current().pid()}/maps")

    class Hiding:
        def __reduce__(self):
            return hidden, ()

    def hidden():
        """Runs in the worker, before that offers its window."""
        offer = _window.SharedWindow.offer
        _window.SharedWindow.offer = lambda window: (os.getpid(), -1, 1)
        return offer

    offer = Hiding()

    def negated(batch):
        _window.SharedWindow.offer = offer
        assert not maps.exists() or "memfd:spark-tensor" not in maps.read_text()
        return {"x": -batch["x"]}

    df = spark.range(0, 3, 1, 1).selectExpr("tensor(sequence(id, id + 99999)) AS x")
    schema = {"x": st.TensorSpec("fixed", "int64", (100000,))}
    found = collect_column(st.map_batches(df, negated, batch_size=2, schema=schema), "x")
    assert identical(found, [-row - np.arange(100000) for row in range(3)])


def test_a_later_batch_of_another_shape_is_refused(spark):
    schema = types.StructType([st.TensorSpec("fixed").field("x")])
    df = spark.range(0, 9, 1, 1).selectExpr("tensor(array_repeat(id, 1 + int(id / 8))) AS x")
    df = df.withMetadata("x", schema["x"].metadata)
    sums = st.map_batches(df, lambda b: {"n": b["x"].sum(1)}, batch_size=1, schema="n long")
    with refused('"x"', "int64[2]", "int64[1]"):
        sums.collect()


def test_garbage_that_was_frozen_between_tasks_is_collected_later(monkeypatch):
    class Cycle:
        def __init__(self):
            self.own = self

    _collector.freeze_between_tasks()
    try:
        for thaw in (
            _collector.thaw,
            lambda: monkeypatch.setattr(_collector, "_FULL_EVERY", 0),
            lambda: monkeypatch.setattr(TaskContext, "get", object),
        ):
            monkeypatch.setattr(_collector, "_FULL_EVERY", 1e9)
            old = Cycle()
            gc.collect()
            old, new = weakref.ref(old), weakref.ref(Cycle())
            gc.collect()
            assert old() is not None and new() is None
            thaw()
            gc.collect()
            assert old() is None
    finally:
        gc.callbacks.remove(_collector._FREEZER)
        gc.unfreeze()


def test_python_and_java_steps_fuse_and_a_batch_that_is_kept_stays(spark, table):
    kept = []

    def keep(batch):
        kept.append((batch["id"], batch["id"].copy()))
        assert all(np.array_equal(*pair) for pair in kept)
        return {"id": batch["id"], "half": batch["id"] / 2}

    halves = st.map_batches(table.select("id"), keep, batch_size=7)
    scaled = st.ml.TensorNormalizer("half", mean=1, std=0.5).transform(halves)
    steps = [line.strip(" +-") for line in plan_of(scaled).splitlines()[:2]]
    assert steps[0].startswith("TensorBatches a Java function on the columns of the step before")
    assert steps[1].startswith("TensorBatches a Python function on a direct scan")
    assert st.to_numpy(scaled)["half"].tolist() == list(range(-2, 88))
    assert scaled.limit(3).count() == 3


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ([[1, None]], types.ArrayType(types.ArrayType(types.LongType(), False))),
        ({"k": None}, types.MapType(types.StringType(), types.LongType(), False)),
    ],
)
def test_a_null_that_the_type_rules_out_is_refused(spark, value, kind):
    def returning(*rows):
        return st.map_batches(spark.range(1), lambda _: {"a": list(rows)}, schema={"a": kind})

    assert collect_column(returning(None, type(value)()), "a") == [None, type(value)()]
    with refused('"a"', "null inside"):
        returning(None, value).collect()


def test_a_function_that_has_forked_fails_its_task(spark, tmp_path):
    class Pooled:
        def __call__(self, batch):
            self.pool = concurrent.futures.ProcessPoolExecutor(1)
            (tmp_path / str(self.pool.submit(os.getpid).result())).touch()
            raise ArithmeticError("the function's own")

    with pytest.raises(Exception, match="the function's own"):
        st.map_batches(spark.range(0, 1, 1, 1), Pooled, schema="id long").collect()
    for child in tmp_path.iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(child.name), signal.SIGKILL)


def test_a_batch_of_nulls_passes_between_steps_and_the_file_is_known(spark, table):
    schema = {"x": st.TensorSpec("ragged", "int64")}
    nulls = st.map_batches(spark.range(0, 2, 1, 1), lambda _: {"x": [None, None]}, schema=schema)
    assert collect_column(st.map_batches(nulls, lambda batch: batch, schema=schema), "x") == [
        None,
        None,
    ]
    mapped = st.map_batches(table.select("id"), lambda batch: batch, schema="id long not null")
    assert mapped.schema["id"].nullable
    with refused("input_file_name", "before that step"):
        mapped.selectExpr("input_file_name()").collect()
    named = table.selectExpr("input_file_name() AS f")
    assert set(collect_column(st.map_batches(named, lambda batch: batch), "f")) == set(
        table.inputFiles()
    )


def test_a_shared_copy_has_broadcasts_and_accumulators_and_may_reuse_its_array(spark):
    step, rows = spark.sparkContext.broadcast(10), spark.sparkContext.accumulator(0)

    class Reusing:
        out = np.zeros((4, 1), np.int64)

        def __call__(self, batch):
            rows.add(len(batch))
            return np.add(batch, step.value, out=self.out[: len(batch)])

    df = spark.range(0, 5, 1, 1).selectExpr("if(id = 2, null, tensor(array(id))) AS value")
    schema = st.TensorSpec("fixed", "int64", (1,))
    found = collect_column(st.map_batches(df, Reusing, max_copies=1, schema=schema), "value")
    assert (as_lists(found), rows.value) == ([[10], [11], None, [13], [14]], 4)


def test_tasks_share_a_few_copies_of_a_class_and_outlive_one_that_dies(spark, tmp_path):
    class Model:
        def __init__(self):
            (tmp_path / str(os.getpid())).touch()

        def __call__(self, batch):
            if 999 in batch["id"]:
                raise ArithmeticError("the function's own")
            return {"id": batch["id"], "copy": np.full(len(batch["id"]), os.getpid())}

    def scored(rows):
        options = {"max_copies": 1, "batch_size": 5, "schema": "id long, copy long"}
        return st.map_batches(spark.range(0, rows, 1, 4), Model, **options)

    df = scored(100)
    for built in (1, 2):
        found = st.to_numpy(df)
        (copy,) = set(found["copy"].tolist())
        assert (found["id"].tolist(), len(list(tmp_path.iterdir()))) == (list(range(100)), built)
        os.kill(copy, signal.SIGKILL)
    with pytest.raises(Exception, match="the function's own"):
        scored(1000).collect()
