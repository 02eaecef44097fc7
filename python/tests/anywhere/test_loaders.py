import json
from pathlib import Path

import numpy as np
import pytest
import spark_tensor as st
from helpers import as_lists, identical, refused, spark_settings
from pyspark.sql import functions as sql
from spark_tensor.types import RaggedTensorUDT

# States of an earlier release under Spark Connect, each after one batch, with the batches left.
STORED = json.loads((Path(__file__).parent / "connect-states.json").read_text())


@pytest.fixture
def df(spark):
    bag = sql.udf(lambda n: np.arange(n % 5 + 1, dtype="i2"), RaggedTensorUDT())
    ids = spark.range(0, 20, 1, 3)
    with spark_settings(spark, {"spark.sql.execution.arrow.maxRecordsPerBatch": 4}):
        rows = ids.selectExpr("id", "'é' || id AS name", "map('k', id) AS entries")
        yield rows.withColumn("bag", bag("id"))


def ids_of(batches):
    return [batch["id"].tolist() for batch in batches]


@pytest.mark.parametrize("stored", STORED, ids=lambda each: "-".join(each["options"]))
def test_the_order_is_the_same_everywhere_and_stored_states_resume(df, kind, stored):
    options = stored["options"] | {"batch_size": 6}
    with st.iter_batches(df, **options) as batches:
        first, state = next(batches), batches.state()
    assert list(first["name"]) == [f"é{n}" for n in first["id"]]
    assert as_lists(first["bag"]) == [list(range(n % 5 + 1)) for n in first["id"]]
    # The JVM's loaders have states of their own.
    assert kind == "jar" or state == stored["state"]
    assert ids_of(st.iter_batches(df, resume=state, **options)) == stored["left"]
    if "key" not in options:
        with refused("other data"):
            list(st.iter_batches(df.where("id != 3"), resume=state, **options))


def test_a_spool_has_epochs_budgets_and_torch_batches(df):
    with st.spool(df, batch_size=6, element_budget=("bag", 12), shuffle_seed=1) as loader:
        first, second = list(loader), list(loader)
        assert len(loader) == len(first)
    assert ids_of(first) != ids_of(second)
    for epoch in (first, second):
        assert sorted(n for ids in ids_of(epoch) for n in ids) == list(range(20))
        assert max(len(batch["bag"].values) for batch in epoch) <= 12
    assert str(first[0]["bag"].values.dtype) == "torch.int16"


def test_the_last_batch_and_empty_frames(spark):
    x = np.arange(10, dtype="f4").reshape(5, 2)
    df = st.from_numpy(spark, x)
    assert identical([b.numpy() for b in st.iter_torch_batches(df, batch_size=3)], [x[:3], x[3:]])
    assert identical(list(st.iter_batches(df, batch_size=3, drop_last=True)), [x[:3]])
    assert list(st.iter_batches(df.limit(0))) == []
    with st.spool(df.limit(0)) as loader:
        assert len(loader) == 0
