"""A dataset's rows: some blocks of a store, and for each the set of its rows that count.

A *slot* is a place among the view's blocks, and a *position* counts the kept rows of one. Orders and
states know only how many positions each slot has. The gather maps them to rows, by way of `ViewBlock`.
"""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from spark_tensor._block import _gather
from spark_tensor._block._blocks import Block, SequenceRows
from spark_tensor._block._gather import Blocks, RowSelection
from spark_tensor._storage import _row_sets
from spark_tensor._storage._files import _retries
from spark_tensor._storage._store import BlockStore
from spark_tensor._tensor import _columns
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._ragged import Ragged, offsets_of, present

if TYPE_CHECKING:
    from pyroaring import BitMap

Result = TypeVar("Result")


class SequenceSource(NamedTuple):
    """In a view of sequences, each kept row stands for itself and the next rows of `parent`."""

    parent: "View"
    length: int
    stride: int
    series: list[str]
    """The columns that tell the series apart."""


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    store: BlockStore
    kept: "Mapping[int, BitMap | None]"
    """By the numbers of the view's blocks, which ascend. None keeps all rows, and no set is empty."""
    kind: str
    """What it is, in words for messages."""
    identity: str
    """A digest that changes with the rows and their order. Resume states store it."""
    splits: int = 0
    """How many splits it has come through."""
    sequences: SequenceSource | None = None

    @staticmethod
    def of(store: BlockStore) -> "View":
        """Returns the rows that the table has not deleted."""
        index = store.index
        kept = {number: index.kept.get(number) for number in range(len(index.rows))}
        return View(store, {}, index.kind, index.identity).keeping(kept)

    def keeping(self, kept: "Mapping[int, BitMap | None]") -> "View":
        """Returns this view with other rows, given by block. A set may be empty, or have all."""
        stored = self.store.index.rows
        return dataclasses.replace(
            self,
            kept={
                number: None if rows is None or len(rows) == stored[number] else rows
                for number, rows in kept.items()
                if rows is None or rows
            },
        )

    def select(self, columns: Sequence[str]) -> "View":
        """Returns the same rows with any of the table's columns, which match in any case."""
        names = [_columns.spelled(name, self.store.index.names) for name in columns]
        return dataclasses.replace(self, store=self.store.select(list(dict.fromkeys(names))))

    @functools.cached_property
    def blocks(self) -> Array:
        """Each slot's block in the store."""
        return np.fromiter(self.kept, np.int64, len(self.kept))

    @functools.cached_property
    def counts(self) -> Array:
        """The positions of each slot."""
        stored = self.store.index.rows
        return np.array([len(s) if s else stored[n] for n, s in self.kept.items()], np.int64)

    @functools.cached_property
    def starts(self) -> Array:
        """The number in the view of each slot's first row, and then the number of rows."""
        return offsets_of(self.counts)

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    @property
    def length(self) -> int | None:
        """The rows of a sequence, if it is a view of those."""
        return self.sequences and self.sequences.length

    @property
    def row_bytes(self) -> float:
        return self.store.row_bytes * (self.length or 1)

    @property
    def sizes(self) -> Array:
        """The bytes that each slot counts in a window. All of a block is mapped, whatever is kept."""
        return self.store.index.sizes.take(self.blocks)

    @functools.cached_property
    def is_mapped(self) -> Array:
        """Tells for each slot whether its positions are anything but its block's rows."""
        return np.array([bool(rows or self.sequences) for rows in self.kept.values()], bool)

    @functools.cached_property
    def footprints(self) -> Array:
        """About the bytes of cache that reading each slot takes."""
        each = self.store.index.footprints
        if self.sequences is None:
            return each.take(self.blocks)
        return np.array([each[self._reach(slot)].sum() for slot in range(len(self.kept))], np.int64)

    def _reach(self, slot: int) -> list[int]:
        """Returns a slot's block, and those that its sequences run on into."""
        number = int(self.blocks[slot])
        if self.sequences is None:
            return [number]
        parent, last = self.sequences.parent, self.counts[slot : slot + 1] - 1
        start = parent.row_number(number, int(_row_sets.at(self.kept[number], last)[0]))
        end = parent.starts.searchsorted(start + self.sequences.length)
        return list(parent.blocks[parent.blocks.searchsorted(number) : end].tolist())

    def row_number(self, block: int, row: int) -> int:
        """Returns the number in the view of a block's kept row."""
        kept = self.kept[block]
        position = row if kept is None else kept.rank(row) - 1
        return int(self.starts[self.blocks.searchsorted(block)]) + position

    def kept_rows(self, slot: int) -> Array:
        """Lists the rows of a slot's block that are kept."""
        return _row_sets.between(self.kept[int(self.blocks[slot])], 0, int(self.counts[slot]))

    @functools.cached_property
    def _fetched(self) -> set[int]:
        """The slots that `fetch` has given, whose checksums have therefore been compared."""
        return set()

    def is_at_hand(self, slot: int) -> bool:
        """Tells whether `fetch` has only to look a slot's blocks up."""
        return slot in self._fetched and not self.store.count_absent(self._reach(slot))

    def fetch(self, slot: int, urgent: bool, resident: bool = False) -> "ViewBlock | None":
        """Returns None if it is not urgent, and the cache has no room."""
        stored = []
        for number in self._reach(slot):
            if (block := self.store.fetch(number, urgent, resident)) is None:
                return None
            stored.append(block)
        self._fetched.add(slot)
        return ViewBlock(self, slot, stored)

    def block(self, slot: int) -> "ViewBlock":
        return ViewBlock(self, slot, [self.store.block(number) for number in self._reach(slot)])

    def scan(self, read: "Callable[[ViewBlock], Result]") -> Iterator[Result]:
        """Calls `read` on every slot, on several at once, and gives its results in order."""
        slots, step = range(len(self.kept)), self.store.fetchers
        try:
            for first in slots[::step]:
                yield from _retries.in_parallel(
                    lambda slot: read(self.block(slot)), slots[first : first + step]
                )
        finally:
            self.store.release_blocks()

    def first_tensor(self, name: str) -> Ragged | None:
        """Returns a column's first row that is not null, from as many blocks as that takes."""
        narrow = self.select([name])
        for slot in range(len(narrow.kept)):
            rows = narrow.block(slot).kept_rows().tensors(name)
            if rows is not None and len(real := np.flatnonzero(present(rows))):
                first: Ragged = rows[real[:1]]
                return first
        return None

    def pick(self, numbers: Array) -> RowSelection:
        """Selects rows by their numbers in the view."""
        if not self.is_mapped.any():
            blocks = Blocks(self.starts, lambda at: [b.stored[0] for b in self._load(at)], 0)
            return blocks.pick(numbers)
        distinct, places = np.unique(numbers, return_inverse=True)
        slots, firsts = np.unique(_gather.ranges_of(self.starts, distinct), return_index=True)
        mapped = [
            block.at(own - self.starts[block.slot])
            for block, own in zip(
                self._load(slots.tolist()), np.split(distinct, firsts[1:]), strict=True
            )
        ]
        return Blocks(np.append(firsts, len(distinct)), lambda _: mapped, 0).pick(places)

    def _load(self, slots: list[int]) -> "list[ViewBlock]":
        if self.store.count_absent(self.blocks[slots].tolist()) < 2:
            return [self.block(slot) for slot in slots]
        return _retries.in_parallel(self.block, slots, self.store.fetchers)


class ViewBlock(NamedTuple):
    """One slot of a view, fetched."""

    view: View
    slot: int
    stored: list[Block]
    """Its block, and then any that its sequences run on into."""
    drawn: Array | None = None
    """In a pass by weight, the slot's position that each of the pass's own stands for."""

    def kept_rows(self) -> RowSelection:
        """Selects the kept rows; of sequences, the first row of each."""
        rows = self.view.kept_rows(self.slot)
        return RowSelection(self.stored[:1], np.zeros(len(rows), np.int64), rows)

    def at(self, positions: Array) -> Block:
        """Returns the block as one that has only the rows at some ascending positions."""
        return self._showing(_row_sets.at(self._kept, positions))

    def in_stripes(self, firsts: Array, lengths: Array) -> Block:
        """Does the same for runs of positions, so that a loader's memory follows its window and not
        its span.
        """
        ends = firsts + lengths
        apart = firsts[1:] != ends[:-1]
        runs = zip(firsts[np.append(True, apart)], ends[np.append(apart, True)], strict=True)
        if self.drawn is not None:
            return self.at(np.concatenate([self.drawn[start:end] for start, end in runs]))
        rows = [_row_sets.between(self._kept, int(start), int(end)) for start, end in runs]
        return self._showing(rows[0] if len(rows) == 1 else np.concatenate(rows))

    @property
    def _kept(self) -> "BitMap | None":
        return self.view.kept[int(self.view.blocks[self.slot])]

    def _showing(self, rows: Array) -> Block:
        view, block = self.view, copy.copy(self.stored[0])
        number = int(view.blocks[self.slot])
        if view.sequences is not None:
            rows, covered = _covered(view.sequences, number, rows)
            block.sequences = SequenceRows(view.sequences.length, covered, self.stored[1:])
        block.row_map = pa.py_buffer(rows)
        return block


def _covered(source: SequenceSource, block: int, firsts: Array) -> tuple[Array, Array]:
    """Takes the first rows of some sequences. Returns where each starts in a list of all their rows,
    and that list, in which the rows of later blocks are counted on from this one's.
    """
    parent, places, covered, listed = source.parent, np.empty_like(firsts), [], 0
    for near in _row_sets.clusters(firsts, source.length):
        own = firsts[near]
        start, last = (parent.row_number(block, int(own[i])) for i in (0, -1))
        rows = np.concatenate(list(_rows_on(parent, block, start, last + source.length)))
        places[near] = rows.searchsorted(own) + listed
        covered.append(rows)
        listed += len(rows)
    return places, np.concatenate(covered)


def _rows_on(view: View, block: int, start: int, end: int) -> Iterator[Array]:
    """Lists a view's rows from `start`, which is in `block`, as if its blocks lay end to end."""
    slot, offset = int(view.blocks.searchsorted(block)), 0
    while start < end:
        number, (first, stop) = int(view.blocks[slot]), view.starts[slot : slot + 2].tolist()
        rows = _row_sets.between(view.kept[number], start - first, min(end, stop) - first)
        yield rows.astype(np.int64) + offset
        slot, start, offset = slot + 1, stop, offset + int(view.store.index.rows[number])
