"""The inputs of a network's trial runs, as Java's `ExampleInput` makes them."""

import dataclasses

import numpy as np

from spark_tensor._preprocess import _numeric
from spark_tensor._preprocess._pad import Cut, Pad, PaddedColumn
from spark_tensor._preprocess._step import Columns
from spark_tensor._serving import _parts
from spark_tensor._tensor import _results
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Tensors
from spark_tensor._tensor._ragged import Ragged

_MAX_ROWS = 4
# A shorter row is not cut, since a network may need a minimum length.
_MIN_LENGTH_TO_CUT = 8


class Trial:
    """Example rows, before and after padding."""

    def __init__(self, rows: Columns, pad: Pad) -> None:
        # An exporter takes a length of 1 for a constant, so a lone row comes twice.
        is_lone = _results.same_length(rows) == 1
        self.unpadded = _parts.take(rows, np.zeros(2, np.int64)) if is_lone else rows
        self.rows = _results.same_length(self.unpadded)
        self.padded = pad.apply(self.unpadded)
        self._pad = pad

    def shape(self, column: str) -> list[int]:
        """Returns that of a padded row."""
        return list(_numeric.rows_of(column, self.padded[column]).shapes[0].tolist())

    def free_axes(self, column: PaddedColumn) -> list[int]:
        rank = len(self.shape(column.column)) if column.length < 0 else 0
        return list(filter(column.pads, range(rank)))

    def longest(self, column: PaddedColumn) -> int:
        return max((self.shape(column.column)[axis] for axis in self.free_axes(column)), default=0)

    def rows_of(self, output: str, result: Array, cuts: list[Cut]) -> Ragged:
        """Returns an output's rows, cut to their own lengths."""
        return Pad(self._pad.columns, tuple(cuts), False).rows_of(output, result, self.unpadded)


def of(rows: Columns, pad: Pad) -> list[Trial]:
    """Returns all trials. The first has the rows as they are, and in the last no free length is under 2.

    If a padded length is free, a few rows follow the first one at a time, and then those rows
    together with more padding. No trial is longer than the first, unless its rows are too short to cut.
    """
    first = Trial(rows, pad)
    if all(each.length >= 0 for each in pad.columns):
        return [first]
    sizes = [np.diff(_numeric.rows_of(c.column, rows[c.column]).offsets) for c in pad.columns]
    real = np.flatnonzero(np.all(sizes, 0))[:_MAX_ROWS]
    some = _shortened(_parts.take(rows, real), first, pad) if len(real) else rows
    trials = [first, *(Trial(_parts.between(some, at, at + 1), pad) for at in range(len(real)))]
    further = []
    for each in pad.columns:
        least, most = min(trial.longest(each) for trial in trials), first.longest(each)
        length = most if most > least else int(each.lengths_for(np.array(most + max(2, most // 2))))
        further.append(dataclasses.replace(each, length=length, multiple=1))
    further = [
        old if old.length >= 0 else new for old, new in zip(pad.columns, further, strict=True)
    ]
    return [*trials, Trial(some, Pad(tuple(further), (), False))]


def _shortened(rows: Columns, first: Trial, pad: Pad) -> Columns:
    """Shortens each column whose rows all have one padded length."""
    result = dict(rows)
    for each in pad.columns:
        if len(Pad((each,), (), False).groups(rows)) > 1:
            continue
        free, cut = first.free_axes(each), []
        for row in _numeric.rows_of(each.column, rows[each.column]):
            ends = [
                own * 3 // 4 if axis in free and own >= _MIN_LENGTH_TO_CUT else own
                for axis, own in enumerate(row.shape)
            ]
            cut.append(row[(*map(slice, ends), ...)])
        result[each.column] = Tensors("ragged", Ragged.from_rows(cut))
    return result
