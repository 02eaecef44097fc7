"""The pools of an epoch under an element budget, and the bucket of each row in them.

The positions are those of the order with one lane. No block is read, once the buckets are known.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from spark_tensor._load import _row_buckets
from spark_tensor._load._mixture import Mixture
from spark_tensor._load._shardable import ShardableDataset, Source
from spark_tensor._order import _budget_plan, _epoch_order, _shuffle
from spark_tensor._order._batching import ElementBudget
from spark_tensor._order._epoch_order import EpochOrder, OrderSettings
from spark_tensor._order._window_layout import cut
from spark_tensor._tensor._arrays import Array

# A rank lists all rows of a pool, so windows of very small rows are made smaller.
_MOST_WINDOW_ROWS, _MOST_RECIPE_POOL_ROWS = 1 << 23, 1 << 22


def order_settings(data: ShardableDataset, given: OrderSettings) -> OrderSettings:
    """Returns the settings of the order that pools are cut from."""
    views = [source.view for source in data.sources]
    size = sum(int(view.sizes.sum()) for view in views)
    row_size = max(1, -(-size // max(1, sum(view.rows for view in views))))
    return given._replace(
        lanes=1, window_bytes=min(given.window_bytes, row_size * _MOST_WINDOW_ROWS)
    )


class SourceBuckets:
    """The bucket of each row of a source and, if it is drawn by weight, each row's weight."""

    def __init__(self, source: Source, budget: ElementBudget) -> None:
        self._source, (view, weights) = source, source
        self._buckets = _row_buckets.of(view, budget)
        self._weights = (
            [] if weights is None else list(view.select([weights.definition[0]]).scan(weights.of))
        )

    def lap(self, settings: OrderSettings, number: int) -> "_Lap":
        view, weights = self._source
        if weights is None:
            order = EpochOrder(view.counts, view.sizes, settings, number)
            return _Lap(order, self._buckets.__getitem__)
        sampler = self._source.sampler(weights, settings, number)

        @functools.cache
        def drawn(share: int) -> Array:
            slot = sampler.blocks[share]
            return np.asarray(self._buckets[slot].take(sampler.rows(share, self._weights[slot])))

        return _Lap(EpochOrder(sampler.counts, view.sizes[sampler.blocks], settings, number), drawn)


class _Lap:
    """One pass over a source. `of_block` gives the buckets of one of the order's blocks."""

    def __init__(self, order: EpochOrder, of_block: Callable[[int], Array]) -> None:
        self.edges, self._order, self._of_block = order.edges, order, of_block

    def buckets(self, positions: range, in_order: bool) -> Iterator[Array]:
        """Gives those of some positions, in pieces. Unless `in_order`, they may come in any order."""
        order = self._order
        for window in range(order.window_at(positions[0]), order.window_at(positions[-1]) + 1):
            slots, firsts, lengths = order.stripes(window)
            stripes = zip(order.blocks[slots].tolist(), firsts, firsts + lengths, strict=True)
            stored = np.concatenate([self._of_block(block)[a:b] for block, a, b in stripes])
            edge = self.edges[window]
            start, end = max(0, positions.start - edge), min(len(stored), positions.stop - edge)
            is_any_order = not in_order and end - start == len(stored)
            if is_any_order or (permutation := order.permutation(window)) is None:
                yield stored[start:end]
                continue
            for first in range(start, end, _shuffle.PIECE):
                yield stored.take(permutation(np.arange(first, min(first + _shuffle.PIECE, end))))


class Pools:
    edges: list[int]
    """The first position of each pool, and then the number of rows."""
    most: int | None = None
    """If epochs spread the same rows over their pools in different ways, the most pools of any."""

    def counts(self, buckets: int) -> Array:
        """Returns the rows of each pool in each of so many buckets."""
        counts = np.zeros((len(self.edges) - 1, buckets), np.int64)
        for pool, own in enumerate(counts):
            for piece in self._buckets(self.positions(pool), in_order=False):
                own += np.bincount(piece, minlength=buckets)
        return counts

    def positions(self, pool: int) -> range:
        return range(*self.edges[pool : pool + 2])

    def by_bucket(self, pool: int) -> Array:
        """Returns a pool's positions, counted from its edge and sorted by bucket."""
        buckets = np.concatenate(list(self._buckets(self.positions(pool), in_order=True)))
        return self._sorted(self.positions(pool), buckets).astype(np.min_scalar_type(len(buckets)))

    def _buckets(self, positions: range, in_order: bool) -> Iterator[Array]:
        raise NotImplementedError

    def _sorted(self, positions: range, buckets: Array) -> Array:
        return buckets.argsort(kind="stable")


class _WindowPools(Pools):
    """A dataset's pools are its windows."""

    def __init__(
        self, data: ShardableDataset, source: SourceBuckets, settings: OrderSettings, epoch: int
    ) -> None:
        settings = data.source_settings(0, settings)
        self._lap = source.lap(settings, epoch)
        self.edges = self._lap.edges
        if settings.shuffled:
            self.most = _epoch_order.most_windows(data.sources[0].view.sizes, settings)

    def _buckets(self, positions: range, in_order: bool) -> Iterator[Array]:
        return self._lap.buckets(positions, in_order)


class _RecipePools(Pools):
    """A recipe's pools are of one size, and take at most about half a window of any source.

    A pool's positions have its rows source by source.
    """

    def __init__(
        self, data: Mixture, sources: Sequence[SourceBuckets], settings: OrderSettings, epoch: int
    ) -> None:
        rows, shares = data.epoch_rows(settings), data.interleaver.weights
        size = _MOST_RECIPE_POOL_ROWS
        for number, (view, _) in enumerate(data.sources):
            windows = _epoch_order.most_windows(view.sizes, data.source_settings(number, settings))
            if windows > 1:
                size = min(size, max(1, view.rows * sum(shares) // (2 * windows * shares[number])))
        count = -(-rows // size)
        self.edges = [cut(rows, count, pool) for pool in range(count + 1)]
        self._interleaver = data.interleaver
        self._first, self._first_laps = data.start(settings, epoch)
        self._laps = [
            functools.lru_cache(2)(functools.partial(each.lap, data.source_settings(i, settings)))
            for i, each in enumerate(sources)
        ]

    def _buckets(self, positions: range, in_order: bool) -> Iterator[Array]:
        runs = self._interleaver.runs(self._first + positions.start, len(positions), 1)
        return itertools.chain.from_iterable(
            self._laps[source](self._first_laps[source] + lap).buckets(own, in_order)
            for source, lap, _, own, _ in runs
        )

    def _sorted(self, positions: range, buckets: Array) -> Array:
        ends = [
            self._interleaver.counts(self._first + at) for at in (positions.start, positions.stop)
        ]
        mixed = _budget_plan.interleaved(np.subtract(ends[1], ends[0]))
        return np.asarray(mixed.take(buckets.take(mixed).argsort(kind="stable")))


def of(
    data: ShardableDataset, sources: Sequence[SourceBuckets], settings: OrderSettings, epoch: int
) -> Pools:
    """Takes the settings from `order_settings`."""
    if isinstance(data, Mixture):
        return _RecipePools(data, sources, settings, epoch)
    return _WindowPools(data, sources[0], settings, epoch)
