"""Gives a dataset's blocks, mapped and checked: where they lie, or from the cache."""

import contextlib
import functools
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._block._blocks import Block
from spark_tensor._storage import _mapped_columns
from spark_tensor._storage._block_index import BlockIndex, digest
from spark_tensor._storage._cache import BlockCache, Contents, Fetched
from spark_tensor._tensor._ragged import offsets_of

# Mappings are kept for later epochs and for reads by number, up to these.
_KEPT_BYTES, _KEPT_BLOCKS = 16 << 30, 4096
# Data up to this size is left resident once its checksums have been compared.
_RESIDENT_BYTES = 1 << 30
# Blocks are fetched in memory, as many at once as fit this.
_FETCHING_BYTES = 512 << 20
_ALL: "weakref.WeakSet[BlockStore]" = weakref.WeakSet()


class BlockStore:
    def __init__(
        self,
        index: BlockIndex,
        cache_dir: str | None,
        cache_bytes: int | None,
        cores: Callable[[], int],
    ) -> None:
        """`cores` gives this process's share, which a launcher may settle after the data is opened."""
        self.index, self._cores = index, cores
        self._cache_options = cache_dir, cache_bytes
        self._names = [field.name for field in index.fields]
        self._starts = offsets_of(index.rows)
        self.rows = int(self._starts[-1])
        self.bytes = int(index.footprints.sum())
        self.row_bytes = self.bytes / max(1, self.rows)
        largest = int(index.footprints.max(initial=1))
        self._most_fetchers = min(16, max(2, _FETCHING_BYTES // largest))
        self._most_kept = min(_KEPT_BLOCKS, _KEPT_BYTES // largest)
        self._is_underestimated = False
        self._verified: dict[int, Any] = {}
        """The version of each file whose checksum was compared, by this store or its selections."""
        self._mapped: dict[int, Any] = {}
        self._files: dict[int, tuple[Path, _mapped_columns.Version]] = {}
        """For each block with mapped columns, its file and the version in which they were checked."""
        self._kept: OrderedDict[int, Block] = OrderedDict()
        self._releases = 0
        """Counts calls of `release_blocks`, so that a fetch that ends after one keeps nothing."""
        self.lock = threading.Lock()
        _ALL.add(self)

    @property
    def fetchers(self) -> int:
        if self.index.in_place or self.index.folder.is_remote:
            return self._most_fetchers
        # Decoding seldom waits, and each thread takes a block's worth of fresh memory.
        return min(self._most_fetchers, max(2, self._cores()))

    @functools.cached_property
    def cache(self) -> BlockCache:
        return BlockCache(*self._cache_options)

    def select(self, columns: list[str]) -> "BlockStore":
        """Returns a store of the same blocks with other columns."""
        if columns == self._names:
            return self
        other = BlockStore(self.index.select(columns), *self._cache_options, self._cores)
        other._verified = self._verified
        return other

    def count_absent(self, numbers: list[int]) -> int:
        """Returns how many of some blocks may have to be waited for."""
        return 0 if self.index.in_place else sum(number not in self._kept for number in numbers)

    def block(self, number: int) -> Block:
        block = self.fetch(number, urgent=True)
        assert block is not None
        return block

    def fetch(self, number: int, urgent: bool, resident: bool = False) -> Block | None:
        """Returns None if it is not urgent, and the cache has no room.

        A `resident` block keeps the pages that its checksum has touched.
        """
        index, releases, known = self.index, self._releases, self._kept.get(number)
        with index.folder.naming(index.name(number)):
            block = self._in_place(number) if index.in_place else self._cached(number, urgent)
        if block is not None:
            block.source = index.name(number)
            # A window may read only a small part of it.
            if block is not known and not resident and self.bytes > _RESIDENT_BYTES:
                block.drop_pages()
        if not index.in_place and block is not None and block.bytes > index.footprints[number]:
            self._is_underestimated = True
        if not self._may_keep():
            self.release_blocks()
        elif block is not None and releases == self._releases:
            with self.lock:
                self._kept[number] = block
                self._kept.move_to_end(number)
                if len(self._kept) > self._most_kept:
                    self._kept.popitem(last=False)
        return block

    def _may_keep(self) -> bool:
        """Tells whether all blocks fit the cache. Only then are they kept, which prevents eviction."""
        if self.index.in_place:
            return True
        unsure = self._is_underestimated or self.cache.has_overflowed
        return self.bytes < self.cache.limit and not unsure

    def _in_place(self, number: int) -> Block:
        path = self.index.path(number)
        version = _mapped_columns.version_of(path.stat())
        block = self._kept.get(number)
        if block is not None and self._mapped.get(number) == version:
            return block
        self._kept.pop(number, None)
        with pa.memory_map(str(path)) as file:
            contents = file.read_buffer()
        if self._verified.get(number) != version:
            self.index.check(number, contents)
        self._verified[number] = self._mapped[number] = version
        return self._block(number, contents, is_mapped=True)

    def _cached(self, number: int, urgent: bool) -> Block | None:
        if (block := self._kept.get(number)) is not None and not self._has_changed(number):
            return block
        path = self.index.mappable_file(number)
        # A file on another disk may be on a network's mount, from which a copy is read faster.
        if path is not None and (seen := path.stat()).st_dev == self.cache.device:
            return self._with_mapped_columns(number, urgent, path, _mapped_columns.version_of(seen))
        found = self._get(number, urgent, "", functools.partial(self.index.fetch, number))
        return None if found is None else self._block(number, *found)

    def _has_changed(self, number: int) -> bool:
        """Tells whether a block's mapped file has. One that was deleted can still be read."""
        if number in self._files:
            path, version = self._files[number]
            with contextlib.suppress(FileNotFoundError):
                return _mapped_columns.version_of(path.stat()) != version
        return False

    def _with_mapped_columns(
        self, number: int, urgent: bool, path: Path, version: _mapped_columns.Version
    ) -> Block | None:
        def fetch() -> Fetched:
            fetched = self.index.fetch_mapped(number, file)
            self._files[number] = path, version
            return fetched

        self._kept.pop(number, None)
        file = _mapped_columns.map_file(path, version)
        if (found := self._get(number, urgent, " mapped pages", fetch)) is None:
            return None
        block = self._block(number, *found)
        _mapped_columns.attach(block, file, self._files.get(number) == (path, version))
        self._files[number] = path, version
        return block

    def _get(
        self, number: int, urgent: bool, form: str, fetch: Callable[[], Fetched]
    ) -> Contents | None:
        return self.cache.get(
            digest((self.index.key(number) + form).encode()),
            int(np.minimum(self.index.footprints[number], self.cache.limit)),
            fetch,
            _release_all if urgent else None,
        )

    def _block(self, number: int, contents: pa.Buffer, is_mapped: bool) -> Block:
        block = Block(contents, self._names, int(self._starts[number]))
        block.mapping = contents if is_mapped else None
        return block

    def release_blocks(self) -> None:
        if not self.index.in_place:
            with self.lock:
                self._releases += 1
                self._kept.clear()


def _release_all() -> None:
    for store in list(_ALL):
        store.release_blocks()


def _unlock_in_fork() -> None:
    for store in list(_ALL):
        store.lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_in_fork)
