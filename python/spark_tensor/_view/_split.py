"""Deals a view's rows out to parts. Java's parts are the same, and stored states replay them."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._order import _shuffle
from spark_tensor._storage import _row_sets
from spark_tensor._storage._block_index import BlockIndex, digest
from spark_tensor._tensor._errors import TensorError
from spark_tensor._view import _keys
from spark_tensor._view._view import View, ViewBlock

if TYPE_CHECKING:
    from pyroaring import BitMap

# The parts share out the numbers below this, which are the top bits of a hash.
_WHOLE, _SHIFT = 1 << 53, np.uint64(11)
_MOST_PARTS = 1024
_TOLERANCE = 1e-6


class Split(NamedTuple):
    """One part of a split. `bounds` has where each part's share of `_WHOLE` starts, and then that."""

    bounds: tuple[int, ...]
    by: tuple[str, ...]
    seed: int
    part: int = 0

    def of(self, view: View) -> View:
        return self.parts(view)[self.part]

    def parts(self, view: View) -> list[View]:
        narrow = view.select(self.by) if self.by else view
        by = [field.name for field in narrow.store.index.fields] if self.by else []
        _refuse_shared_rows(view, by)
        keys = ",".join(by)
        dealt = list(
            narrow.scan(self._by_key) if by else (self._by_row(view, n) for n in view.kept)
        )
        return [
            dataclasses.replace(
                view.keeping({n: sets[part] for n, sets in zip(view.kept, dealt, strict=True)}),
                kind=f"{view.kind}, part {part} of a split",
                identity=digest(f"{view.identity};split;{self.seed};{low};{high};{keys}".encode()),
                splits=view.splits + 1,
            )
            for part, (low, high) in enumerate(itertools.pairwise(self.bounds))
        ]

    def _by_key(self, block: ViewBlock) -> "list[BitMap]":
        """A part that is split again has only some of the hashes, so each split makes new ones."""
        view, salt = block.view, (_shuffle.SPLIT, block.view.splits)
        index, picked = view.store.index, block.kept_rows()
        hashes = _keys.hashes(picked, index.fields, self.seed, *salt, own=_own_values(index))
        points, rows = (hashes >> _SHIFT).view(np.int64), view.kept_rows(block.slot)
        return [
            _row_sets.of(rows[(points >= low) & (points < high)])
            for low, high in itertools.pairwise(self.bounds)
        ]

    def _by_row(self, view: View, block: int) -> "list[BitMap]":
        """Cuts a permutation of the stored rows, which depends on no other block and on no delete."""
        index = view.store.index
        name = int(digest(index.fingerprint(block).encode())[:16], 16)
        seed = int(_shuffle.seeded_hash(self.seed, _shuffle.SPLIT, view.splits, name)[0])
        # Rounding up or down at random keeps the fractions right over many small blocks.
        rounding, rows = int(_shuffle.seeded_hash(seed, -1)[0] >> _SHIFT), int(index.rows[block])
        cuts = [(rows * bound + rounding) // _WHOLE for bound in self.bounds]
        permutation, largest = _shuffle.Permutation(rows, seed), int(np.diff(cuts).argmax())
        kept = view.kept[block] or _row_sets.every(rows)
        sets = [
            kept & _row_sets.of(permutation(np.arange(low, low if part == largest else high)))
            for part, (low, high) in enumerate(itertools.pairwise(cuts))
        ]
        sets[largest] = kept.difference(*sets)
        return sets


def _own_values(index: BlockIndex) -> dict[str, Mapping[Any, pa.Array]]:
    """A new folder may change a partition column's type, and must not change the others' hashes."""
    if index.own_values is None:
        return {}
    return {each.name: own for each in index.fields if (own := index.own_values(each.name))}


def bounds_of(fractions: Any) -> tuple[int, ...]:
    given: list[Any] = list(fractions) if isinstance(fractions, Iterable) else []
    if not (
        2 <= len(given) <= _MOST_PARTS
        and all(isinstance(each, numbers.Real) and 0 <= float(each) <= 1 for each in given)
        and abs(math.fsum(given) - 1) <= _TOLERANCE
    ):
        raise TensorError(
            f"The fractions are {fractions!r}. Give from 2 to {_MOST_PARTS} numbers that add up to "
            "1, such as [0.9, 0.1]."
        )
    sums = [0.0, *itertools.accumulate(map(float, given))]
    return tuple(int(each / sums[-1] * _WHOLE) for each in sums)


def refuse_rewritten(earlier: BlockIndex, now: BlockIndex) -> None:
    """Refuses to go on with a split by rows once those may have moved to other blocks."""
    before, after = (set(map(each.fingerprint, range(len(each.rows)))) for each in (earlier, now))
    if before - after and after - before:
        raise TensorError(
            "Files have been rewritten since, so a split with no by would move rows between its "
            "parts. Give the state's version as version=, and split by a column in later runs."
        )


def _refuse_shared_rows(view: View, by: list[str]) -> None:
    """Sequences stay apart if they are split by their series, or if they do not overlap."""
    source = view.sequences
    if source and not (set(by) <= set(source.series) if by else source.stride >= source.length):
        remedy = f"Give by={source.series}" if source.series else "Choose their rows with a filter"
        raise TensorError(
            f"This split of sequences would put {'a group' if by else 'the same rows'} in two parts. "
            f"{remedy}, or split before you make the sequences."
        )
