"""Which rows each batch of a pass has: chosen here from a spool, or by the JVM from a stream."""

import contextlib
import functools
import itertools
import json
import socket
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._dataset import _batching, _blocks, _order
from spark_tensor._dataset._batching import Rows
from spark_tensor._dataset._blocks import Block
from spark_tensor._dataset._gather import Blocks, Picked
from spark_tensor._load import _wire
from spark_tensor._load._options import Plan
from spark_tensor._tensor._arrays import Array

# A call of NumPy, or a copy to a GPU, costs more than a small batch's bytes do.
GROUP_BYTES = 8 << 20
_MOST_BATCHES = 256
_PIECE = 1 << 15


class Step(NamedTuple):
    """One batch. `number` counts from 1, and `data` is the fingerprint in the state after it."""

    rows: Rows
    real: int
    number: int
    data: str


class Job(NamedTuple):
    """Batches that are gathered together. `find` gives the blocks' row for each of the steps'."""

    blocks: Blocks
    steps: list[Step]
    find: Callable[[Array], Array] = np.asarray

    def pick(self) -> Picked:
        return self.blocks.pick(self.find(_batching.joined([step.rows for step in self.steps])))

    def singly(self) -> Iterator["Job"]:
        return (self._replace(steps=[step]) for step in self.steps)


class Feed:
    """One pass. `start` is the state before it."""

    start: dict[str, Any]
    jobs: Iterator[Job]
    job_bytes: float = GROUP_BYTES

    def interrupt(self) -> None:
        """Ends a wait for the next job."""

    def close(self) -> None:
        """Is called when nothing reads the jobs any more."""
        self.jobs = iter(())


class Spool:
    """A worker's blocks, mapped, with what the JVM has said of them."""

    def __init__(self, facts: dict[str, Any]) -> None:
        self.facts = facts
        # All are mapped first, so that they are neighbours in memory, which a gather is faster for.
        files = [pa.memory_map(path) for path in facts["blocks"]]
        self.blocks = Blocks([Block(file) for file in files], facts["largest_row"])
        self.order: Array | None = None
        """The row for each position of the canonical order, unless those are equal."""
        if facts["order"] and facts["rows"]:
            self.order = np.asarray(np.memmap(facts["order"], "<i8", "r", shape=facts["rows"]))


class SpoolFeed(Feed):
    def __init__(
        self, spool: Spool, plan: Plan, epoch: int, dropped: Callable[[int], None]
    ) -> None:
        self._spool, self._plan, self._dropped = spool, plan, dropped
        self._rows: int = spool.facts["rows"]
        self._seed = int(_order.mix(plan.seed, _order.SHUFFLE, epoch, spool.facts["rank"])[0])
        self._buffer = plan.options.get("shuffle_buffer_bytes")
        shuffles = "shuffle_seed" in plan.options and self._buffer is None
        self._permutation = _order.Permutation(self._rows, self._seed) if shuffles else None
        self._last_piece = (-1, np.empty(0, np.int64))
        resumed = json.loads(spool.facts["state"])
        self.start = resumed if epoch <= resumed["epoch"] else resumed | {"epoch": epoch, "step": 0}
        self.jobs = iter(()) if epoch < resumed["epoch"] else self._jobs()
        if plan.budget is None:
            self.job_bytes = max(GROUP_BYTES, plan.batch_size * spool.blocks.row_bytes)

    def _find(self, positions: Array) -> Array:
        rows = positions if self._permutation is None else self._permutation(positions)
        return rows if self._spool.order is None else self._spool.order.take(rows, mode="clip")

    def _find_near(self, positions: Array) -> Array:
        """Few positions take as many calls of NumPy as many do, so it finds their neighbours too."""
        start = int(positions.min()) // _PIECE * _PIECE
        if positions.max() >= start + _PIECE:
            return self._find(positions)
        known, rows = self._last_piece
        if known != start:
            rows = self._piece(start)
            self._last_piece = start, rows
        return rows.take(positions - start)

    def _piece(self, start: int) -> Array:
        return self._find(np.arange(start, min(start + _PIECE, self._rows)))

    def _jobs(self) -> Iterator[Job]:
        plan, blocks = self._plan, self._spool.blocks
        if self._buffer is None and plan.budget is None:
            batches = _batching.in_ranges(self._rows, plan.batch_size, plan.drops_last)
            job = functools.partial(Job, blocks, find=self._find_near)
        else:
            batches, job = self._reordered(), functools.partial(Job, blocks)
        most_rows = GROUP_BYTES / max(1, blocks.row_bytes)
        group: list[Step] = []
        # The first groups are small, so that the first batch is soon there.
        rows, most = 0, 1
        for step in itertools.islice(self._steps(batches), self.start["step"], None):
            group.append(step)
            rows += len(step.rows)
            if len(group) == most or rows + len(step.rows) > most_rows:
                yield job(group)
                group, rows, most = [], 0, min(2 * most, _MOST_BATCHES)
        if group:
            yield job(group)

    def _steps(self, batches: Iterator[Rows]) -> Iterator[Step]:
        plan, facts = self._plan, self._spool.facts
        size = plan.batch_size if plan.budget is None else None
        steps = _batching.evened(
            batches, facts["batches"], self._rows, facts["steps"], plan.evening, size
        )
        left, data = self._rows, self.start["data"]
        for number, (rows, real) in enumerate(steps, 1):
            left -= real
            yield Step(rows, real, number, data)
        self._dropped(left)

    def _reordered(self) -> Iterator[Rows]:
        plan, budget = self._plan, self._plan.budget
        pieces: Iterator[Array] = map(self._piece, range(0, self._rows, _PIECE))
        if self._buffer is not None:
            sized = ((rows, self._marks(_blocks.SIZE, rows)) for rows in pieces)
            pieces = _order.through_buffer(sized, self._buffer, self._seed)
        if budget is None:
            alike = ((rows, np.zeros(len(rows), np.int8)) for rows in pieces)
            return _batching.in_buckets(alike, lambda _: plan.batch_size, plan.drops_last)
        return _batching.in_buckets(
            ((rows, budget.buckets(self._marks(_blocks.ELEMENTS, rows))) for rows in pieces),
            lambda longest: min(plan.batch_size, budget.elements // longest),
            plan.drops_last,
        )

    def _marks(self, name: str, rows: Array) -> Array:
        return self._spool.blocks.pick(rows).dense(name)


class StreamFeed(Feed):
    """Each message is a block that holds whole batches."""

    def __init__(self, server: _wire.Server, epoch: int) -> None:
        self._socket = server.request("stream", epoch=epoch)
        try:
            self.start = json.loads(_wire.receive(self._socket).header["state"])
        except BaseException:
            self._socket.close()
            raise
        self.jobs = self._jobs()

    def _jobs(self) -> Iterator[Job]:
        while (message := _wire.receive(self._socket)).buffers:
            steps, start = [], 0
            for rows, *rest in message.header["batches"]:
                steps.append(Step(range(start, start + rows), *rest))
                start += rows
            yield Job(Blocks([Block(pa.py_buffer(message.buffers[0]))]), steps)

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
