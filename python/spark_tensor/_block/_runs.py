"""Picks many small rows with one look-up each.

Otherwise a row's number leads to its stripe, that to its block, and for a mapped column that to its
place in the file. A *run* is neighbouring rows of one stripe and one page, so it tells all three.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spark_tensor._block import _gather, _scattered
from spark_tensor._block._blocks import Block, BlockColumn
from spark_tensor._block._gather import RowSelection
from spark_tensor._tensor._arrays import Array


class Runs:
    """Stripes of blocks, whose rows are numbered end to end. It keeps no block alive."""

    def __init__(self, blocks: Sequence[Block], bases: Array, starts: Array, shifts: Array) -> None:
        """`starts` has each stripe's first number, and then the end. A number plus its stripe's
        shift is a row of the blocks, which lie end to end at `bases`. The stripes are in that order.
        """
        self._has_views = any(block.row_map is not None for block in blocks)
        pages = [
            np.add(base, column.pages.first_rows)
            for base, block in zip(bases.tolist(), () if self._has_views else blocks, strict=False)
            for column in block.columns.values()
            if column.region is not None
        ]
        breaks, firsts = np.concatenate([bases, *pages]), starts[:-1] + shifts
        stripes = np.maximum(0, firsts.searchsorted(breaks, "right") - 1)
        numbers = (breaks - shifts[stripes]).clip(starts[stripes], starts[stripes + 1])
        self.starts = np.union1d(starts, numbers)
        """The number of each run's first row, and then the end."""
        rows = self.starts[:-1] + shifts[starts.searchsorted(self.starts[:-1], "right") - 1]
        self.owners = bases.searchsorted(rows, "right") - 1
        self.firsts = rows - bases[self.owners]
        """Each run's first row, in the block that owns it."""

    def pick(self, blocks: Sequence[Block], numbers: Array) -> RowSelection:
        picked = _RunSelection(self, blocks, numbers)
        return picked.by_block() if self._has_views else picked


class _RunSelection(RowSelection):
    """Finds each row's block only for a column that is not of one width in all blocks."""

    def __init__(self, runs: Runs, blocks: Sequence[Block], numbers: Array) -> None:
        self._runs, self._all, self._numbers = runs, blocks, numbers
        self._run = _gather.ranges_of(runs.starts, numbers)
        self.rows, self._known = len(numbers), {}
        self._by_block: RowSelection | None = None

    def by_block(self) -> RowSelection:
        if self._by_block is None:
            runs = self._runs
            slots, index = _gather.renumbered(runs.owners.take(self._run))
            rows = self._numbers + (runs.firsts - runs.starts[:-1]).take(self._run)
            self._by_block = RowSelection([self._all[slot] for slot in slots], index, rows)
        return self._by_block

    def __getattr__(self, name: str) -> Any:
        """Gives the blocks, index and rows that the inherited methods need."""
        if name not in ("_blocks", "_index", "_rows"):
            raise AttributeError(name)
        return getattr(self.by_block(), name)

    def largest_row(self) -> int:
        return max([block.largest_row for block in self._all])

    def dense_bytes(self, name: str) -> int | None:
        stored = self._alike(name)
        return self.rows * (stored[0].width or 0) if stored else super().dense_bytes(name)

    def dense(self, name: str, out: Array | None = None) -> Array:
        if not (stored := self._alike(name)):
            return super().dense(name, out)
        runs, first, width = self._runs, stored[0], stored[0].width or 0
        bases = _gather.addresses_of(stored)[1]
        if first.region is None:
            origins = bases[runs.owners] + (runs.firsts - runs.starts[:-1]) * width
            # An origin is where row 0 would be, which for a block in low memory is no address.
            if origins.min() <= 0:
                return super().dense(name, out)
            out = _scattered.fixed(origins, self._run, self._numbers, width, out)
        else:
            regions = np.array([each.region.address if each.region else 0 for each in stored])
            lowest = int(regions.min())
            origins = (regions - lowest)[runs.owners] - runs.starts[:-1] * first.pages.step
            origins += _scattered.fixed(bases, runs.owners, runs.firsts, 4).view(np.int32)
            starts = origins.take(self._run, mode="clip")
            starts += self._numbers * first.pages.step
            out = _scattered.at_addresses(lowest, starts, width, out)
        return out.view(np.dtype(first.dtype)).reshape(self.rows, *(first.shape or ()))

    def _alike(self, name: str) -> list[BlockColumn]:
        """Returns the column of each block, if all have rows of one width in one form."""
        stored = [block.columns[name] for block in self._all]
        return stored if stored[0].width and len({each.form for each in stored}) == 1 else []
