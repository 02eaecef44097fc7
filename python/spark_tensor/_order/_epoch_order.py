"""The order of an epoch of a dataset, and each rank's part in it.

Java's EpochOrder and StepSchedule are the same, and stored states replay it, so it must never
change. The blocks are permuted, their rows are given to windows, and the rows of each window are
permuted. A *position* counts rows over the windows, laid end to end. That sequence is cut into
*lanes* of equal rows, usually one for each machine.
"""

import bisect
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from spark_tensor._order import _shuffle, _window_layout
from spark_tensor._order._window_layout import cut
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

Ending: TypeAlias = Literal["shrink", "drop_short", "drop", "fill"]
# Small blocks count as larger, since each one in a window is a mapping.
_MOST_BLOCKS = 4096


class OrderSettings(NamedTuple):
    """The settings that decide the order. With no shuffle, a window is only the read-ahead."""

    shuffled: bool
    seed: int
    lanes: int
    window_bytes: int
    span: int = 1
    """How many blocks a window takes stripes from. With 1, it takes whole blocks."""
    restarts: bool = False
    """Whether the sources of a recipe start anew in each epoch."""


def lane_of(rows: int, lanes: int, lane: int) -> range:
    return range(cut(rows, lanes, lane), cut(rows, lanes, lane + 1))


def _weights(sizes: Array, window_bytes: int) -> Array:
    return np.maximum(sizes, min(window_bytes // _MOST_BLOCKS, 1 << 40))


def most_windows(sizes: Array, settings: OrderSettings) -> int:
    """Returns a number of windows that no epoch of one lane exceeds."""
    windows = _window_layout.window_count(
        _weights(sizes, settings.window_bytes), settings.window_bytes
    )
    return min(windows, len(sizes)) if settings.span == 1 else windows


def cache_needed(rows: Array, sizes: Array, footprints: Array, settings: OrderSettings) -> int:
    """Returns about the footprint of the blocks that a lane's present and next window read."""
    window, largest, total = settings.window_bytes, int(footprints.max()), int(footprints.sum())
    if settings.span == 1:
        return 2 * (window * total // int(sizes.sum()) + largest)
    windows = _window_layout.window_count(_weights(sizes, window), window)
    return (
        total * (_window_layout.spread(rows, windows, settings.span) + 1) // windows + 2 * largest
    )


class EpochOrder:
    """A *slot* is a place among the permuted blocks. `blocks` and `rows` have an entry for each.

    `edges` has the first position of each window, and then the number of rows.
    """

    def __init__(self, rows: Array, sizes: Array, settings: OrderSettings, epoch: int) -> None:
        self._settings, self._epoch, self.is_shuffled = settings, epoch, settings.shuffled
        self.blocks = np.arange(len(rows))
        if settings.shuffled:
            self.blocks = _shuffle.Permutation(len(rows), self._seed(_shuffle.BLOCKS))(self.blocks)
        self.rows, window = rows[self.blocks], settings.window_bytes
        weights = _weights(sizes[self.blocks], window)
        layout: _window_layout.WholeBlocks | _window_layout.StripedBlocks
        if settings.span == 1 or not len(rows):
            layout = _window_layout.WholeBlocks(self.rows, weights, settings.lanes, window)
        elif _window_layout.window_count(weights, window) == 1:
            # All stripes would be in that window, in their order.
            layout = _window_layout.WholeBlocks(self.rows, weights, 1, window)
        else:
            seed = self._seed(_shuffle.STRIPES)
            layout = _window_layout.StripedBlocks(self.rows, weights, window, settings.span, seed)
        self.edges, self.stripes = layout.edges, layout.stripes
        self.bytes = int(sizes.sum())
        self.is_striped = isinstance(layout, _window_layout.StripedBlocks)

    def lane(self, lane: int) -> range:
        return lane_of(self.edges[-1], self._settings.lanes, lane)

    def window_at(self, position: int) -> int:
        return bisect.bisect_right(self.edges, position) - 1

    def permutation(self, window: int) -> _shuffle.Permutation | None:
        """Returns the order of a window's rows, counted from its edge."""
        if not self._settings.shuffled:
            return None
        size = self.edges[window + 1] - self.edges[window]
        return _shuffle.Permutation(size, self._seed(_shuffle.WINDOW, window))

    def _seed(self, use: int, number: int = 0) -> int:
        return int(_shuffle.seeded_hash(self._settings.seed, use, self._epoch, number)[0])


class StepSchedule:
    """The steps that are left of an epoch. Each takes the next rows of the lanes, dealt round-robin."""

    def __init__(
        self, rows: int, consumed: int, lanes: int, world_size: int, batch_size: int, ending: Ending
    ) -> None:
        self._rows, self._lanes, self._world_size = rows, lanes, world_size
        self._shrinks = ending == "shrink"
        self.size = world_size * batch_size
        whole, rest = divmod(rows - consumed, self.size)
        self.count = whole + (rest >= {"drop_short": self.size, "drop": world_size}.get(ending, 1))
        if self._shrinks and self.count * world_size > rows:
            raise TensorError(
                f"{world_size} workers cannot each take {self.count} steps from {rows} rows. "
                "Use fewer workers, larger batches, drop_uneven or fill_uneven."
            )
        # A resume with too few rows left for all workers takes the last consumed ones again.
        self._consumed = (
            min(consumed, rows - self.count * world_size) if self._shrinks else consumed
        )

    def before(self, step: int) -> int:
        """Returns the rows that all workers have consumed before a step."""
        plain = min(self._consumed + step * self.size, self._rows)
        # A last step with fewer rows than workers takes some from the one before.
        spared = (self.count - step) * self._world_size if self._shrinks else 0
        return min(plain, self._rows - spared)

    def runs(self, start: int, end: int, rank: int) -> dict[int, range]:
        """Returns a rank's stretch of a step's rows, taken lane by lane, as positions by lane."""
        lanes = self._lanes
        skip, stop = (cut(end - start, self._world_size, each) for each in (rank, rank + 1))
        if lanes == 1:
            return {0: range(start + skip, start + stop)} if skip < stop else {}

        def below(lane: int) -> int:
            return cut(end, lanes, lane) - cut(start, lanes, lane)

        runs = {}
        while skip < stop:
            lane = bisect.bisect_right(range(lanes), skip, key=below) - 1
            first = cut(self._rows, lanes, lane) - (lane - start) // lanes + skip - below(lane)
            taken = min(stop, below(lane + 1)) - skip
            runs[lane] = range(first, first + taken)
            skip += taken
        return runs
