"""Which GPU a task has."""

import os

from pyspark import TaskContext

from spark_tensor._tensor._errors import TensorError


def task_device() -> str:
    """Returns the GPU that Spark gave the running task, such as "cuda:0", or else "cpu"."""
    gpu = task_gpu()
    return "cpu" if gpu is None else f"cuda:{gpu}"


def task_gpu() -> int | None:
    task = TaskContext.get()
    gpus = None if task is None else task.resources().get("gpu")
    if gpus is None or not gpus.addresses:
        return None
    address, visible = gpus.addresses[0], os.environ.get("CUDA_VISIBLE_DEVICES")
    # The variable renumbers the GPUs that it lists from 0.
    listed = [each.strip() for each in (visible or "").split(",")]
    if address in listed or (visible is None and address.isdigit()):
        return listed.index(address) if address in listed else int(address)
    raise TensorError(
        f'Spark gave this task the GPU "{address}", but CUDA_VISIBLE_DEVICES is {visible!r}. '
        "List the discovery script's addresses there."
    )
