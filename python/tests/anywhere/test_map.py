import os

import numpy as np
import pytest
import spark_tensor as st
from helpers import as_lists, identical, random_array, spark_settings
from spark_tensor import TensorSpec


@pytest.mark.parametrize("batch_format", ["numpy", "pyarrow", "pandas"])
def test_a_batch_that_is_returned_as_it_came_changes_nothing(spark, batch_format):
    data = {
        "fixed": random_array("bfloat16", 3, 2, 2),
        "a.b`": [random_array("int8", 2, 2), None, random_array("int8", 3)],
        "maybe": [2**53 + 1, None, 3],
        "text": [None, None, "a"],
        "uneven": [[1], [], [None, 2]],
        "pair": [{"a": 1}, None, {"a": None}],
    }
    df = st.from_numpy(spark, data).coalesce(1)
    mapped = st.map_batches(df, lambda batch: batch, batch_size=2, batch_format=batch_format)
    assert mapped.schema == df.schema
    assert repr(mapped.collect()) == repr(df.collect())


def test_the_options_of_map_batches(spark):
    class Model:
        def __init__(self, scale, *, shift):
            self.change = lambda x: x * scale + shift

        def __call__(self, batch):
            facts = {"rows": len(batch["x"]), "pid": os.getpid(), "device": st.task_device()}
            y = self.change(batch["x"]) + batch["n"].values[:, None].astype("f4")
            sizes = [len(row) for row in batch["bag"]]
            return {"y": y, "array": y, "size": sizes} | {k: [v] * len(y) for k, v in facts.items()}

    data = {"id": np.arange(4), "x": np.ones((4, 2), "f4"), "n": [0, None, 2, 3]}
    df = st.from_numpy(spark, data | {"bag": [[1], [], [1, 2], [3]]}).repartition(2, "id")
    mapped = st.map_batches(
        df,
        Model,
        batch_size=1,
        passthrough=["ID"],
        as_arrays=["array"],
        fill={"n": 10},
        ragged=["bag"],
        fn_constructor_args=[2],
        fn_constructor_kwargs={"shift": 1},
        max_copies=1,
    )
    rows = sorted(mapped.collect(), key=lambda row: row.id)
    expected = np.float32([[3, 3], [13, 13], [5, 5], [6, 6]])
    assert identical([row.y for row in rows], expected)
    assert [row.array for row in rows] == expected.tolist()
    assert [row["size"] for row in rows] == [1, 0, 2, 1]
    assert {(row.rows, row.pid, row.device) for row in rows} == {(1, rows[0].pid, "cpu")}


def test_batches_are_bounded_by_rows_and_bytes_whatever_spark_sends(spark):
    df = st.range(spark, 25, (125,), num_partitions=1)

    def sizes(**options):
        counts = st.map_batches(df, lambda t: {"n": [len(t)]}, schema="n int", **options)
        return st.to_numpy(counts)["n"].tolist()

    with spark_settings(spark, {"spark.sql.execution.arrow.maxRecordsPerBatch": 7}):
        assert sizes(batch_size=10) == [10, 10, 5]
        assert sizes(max_batch_bytes=9500) == [9, 9, 7]
        assert sizes(max_batch_bytes=1) == [1] * 25


def test_map_and_flat_map_keep_null_rows(spark):
    pure = st.from_numpy(spark, [None, np.arange(2), np.arange(2) + 2]).coalesce(1)
    longer = st.map(pure, lambda x: np.arange(x[1]), schema=TensorSpec("ragged", "int64"))
    assert as_lists(st.to_numpy(longer)) == [None, [0], [0, 1, 2]]
    halves = st.flat_map(pure, lambda x: x.reshape(2, 1))
    assert as_lists(row.value for row in halves.collect()) == [None, [0], [1], [2], [3]]


def test_a_refusal_on_an_executor_comes_as_one_line(spark):
    df = st.range(spark, 2, (2,), num_partitions=1)
    wrong = st.map_batches(df, lambda t: t, schema=TensorSpec("fixed", "int64", [3]))
    for call in (st.to_numpy, st.describe, st.show, lambda df: list(st.iter_batches(df))):
        with pytest.raises(st.TensorError) as raised:
            call(wrong)
        assert str(raised.value) == (
            'Column "value": A row is int64[2], but the schema declares int64[3]. If shapes vary, '
            "return a list or a Ragged, or declare the column as ragged."
        )
