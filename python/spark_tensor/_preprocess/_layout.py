"""Which statistic each element of a row has."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spark_tensor._tensor import _ragged
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import Ragged


@dataclass(frozen=True)
class StatisticLayout:
    """Maps each element of a row to its statistic: its own, or that of its channel.

    Args:
        axis: The axis of the channels, which may count from the end; None for one statistic per element.
        shape: The shape of a row or, with an axis, the number of channels alone.
    """

    axis: int | None
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def run(self, row: Sequence[int], column: str) -> int:
        """Returns how many neighbouring elements share a statistic, and refuses another layout."""
        if self == SCALAR or (self.axis is None and tuple(row) == self.shape):
            return 1
        has = f'Column "{column}" has a row of the shape {_text(row)}'
        if self.axis is not None and not -len(row) <= self.axis < len(row):
            raise TensorError(
                f"{has}, with no axis {self.axis}. Count a row's axes from 0, or back from -1."
            )
        if self.axis is None or (row[self.axis],) != self.shape:
            fitted = f"{self.size} channels on axis {self.axis}"
            raise TensorError(
                f"{has}, and its statistics are for {_text(self.shape) if self.axis is None else fitted}. "
                "Give the rows one shape, or use an axis of channels that they share."
            )
        return math.prod(row[self.axis % len(row) + 1 :])

    def spans(self, rows: Ragged, column: str) -> Iterator[tuple[int, int, int]]:
        """Gives the start, the end and the run of each stretch of values whose rows share a run."""
        real = _ragged.present(rows)
        shapes, starts = rows.shapes[real], rows.offsets[:-1][real]
        start, current = 0, 1
        if len(shapes) and self != SCALAR:
            for row in [0, *np.flatnonzero((shapes[1:] != shapes[:-1]).any(1)) + 1]:
                run = self.run([n for n in shapes[row].tolist() if n >= 0], column)
                if run != current:
                    yield start, int(starts[row]), current
                    start, current = int(starts[row]), run
        yield start, len(rows.values), current


# One statistic for a plain number, or for all elements of a row.
SCALAR = StatisticLayout(None, ())


def _text(shape: Sequence[int]) -> str:
    return f"[{','.join(map(str, shape))}]"
