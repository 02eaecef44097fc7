"""Reads several stores in given proportions, each whole or by weight. It is the JVM's Mixture."""

import copy
import functools
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._block import _batching, _epoch_order
from spark_tensor._block._blocks import Block
from spark_tensor._block._epoch_order import EpochOrder, OrderSettings
from spark_tensor._block._gather import Blocks, RowSelection
from spark_tensor._block._sampling import SourceInterleaver, WeightedSampler
from spark_tensor._load._batch_samplers import GatherTask, PlannedBatch
from spark_tensor._load._shardable import Reader
from spark_tensor._load._weights import RowWeights
from spark_tensor._load._windows import JobWindows, Window, WindowReader
from spark_tensor._storage._block_index import digest
from spark_tensor._storage._store import BlockStore
from spark_tensor._tensor._arrays import Array


class Part(NamedTuple):
    store: BlockStore
    weights: RowWeights | None


class Mixture:
    kind = "a recipe"

    def __init__(
        self,
        parts: list[Part],
        blend: SourceInterleaver,
        rows: int,
        label: str | None,
        until_all: bool,
    ) -> None:
        """`label` names a column to add, with each row's source."""
        self.parts, self.blend, self.rows, self.label = parts, blend, rows, label
        self.until: str | None = "all" if until_all else "rows"
        self._rows_by_lanes: dict[int, int] = {}
        stores = [part.store for part in parts]
        self.fields = stores[0].catalog.fields
        self.row_bytes = float(np.average([s.row_bytes for s in stores], weights=blend.weights))
        self.fetchers = min(store.fetchers for store in stores)
        described = [
            f"{store.catalog.identity},{share},{weights.name if weights else ''}"
            for (store, weights), share in zip(parts, blend.weights, strict=True)
        ]
        self.identity = digest(";".join([str(rows), *described]).encode())

    def epoch_rows(self, settings: OrderSettings) -> int:
        """A turn is a row in each lane, so an epoch that has all rows must end with a whole turn."""
        if not settings.restarts:
            return self.rows
        lanes = settings.lanes
        if lanes not in self._rows_by_lanes:
            self._rows_by_lanes[lanes] = self.blend.turns_until(all, lanes) * lanes
        return self._rows_by_lanes[lanes]

    def text_scale(self) -> int:
        return max(part.store.catalog.text_scale for part in self.parts)

    def own_settings(self, source: int, given: OrderSettings) -> OrderSettings:
        """The sources share the window equally, and the span by their weights."""
        shares = self.blend.weights
        span = max(2, -(-given.span * shares[source] // sum(shares)))
        return given._replace(
            seed=given.seed + source,
            window_bytes=max(1, given.window_bytes // len(self.parts)),
            span=1 if given.span == 1 or self.parts[source].store.catalog.is_shuffled else span,
        )

    def require_room(self, settings: OrderSettings, lanes: int) -> None:
        needs: dict[BlockStore, int] = {}
        is_striped = False
        for source, (store, weights) in enumerate(self.parts):
            if store.catalog.in_place:
                continue
            own, catalog = self.own_settings(source, settings), store.catalog
            rows, sizes, footprints = catalog.rows, catalog.sizes, catalog.footprints
            if weights is not None:
                draws = WeightedSampler(weights.sums, store.rows, own.seed, 0, own.span > 1)
                rows, sizes, footprints = (
                    draws.counts,
                    sizes[draws.blocks],
                    footprints[draws.blocks],
                )
            needed = lanes * _epoch_order.cache_needed(rows, sizes, footprints, own)
            needs[store] = min(store.bytes, needs.get(store, 0) + needed)
            is_striped |= own.span > 1
        for cache in {store.cache_folder for store in needs}:
            sharing = [store for store in needs if store.cache_folder == cache]
            size, blocks = sum(map(needs.__getitem__, sharing)), sum(map(_count, sharing))
            for store in sharing:
                store.require_room(size, blocks, is_striped)

    def let_go(self) -> None:
        for part in self.parts:
            part.store.let_go()

    def reader(self, settings: OrderSettings, epoch: int, pool: Executor, turn: int) -> Reader:
        return _MixtureReader(self, settings, epoch, pool, turn)


class _Entered(NamedTuple):
    """A stretch of a source, with the windows that it lies in."""

    windows: list[Window]
    positions: range


class _MixtureReader:
    def __init__(
        self, data: Mixture, settings: OrderSettings, epoch: int, pool: Executor, turn: int
    ) -> None:
        self._data, self._settings, self._pool, self._turn = data, settings, pool, turn
        self._rows = data.epoch_rows(settings)
        self._first = 0 if settings.restarts else epoch * self._rows
        self._first_laps = [0] * len(data.parts)
        if settings.restarts:
            turns = data.blend.counts(self._rows // settings.lanes)
            self._first_laps = [
                epoch * -(-count * settings.lanes // part.store.rows)
                for count, part in zip(turns, data.parts, strict=True)
            ]
        self._laps: dict[tuple[int, int], WindowReader] = {}

    def job(
        self, steps: list[PlannedBatch], read: Mapping[int, range], ahead: Collection[int]
    ) -> GatherTask:
        data, lanes = self._data, self._settings.lanes
        entered, places, numbers = [], [], []
        for lane, span in read.items():
            lane_start = _epoch_order.lane_of(self._rows, lanes, lane).start
            # In a batch, each lane's rows are in the order of their sources.
            for start, end in sorted(filter(None, (_edges(step, span) for step in steps))):
                first = self._first + (start - lane_start) * lanes + lane
                places.append(np.arange(start, end))
                for each in data.blend.stretches(first, end - start, lanes):
                    own = self._lap(each.source, self._first_laps[each.source] + each.lap)
                    windows = own.enter(each.lane, each.positions, lane in ahead)
                    entered.append(_Entered(windows, each.positions))
                    counted = each.first + np.arange(len(each.positions)) * lanes
                    numbers.append(counted * len(data.parts) + each.source)
        found = _Found(data, entered, np.concatenate(places), np.concatenate(numbers))
        blocks = Blocks(found.windows.starts, found.windows.load, data.row_bytes)
        return GatherTask(blocks, steps, found.find, found.mark)

    def _lap(self, source: int, lap: int) -> WindowReader:
        if (source, lap) not in self._laps:
            self._laps = {
                key: each
                for key, each in self._laps.items()
                if key[0] != source or key[1] >= lap - 1
            }
            self._laps[source, lap] = self._windows(source, lap)
        return self._laps[source, lap]

    def _windows(self, source: int, lap: int) -> WindowReader:
        store, weights = self._data.parts[source]
        settings, catalog = self._data.own_settings(source, self._settings), store.catalog
        if weights is None:
            order = EpochOrder(catalog.rows, catalog.sizes, settings, lap)
            return WindowReader(order, store.fetch, self._pool, self._turn)
        draws = WeightedSampler(weights.sums, store.rows, settings.seed, lap, settings.span > 1)

        def fetch(share: int, urgent: bool) -> Block | None:
            block = copy.copy(store.fetch(int(draws.blocks[share]), urgent))
            if block is not None:
                block.drawn = pa.py_buffer(draws.rows(share, weights.of(block)).astype(np.int32))
            return block

        order = EpochOrder(draws.counts, catalog.sizes[draws.blocks], settings, lap)
        return WindowReader(order, fetch, self._pool, self._turn)

    def close(self) -> None:
        for windows in self._laps.values():
            windows.close()
        self._laps.clear()


def _count(store: BlockStore) -> int:
    return len(store.catalog.rows)


def _edges(step: PlannedBatch, span: range) -> list[int]:
    """Returns where a step's rows start and end in a lane."""
    rows = _batching.joined([step.rows])
    own = rows[(rows >= span.start) & (rows < span.stop)]
    return [int(own.min()), int(own.max()) + 1] if len(own) else []


class _Found:
    """The rows of one job."""

    def __init__(
        self, data: Mixture, entered: Sequence[_Entered], places: Array, numbers: Array
    ) -> None:
        self._data, self._entered, self._places, self._numbers = data, entered, places, numbers
        self.windows = JobWindows([window for each in entered for window in each.windows])

    @functools.cached_property
    def _rows(self) -> Array:
        return np.concatenate(
            [
                self.windows.find(windows, np.arange(positions.start, positions.stop))
                for windows, positions in self._entered
            ]
        )

    def find(self, positions: Array) -> Array:
        return self._rows[self._places.searchsorted(positions)]

    def mark(self, picked: RowSelection, positions: Array) -> None:
        numbers = picked.numbers = self._numbers[self._places.searchsorted(positions)]
        if self._data.label is not None:
            picked.labels = self._data.label, numbers % len(self._data.parts)
