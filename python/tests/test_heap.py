"""What is large beside Spark's default heap of 1 GB gives a result or a refusal, and no dead JVM."""

import numpy as np
import pytest
import spark_tensor as st
from helpers import refused

pytestmark = pytest.mark.deployed


def test_a_large_batch_on_the_driver_arrives_or_is_refused(spark):
    assert spark._jvm.java.lang.Runtime.getRuntime().maxMemory() <= 1 << 30
    df = st.range(spark, 1200, (128, 1024))
    with refused("over the limit", "batch_size"):
        list(st.iter_batches(df, batch_size=1200))
    with st.iter_batches(df, batch_size=700) as batches:
        assert next(batches)[:, -1, -1].tolist() == list(range(700))
    with st.iter_batches(
        df, batch_size=700, shuffle_seed=1, shuffle_buffer_bytes=1 << 22
    ) as batches:
        assert len(set(next(batches)[:, -1, -1].tolist())) == 700


def test_a_cell_that_the_heap_cannot_carry_is_refused(spark, tmp_path):
    def shape_of(megabytes):
        path = tmp_path / f"{megabytes}.npy"
        np.lib.format.open_memmap(path, "w+", np.uint8, (1, megabytes, 10**6)).flush()
        return (
            spark.read.format("tensor").load(str(path)).selectExpr("tensor_shape(value)").first()[0]
        )

    assert shape_of(150) == [150, 10**6]
    for megabytes in (300, 1500):
        with refused('"value"', "spark.executor.memory"):
            shape_of(megabytes)
    with refused('"value"', "spark.driver.memory"):
        st.from_numpy(spark, np.zeros((1, 300, 10**6), np.uint8))
    with refused("tensor_pad", "spark.executor.memory"):
        st.range(spark, 1).selectExpr("tensor_shape(tensor_pad(value, array(0, 40000000)))").first()
    assert spark.range(3).count() == 3
