"""Packs documents into rows of one length, exactly as Java's SequencePacker does.

A `Layout` is decided by the documents' lengths alone, and is then filled with their values.
"""

import bisect
import functools
from collections import deque
from dataclasses import dataclass

import numpy as np

from spark_tensor._tensor import _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._ragged import Ragged

LABELS, POSITIONS, SEGMENTS = "labels", "position_ids", "segment_lengths"
IGNORED = -100
"""The label on which torch's cross entropy puts no loss."""


@dataclass(frozen=True)
class Layout:
    """The segments of some rows, in their order. A segment is a document, or a piece of one."""

    length: int
    row_offsets: Array
    """The index of each row's first segment, and then the number of segments."""
    starts: Array
    """Where each segment starts among the values of all documents."""
    sizes: Array
    """The tokens of each segment, with its separator."""
    separated: Array
    """Whether each segment ends in the separator."""

    def __len__(self) -> int:
        return len(self.row_offsets) - 1

    def fill(self, values: Array, separator: Array | None = None) -> Array:
        """Returns [rows, length], given the documents end to end.

        With no `separator`, the document's last value takes its place.
        """
        tokens = self._gathered(values)
        if separator is not None:
            tokens[self._separators] = separator
        return self._padded(tokens, 0)

    def labels(self, values: Array, separator: Array) -> Array:
        """Like `fill`, but ignores each segment's first token, and the padding.

        A separator is ignored if the token before it is.
        """
        labels = self._gathered(values)
        labels[self._separators[labels[self._separators] != IGNORED]] = separator
        labels[self._positions == 0] = IGNORED
        return self._padded(labels, IGNORED)

    def position_ids(self) -> Array:
        """Returns int32[rows, length], which counts from 0 in each segment and is 0 in padding."""
        return self._padded(self._positions, 0)

    def segment_lengths(self) -> Ragged:
        counts = np.diff(self.row_offsets)[:, None]
        return _ragged.trusted(self.sizes.astype(np.int32), self.row_offsets, counts)

    @functools.cached_property
    def _positions(self) -> Array:
        return _count_up(self.sizes)

    @functools.cached_property
    def _separators(self) -> Array:
        return np.asarray(np.cumsum(self.sizes)[self.separated] - 1)

    def _gathered(self, values: Array) -> Array:
        sources = np.repeat(self.starts, self.sizes) + self._positions
        sources[self._separators] -= 1
        return np.asarray(values.take(sources))

    def _padded(self, tokens: Array, padding: int) -> Array:
        used = np.add.reduceat(self.sizes, self.row_offsets[:-1])
        rows = np.full((len(self), self.length), padding, tokens.dtype)
        rows[np.arange(self.length) < used[:, None]] = tokens
        return rows


def sizes_of(offsets: Array, ended: bool) -> Array:
    """Returns the tokens of each document, with an end token after each that is not empty."""
    lengths = np.diff(offsets).astype(np.int64)
    return np.asarray(lengths + ((lengths > 0) & ended))


def best_fit(offsets: Array, length: int, ended: bool, too_long: str) -> Layout:
    """Puts the longest first, each where it leaves the least space. Only what fits no row is cut."""
    whole = sizes_of(offsets, ended)
    counts = -(-whole // length)
    if too_long != "split":
        counts[counts > 1] = too_long == "truncate"
    before = _count_up(counts).astype(np.int64) * length
    starts, left = np.repeat(offsets[:-1], counts) + before, np.repeat(whole, counts) - before
    sizes, separated = np.minimum(length, left), (left <= length) & ended
    order = np.argsort(-sizes, kind="stable")
    rows = np.array(_tightest_rows(sizes[order].tolist(), length), np.int64)
    order = order[np.argsort(rows, kind="stable")]
    row_offsets = _ragged.offsets_of(np.bincount(rows))
    return Layout(length, row_offsets, starts[order], sizes[order], separated[order])


def _tightest_rows(sizes: list[int], length: int) -> list[int]:
    """Returns each piece's row. Of rows with equal space, it takes the one that had it first."""
    chosen, rows = [], 0
    spaces: list[int] = []
    waiting: dict[int, deque[int]] = {}
    for size in sizes:
        at = bisect.bisect_left(spaces, size)
        if at == len(spaces):
            row, space, rows = rows, length, rows + 1
        else:
            space = spaces[at]
            row = waiting[space].popleft()
            if not waiting[space]:
                del waiting[space], spaces[at]
        chosen.append(row)
        if left := space - size:
            if left not in waiting:
                waiting[left] = deque()
                bisect.insort(spaces, left)
            waiting[left].append(row)
    return chosen


def end_to_end(offsets: Array, length: int) -> Layout:
    """Joins the documents in their order, with a separator after each that is not empty."""
    lengths = np.diff(offsets)
    edges = _ragged.offsets_of(lengths[lengths > 0] + 1)
    row_edges = np.append(np.arange(0, edges[-1], length), edges[-1])
    cuts = np.union1d(edges, row_edges)
    documents = edges.searchsorted(cuts[:-1], "right") - 1
    separated = cuts[1:] == edges[documents + 1]
    # Each earlier document has added one separator.
    starts = offsets[0] + cuts[:-1] - documents
    return Layout(length, cuts.searchsorted(row_edges), starts, np.diff(cuts), separated)


def _count_up(counts: Array) -> Array:
    """Counts from 0 up to each of the numbers, one after another, as int32."""
    offsets = _ragged.offsets_of(counts).astype(np.int32)
    return np.arange(offsets[-1], dtype=np.int32) - np.repeat(offsets[:-1], counts)
