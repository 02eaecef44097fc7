"""Runs under spark-submit --packages, with the package from the jar alone."""

import numpy as np
import pyspark
import spark_tensor as st
from pyspark.sql import SparkSession


def work(worker):
    (address,) = pyspark.TaskContext.get().resources()["gpu"].addresses
    return sum(int(batch["x"].sum()) for batch in worker.epoch(0)), (address, st.task_device())


assert ".jar/" in st.__file__
spark = st.configure(SparkSession.builder).getOrCreate()
rows = st.from_numpy(spark, {"x": np.arange(100).repeat(2).reshape(100, 2)})
doubled = st.map_batches(rows, lambda batch: {"x": batch["x"] * 2})
sums, gpus = zip(*st.run_workers(doubled, work, num_workers=4, use_torch=False), strict=True)
print("sum:", sum(sums))
print("gpus:", sorted(gpus))
