"""Which GPU a task has, and how the workers of one machine come to number theirs from 0."""

import contextlib
import ctypes
import itertools
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyspark import TaskContext

from spark_tensor._tensor._errors import TensorError

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_NOT_INITIALIZED = 3
# This process's GPU, where its task's address does not tell that.
_RENUMBERED: list[int] = []


def task_device() -> str:
    """Returns the GPU that Spark gave the running task, such as "cuda:0", or else "cpu"."""
    gpu = task_gpu()
    return "cpu" if gpu is None else f"cuda:{gpu}"


def adopt(gpu: int | None) -> None:
    """Gives a process that works for tasks the GPU of the one that started it."""
    _RENUMBERED[:] = [] if gpu is None else [gpu]


def addresses() -> list[str]:
    task = TaskContext.get()
    gpus = None if task is None else task.resources().get("gpu")
    return [] if gpus is None else list(gpus.addresses)


def task_gpu(required: bool = True) -> int | None:
    if _RENUMBERED or not addresses():
        return next(iter(_RENUMBERED), None)
    address = addresses()[0]
    number = _number(address)
    if number is None and required:
        raise TensorError(
            f'Spark gave this task the GPU "{address}", but {_VISIBLE} is '
            f"{os.environ.get(_VISIBLE)!r}. List the discovery script's addresses there."
        )
    return number


def _listed() -> list[str] | None:
    visible = os.environ.get(_VISIBLE)
    if visible is None:
        return None
    entries = (each.strip() for each in visible.split(","))
    return list(itertools.takewhile(lambda each: each and not each.startswith("-"), entries))


def _number(address: str) -> int | None:
    """Returns CUDA's number for Spark's address: an entry of CUDA_VISIBLE_DEVICES, or an index."""
    listed = _listed()
    for number, entry in enumerate(listed or ()):
        if address == entry or (entry.startswith("GPU-") and address.startswith(entry)):
            return number
    is_index = address.isdecimal() and (listed is None or int(address) < len(listed))
    return int(address) if is_index else None


class GpuAssignment(NamedTuple):
    """What a worker tells the others about its GPUs."""

    numbers: list[int]
    listed: list[str] | None
    cuda_has_started: bool


def assignment() -> GpuAssignment:
    numbers = [number for number in map(_number, addresses()) if number is not None]
    return GpuAssignment(numbers, _listed(), bool(numbers) and _cuda_has_started())


def _cuda_has_started() -> bool:
    """Tells whether CUDA has read CUDA_VISIBLE_DEVICES, which it does only once."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _NOT_INITIALIZED)


@contextlib.contextmanager
def numbered_by_rank(machine: Sequence[GpuAssignment], local_rank: int) -> Iterator[None]:
    """Shows CUDA the job's GPUs alone, in the order of the ranks, as trainers take for granted."""
    firsts = [each.numbers[0] for each in machine if each.numbers]
    listed = machine[0].listed
    # Workers that share a GPU, or that each see others, have no such order.
    possible = len(set(firsts)) == len(machine) and all(each.listed == listed for each in machine)
    needed = possible and firsts != list(range(len(machine)))
    if needed and any(each.cuda_has_started for each in machine):
        warnings.warn(
            "A Python worker has used CUDA in an earlier task, so LOCAL_RANK is the number of the "
            "GPU, and not the rank. If a trainer needs the rank, set spark.python.worker.reuse=false.",
            stacklevel=1,
        )
        needed = False
    if not needed:
        yield
        return
    order = dict.fromkeys([*firsts, *(number for each in machine for number in each.numbers)])
    # It is never put back, since the process ends with its task.
    os.environ[_VISIBLE] = ",".join(str(n) if listed is None else listed[n] for n in order)
    _RENUMBERED.append(local_rank)
    try:
        yield
    finally:
        _RENUMBERED.clear()
