"""Finds a process's rank, the world size and its GPU, from torch.distributed or a launcher."""

import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from spark_tensor._load import _states
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._numbers import at_least


class WorkerRank(NamedTuple):
    """The ranks of a machine are consecutive. `rank` is -1 until the process group has started."""

    rank: int
    world_size: int
    machines: int

    def known(self) -> "WorkerRank":
        """Returns itself, or raises if the rank is still unknown."""
        if self.rank < 0:
            raise TensorError(
                f"This process is one of {self.world_size} workers, and its launcher has set no RANK. "
                "Start the process group before the first batch, or give rank and world_size."
            )
        return self

    def grouped(self, size: int) -> "WorkerRank":
        """Returns the rank among tensor-parallel groups of `size` neighbouring ranks."""
        if self.world_size % size:
            raise TensorError(
                f"{self.world_size} workers make no groups of {size}. Give a tensor_parallel that divides them."
            )
        groups = self.world_size // size
        return WorkerRank(self.rank // size, groups, min(self.machines, groups))


def among(hosts: Sequence[str], index: int) -> WorkerRank:
    """Ranks worker number `index`, so that those on one of the `hosts` are consecutive."""
    machines = list(dict.fromkeys(hosts))
    order = sorted(range(len(hosts)), key=lambda each: machines.index(hosts[each]))
    return WorkerRank(order.index(index), len(hosts), len(machines))


def find(rank: int | None, world_size: int | None, lanes: int | None) -> WorkerRank:
    """Takes what is not given from torch.distributed, or else from a launcher's variables."""
    group = process_group()
    launched = _variable("WORLD_SIZE") if group is None else group.get_world_size()
    size = (launched or 1) if world_size is None else at_least("world_size", world_size, 1)
    if rank is None and size == launched:
        rank = _launched_rank() if group is None else group.get_rank()
    rank = 0 if rank is None and size == 1 else rank
    if rank is None and size == launched and _variable("NODE_RANK") is not None:
        rank = -1
    elif rank is None or at_least("rank", rank, 0) >= size:
        raise TensorError(
            f"The rank is {rank}, of {size} workers. Give rank and world_size, counting ranks from 0."
        )
    return WorkerRank(int(rank), size, min(size, _machines(launched or size, lanes)))


def _launched_rank() -> int | None:
    """Reads RANK, or computes it from LOCAL_RANK and NODE_RANK, as Lightning's launcher needs."""
    rank, local, node = map(_variable, ("RANK", "LOCAL_RANK", "NODE_RANK"))
    if rank is not None or local is None or node is None:
        return rank
    each = _variable("LOCAL_WORLD_SIZE")
    return local if node == 0 else None if each is None else node * each + local


def _machines(world_size: int, lanes: int | None) -> int:
    """Counts the machines. That decides the order, so every rank must come to the same number."""
    for name in ("GROUP_WORLD_SIZE", "CROSS_SIZE", "SLURM_STEP_NUM_NODES"):
        if count := _variable(name):
            return count
    local = _variable("LOCAL_WORLD_SIZE") or world_size
    if world_size % local and lanes is None:
        raise TensorError(
            f"This machine has {local} of {world_size} workers, so the machines differ, and their "
            "number is unknown. Give it to every rank as lanes."
        )
    return max(1, world_size // local)


def gpu() -> int | None:
    """Returns the GPU of a rank that a launcher has started."""
    cuda = sys.modules["torch"].cuda
    local, group = _variable("LOCAL_RANK"), process_group()
    if not cuda.is_available():
        return None
    if local is not None:
        # A launcher that shows each rank only its own GPU leaves it as number 0.
        return local if cuda.device_count() > 1 else 0
    return cuda.current_device() if group is not None and "nccl" in group.get_backend() else None


def on_this_machine() -> int | None:
    """Returns how many ranks a launcher has started here."""
    names = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "LOCAL_SIZE")
    return next(filter(None, map(_variable, names)), None)


def require_sharded(state: _states.State, replicas: int) -> None:
    """Refuses a loader that would give all `replicas` of a model the same rows. Every rank calls it."""
    is_whole_spool = (
        state["version"] != _states.DATASET_VERSION and state["options"].get("workers") == "1"
    )
    if replicas < 2 or not is_whole_spool or (group := process_group()) is None:
        return
    fingerprints = [None] * group.get_world_size()
    group.all_gather_object(fingerprints, state["data"])
    if len(set(fingerprints)) == 1:
        raise TensorError(
            f"Each of the {replicas} ranks has spooled the same rows, and would train on all of them. "
            "Write st.snapshot(df, path) once and load st.open(path), which gives each rank its share."
        )


def process_group() -> Any:
    group = sys.modules.get("torch.distributed")
    return group if group is not None and group.is_available() and group.is_initialized() else None


def _variable(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.removeprefix("-").isdecimal():
        raise TensorError(f'The variable {name} is "{text}". Set it to a whole number.')
    # Some launchers set -1 for no rank.
    return int(text) if text and int(text) >= 0 else None
