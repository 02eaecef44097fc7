"""Each rank's batch in each step of a `BudgetPlan`.

The plan's batches are cut into lanes of equal count, and dealt from those round-robin. A *turn* is a
place in that deal. A step takes a turn for each rank, and a state counts the rows of the turns laid
end to end. Java's BudgetSchedule is the same, and stored states replay it, so it must never change.
"""

import bisect
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spark_tensor._order._batching import UnevenSteps
from spark_tensor._order._budget_plan import BudgetPlan, apportioned
from spark_tensor._order._window_layout import cut
from spark_tensor._tensor._errors import TensorError


class Part(NamedTuple):
    """A batch, or a part of one. `rows` are places among its pool's rows, sorted by bucket."""

    lane: int
    pool: int
    rows: range


class Step(NamedTuple):
    part: Part
    is_filler: bool
    is_whole: bool
    """Whether every rank has a batch of its own, and so stays in its usual lanes."""
    consumed: int
    """The rows of all ranks, up to the end of this step."""


class BudgetSchedule:
    """The steps that are left of an epoch. With drop_last, `uneven` must be "drop"."""

    def __init__(
        self, plan: BudgetPlan, consumed: int, lanes: int, world_size: int, uneven: UnevenSteps
    ) -> None:
        self._plan, self._lanes, self._world_size = plan, lanes, world_size
        self._shrinks, self._start = uneven == "shrink", min(consumed, plan.rows)
        self.consumed = consumed
        self._batches = functools.lru_cache(2 * lanes + 2)(plan.batches)
        self._turn = self._turn_at(self._start)
        whole, rest = divmod(plan.count - self._turn, world_size)
        self.count: int = whole + (rest > 0 and uneven != "drop")
        if self._shrinks and self.count * world_size > plan.rows:
            raise TensorError(
                f"{world_size} workers cannot each take {self.count} steps from {plan.rows} rows. "
                "Use fewer workers, larger batches, drop_uneven or fill_uneven."
            )

    def steps(self, rank: int) -> Iterator[Step]:
        turn, start = self._turn, self._spared(self._start, 0)
        plain = self._rows_before(turn)
        for step in range(1, self.count + 1):
            stop = min(turn + self._world_size, self._plan.count)
            is_whole, plain = start == plain, self._rows_before(stop)
            end = self._spared(plain, step)
            if is_whole and end == plain and stop - turn == self._world_size:
                yield Step(self._part(self._own_turn(turn, rank)), False, True, end)
            else:
                parts = self._parts(start, end)
                parts = self._one_for_each(parts) if self._shrinks else parts
                # A rank that is left with no batch takes its filler from the first.
                yield Step(parts[rank if rank < len(parts) else 0], rank >= len(parts), False, end)
            turn, start = stop, end

    def _spared(self, rows: int, step: int) -> int:
        """Leaves a row for each rank in each later step. A resume may so take some rows again."""
        spared = (self.count - step) * self._world_size if self._shrinks else 0
        return min(rows, self._plan.rows - spared)

    def _own_turn(self, first: int, rank: int) -> int:
        """The ranks take a step's turns lane by lane."""
        lanes, stop = self._lanes, first + self._world_size

        def below(lane: int) -> int:
            return cut(stop, lanes, lane) - cut(first, lanes, lane)

        lane = bisect.bisect_right(range(lanes), rank, key=below) - 1
        return first + (lane - first) % lanes + (rank - below(lane)) * lanes

    def _parts(self, start: int, end: int) -> list[Part]:
        """Returns the batches between two counts of rows, cut to those, lane by lane."""
        turn, parts = self._turn_at(start), []
        at = self._rows_before(turn)
        while at < end:
            part = self._part(turn)
            parts.append(part._replace(rows=part.rows[max(0, start - at) : end - at]))
            turn, at = turn + 1, at + len(part.rows)
        return sorted(parts, key=lambda each: each.lane)

    def _one_for_each(self, parts: list[Part]) -> list[Part]:
        spare = np.array([len(part.rows) - 1 for part in parts])
        counts = (1 + apportioned(self._world_size - len(parts), spare)).tolist()
        return [
            Part(lane, pool, rows[cut(len(rows), count, i) : cut(len(rows), count, i + 1)])
            for (lane, pool, rows), count in zip(parts, counts, strict=True)
            for i in range(count)
        ]

    def _part(self, turn: int) -> Part:
        offset, lane = divmod(turn, self._lanes)
        pool, number = self._place(cut(self._plan.count, self._lanes, lane) + offset)
        firsts, starts = self._batches(pool)
        size = starts[number + 1] - starts[number]
        return Part(lane, pool, range(firsts[number], firsts[number] + size))

    def _place(self, batch: int) -> tuple[int, int]:
        pool = bisect.bisect_right(self._plan.first_batches, batch) - 1
        return pool, batch - self._plan.first_batches[pool]

    def _turn_at(self, rows: int) -> int:
        """Returns the turn that has the row after so many."""
        if rows in (0, self._plan.rows):
            return self._plan.count if rows else 0
        return bisect.bisect_right(range(self._plan.count), rows, key=self._rows_before) - 1

    def _rows_before(self, turn: int) -> int:
        if turn in (0, self._plan.count):
            return self._plan.rows if turn else 0
        lanes = self._lanes
        return sum(
            self._start_of(first - (lane - turn) // lanes) - rows
            for lane, (first, rows) in enumerate(self._lane_starts)
        )

    @functools.cached_property
    def _lane_starts(self) -> list[tuple[int, int]]:
        """Each lane's first batch, and the plan's rows before that."""
        firsts = [cut(self._plan.count, self._lanes, lane) for lane in range(self._lanes)]
        return [(first, self._start_of(first)) for first in firsts]

    def _start_of(self, batch: int) -> int:
        if batch == self._plan.count:
            return self._plan.rows
        pool, number = self._place(batch)
        return self._batches(pool).starts[number]
