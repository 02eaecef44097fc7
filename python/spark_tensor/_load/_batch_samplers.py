"""Which rows each batch of an epoch has, and where they come from."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from spark_tensor._block import _blocks
from spark_tensor._block._gather import Blocks, RowSelection
from spark_tensor._load import _states
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._states import State
from spark_tensor._load._stats import StatsCounter
from spark_tensor._order import _batching, _shuffle
from spark_tensor._order._batching import Rows
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._ragged import Ragged

# A call of NumPy, or a copy to a GPU, costs more than a small batch's bytes do.
GROUP_BYTES = 16 << 20
_MOST_BATCHES = 512
# The first group has one batch, and each has up to so many times those of the one before.
_GROWTH = 32
_ANY_TIME = nullcontext()


class PlannedBatch(NamedTuple):
    """One step's rows, of which the first `real` are not filler.

    `number` (the step, from 1), `data` (the fingerprint) and `consumed` (the rows of all ranks)
    make up the resume state after it.
    """

    rows: Rows
    real: int
    number: int
    data: str
    consumed: int = 0


class GatherTask(NamedTuple):
    """Batches that are gathered together. `find` maps their positions to rows of `blocks`."""

    blocks: Blocks
    steps: list[PlannedBatch]
    find: Callable[[Array], Array] = np.asarray
    annotate: Callable[[RowSelection, Array], None] | None = None
    """Notes on the picked rows what their blocks do not hold: in a mix, their ids and sources."""
    shortcut: Callable[[Array], RowSelection | None] = lambda _: None
    """May pick the rows at some positions faster than `find` and `blocks` do."""

    def pick(self, turn: AbstractContextManager[object] = _ANY_TIME) -> RowSelection:
        """Finding rows takes many short NumPy calls, and threads that do so at once spend their time
        handing over the GIL. So they take a `turn`, while the others copy.
        """
        positions = _batching.joined([step.rows for step in self.steps])
        if (picked := self.shortcut(positions)) is not None:
            return picked
        with turn:
            rows = self.find(positions)
        picked = self.blocks.pick(rows)
        if self.annotate is not None:
            self.annotate(picked, positions)
        return picked

    def batch_by_batch(self) -> Iterator["GatherTask"]:
        return (self._replace(steps=[step]) for step in self.steps)


class BatchSampler:
    """Plans one epoch's batches. `start` is the resume state before the first."""

    start: State
    tasks: Iterator[GatherTask]
    task_bytes: float = GROUP_BYTES
    may_wait = True
    """Whether the next task may have to be waited for, so that another thread must ask for it."""
    is_checked = False
    """Whether the JVM has already counted these rows as read, and checked their batches' sizes."""

    def interrupt(self) -> None:
        """Ends a wait for the next task. Any thread may call it."""

    def close(self) -> None:
        """Frees the blocks, once nothing reads the tasks any more."""
        self.tasks = iter(())


class WorkerShard:
    """One rank's rows, over all epochs. A stream does not know its `rows` and `steps`."""

    route: str
    """How the rows arrive, for the statistics."""
    slow_reads = "cache or simplify the query, or use workers, which spool it"
    """The advice that the statistics give if reading is the bottleneck."""
    is_on_driver = False
    has_steady_steps = True
    """Whether all epochs have as many steps."""
    rows = 0

    def __init__(self, spec: LoaderSpec) -> None:
        self.spec = spec
        self.counts = StatsCounter()

    def first_tensor(self, name: str) -> Ragged | None:
        """Returns a row of a column that is not null, if the rows can be read out of turn."""
        return None

    def steps(self) -> int | None:
        return None

    def steps_in(self, epoch: int) -> int | None:
        return self.steps()

    def initial(self) -> State:
        """Returns the state that the options resume, or else that before the first epoch."""
        text = self.spec.options.get("resume")
        return self.fresh_state() if text is None else _states.parse(text)

    def fresh_state(self) -> State:
        raise NotImplementedError

    def start_of(self, state: State, epoch: int) -> State:
        """Returns the state before the first batch of an epoch, with the settings of `state`."""
        return _states.at(state, epoch)

    def before(self, resumed: State, epoch: int) -> State:
        """Returns the state before the first batch of `epoch` that is left after `resumed`."""
        return resumed if epoch <= resumed["epoch"] else self.start_of(resumed, epoch)

    def check(self, state: State) -> None:
        """Refuses a state that was made on other data, or with other options."""
        raise NotImplementedError

    def has_ended(self, state: State) -> bool:
        """Tells whether a state is after the last batch of its epoch."""
        return bool(0 < state["step"] == self.steps())

    def steps_left(self, state: State) -> int:
        """Returns the batches of a state's epoch that come after it."""
        return int((self.steps() or 0) - state["step"])

    def sampler(self, epoch: int, resumed: State) -> BatchSampler:
        """Starts an epoch, after any batches that `resumed` has counted."""
        raise NotImplementedError

    def totals(self) -> Counter[str]:
        """Returns the counts for the statistics, over all epochs so far."""
        return self.counts.totals()

    def end_pass(self) -> None:
        pass

    def close(self) -> None:
        pass


def grouped(steps: Iterator[PlannedBatch], most_rows: float) -> Iterator[list[PlannedBatch]]:
    """Groups batches to be gathered together. The first groups are small, for a quick start."""
    group: list[PlannedBatch] = []
    rows, most = 0, 1
    for step in steps:
        group.append(step)
        rows += len(step.rows)
        if len(group) == most or rows + len(step.rows) > most_rows:
            yield group
            group, rows, most = [], 0, min(_GROWTH * most, _MOST_BATCHES)
    if group:
        yield group


def groups(count: int, most_steps: float, is_warm: bool) -> Iterator[range]:
    """Does what `grouped` does for so many steps of one size, and gives their numbers from 0.

    A warm epoch starts quickly anyway, so its groups are as few and as equal as may be.
    """
    # A label beside each row should not cost a group one of its few batches.
    most = max(1, int(min(most_steps * 1.01, _MOST_BATCHES)))
    if is_warm and count:
        most = math.ceil(count / max(2, math.ceil(count / most)))
    start, size = 0, most if is_warm else 1
    while start < count:
        yield range(start, min(start + size, count))
        start, size = start + size, min(_GROWTH * size, most)


class Spool(NamedTuple):
    """One rank's rows in mapped blocks. They make `batches` batches, which are evened to `steps`."""

    blocks: Blocks
    order: Array | None
    """The stored row for each position of the unshuffled order; None if they are the same."""
    rows: int
    batches: int
    steps: int
    rank: int


class SpoolSampler(BatchSampler):
    """Plans an epoch of a spool, in the same order as Java does."""

    def __init__(self, shard: WorkerShard, spool: Spool, epoch: int, resumed: State) -> None:
        spec = shard.spec
        self._spool, self._spec, self._counts = spool, spec, shard.counts
        self._seed = int(_shuffle.seeded_hash(spec.seed, _shuffle.SHUFFLE, epoch, spool.rank)[0])
        self._buffer = spec.options.get("shuffle_buffer_bytes")
        shuffles = "shuffle_seed" in spec.options and self._buffer is None
        self._permutation = _shuffle.Permutation(spool.rows, self._seed) if shuffles else None
        self.start = shard.before(resumed, epoch)
        self.tasks = iter(()) if epoch < resumed["epoch"] else self._tasks()
        if spec.budget is None:
            self.task_bytes = max(GROUP_BYTES, spec.batch_size * spool.blocks.row_bytes)

    def _find(self, positions: Array) -> Array:
        rows = positions if self._permutation is None else self._permutation(positions)
        return rows if self._spool.order is None else self._spool.order.take(rows, mode="clip")

    def _tasks(self) -> Iterator[GatherTask]:
        spec, blocks, rows = self._spec, self._spool.blocks, self._spool.rows
        if self._buffer is None and spec.budget is None:
            batches = _batching.in_ranges(rows, spec.batch_size, spec.drops_last)
            task = functools.partial(
                GatherTask, blocks, find=_shuffle.CachedLookup(self._find, rows)
            )
        else:
            batches, task = self._reordered(), functools.partial(GatherTask, blocks)
        steps = itertools.islice(self._steps(batches), self.start["step"], None)
        yield from map(task, grouped(steps, GROUP_BYTES / max(1, blocks.row_bytes)))

    def _steps(self, batches: Iterator[Rows]) -> Iterator[PlannedBatch]:
        spec, spool = self._spec, self._spool
        size = spec.batch_size if spec.budget is None else None
        steps = _batching.in_equal_steps(
            batches, spool.batches, spool.rows, spool.steps, spec.uneven, size
        )
        left, data = spool.rows, self.start["data"]
        for number, (rows, real) in enumerate(steps, 1):
            left -= real
            yield PlannedBatch(rows, real, number, data)
        self._counts.add("dropped rows", left)

    def _reordered(self) -> Iterator[Rows]:
        spec, budget, count = self._spec, self._spec.budget, self._spool.rows
        pieces: Iterator[Array] = (
            self._find(np.arange(start, min(start + _shuffle.PIECE, count)))
            for start in range(0, count, _shuffle.PIECE)
        )
        if self._buffer is not None:
            sized = ((rows, self._metadata(_blocks.SIZE, rows)) for rows in pieces)
            pieces = _shuffle.through_buffer(sized, self._buffer, self._seed)
        if budget is None:
            alike = ((rows, np.zeros(len(rows), np.int8)) for rows in pieces)
            return _batching.in_buckets(alike, lambda _: spec.batch_size, spec.drops_last)
        return _batching.in_buckets(
            ((rows, budget.buckets(self._metadata(_blocks.ELEMENTS, rows))) for rows in pieces),
            lambda longest: min(spec.batch_size, budget.elements // longest),
            spec.drops_last,
        )

    def _metadata(self, name: str, rows: Array) -> Array:
        return self._spool.blocks.pick(rows).dense(name)
