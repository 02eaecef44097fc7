"""Runs under spark-submit --packages, with the package from the jar alone."""

import os

import numpy as np
import pyspark
import spark_tensor as st
from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests
from pyspark.sql import SparkSession


def work(worker):
    (address,) = pyspark.TaskContext.get().resources()["gpu"].addresses
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    number = int(st.task_device().removeprefix("cuda:"))
    assert number == int(os.environ["LOCAL_RANK"])
    assert address == (visible.split(",")[number] if visible else str(number))
    return sum(int(batch["x"].sum()) for batch in worker.epoch(0)), (address, st.task_device())


def numbered(worker):
    (address,) = pyspark.TaskContext.get().resources()["gpu"].addresses
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")
    return os.environ["LOCAL_RANK"], st.task_device(), listed[0] == address


assert ".jar/" in st.__file__
spark = st.configure(SparkSession.builder).getOrCreate()
rows = st.from_numpy(spark, {"x": np.arange(100).repeat(2).reshape(100, 2)})
doubled = st.map_batches(rows, lambda batch: {"x": batch["x"] * 2})
sums, gpus = zip(*st.run_workers(doubled, work, num_workers=4, use_torch=False), strict=True)
print("sum:", sum(sums))
print("gpus:", sorted(gpus))
# A lone worker has any of the GPUs, and must find it as number 0.
lone = {st.run_workers(rows, numbered, use_torch=False)[0] for _ in range(3)}
assert lone == {("0", "cuda:0", True)}, lone


def held(batch):
    return {
        "gpus": np.full(
            len(batch["x"]), len(pyspark.TaskContext.get().resources()["gpu"].addresses)
        )
    }


both = ResourceProfileBuilder().require(TaskResourceRequests().cpus(2).resource("gpu", 2)).build
assert set(st.to_numpy(st.map_batches(rows, held, resources=both))["gpus"]) == {2}
print("resources: given")
