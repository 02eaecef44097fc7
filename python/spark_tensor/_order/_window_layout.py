"""Which rows each window of an epoch has.

In both layouts, `edges` has the first position of each window, and then the number of rows.
Java's WindowLayout is the same, and stored states replay it, so it must never change.
"""

from typing import NamedTuple

import numpy as np

from spark_tensor._order import _shuffle
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._ragged import offsets_of

# A window is made of about so many stripes. More would mix little better, and would take more
# memory, since the system maps some pages around each.
_STRIPES = 1024


class Stripes(NamedTuple):
    """Runs of neighbouring rows: each one's slot among the permuted blocks, first row and length."""

    slots: Array
    firsts: Array
    lengths: Array


def cut(total: int, parts: int, part: int) -> int:
    """Returns where one of some equal parts starts. The first parts have the remainder."""
    return total // parts * part + min(part, total % parts)


class WholeBlocks:
    """Lays the blocks end to end, and cuts each lane into windows of neighbouring blocks."""

    def __init__(self, rows: Array, weights: Array, lanes: int, window_bytes: int) -> None:
        self._starts, ends = offsets_of(rows), offsets_of(weights)
        total = int(self._starts[-1])
        self.edges: list[int] = []
        for lane in range(min(lanes, total)):
            start = cut(total, lanes, lane)
            slots = self._slots(start, cut(total, lanes, lane + 1))
            # Windows of one size, so that a lane does not end with a small one.
            weight = int(ends[slots.stop] - ends[slots.start])
            size = -(-weight // -(-weight // window_bytes))
            numbers = (ends[slots.start : slots.stop] - ends[slots.start]) // size
            later = np.flatnonzero(np.diff(numbers)) + slots.start + 1
            self.edges += [start, *self._starts[later].tolist()]
        self.edges.append(total)

    def _slots(self, start: int, end: int) -> range:
        first, last = np.searchsorted(self._starts, [start, end - 1], "right").tolist()
        return range(first - 1, last)

    def stripes(self, window: int) -> Stripes:
        start, end = self.edges[window : window + 2]
        slots = self._slots(start, end)
        bounds = self._starts[slots.start : slots.stop + 1]
        inside = bounds.clip(start, end)
        return Stripes(np.arange(slots.start, slots.stop), (inside - bounds)[:-1], np.diff(inside))


def window_count(weights: Array, window_bytes: int) -> int:
    """Returns the windows of a striped epoch. On average, one is an eighth of a block or more."""
    return min(8 * len(weights), -(-int(weights.sum()) // window_bytes))


def spread(rows: Array, windows: int, span: int) -> int:
    """Returns over how many windows each block is spread, so that each window sees `span` blocks.

    Those are blocks of the size that the median row lies in, but at most eight times the mean.
    """
    ordered = np.sort(rows)
    ends = ordered.cumsum()
    total = int(ends[-1])
    typical = min(int(ordered[ends.searchsorted(-(-total // 2))]), 8 * total // len(rows))
    return min(windows, -(-span * typical * windows // total))


class StripedBlocks:
    """Gives each window stripes from a span of blocks, which moves on by a window's worth at a time.

    A block gives an equal part of its rows to its home window and to those just before it. The
    first blocks also give to the last windows, so that every window has a whole span. A block is
    cut into sections, and each section into one stripe for each part. The windows do not depend on
    the lanes, so two lanes may share one.
    """

    def __init__(
        self, rows: Array, weights: Array, window_bytes: int, span: int, seed: int
    ) -> None:
        self._rows, self._seed = rows, seed
        self._windows = window_count(weights, window_bytes)
        self._parts = spread(rows, self._windows, span)
        size = -(-int(weights.sum()) // self._windows)
        self._homes = offsets_of(weights)[:-1] // size
        self._stripe_rows = np.maximum(1, rows // -(-weights // max(1, size // _STRIPES)))
        self._sections = rows // (self._stripe_rows * self._parts)
        slots, counts = np.arange(len(rows)), np.zeros(self._windows, np.int64)
        self._turns = self._turn(slots, 0)
        for part in range(self._parts):
            lengths = self._sections * self._stripe_rows + self._tails(slots, part)[1]
            given = np.bincount(self._homes, lengths, self._windows).astype(np.int64)
            counts += np.roll(given, -part)
        self._numbers = np.flatnonzero(counts)
        self.edges: list[int] = offsets_of(counts[self._numbers]).tolist()

    def stripes(self, window: int) -> Stripes:
        """Returns them in the order of the slots and rows."""
        parts = (self._homes - self._numbers[window]) % self._windows
        slots = np.flatnonzero(parts < self._parts)
        counts = self._sections[slots]
        owners = slots.repeat(counts)
        sections = np.arange(len(owners)) - offsets_of(counts)[:-1].repeat(counts)
        chosen = (parts[owners] + self._turn(owners, sections + 1)) % self._parts
        lengths = self._stripe_rows[owners]
        whole = owners, (sections * self._parts + chosen) * lengths, lengths
        tails = slots, *self._tails(slots, parts[slots])
        found = Stripes(*map(np.concatenate, zip(whole, tails, strict=True)))
        ordered = found.slots.argsort(kind="stable")
        return Stripes(*(each[ordered[found.lengths[ordered] > 0]] for each in found))

    def _turn(self, slots: Array, section: Array | int) -> Array:
        """Returns which of a section's stripes goes to the first part. Section 0 is the tail."""
        bits = _shuffle.seeded_hash(self._seed, (slots << 32) + section)
        return (bits >> np.uint64(1)).view(np.int64) % self._parts

    def _tails(self, slots: Array, parts: Array | int) -> tuple[Array, Array]:
        """Returns where a part's share of the rows after the whole sections starts, and its length."""
        start = self._sections[slots] * self._stripe_rows[slots] * self._parts
        rest, chosen = self._rows[slots] - start, (parts + self._turns[slots]) % self._parts
        first = rest * chosen // self._parts
        return start + first, rest * (chosen + 1) // self._parts - first
