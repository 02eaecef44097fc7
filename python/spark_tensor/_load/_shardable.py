"""Datasets in the form in which ranks share them out, with no Spark and no communication."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spark_tensor._block._gather import Blocks
from spark_tensor._load._batch_samplers import GatherTask, PlannedBatch
from spark_tensor._load._weights import RowWeights
from spark_tensor._load._windows import BlockSource, FetchPool, TaskWindows, WindowReader
from spark_tensor._order import _epoch_order
from spark_tensor._order._epoch_order import EpochOrder, OrderSettings
from spark_tensor._order._sampling import WeightedSampler
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._view._view import View, ViewBlock


class Source(NamedTuple):
    """One dataset. A pass takes each row once, or draws rows by their `weights`."""

    view: View
    weights: RowWeights | None = None

    def cache_needed(self, settings: OrderSettings, lanes: int) -> int:
        """Returns about the bytes of cache that so many lanes need."""
        view = self.view
        rows, slots = view.counts, np.arange(len(view.counts))
        if self.weights is not None:
            sampler = self.sampler(self.weights, settings, 0)
            rows, slots = sampler.counts, sampler.blocks
        each = _epoch_order.cache_needed(rows, view.sizes[slots], view.footprints[slots], settings)
        return min(lanes * each, int(view.footprints.sum()))

    def windows(self, settings: OrderSettings, lap: int, pool: FetchPool) -> WindowReader:
        """Starts pass number `lap` over the rows."""
        view, weights = self
        if weights is None:
            order = EpochOrder(view.counts, view.sizes, settings, lap)
            return WindowReader(
                order, BlockSource(view.fetch, view.is_mapped, view.is_at_hand), pool
            )
        sampler = self.sampler(weights, settings, lap)

        def fetch(share: int, urgent: bool, resident: bool) -> ViewBlock | None:
            block = view.fetch(int(sampler.blocks[share]), urgent, resident)
            if block is None:
                return None
            return block._replace(drawn=sampler.rows(share, weights.of(block)).astype(np.int32))

        order = EpochOrder(sampler.counts, view.sizes[sampler.blocks], settings, lap)
        return WindowReader(order, BlockSource(fetch, np.ones(len(sampler.blocks), bool)), pool)

    def sampler(self, weights: RowWeights, settings: OrderSettings, lap: int) -> WeightedSampler:
        return WeightedSampler(weights.sums, self.view.rows, settings.seed, lap, settings.span > 1)


class ShardableDataset:
    """A dataset of one source, of which an epoch has each row once. `Mixture` extends it to many."""

    until: str | None = None
    """For a recipe, "all" if every epoch has all rows of all sources, and else "rows"."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources, first = sources, sources[0].view
        self.kind, self.identity, self.fields = first.kind, first.identity, first.store.index.fields
        self.rows, self.row_bytes, self.sequence_length = first.rows, first.row_bytes, first.length
        self.revisions = [source.view.store.index.revision for source in sources]

    @property
    def fetchers(self) -> int:
        return min(source.view.store.fetchers for source in self.sources)

    def first_tensor(self, name: str) -> Ragged | None:
        found = (source.view.first_tensor(name) for source in self.sources)
        return next((each for each in found if each is not None), None)

    def is_at_hand(self) -> bool:
        """Tells whether every block has been fetched, and is still there."""
        views = [source.view for source in self.sources]
        return all(view.is_at_hand(slot) for view in views for slot in range(len(view.kept)))

    def epoch_rows(self, settings: OrderSettings) -> int:
        return self.rows

    def text_scale(self) -> int:
        """Returns how many times larger the blocks are than in their files, once text is decoded."""
        return max(source.view.store.index.text_scale for source in self.sources)

    def source_settings(self, source: int, settings: OrderSettings) -> OrderSettings:
        """A source that was shuffled when it was written needs no stripes."""
        is_shuffled = self.sources[source].view.store.index.is_shuffled
        return settings._replace(span=1) if is_shuffled else settings

    def require_cache_space(self, settings: OrderSettings, lanes: int) -> None:
        """Refuses a cache that cannot hold the present and the next window of so many lanes."""
        # By cache folder, and by table: one that was opened twice has its blocks cached once.
        sizes: dict[object, dict[tuple[str, str], int]] = {}
        blocks: dict[tuple[str, str], int] = {}
        stores, is_striped = [], False
        for number, source in enumerate(self.sources):
            store, own = source.view.store, self.source_settings(number, settings)
            if source.view.rows and not store.index.in_place:
                table = store.index.identity, store.index.key(0)
                needs = sizes.setdefault(store.cache.folder, {})
                needs[table] = min(
                    store.bytes, needs.get(table, 0) + source.cache_needed(own, lanes)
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
            source.view.store.release_blocks()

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
        task = GatherTask(blocks, steps, functools.partial(windows.find, entered))
        return task._replace(shortcut=entered[0].pick_many) if len(entered) == 1 else task

    def whole(self, positions: range) -> GatherTask:
        """Returns a task with no steps yet, which may have any of some positions of the one lane."""
        steps = [PlannedBatch(positions, 0, 0, "")]
        return self.task(steps, {0: positions}, ())._replace(steps=[])

    def fetch_ahead(self) -> None:
        """Asks for the blocks of the latest task's windows, and of the next."""
        self._windows.fetch_held()

    def close(self) -> None:
        self._windows.close()
