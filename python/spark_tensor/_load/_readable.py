"""Rows that workers share out with no Spark, and the plainest of those: one snapshot or table."""

import functools
from collections.abc import Collection, Mapping
from concurrent.futures import Executor
from typing import Protocol

from spark_tensor._dataset._gather import Blocks
from spark_tensor._dataset._lanes import EpochOrder, Settings
from spark_tensor._load import _windows
from spark_tensor._load._feeds import Job, Step
from spark_tensor._sources._store import Store
from spark_tensor._tensor._columns import Field


class Reader(Protocol):
    """One pass."""

    def job(self, steps: list[Step], read: Mapping[int, range], ahead: Collection[int]) -> Job:
        """`read` spans the steps' positions in each lane, and the lanes `ahead` will be read on."""

    def close(self) -> None: ...


class Readable(Protocol):
    kind: str
    identity: str
    fields: list[Field]
    rows: int
    row_bytes: float
    fetchers: int

    def require_room(self, window_bytes: int, lanes: int) -> None: ...

    def reader(self, settings: Settings, epoch: int, pool: Executor, turn: int) -> Reader: ...


class Whole:
    """Each row of a store, once."""

    def __init__(self, store: Store) -> None:
        self._store, catalog = store, store.catalog
        self.kind, self.identity, self.fields = catalog.kind, catalog.identity, catalog.fields
        self.rows, self.row_bytes, self.fetchers = store.rows, store.row_bytes, store.fetchers

    def require_room(self, window_bytes: int, lanes: int) -> None:
        self._store.require_room(window_bytes, lanes)

    def reader(self, settings: Settings, epoch: int, pool: Executor, turn: int) -> Reader:
        catalog = self._store.catalog
        order = EpochOrder(catalog.rows, catalog.sizes, settings, epoch)
        return _WholeReader(_windows.Windows(order, self._store.fetch, pool, turn), self.row_bytes)


class _WholeReader:
    def __init__(self, windows: _windows.Windows, row_bytes: float) -> None:
        self._windows, self._row_bytes = windows, row_bytes

    def job(self, steps: list[Step], read: Mapping[int, range], ahead: Collection[int]) -> Job:
        own = self._windows
        entered = [
            each for lane, run in read.items() for each in own.enter(lane, run, lane in ahead)
        ]
        blocks = Blocks(own.order.starts, functools.partial(own.load, entered), self._row_bytes)
        return Job(blocks, steps, functools.partial(_windows.find, entered))

    def close(self) -> None:
        self._windows.close()
