"""Finds the series of a view, and keeps the rows at which a sequence starts."""

import dataclasses
import itertools
import json
import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_tensor._storage import _row_sets
from spark_tensor._storage._block_index import digest
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._view import _keys
from spark_tensor._view._view import SequenceSource, View, ViewBlock

if TYPE_CHECKING:
    from pyroaring import BitMap

# Two names, on a line each, and the last whole numbers up to which they are the same.
_NUMBERED = re.compile(r"(.*[^\d\n]|)(\d+)(?![^\W_]).*\n\1(\d+)(?![^\W_])")


class Sequences(NamedTuple):
    length: int
    by: tuple[str, ...]
    stride: int
    sorted_by: str | None

    def of(self, view: View) -> View:
        if view.sequences is not None:
            raise TensorError(
                "These rows are sequences already. Make longer ones from the dataset."
            )
        if view.store.index.is_shuffled:
            raise TensorError(
                f"The rows of {view.store.index.folder.where} were shuffled when they were written, "
                "so neighbours have nothing in common. Write it sorted, with no shuffle_seed."
            )
        narrow = view.select(self.by) if self.by else None
        by = [] if narrow is None else [field.name for field in narrow.store.index.fields]
        edges = np.array([0, view.rows]) if narrow is None else _series(narrow)
        if self.sorted_by is not None:
            _require_sorted(view.select([self.sorted_by]), edges)
        elif "Iceberg" not in view.store.index.kind:  # Its files are in the order of their commits.
            _require_rising_numbers(view, edges)
        kept = {n: self._firsts(view, slot, edges) for slot, n in enumerate(view.kept)}
        return dataclasses.replace(
            view.keeping(kept),
            kind=f"{view.kind}, in sequences of {self.length}",
            identity=digest(json.dumps([view.identity, self.length, self.stride, by]).encode()),
            sequences=SequenceSource(view, self.length, self.stride, by),
        )

    def _firsts(self, view: View, slot: int, edges: Array) -> "BitMap":
        start, end = view.starts[slot : slot + 2].tolist()
        own = edges[edges.searchsorted(start, "right") - 1 : edges.searchsorted(end) + 1]
        numbers, counts = np.arange(start, end), np.diff(own.clip(start, end))
        is_first = numbers <= (own[1:] - self.length).repeat(counts)
        if self.stride > 1:
            is_first &= (numbers - own[:-1].repeat(counts)) % self.stride == 0
        return _row_sets.of(view.kept_rows(slot)[is_first])


def _series(view: View) -> Array:
    """Returns the first row of each series, and then the end. The view has the `by` columns alone."""

    def runs(block: ViewBlock) -> tuple[Array, Array]:
        keys = _keys.hashes(block.kept_rows(), view.store.index.fields, 0)
        firsts = _changes(keys)
        return firsts + view.starts[block.slot], keys[firsts]

    if not view.rows:
        return np.zeros(1, np.int64)
    firsts, keys = map(np.concatenate, zip(*view.scan(runs), strict=True))
    changes = _changes(keys)
    firsts, keys = firsts[changes], keys[changes]
    order = keys.argsort(kind="stable")
    for again in np.flatnonzero(np.diff(keys[order]) == 0):
        _refuse_if_one_series(view, firsts[order[again : again + 2]])
    return np.append(firsts, view.rows)


def _changes(keys: Array) -> Array:
    return np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))


def _refuse_if_one_series(view: View, rows: Array) -> None:
    """Takes two rows with one hash, which among many millions of series may be by chance."""
    picked, by = view.pick(rows), [field.name for field in view.store.index.fields]
    first, second = (", ".join(f"{n} {picked.plain(n)[i]}" for n in by) for i in (0, 1))
    if first == second:
        raise TensorError(
            f"The rows with {first} are not together: some start at {_place(view, rows[0])}, and "
            f"others at {_place(view, rows[1])}. Write the table or a snapshot sorted by {by} and "
            "then by time."
        )


def _require_rising_numbers(view: View, edges: Array) -> None:
    """Names sort as text, so a series would run from part.11 or month=12 back to 2."""
    files = [view.store.index.name(number).partition(" of ")[2] for number in view.kept]
    are_crossed = ~np.isin(view.starts[1:-1], edges)
    for before, after in itertools.compress(itertools.pairwise(files), are_crossed):
        found = _NUMBERED.match(f"{before}\n{after}")
        if found and int(found[2]) > int(found[3]):
            raise TensorError(
                f"A series runs from {before} on into {after}, since names sort as text. Pad their "
                "numbers with zeros, or give sorted_by if the rows are in order all the same."
            )


def _require_sorted(view: View, edges: Array) -> None:
    """The view has the one column that must not fall within a series."""
    (field,) = view.store.index.fields

    def falls(values: pa.Array) -> Array:
        """Returns the places of the values that are below the one before."""
        with in_column(field.name):
            if values.null_count:
                raise TensorError("It has a null, which has no order. Filter its row out.")
            rises = pc.less_equal(values[:-1], values[1:]).to_numpy(False)
        return np.flatnonzero(~rises) + 1

    def read(block: ViewBlock) -> tuple[Array, pa.Array]:
        values = block.kept_rows().plain(field.name)
        return falls(values) + view.starts[block.slot], values.take([0, len(values) - 1])

    if field.spec is not None or pa.types.is_nested(view.store.index.types[0]):
        raise TensorError(
            f'"{field.name}" has no order. Give sorted_by a column of times or numbers.'
        )
    before = None
    for slot, (rows, ends) in enumerate(view.scan(read)):
        if before is not None and len(falls(pa.concat_arrays([before[1:], ends[:1]]))):
            rows = np.append(view.starts[slot], rows)
        for row in rows[edges[edges.searchsorted(rows)] != rows][:1]:
            earlier, later = view.pick(np.array([row - 1, row])).plain(field.name)
            raise TensorError(
                f'"{field.name}" goes from {earlier} to {later} within a series, at '
                f"{_place(view, row)}. Write the table or a snapshot sorted by series and then by "
                f'"{field.name}".'
            )
        before = ends


def _place(view: View, row: int) -> str:
    name = view.store.index.name(int(view.blocks[view.starts.searchsorted(row, "right") - 1]))
    return f"row {row} ({name[0].lower()}{name[1:]})"
