"""Gives the blocks of opened data, mapped and checked: where they lie, or from the cache."""

import functools
import os
import threading
import weakref
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._dataset._blocks import Block
from spark_tensor._dataset._gather import Blocks
from spark_tensor._sources._cache import Cache
from spark_tensor._sources._catalog import Catalog, digest
from spark_tensor._tensor._ragged import offsets_of

# Mappings are kept for later epochs, which spares their page faults, up to these.
_KEPT_BYTES, _KEPT_BLOCKS = 16 << 30, 4096
# Blocks are fetched in memory, as many at once as fit this.
_FETCHING_BYTES = 512 << 20
_ALL: "weakref.WeakSet[Store]" = weakref.WeakSet()


class Store:
    def __init__(self, catalog: Catalog, cache_dir: str | None, cache_bytes: int | None) -> None:
        self.catalog = catalog
        self._cache_options = cache_dir, cache_bytes
        self._names = [field.name for field in catalog.fields]
        self._starts = offsets_of(catalog.rows)
        self.rows = int(self._starts[-1])
        self._bytes = int(catalog.footprints.sum())
        self.row_bytes = self._bytes / max(1, self.rows)
        largest = int(catalog.footprints.max(initial=1))
        self.fetchers = min(16, max(2, _FETCHING_BYTES // largest))
        self._most_kept = min(_KEPT_BLOCKS, _KEPT_BYTES // largest)
        self._is_underestimated = False
        self._verified: dict[int, Any] = {}
        self._kept: OrderedDict[int, Block] = OrderedDict()
        self.lock = threading.Lock()
        _ALL.add(self)

    @functools.cached_property
    def _cache(self) -> Cache:
        return Cache(*self._cache_options)

    def require_room(self, window_bytes: int, lanes: int) -> None:
        """Refuses a cache that cannot hold the present and the next window of so many lanes."""
        catalog = self.catalog
        if not catalog.in_place and self.rows:
            window = window_bytes * self._bytes // int(catalog.sizes.sum())
            windows = 2 * lanes * (window + int(catalog.footprints.max()))
            self._cache.require(len(catalog.rows), min(self._bytes, windows))

    def in_order(self) -> Blocks:
        return Blocks(self._starts, self._load, self.row_bytes)

    def _load(self, indices: list[int]) -> list[Block]:
        if self.catalog.in_place or sum(index not in self._kept for index in indices) < 2:
            return [self.block(index) for index in indices]
        with ThreadPoolExecutor(self.fetchers, "spark-tensor-fetch") as pool:
            return list(pool.map(self.block, indices))

    def block(self, index: int) -> Block:
        block = self.fetch(index, urgent=True)
        assert block is not None
        return block

    def fetch(self, index: int, urgent: bool) -> Block | None:
        """Returns None if it is not urgent, and the cache has no room."""
        catalog = self.catalog
        with catalog.folder.naming(catalog.name(index)):
            block = self._in_place(index) if catalog.in_place else self._cached(index, urgent)
        if block is not None:
            block.source = catalog.name(index)
        if not catalog.in_place and block is not None and block.bytes > catalog.footprints[index]:
            self._is_underestimated = True
        if not self._may_keep():
            self.let_go()
        elif block is not None:
            with self.lock:
                self._kept[index] = block
                self._kept.move_to_end(index)
                if len(self._kept) > self._most_kept:
                    self._kept.popitem(last=False)
        return block

    def _may_keep(self) -> bool:
        """A kept block cannot be evicted, so blocks are kept only if none has to be."""
        if self.catalog.in_place:
            return True
        unsure = self._is_underestimated or self._cache.has_overflowed
        return self._bytes < self._cache.limit and not unsure

    def _in_place(self, index: int) -> Block:
        path = self.catalog.path(index)
        seen = path.stat()
        version = seen.st_ino, seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns
        verified, block = self._verified.get(index) == version, self._kept.get(index)
        if verified and block is not None:
            return block
        with pa.memory_map(str(path)) as file:
            contents = file.read_buffer()
        if not verified:
            self._kept.pop(index, None)
            self.catalog.check(index, contents)
            self._verified[index] = version
        return Block(contents, self._names, int(self._starts[index]))

    def _cached(self, index: int, urgent: bool) -> Block | None:
        if (block := self._kept.get(index)) is not None:
            return block
        contents = self._cache.get(
            digest(self.catalog.key(index).encode()),
            int(np.minimum(self.catalog.footprints[index], self._cache.limit)),
            functools.partial(self.catalog.fetch, index),
            _let_go if urgent else None,
        )
        return None if contents is None else Block(contents, self._names, int(self._starts[index]))

    def let_go(self) -> None:
        if not self.catalog.in_place:
            with self.lock:
                self._kept.clear()


def _let_go() -> None:
    for store in list(_ALL):
        store.let_go()


def _unlock_in_fork() -> None:
    for store in list(_ALL):
        store.lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_in_fork)
