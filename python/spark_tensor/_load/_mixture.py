"""Reads several sources in given proportions, in the same order as Java does."""

import functools
from collections.abc import Collection, Mapping

import numpy as np

from spark_tensor._block._gather import Blocks, RowSelection
from spark_tensor._load._batch_samplers import GatherTask, PlannedBatch
from spark_tensor._load._shardable import EpochReader, ShardableDataset, Source
from spark_tensor._load._windows import FetchPool, TaskWindows, Window, WindowReader
from spark_tensor._order import _batching, _epoch_order
from spark_tensor._order._epoch_order import OrderSettings
from spark_tensor._order._sampling import SourceInterleaver
from spark_tensor._storage._block_index import digest
from spark_tensor._tensor._arrays import Array


class Mixture(ShardableDataset):
    def __init__(
        self,
        sources: list[Source],
        interleaver: SourceInterleaver,
        rows: int,
        source_column: str | None,
        until_all: bool,
    ) -> None:
        super().__init__(sources)
        self.interleaver, self.rows, self.source_column = interleaver, rows, source_column
        self.kind, self.until = "a recipe", "all" if until_all else "rows"
        self._rows_by_lanes: dict[int, int] = {}
        row_bytes = [source.view.row_bytes for source in sources]
        self.row_bytes = float(np.average(row_bytes, weights=interleaver.weights))
        described = [
            f"{view.identity},{share},{weights.name if weights else ''}"
            for (view, weights), share in zip(sources, interleaver.weights, strict=True)
        ]
        self.identity = digest(";".join([str(rows), *described]).encode())

    def epoch_rows(self, settings: OrderSettings) -> int:
        """Returns the rows of an epoch. With until="all", they are rounded up to fill every lane."""
        if not settings.restarts:
            return self.rows
        lanes = settings.lanes
        if lanes not in self._rows_by_lanes:
            self._rows_by_lanes[lanes] = self.interleaver.turns_until(all, lanes) * lanes
        return self._rows_by_lanes[lanes]

    def source_settings(self, source: int, settings: OrderSettings) -> OrderSettings:
        """The sources share the window equally, and the span by their weights."""
        shares, span = self.interleaver.weights, super().source_settings(source, settings).span
        return settings._replace(
            seed=settings.seed + source,
            window_bytes=max(1, settings.window_bytes // len(self.sources)),
            span=1 if span == 1 else max(2, -(-span * shares[source] // sum(shares))),
        )

    def start(self, settings: OrderSettings, epoch: int) -> tuple[int, list[int]]:
        """Returns the mix's row that an epoch starts at, and the lap that each source counts from."""
        if not settings.restarts:
            return epoch * self.rows, [0] * len(self.sources)
        turns = self.interleaver.counts(self.epoch_rows(settings) // settings.lanes)
        return 0, [
            epoch * -(-count * settings.lanes // source.view.rows)
            for count, source in zip(turns, self.sources, strict=True)
        ]

    def reader(self, settings: OrderSettings, epoch: int, pool: FetchPool) -> EpochReader:
        return _MixtureReader(self, settings, epoch, pool)


class _MixtureReader(EpochReader):
    """A *lap* is one pass over a source. An epoch may have several laps of it, or a part of one."""

    def __init__(self, data: Mixture, settings: OrderSettings, epoch: int, pool: FetchPool) -> None:
        self._data, self._settings, self._pool = data, settings, pool
        self._rows = data.epoch_rows(settings)
        self._first, self._first_laps = data.start(settings, epoch)
        self._laps: dict[tuple[int, int], WindowReader] = {}

    def task(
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
                for each in data.interleaver.runs(first, end - start, lanes):
                    own = self._lap(each.source, self._first_laps[each.source] + each.lap)
                    windows = own.enter(each.lane, each.positions, lane in ahead)
                    entered.append((windows, each.positions))
                    counted = each.first + np.arange(len(each.positions)) * lanes
                    numbers.append(counted * len(data.sources) + each.source)
        return self._task(steps, entered, np.concatenate(places), np.concatenate(numbers))

    def _task(
        self,
        steps: list[PlannedBatch],
        runs: list[tuple[list[Window], range]],
        places: Array,
        numbers: Array,
    ) -> GatherTask:
        """`runs` has positions of the sources, with their windows. Laid end to end, they are the
        `places` of the mix, whose rows have the ids `numbers`.
        """
        data, windows = self._data, TaskWindows([each for own, _ in runs for each in own])

        @functools.cache
        def rows() -> Array:
            return np.concatenate(
                [windows.find(own, np.arange(r.start, r.stop)) for own, r in runs]
            )

        def annotate(picked: RowSelection, positions: Array) -> None:
            picked.numbers = numbers[places.searchsorted(positions)]
            if data.source_column is not None:
                picked.labels = data.source_column, picked.numbers % len(data.sources)

        blocks = Blocks(windows.starts, windows.load, data.row_bytes)
        return GatherTask(blocks, steps, lambda at: rows()[places.searchsorted(at)], annotate)

    def _lap(self, source: int, lap: int) -> WindowReader:
        if (source, lap) not in self._laps:
            self._laps = {
                key: each
                for key, each in self._laps.items()
                if key[0] != source or key[1] >= lap - 1
            }
            settings = self._data.source_settings(source, self._settings)
            self._laps[source, lap] = self._data.sources[source].windows(settings, lap, self._pool)
        return self._laps[source, lap]

    def fetch_ahead(self) -> None:
        for windows in self._laps.values():
            windows.fetch_held()

    def close(self) -> None:
        for windows in self._laps.values():
            windows.close()
        self._laps.clear()


def _edges(step: PlannedBatch, span: range) -> list[int]:
    """Returns where a step's rows start and end in a lane."""
    rows = _batching.joined([step.rows])
    own = rows[(rows >= span.start) & (rows < span.stop)]
    return [int(own.min()), int(own.max()) + 1] if len(own) else []
