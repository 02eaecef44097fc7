"""Reads several stores in given proportions, each whole or by weight. It is the JVM's Mixture."""

import copy
import functools
import itertools
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from spark_tensor._dataset import _batching, _lanes
from spark_tensor._dataset._blend import Blend, Draws
from spark_tensor._dataset._blocks import Block
from spark_tensor._dataset._gather import Blocks, Picked
from spark_tensor._dataset._lanes import EpochOrder, Settings
from spark_tensor._load import _windows
from spark_tensor._load._feeds import Job, Step
from spark_tensor._load._readable import Reader
from spark_tensor._load._weights import Weights
from spark_tensor._load._windows import Window, Windows
from spark_tensor._sources._catalog import digest
from spark_tensor._sources._store import Store
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._ragged import offsets_of


class Part(NamedTuple):
    store: Store
    weights: Weights | None


class Mixture:
    kind = "a recipe"

    def __init__(self, parts: list[Part], blend: Blend, rows: int, label: str | None) -> None:
        """`label` names a column to add, with each row's source."""
        self.parts, self.blend, self.rows, self.label = parts, blend, rows, label
        stores = [part.store for part in parts]
        self.fields = stores[0].catalog.fields
        self.row_bytes = float(np.average([s.row_bytes for s in stores], weights=blend.weights))
        self.fetchers = min(store.fetchers for store in stores)
        described = [
            f"{store.catalog.identity},{share},{weights.name if weights else ''}"
            for (store, weights), share in zip(parts, blend.weights, strict=True)
        ]
        self.identity = digest(";".join([str(rows), *described]).encode())

    def require_room(self, window_bytes: int, lanes: int) -> None:
        for part in self.parts:
            part.store.require_room(window_bytes, lanes)

    def reader(self, settings: Settings, epoch: int, pool: Executor, turn: int) -> Reader:
        return _MixtureReader(self, settings, epoch, pool, turn)


class _Entered(NamedTuple):
    """A stretch of a source, with the windows that it lies in."""

    own: Windows
    windows: list[Window]
    positions: range

    @property
    def slots(self) -> range:
        return range(self.windows[0].slots.start, self.windows[-1].slots.stop)

    @property
    def starts(self) -> Array:
        return self.own.order.starts[self.slots.start : self.slots.stop + 1]


class _MixtureReader:
    def __init__(
        self, data: Mixture, settings: Settings, epoch: int, pool: Executor, turn: int
    ) -> None:
        self._data, self._settings, self._pool, self._turn = data, settings, pool, turn
        self._first = epoch * data.rows
        self._laps: dict[tuple[int, int], Windows] = {}

    def job(self, steps: list[Step], read: Mapping[int, range], ahead: Collection[int]) -> Job:
        data, lanes = self._data, self._settings.lanes
        entered, places, numbers = [], [], []
        for lane, span in read.items():
            # In a batch, each lane's rows are in the order of their sources.
            for start, end in sorted(filter(None, (_edges(step, span) for step in steps))):
                first = self._first + (start - _lanes.cut(data.rows, lanes, lane)) * lanes + lane
                places.append(np.arange(start, end))
                for each in data.blend.stretches(first, end - start, lanes):
                    own = self._lap(each.source, each.lap)
                    windows = own.enter(each.lane, each.positions, lane in ahead)
                    entered.append(_Entered(own, windows, each.positions))
                    counted = each.first + np.arange(len(each.positions)) * lanes
                    numbers.append(counted * len(data.parts) + each.source)
        found = _Found(data, entered, np.concatenate(places), np.concatenate(numbers))
        return Job(Blocks(found.starts, found.load, data.row_bytes), steps, found.find, found.mark)

    def _lap(self, source: int, lap: int) -> Windows:
        if (source, lap) not in self._laps:
            self._laps = {
                key: each
                for key, each in self._laps.items()
                if key[0] != source or key[1] >= lap - 1
            }
            self._laps[source, lap] = self._windows(source, lap)
        return self._laps[source, lap]

    def _windows(self, source: int, lap: int) -> Windows:
        (store, weights), given = self._data.parts[source], self._settings
        window = max(1, given.window_bytes // len(self._data.parts))
        settings = given._replace(seed=given.seed + source, window_bytes=window)
        catalog = store.catalog
        if weights is None:
            order = EpochOrder(catalog.rows, catalog.sizes, settings, lap)
            return Windows(order, store.fetch, self._pool, self._turn)
        draws = Draws(weights.sums, store.rows, settings.seed, lap)
        hit = np.flatnonzero(draws.counts)

        def fetch(index: int, urgent: bool) -> Block | None:
            block = copy.copy(store.fetch(int(hit[index]), urgent))
            if block is not None:
                block.drawn = draws.rows(hit[index], weights.of(block))
            return block

        order = EpochOrder(draws.counts[hit], catalog.sizes[hit], settings, lap)
        return Windows(order, fetch, self._pool, self._turn)

    def close(self) -> None:
        self._laps.clear()


def _edges(step: Step, span: range) -> list[int]:
    """Returns where a step's rows start and end in a lane."""
    rows = _batching.joined([step.rows])
    own = rows[(rows >= span.start) & (rows < span.stop)]
    return [int(own.min()), int(own.max()) + 1] if len(own) else []


class _Found:
    """The rows of one job. It lays the blocks of their windows end to end."""

    def __init__(
        self, data: Mixture, entered: Sequence[_Entered], places: Array, numbers: Array
    ) -> None:
        self._data, self._entered, self._places, self._numbers = data, entered, places, numbers
        distinct = {(each.own, each.slots): each for each in entered}
        self._spans = list(distinct.values())
        self._first_slots = offsets_of([len(each.slots) for each in self._spans])
        self.starts = offsets_of(np.concatenate([np.diff(each.starts) for each in self._spans]))
        self._bases = dict(zip(distinct, self.starts[self._first_slots], strict=False))

    @functools.cached_property
    def _rows(self) -> Array:
        return np.concatenate(
            [
                _windows.find(each.windows, np.arange(each.positions.start, each.positions.stop))
                + (self._bases[each.own, each.slots] - each.starts[0])
                for each in self._entered
            ]
        )

    def find(self, positions: Array) -> Array:
        return self._rows[self._places.searchsorted(positions)]

    def mark(self, picked: Picked, positions: Array) -> None:
        numbers = picked.numbers = self._numbers[self._places.searchsorted(positions)]
        if self._data.label is not None:
            picked.labels = self._data.label, numbers % len(self._data.parts)

    def load(self, slots: list[int]) -> list[Block]:
        blocks = []
        homes = (self._first_slots.searchsorted(slots, "right") - 1).tolist()
        for home, own in itertools.groupby(zip(homes, slots, strict=True), lambda pair: pair[0]):
            span, first = self._spans[home], int(self._first_slots[home])
            blocks += span.own.load(span.windows, [span.slots[slot - first] for _, slot in own])
        return blocks
