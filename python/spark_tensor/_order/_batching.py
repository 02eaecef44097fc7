"""Cuts an order of rows into batches, and evens out their number across ranks, as Java does."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

Rows: TypeAlias = range | Array
UnevenSteps: TypeAlias = Literal["shrink", "drop", "fill"]
# Past the given bounds there are four buckets to each doubling, so padding adds at most 25%.
_BUCKETS_PER_DOUBLING = 4


class ElementBudget(NamedTuple):
    column: str
    elements: int
    bounds: Sequence[int]

    def buckets(self, lengths: Array) -> Array:
        """Returns the longest length in each row's bucket."""
        lengths = np.maximum(lengths, 1)
        step = np.maximum(
            1, (1 << (np.frexp(lengths)[1].astype(np.int64) - 1)) // _BUCKETS_PER_DOUBLING
        )
        given = np.searchsorted(self.bounds, lengths)
        bounds = np.array([*self.bounds, 0])[given]
        longest = np.where(given < len(self.bounds), bounds, -(-lengths // step) * step)
        return np.asarray(np.minimum(longest, self.elements))

    def all_buckets(self) -> Array:
        """Returns the longest length of every bucket, in ascending order."""
        parts = np.arange(1, 2 * _BUCKETS_PER_DOUBLING + 1)
        usual = (parts[:, None] << np.arange(self.elements.bit_length())).ravel()
        return np.unique(self.buckets(np.array([*self.bounds, *usual])))

    def refusal(self, length: int, what: str = "A row") -> TensorError:
        return TensorError(
            f'{what} of column "{self.column}" has {length} elements, over the budget of '
            f"{self.elements} for a batch. Raise the budget, or cut the row."
        )

    def __str__(self) -> str:
        return f"{self.elements} of {self.column} in buckets {list(self.bounds)}"


def in_ranges(rows: int, size: int, drop_last: bool) -> Iterator[Rows]:
    end = rows - rows % size if drop_last else rows
    return (range(start, min(start + size, end)) for start in range(0, end, size))


def in_buckets(
    pieces: Iterable[tuple[Array, Array]], size_of: Callable[[int], int], drop_last: bool
) -> Iterator[Rows]:
    """Takes rows and their buckets. A batch leaves when it is full, and the rest at the end."""
    waiting: dict[int, Array] = {}
    for rows, buckets in pieces:
        full = []
        for bucket in np.unique(buckets).tolist():
            places, size = np.flatnonzero(buckets == bucket), size_of(bucket)
            held = waiting.get(bucket, rows[:0])
            joined = np.concatenate([held, rows[places]])
            for end in range(size, len(joined) + 1, size):
                full.append((int(places[end - 1 - len(held)]), joined[end - size : end]))
            waiting[bucket] = joined[len(joined) - len(joined) % size :]
        yield from (batch for _, batch in sorted(full, key=lambda pair: pair[0]))
    if not drop_last:
        yield from (rest for _, rest in sorted(waiting.items()) if len(rest))


def in_equal_steps(
    batches: Iterator[Rows],
    count: int,
    rows: int,
    steps: int,
    uneven: UnevenSteps,
    size: int | None,
) -> Iterator[tuple[Rows, int]]:
    """Turns `count` batches, of `rows` rows in all, into exactly `steps` batches.

    Each comes with the number of its rows that are not filler. Filler makes a batch of `size`, if
    given.
    """
    batch: Rows = range(0)
    for batch in itertools.islice(batches, steps):
        count, rows, steps = count - 1, rows - len(batch), steps - 1
        missing = steps - count
        if uneven == "fill":
            yield filled(batch, size), len(batch)
        elif missing <= 0:
            yield batch, len(batch)
        else:
            # Missing steps come from the last batches, and from earlier ones only if those lack the rows.
            pieces = min(len(batch), 1 + max(missing // (count + 1), missing - (rows - count)))
            steps -= pieces - 1
            for piece in range(pieces):
                part = batch[piece * len(batch) // pieces : (piece + 1) * len(batch) // pieces]
                yield part, len(part)
    for _ in range(steps):
        yield filled(batch, size), 0


def filled(batch: Rows, size: int | None) -> Rows:
    return batch if size is None or size == len(batch) else np.resize(joined([batch]), size)


def joined(batches: Sequence[Rows]) -> Array:
    start = stop = batches[0].start if type(batches[0]) is range else 0
    for each in batches:
        if type(each) is not range or each.start != stop:
            break
        stop = each.stop
    else:
        return np.arange(start, stop)
    return np.concatenate(
        [np.arange(each.start, each.stop) if isinstance(each, range) else each for each in batches]
    )
