"""Gives the blocks of opened data, mapped and checked: where they lie, or from the cache."""

import functools
import os
import threading
import weakref
from collections import OrderedDict
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._block._blocks import Block
from spark_tensor._block._gather import Blocks
from spark_tensor._storage import _retries
from spark_tensor._storage._block_index import BlockIndex, digest
from spark_tensor._storage._cache import BlockCache
from spark_tensor._tensor._ragged import offsets_of

# Mappings are kept for later epochs and for reads by number, up to these.
_KEPT_BYTES, _KEPT_BLOCKS = 16 << 30, 4096
# Data up to this size is left resident once its checksums have been compared.
_RESIDENT_BYTES = 1 << 30
# Blocks are fetched in memory, as many at once as fit this.
_FETCHING_BYTES = 512 << 20
_ALL: "weakref.WeakSet[BlockStore]" = weakref.WeakSet()


class BlockStore:
    def __init__(self, catalog: BlockIndex, cache_dir: str | None, cache_bytes: int | None) -> None:
        self.catalog = catalog
        self._cache_options = cache_dir, cache_bytes
        self._names = [field.name for field in catalog.fields]
        self._starts = offsets_of(catalog.rows)
        self.rows = int(self._starts[-1])
        self.bytes = int(catalog.footprints.sum())
        self.row_bytes = self.bytes / max(1, self.rows)
        largest = int(catalog.footprints.max(initial=1))
        self.fetchers = min(16, max(2, _FETCHING_BYTES // largest))
        self._most_kept = min(_KEPT_BLOCKS, _KEPT_BYTES // largest)
        self._is_underestimated = False
        self._verified: dict[int, Any] = {}
        self._kept: OrderedDict[int, Block] = OrderedDict()
        self._releases = 0
        """Counts calls of `let_go`, so that a fetch that ends after one keeps nothing."""
        self.lock = threading.Lock()
        _ALL.add(self)

    @functools.cached_property
    def cache(self) -> BlockCache:
        return BlockCache(*self._cache_options)

    def in_order(self) -> Blocks:
        return Blocks(self._starts, self._load, self.row_bytes)

    def _load(self, indices: list[int]) -> list[Block]:
        if self.catalog.in_place or sum(index not in self._kept for index in indices) < 2:
            return [self.block(index) for index in indices]
        return _retries.each(self.block, indices, self.fetchers)

    def block(self, index: int) -> Block:
        block = self.fetch(index, urgent=True)
        assert block is not None
        return block

    def fetch(self, index: int, urgent: bool) -> Block | None:
        """Returns None if it is not urgent, and the cache has no room."""
        catalog, releases = self.catalog, self._releases
        with catalog.folder.naming(catalog.name(index)):
            block = self._in_place(index) if catalog.in_place else self._cached(index, urgent)
        if block is not None:
            block.source = catalog.name(index)
        if not catalog.in_place and block is not None and block.bytes > catalog.footprints[index]:
            self._is_underestimated = True
        if not self._may_keep():
            self.let_go()
        elif block is not None and releases == self._releases:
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
        unsure = self._is_underestimated or self.cache.has_overflowed
        return self.bytes < self.cache.limit and not unsure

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
        return self._block(index, contents, is_mapped=True)

    def _cached(self, index: int, urgent: bool) -> Block | None:
        if (block := self._kept.get(index)) is not None:
            return block
        found = self.cache.get(
            digest(self.catalog.key(index).encode()),
            int(np.minimum(self.catalog.footprints[index], self.cache.limit)),
            functools.partial(self.catalog.fetch, index),
            _let_go if urgent else None,
        )
        return None if found is None else self._block(index, *found)

    def _block(self, index: int, contents: pa.Buffer, is_mapped: bool) -> Block:
        block = Block(contents, self._names, int(self._starts[index]))
        block.mapping = contents if is_mapped else None
        # The checksum has touched all of it, and a window may read only a small part.
        if self.bytes > _RESIDENT_BYTES:
            block.drop_pages()
        return block

    def let_go(self) -> None:
        if not self.catalog.in_place:
            with self.lock:
                self._releases += 1
                self._kept.clear()


def _let_go() -> None:
    for store in list(_ALL):
        store.let_go()


def _unlock_in_fork() -> None:
    for store in list(_ALL):
        store.lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_in_fork)
