"""Datasets in the form in which ranks share them out, with no Spark and no communication."""

import copy
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._block._blocks import Block
from spark_tensor._block._gather import Blocks
from spark_tensor._load._batch_samplers import GatherTask, PlannedBatch
from spark_tensor._load._weights import RowWeights
from spark_tensor._load._windows import FetchPool, TaskWindows, WindowReader
from spark_tensor._order import _epoch_order
from spark_tensor._order._epoch_order import EpochOrder, OrderSettings
from spark_tensor._order._sampling import WeightedSampler
from spark_tensor._storage._store import BlockStore


class Source(NamedTuple):
    """One snapshot or table. A pass takes each row once, or draws rows by their `weights`."""

    store: BlockStore
    weights: RowWeights | None = None

    def cache_needed(self, settings: OrderSettings) -> int:
        """Returns about the bytes of cache that one lane needs."""
        index = self.store.index
        rows, blocks = index.rows, np.arange(len(index.rows))
        if self.weights is not None:
            sampler = self._sampler(self.weights, settings, 0)
            rows, blocks = sampler.counts, sampler.blocks
        sizes, footprints = index.sizes[blocks], index.footprints[blocks]
        return _epoch_order.cache_needed(rows, sizes, footprints, settings)

    def windows(self, settings: OrderSettings, lap: int, pool: FetchPool) -> WindowReader:
        """Starts pass number `lap` over the rows."""
        (store, weights), index = self, self.store.index
        if weights is None:
            order = EpochOrder(index.rows, index.sizes, settings, lap)
            return WindowReader(order, store.fetch, pool)
        sampler = self._sampler(weights, settings, lap)

        def fetch(share: int, urgent: bool) -> Block | None:
            block = copy.copy(store.fetch(int(sampler.blocks[share]), urgent))
            if block is not None:
                block.sampled_rows = pa.py_buffer(
                    sampler.rows(share, weights.of(block)).astype(np.int32)
                )
            return block

        order = EpochOrder(sampler.counts, index.sizes[sampler.blocks], settings, lap)
        return WindowReader(order, fetch, pool)

    def _sampler(self, weights: RowWeights, settings: OrderSettings, lap: int) -> WeightedSampler:
        return WeightedSampler(weights.sums, self.store.rows, settings.seed, lap, settings.span > 1)


class ShardableDataset:
    """A dataset of one source, of which an epoch has each row once. `Mixture` extends it to many."""

    until: str | None = None
    """For a recipe, "all" if every epoch has all rows of all sources, and else "rows"."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources, first = sources, sources[0].store
        self.kind, self.identity = first.index.kind, first.index.identity
        self.fields, self.rows, self.row_bytes = first.index.fields, first.rows, first.row_bytes
        self.fetchers = min(source.store.fetchers for source in sources)

    def epoch_rows(self, settings: OrderSettings) -> int:
        return self.rows

    def text_scale(self) -> int:
        """Returns how many times larger the blocks are than in their files, once text is decoded."""
        return max(source.store.index.text_scale for source in self.sources)

    def source_settings(self, source: int, settings: OrderSettings) -> OrderSettings:
        """A source that was shuffled when it was written needs no stripes."""
        is_shuffled = self.sources[source].store.index.is_shuffled
        return settings._replace(span=1) if is_shuffled else settings

    def require_cache_space(self, settings: OrderSettings, lanes: int) -> None:
        """Refuses a cache that cannot hold the present and the next window of so many lanes."""
        # By cache folder, and by table: one that was opened twice has its blocks cached once.
        sizes: dict[object, dict[tuple[str, str], int]] = {}
        blocks: dict[tuple[str, str], int] = {}
        stores, is_striped = [], False
        for number, source in enumerate(self.sources):
            store, own = source.store, self.source_settings(number, settings)
            if store.rows and not store.index.in_place:
                table = store.index.identity, store.index.key(0)
                needs = sizes.setdefault(store.cache.folder, {})
                needs[table] = min(
                    store.bytes, needs.get(table, 0) + lanes * source.cache_needed(own)
                )
                blocks[table] = len(store.index.rows)
                stores.append(store)
                is_striped |= own.span > 1
        for store in stores:
            needs = sizes[store.cache.folder]
            store.cache.require(
                sum(needs.values()), sum(blocks[each] for each in needs), is_striped
            )

    def release_blocks(self) -> None:
        """Lets the cache evict the blocks that are kept for later epochs."""
        for source in self.sources:
            source.store.release_blocks()

    def reader(self, settings: OrderSettings, epoch: int, pool: FetchPool) -> "EpochReader":
        return EpochReader(self, settings, epoch, pool)


class EpochReader:
    """Finds and fetches the blocks for one rank's steps in one epoch. `Mixture` has a subclass."""

    def __init__(
        self, data: ShardableDataset, settings: OrderSettings, epoch: int, pool: FetchPool
    ) -> None:
        self._windows = data.sources[0].windows(data.source_settings(0, settings), epoch, pool)
        self._row_bytes = data.row_bytes

    def task(
        self, steps: list[PlannedBatch], read: Mapping[int, range], ahead: Collection[int]
    ) -> GatherTask:
        """`read` has the steps' positions in each lane. The lanes in `ahead` are read ahead."""
        enter = self._windows.enter
        entered = [each for lane, run in read.items() for each in enter(lane, run, lane in ahead)]
        windows = TaskWindows(entered)
        blocks = Blocks(windows.starts, windows.load, self._row_bytes)
        return GatherTask(blocks, steps, functools.partial(windows.find, entered))

    def close(self) -> None:
        self._windows.close()
