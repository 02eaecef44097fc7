"""The batches of a dataset's epoch under an element budget, whatever the number of ranks.

An epoch's positions are cut into *pools*. A batch has rows of one bucket in one pool, so a row never
waits for a later window. The plan needs only how many rows each pool has in each bucket. Java's
BudgetPlan is the same, and stored states replay it, so it must never change.
"""

from typing import NamedTuple

import numpy as np

from spark_tensor._order import _shuffle
from spark_tensor._order._epoch_order import OrderSettings
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._ragged import offsets_of


class PoolBatches(NamedTuple):
    """The batches of one pool, in their order."""

    firsts: list[int]
    """Where each starts among the pool's rows, once those are sorted by bucket."""
    starts: list[int]
    """The rows in all batches of the epoch before each, and then after the last."""


def apportioned(total: int, room: Array) -> Array:
    """Shares out `total` in proportion to `room`, which has at least that much in all."""
    if not total:
        return np.zeros_like(room)
    ends = offsets_of(room.ravel()).astype(object)
    return np.asarray(np.diff(ends * total // ends[-1]), np.int64).reshape(room.shape)


def _steady_count(rows: Array, sizes: Array, pools: int, drop_last: bool) -> int:
    """Returns a count of batches that fits every way to spread the buckets' rows over the pools."""
    spread = np.minimum(rows, pools)
    if drop_last:
        return int(np.maximum(0, -((spread * (sizes - 1) - rows) // sizes)).sum())
    return int((spread + (rows - spread) // sizes).sum())


class BudgetPlan:
    """Numbers the batches pool by pool. `count` is how many there are, and `rows` what they hold."""

    def __init__(
        self,
        rows: Array,
        sizes: Array,
        drop_last: bool,
        most_pools: int | None,
        settings: OrderSettings,
        epoch: int,
    ) -> None:
        """`rows` is [pools, buckets], and `sizes` has the rows of a full batch of each bucket.

        With `most_pools`, the count is the same for any spread of these rows over up to so many
        pools. To reach it, some batches are made smaller or, with `drop_last`, left out.
        """
        self._rows, self._sizes, self._drop_last = rows, sizes, drop_last
        self._settings, self._epoch = settings, epoch
        self._counts = rows // sizes if drop_last else -(-rows // sizes)
        totals = rows.sum(0)
        self.ideal = _steady_count(totals, sizes, 1, drop_last)
        """The count if all rows were in one pool."""
        if most_pools is not None:
            more = _steady_count(totals, sizes, most_pools, drop_last) - int(self._counts.sum())
            if drop_last:
                self._counts -= apportioned(-more, self._counts)
            else:
                self._counts += apportioned(more, rows - self._counts)
        self.first_batches: list[int] = offsets_of(self._counts.sum(1)).tolist()
        """The number of each pool's first batch, and then the count."""
        self._first_rows = offsets_of((self._counts * sizes if drop_last else rows).sum(1))
        self.count, self.rows = self.first_batches[-1], int(self._first_rows[-1])

    def batches(self, pool: int) -> PoolBatches:
        """Orders a pool's batches so that its buckets run out together."""
        counts = self._counts[pool]
        buckets = np.arange(len(counts)).repeat(counts)
        numbers = np.arange(len(buckets)) - offsets_of(counts)[buckets]
        rows, sizes, counts = self._rows[pool, buckets], self._sizes[buckets], counts[buckets]
        # For each batch that a bucket has more than it needs, one full batch is given up.
        full = counts if self._drop_last else np.maximum(0, 2 * -(-rows // sizes) - counts - 1)
        each, rest = np.divmod(rows - full * sizes, np.maximum(1, counts - full))

        def start(number: Array) -> Array:
            later = np.maximum(0, number - full)
            return np.asarray((number - later) * sizes + later * each + np.minimum(later, rest))

        firsts, ends = start(numbers), start(numbers + 1)
        early = self._jitter(pool, len(buckets)) * (ends - firsts)
        order = ((ends - early) / rows).argsort(kind="stable")
        return PoolBatches(
            (offsets_of(self._rows[pool])[buckets] + firsts)[order].tolist(),
            (offsets_of((ends - firsts)[order]) + self._first_rows[pool]).tolist(),
        )

    def _jitter(self, pool: int, count: int) -> Array:
        if not self._settings.shuffled:
            return np.zeros(count)
        seed, numbers = self._settings.seed, np.arange(count)
        bits = _shuffle.seeded_hash(seed, _shuffle.BATCHES, self._epoch, pool, numbers)
        return (bits >> np.uint64(11)).astype(np.float64) * 2.0**-53


def interleaved(counts: Array) -> Array:
    """Takes the rows of each source in a recipe's pool, which lie end to end. Returns an order of
    them all in which each source's are evenly spread.
    """
    total = int(counts.sum())
    keys = [(2 * np.arange(count) + 1) * total // (2 * count) for count in counts[counts > 0]]
    return np.concatenate(keys).argsort(kind="stable")
