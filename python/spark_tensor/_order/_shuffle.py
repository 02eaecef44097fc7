"""Seeded hashes and shuffles. Java's are the same, and stored states replay them, so none may change."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from spark_tensor._tensor._arrays import Array

# What a seed is used for, so that no two uses share their numbers.
EXCHANGE, SHUFFLE, TRANSFORM, BLOCKS, WINDOW, DRAW, STRIPES, SPLIT, BATCHES = range(1, 10)
PIECE = 1 << 15
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = 6
_MIN_HALF_BITS = 4
# The bytes that each row counts in a shuffle buffer beside its own.
_ROW_OVERHEAD = 192
_PICKS_AT_ONCE = 4096
# NumPy keeps the GIL while it indexes so few items, and `take` would hand it over each time.
_FEW = 500
# A step of so few numbers takes Python less time than NumPy's calls do.
_STRAGGLERS = 24
# So many positions take about twice as long to find as a few.
_NEIGHBOURS = 1 << 13


def seeded_hash(seed: int, *values: int | Array) -> Array:
    """Hashes a seed with one value after another. A value may be many, for a result each."""
    mixed = _unsigned(seed)
    for value in values:
        mixed = _scramble(_scramble(mixed + _GOLDEN_RATIO) + _unsigned(value) * _GOLDEN_RATIO)
    return mixed


def row_seeds(seed: int, epoch: int, ids: Array) -> Array:
    """Returns the first number that Java's first transform would draw for each row."""
    return _scramble(seeded_hash(seed, 0, TRANSFORM, epoch, ids) + _GOLDEN_RATIO)


def uniforms(seeds: Array, count: int) -> Array:
    """Returns so many numbers below 1 for each seed: those of Java's SplittableRandom."""
    bits = _scramble(seeds[:, None] + np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN_RATIO)
    return np.asarray((bits >> np.uint64(11)) * 2.0**-53)


def key_ids(data: Array, offsets: Array) -> Array:
    """Hashes string or binary keys, as Java does for a loader's `key`."""
    lengths = np.diff(offsets)
    ids = lengths.astype(np.uint64)
    rows = np.arange(len(ids))
    for at in range(lengths.max(initial=0)):
        rows = rows[lengths[rows] > at]
        byte = data[offsets[rows] + at].view(np.int8).astype(np.int64)
        ids[rows] = _scramble(ids[rows] + _unsigned(byte)) + np.uint64(1)
    return ids.view(np.int64)


def _unsigned(value: int | Array) -> Array:
    return np.array([value % 2**64], np.uint64) if isinstance(value, int) else value.view(np.uint64)


def _scramble(bits: Array) -> Array:
    """SplitMix64's finalizer."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    scrambled: Array = bits ^ (bits >> np.uint64(31))
    return scrambled


class Permutation:
    """A Feistel network over the next even power of two, applied again until it lands in range."""

    def __init__(self, size: int, seed: int) -> None:
        self._size = size
        self._bits = max(_MIN_HALF_BITS, (size.bit_length() + 1) // 2)
        self._mask = (1 << self._bits) - 1
        halves = np.arange(self._mask + 1, dtype=np.uint64)
        # Each round's function, as a table.
        keys = seeded_hash(seed, np.arange(_ROUNDS))
        self._rounds = list(_scramble(keys[:, None] + halves).view(np.int64) & self._mask)

    def __call__(self, numbers: Array) -> Array:
        if self._bits == _MIN_HALF_BITS:
            return self._smallest.take(numbers)
        images = self._step(numbers)
        (outside,) = (images >= self._size).nonzero()
        again = images[outside]
        while len(outside) > _STRAGGLERS:
            images[outside] = again = self._step(again)
            (still,) = (again >= self._size).nonzero()
            outside, again = outside[still], again[still]
        images[outside] = self._walked(again.tolist())
        return images

    @functools.cached_property
    def _smallest(self) -> Array:
        """All images, for the smallest network. Two numbers walk through all of its 256."""
        steps = self._step(np.arange(1 << 2 * self._bits)).tolist()
        images = steps[: self._size]
        for at, image in enumerate(images):
            while image >= self._size:
                images[at] = image = steps[image]
        return np.array(images, np.int64)

    def _walked(self, numbers: list[int]) -> list[int]:
        """Ends the walks of a few numbers, one at a time."""
        tables = [table.data for table in self._rounds]
        for at, number in enumerate(numbers):
            while number >= self._size:
                left, right = number >> self._bits, number & self._mask
                for table in tables:
                    left, right = right, left ^ table[right]
                number = left << self._bits | right
            numbers[at] = number
        return numbers

    def _step(self, numbers: Array) -> Array:
        left, right, are_few = numbers >> self._bits, numbers & self._mask, len(numbers) <= _FEW
        found = np.empty(len(numbers), np.int64)
        for table in self._rounds:
            left ^= table[right] if are_few else table.take(right, None, found, "wrap")
            left, right = right, left
        left <<= self._bits
        left |= right
        return left


class CachedLookup:
    """Wraps `find`. For a few positions it also finds their neighbours, which costs NumPy no more."""

    def __init__(self, find: Callable[[Array], Array], size: int) -> None:
        self._find, self._size = find, size
        self._start, self._rows = -1, np.empty(0, np.int64)
        self._was_few = False
        self._lock = threading.Lock()

    def __call__(self, positions: Array) -> Array:
        start = int(positions.min()) // _NEIGHBOURS * _NEIGHBOURS
        is_worth_it = start == self._start or (self._was_few and 4 * len(positions) < _NEIGHBOURS)
        # An epoch's first call has few positions even if all others have many.
        self._was_few = 4 * len(positions) < _NEIGHBOURS
        if not is_worth_it or positions.max() >= start + _NEIGHBOURS:
            return self._find(positions)
        with self._lock:
            if start != self._start:
                self._rows = self._find(np.arange(start, min(start + _NEIGHBOURS, self._size)))
                self._start = start
            rows = self._rows
        return np.asarray(rows[positions - start])


def through_buffer(
    pieces: Iterable[tuple[Array, Array]], max_bytes: int, seed: int
) -> Iterator[Array]:
    """Shuffles through a buffer of `max_bytes`. Each piece has some rows and their sizes."""
    randoms = itertools.chain.from_iterable(
        seeded_hash(seed, np.arange(at, at + _PICKS_AT_ONCE)).tolist()
        for at in itertools.count(0, _PICKS_AT_ONCE)
    )
    rows: list[int] = []
    costs: list[int] = []
    picked: list[int] = []

    def pick() -> int:
        at: int = next(randoms) % len(rows)
        picked.append(rows[at])
        cost, rows[at], costs[at] = costs[at], rows[-1], costs[-1]
        del rows[-1], costs[-1]
        return cost

    room = max_bytes
    for numbers, sizes in pieces:
        for row, cost in zip(numbers.tolist(), (sizes + _ROW_OVERHEAD).tolist(), strict=True):
            while cost > room and rows:
                room += pick()
            room -= cost
            rows.append(row)
            costs.append(cost)
        if picked:
            yield np.array(picked)
            picked.clear()
    while rows:
        for _ in range(min(len(rows), _PICKS_AT_ONCE)):
            pick()
        yield np.array(picked)
        picked.clear()
