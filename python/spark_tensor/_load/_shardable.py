"""Rows that workers share out with no Spark, and the plainest of those: one snapshot or table."""

import functools
from collections.abc import Collection, Mapping
from concurrent.futures import Executor
from typing import Protocol

from spark_tensor._block import _epoch_order
from spark_tensor._block._epoch_order import EpochOrder, OrderSettings
from spark_tensor._block._gather import Blocks
from spark_tensor._load import _windows
from spark_tensor._load._batch_samplers import GatherTask, PlannedBatch
from spark_tensor._storage._store import BlockStore
from spark_tensor._tensor._columns import Field


class Reader(Protocol):
    """One pass."""

    def job(
        self, steps: list[PlannedBatch], read: Mapping[int, range], ahead: Collection[int]
    ) -> GatherTask:
        """`read` spans the steps' positions in each lane, and the lanes `ahead` will be read on."""

    def close(self) -> None: ...


class ShardableDataset(Protocol):
    kind: str
    identity: str
    fields: list[Field]
    rows: int
    row_bytes: float
    fetchers: int
    until: str | None
    """For a recipe, "all" if every epoch has all rows of all sources, and else "rows"."""

    def epoch_rows(self, settings: OrderSettings) -> int: ...

    def text_scale(self) -> int:
        """Returns how many times larger than in their files its blocks are, through their text."""

    def require_room(self, settings: OrderSettings, lanes: int) -> None:
        """Refuses a cache that cannot hold the present and the next window of so many lanes."""

    def let_go(self) -> None:
        """Lets the cache evict the blocks that are kept for later passes."""

    def reader(self, settings: OrderSettings, epoch: int, pool: Executor, turn: int) -> Reader: ...


class Whole:
    """Each row of a store, once."""

    until: str | None = None

    def __init__(self, store: BlockStore) -> None:
        self._store, catalog = store, store.catalog
        self.kind, self.identity, self.fields = catalog.kind, catalog.identity, catalog.fields
        self.rows, self.row_bytes, self.fetchers = store.rows, store.row_bytes, store.fetchers

    def epoch_rows(self, settings: OrderSettings) -> int:
        return self.rows

    def text_scale(self) -> int:
        return self._store.catalog.text_scale

    def require_room(self, settings: OrderSettings, lanes: int) -> None:
        store, catalog, own = self._store, self._store.catalog, self._own(settings)
        if self.rows and not catalog.in_place:
            needed = _epoch_order.cache_needed(catalog.rows, catalog.sizes, catalog.footprints, own)
            store.require_room(min(store.bytes, lanes * needed), len(catalog.rows), own.span > 1)

    def let_go(self) -> None:
        self._store.let_go()

    def reader(self, settings: OrderSettings, epoch: int, pool: Executor, turn: int) -> Reader:
        catalog = self._store.catalog
        order = EpochOrder(catalog.rows, catalog.sizes, self._own(settings), epoch)
        return _WholeReader(
            _windows.WindowReader(order, self._store.fetch, pool, turn), self.row_bytes
        )

    def _own(self, settings: OrderSettings) -> OrderSettings:
        return settings._replace(span=1) if self._store.catalog.is_shuffled else settings


class _WholeReader:
    def __init__(self, windows: _windows.WindowReader, row_bytes: float) -> None:
        self._windows, self._row_bytes = windows, row_bytes

    def job(
        self, steps: list[PlannedBatch], read: Mapping[int, range], ahead: Collection[int]
    ) -> GatherTask:
        own = self._windows
        entered = [
            each for lane, run in read.items() for each in own.enter(lane, run, lane in ahead)
        ]
        windows = _windows.JobWindows(entered)
        blocks = Blocks(windows.starts, windows.load, self._row_bytes)
        return GatherTask(blocks, steps, functools.partial(windows.find, entered))

    def close(self) -> None:
        self._windows.close()
