"""Which rows a recipe takes. Java's classes are the same, and stored states replay both."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spark_tensor._order import _epoch_order, _shuffle
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._ragged import offsets_of

# What the largest weight becomes. Each number up to 16 divides it.
_WHOLE = 720720


class SourceRun(NamedTuple):
    """Neighbouring positions in one lane of one pass over a source.

    A source's rows are counted over all its passes. `first` is that count for the first of these,
    and each next one is `lanes` further.
    """

    source: int
    lap: int
    lane: int
    positions: range
    first: int


class SourceInterleaver:
    """Deals an endless sequence of turns out to sources, as evenly as their weights allow."""

    def __init__(self, weights: Sequence[float] | None, rows: Sequence[int]) -> None:
        """With no weights, the sources count by their rows, exactly."""
        self.weights = list(rows)
        if weights is not None:
            self.weights = [max(1, math.floor(w / max(weights) * _WHOLE + 0.5)) for w in weights]
        self._sums, self._rows = [0, *itertools.accumulate(self.weights)], rows

    def counts(self, turns: int) -> list[int]:
        """Returns how many of the first turns each source has."""
        return self._dealt(turns, 0, len(self.weights))

    def _dealt(self, turns: int, low: int, high: int) -> list[int]:
        if high - low == 1:
            return [turns]
        middle, sums = (low + high) // 2, self._sums
        part, whole = sums[middle] - sums[low], sums[high] - sums[low]
        left = (2 * turns * part + whole) // (2 * whole)
        return self._dealt(left, low, middle) + self._dealt(turns - left, middle, high)

    def turns_until(self, quantifier: Callable[[Iterable[bool]], bool], lanes: int = 1) -> int:
        """Returns after how many turns `any` source has given all its rows, or `all` have."""

        def is_over(turns: int) -> bool:
            given = zip(self.counts(turns), self._rows, strict=True)
            return quantifier(count * lanes >= rows for count, rows in given)

        return bisect.bisect_left(range(1 << 62), True, key=is_over)

    def runs(self, first: int, count: int, lanes: int) -> Iterator[SourceRun]:
        """Maps the mix's rows `first`, `first + lanes` and so on to `count` rows of the sources."""
        turn, rest = divmod(first, lanes)
        bounds = zip(self.counts(turn), self.counts(turn + count), self._rows, strict=True)
        for source, (start, end, rows) in enumerate(bounds):
            while start < end:
                lap, dealt = divmod(start * lanes + rest, rows)
                offset, lane = divmod(dealt, lanes)
                positions = _epoch_order.lane_of(rows, lanes, lane)[offset : offset + end - start]
                yield SourceRun(source, lap, lane, positions, start * lanes + rest)
                start += len(positions)


class WeightedSampler:
    """One pass by weight. The weights lie end to end, and one point is drawn in each equal part.

    The pass reads *shares*: runs of points in one block. With `split`, a block that has several
    times the mean of points has as many shares, so that its rows come throughout the pass.
    """

    def __init__(self, sums: Array, count: int, seed: int, lap: int, split: bool) -> None:
        """`sums` has the weight of each block."""
        self._seed, self._lap = seed, lap
        ends = np.concatenate([[0], sums.cumsum()])
        self._edges = ends / ends[-1] * count
        parts = self._edges.astype(np.int64)
        firsts = parts + (self._jitter(parts) < self._edges - parts)
        points = np.diff(firsts)
        shares = np.maximum(points > 0, points // -(-count // len(sums)) * split)
        self.blocks = np.arange(len(sums)).repeat(shares)
        """The block of each share."""
        numbers = np.arange(len(self.blocks)) - offsets_of(shares)[self.blocks]
        within = points[self.blocks] * numbers // shares[self.blocks]
        self._firsts = np.append(firsts[self.blocks] + within, firsts[-1])
        self.counts = np.diff(self._firsts)
        """The points in each share."""

    def rows(self, share: int, weights: Array) -> Array:
        """Returns the row that each of a share's points falls on, given its block's weights."""
        parts, ends = np.arange(*self._firsts[share : share + 2]), weights.cumsum()
        low, high = self._edges[self.blocks[share] :][:2]
        points = (parts + self._jitter(parts) - low) / (high - low) * ends[-1]
        rows: Array = np.minimum(ends.searchsorted(points, "right"), ends.searchsorted(ends[-1]))
        return rows

    def _jitter(self, parts: Array) -> Array:
        bits = _shuffle.seeded_hash(self._seed, _shuffle.DRAW, self._lap, parts)
        return (bits >> np.uint64(11)).astype(np.float64) * 2.0**-53
