"""One rank's share of a dataset, which it computes without asking the other ranks."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeAlias

from spark_tensor._load import _batch_samplers, _states
from spark_tensor._load._batch_samplers import (
    GROUP_BYTES,
    BatchSampler,
    GatherTask,
    PlannedBatch,
    WorkerShard,
)
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._shardable import EpochReader, ShardableDataset
from spark_tensor._load._states import State
from spark_tensor._load._windows import FetchPool
from spark_tensor._load._worker_rank import WorkerRank
from spark_tensor._order import _batching, _epoch_order
from spark_tensor._order._epoch_order import OrderSettings, StepSchedule
from spark_tensor._storage._files import _retries
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import Ragged

_SHUFFLE_WINDOW, _READ_AHEAD = 1 << 30, 256 << 20
# A batch of 256 rows then comes from four fifths of the blocks that it would with no limit.
_SPAN_BLOCKS = 640
# Finding a task's rows takes hundreds of short calls, so smaller rows than this go in larger groups.
_SMALL_ROW = 1024
_BUDGET = "element_budget"
# Some steps, and the positions that they take of each lane.
_Planned: TypeAlias = tuple[list[PlannedBatch], dict[int, range]]


class Reopenable(Protocol):
    """A dataset or a recipe."""

    def _shardable(self) -> ShardableDataset: ...

    def _at(self, revisions: Sequence[str]) -> "Reopenable": ...


class DatasetShard(WorkerShard):
    slow_reads = "give it a larger cache or a faster disk, or make a snapshot of a table"

    def __init__(
        self, source: Reopenable, spec: LoaderSpec, worker_rank: Callable[[], WorkerRank]
    ) -> None:
        """`worker_rank` is called at each use, since the process group may start after the loader."""
        super().__init__(spec)
        self._source, self.data = source, source._shardable()
        self._earlier = self.data
        """The rows of the latest state that was made before an append."""
        self.route = self.data.kind
        group = spec.options.get("tensor_parallel") or 1
        self.worker_rank: Callable[[], WorkerRank] = lambda: worker_rank().grouped(group)
        self._shuffled = "shuffle_seed" in spec.options
        self._windows_matter = self._shuffled or spec.budget is not None
        """Whether the windows decide which rows share a batch, and are not only the read-ahead."""
        initial = self.initial()
        self.check(initial)
        self._loaded = initial if "resume" in spec.options else None
        self.rows = self.epoch_rows(self.data, self._settings(self._loaded))

    def first_tensor(self, name: str) -> Ragged | None:
        return self.data.first_tensor(name)

    def steps(self) -> int:
        return self.steps_in(0)

    def steps_in(self, epoch: int) -> int:
        return self._count(self.data, self._settings(self._loaded), epoch, 0)

    def epoch_rows(self, data: ShardableDataset, settings: OrderSettings) -> int:
        return data.epoch_rows(self._order(data, settings))

    def check(self, state: State) -> None:
        settings = self._settings(state)
        own = self.fresh_state(state)
        # A state has a budget only if one was set.
        saved = {"options": {_BUDGET: "none"} | state["options"]}
        _states.check_options(state | saved, own | {"options": {_BUDGET: "none"} | own["options"]})
        begun = self._data_of(state)
        if state["rows"] > self.epoch_rows(begun, settings):
            raise self._other_data(state)
        # A machine whose ranks end inside a lane shares that with the next.
        lanes, rest = divmod(settings.lanes, self.worker_rank().machines)
        for data in dict.fromkeys([self.data, begun]):
            order = self._order(data, settings)
            data.require_cache_space(order, min(lanes + 2 * (rest > 0), settings.lanes))
        self._count(self.data, settings, state["epoch"], 0)
        self._count(begun, settings, state["epoch"], state["rows"])
        self._loaded = state

    def _data_of(self, state: State) -> ShardableDataset:
        """Returns the rows that a state's epoch began with, which may be of an earlier revision."""
        for known in (self.data, self._earlier):
            if state["data"] == known.identity:
                return known
        revisions, own = state.get("revisions", []), self.data.revisions
        if revisions == own or len(revisions) != len(own):
            raise self._other_data(state)
        try:
            earlier = self._source._at(revisions)._shardable()
        except TensorError as refusal:
            cause = f"It cannot go back to the rows that it began with: {refusal}"
            raise self._other_data(state, cause) from refusal
        if earlier.identity != state["data"]:
            raise self._other_data(state)
        self._earlier = earlier
        return earlier

    def _other_data(self, state: State, cause: str = "") -> TensorError:
        return _states.other_data(state, f"{self.route} ({self.data.identity})", cause)

    def start_of(self, state: State, epoch: int) -> State:
        """An epoch that has not begun takes the rows as they are now."""
        return _states.at(state, epoch) | self._naming_data(state["version"])

    def _naming_data(self, version: int) -> State:
        has_revisions = version == _states.DATASET_VERSION and any(self.data.revisions)
        revisions = {"revisions": self.data.revisions} if has_revisions else {}
        return {"data": self.data.identity, **revisions}

    def has_ended(self, state: State) -> bool:
        return bool(state["rows"] and not self.steps_left(state))

    def steps_left(self, state: State) -> int:
        data, settings = self._data_of(state), self._settings(state)
        return self._count(data, settings, state["epoch"], state["rows"])

    def sampler(self, epoch: int, resumed: State) -> BatchSampler:
        start, settings = self.before(resumed, epoch), self._settings(resumed)
        data = self._data_of(start)
        consumed = self.epoch_rows(data, settings) if epoch < start["epoch"] else start["rows"]
        return self._sampler(data, settings, start, consumed)

    def close(self) -> None:
        self.data.release_blocks()
        self._earlier.release_blocks()

    def _window(self, state: State | None) -> tuple[int, int]:
        """Returns the window's bytes, and a divisor for those that allows for decoded text.

        The divisor comes from a sample, which may differ between runs, so a state stores it.
        """
        default = _SHUFFLE_WINDOW if self._windows_matter else _READ_AHEAD
        window = self.spec.options.get("window_bytes") or _saved(state, "window") or default
        if state is None or not self._windows_matter:
            return window, self.data.text_scale()
        return window, _saved(state, "text_scale") or 1

    def _settings(self, state: State | None) -> OrderSettings:
        options, (window, scale) = self.spec.options, self._window(state)
        is_latest = state is None or state["version"] == _states.DATASET_VERSION
        span = options.get("span_blocks") or _saved(state, "span") or _SPAN_BLOCKS
        return OrderSettings(
            self._shuffled,
            self.spec.seed,
            options.get("lanes") or _saved(state, "lanes") or self.worker_rank().machines,
            max(1, window // scale),
            span if self._shuffled and is_latest else 1,
            is_latest and self.data.until == "all",
        )

    def fresh_state(self, state: State | None = None) -> State:
        """Returns the state before the first epoch, with the settings that `state` leads to."""
        settings, (window, scale) = self._settings(state), self._window(state)
        version = (
            _states.DATASET_VERSION
            if state is None
            else max(state["version"], _states.WHOLE_BLOCKS_VERSION)
        )
        options = {"lanes": str(settings.lanes), "seed": str(settings.seed)}
        options["window"] = str(window) if self._windows_matter else "none"
        if (budget := self.spec.budget) is not None:
            options[_BUDGET] = str(budget)
            options["batch_size"] = str(self.spec.options.get("batch_size", "none"))
            options["drop_last"] = str(self.spec.drops_last).lower()
        if version == _states.DATASET_VERSION:
            options["span"] = str(settings.span) if settings.shuffled else "none"
            options |= {"text_scale": str(scale)} if self._windows_matter and scale > 1 else {}
            options |= {} if self.data.until is None else {"until": self.data.until}
        position = {"version": version, "epoch": 0, "step": 0, "rows": 0}
        named = {"data": self.data.identity, "options": dict(sorted(options.items()))}
        return position | named | self._naming_data(version)

    def _order(self, data: ShardableDataset, settings: OrderSettings) -> OrderSettings:
        """Returns the settings that the windows are laid out by."""
        return settings

    def _count(
        self, data: ShardableDataset, settings: OrderSettings, epoch: int, consumed: int
    ) -> int:
        """Returns the steps that are left of an epoch, or refuses too many ranks for its rows."""
        return self._schedule(data, settings, consumed).count

    def _sampler(
        self, data: ShardableDataset, settings: OrderSettings, start: State, consumed: int
    ) -> BatchSampler:
        schedule = self._schedule(data, settings, consumed)
        return _DatasetSampler(self, data, settings, schedule, start)

    def _schedule(
        self, data: ShardableDataset, settings: OrderSettings, consumed: int
    ) -> StepSchedule:
        spec, world_size = self.spec, self.worker_rank().world_size
        ending: _epoch_order.Ending = "drop_short" if spec.drops_last else spec.uneven
        rows = data.epoch_rows(settings)
        return StepSchedule(rows, consumed, settings.lanes, world_size, spec.batch_size, ending)


def _saved(state: State | None, name: str) -> int:
    text = "" if state is None else state["options"].get(name, "")
    return int(text) if text.isdecimal() else 0


class FetchingSampler(BatchSampler):
    """Owns the threads that fetch an epoch's blocks, and the readers that hold them."""

    def __init__(
        self, shard: DatasetShard, data: ShardableDataset, settings: OrderSettings, start: State
    ) -> None:
        self._data, self._settings, self.start = data, settings, start
        self._worker_rank, self._counts = shard.worker_rank().known(), shard.counts
        self._rows = data.epoch_rows(settings)
        self._stop = threading.Event()
        self._threads = _retries.pool(data.fetchers, self._stop)
        self._opened: list[EpochReader] = []

    def _new_reader(self) -> EpochReader:
        pool = FetchPool(self._threads, self._worker_rank.rank * self._data.fetchers)
        self._opened.append(self._data.reader(self._settings, self.start["epoch"], pool))
        return self._opened[-1]

    def interrupt(self) -> None:
        self._stop.set()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        self.interrupt()
        super().close()
        for reader in self._opened:
            reader.close()


class _DatasetSampler(FetchingSampler):
    may_wait = False

    def __init__(
        self,
        shard: DatasetShard,
        data: ShardableDataset,
        settings: OrderSettings,
        schedule: StepSchedule,
        start: State,
    ) -> None:
        super().__init__(shard, data, settings, start)
        self._spec, self._schedule, self._reader = shard.spec, schedule, self._new_reader()
        self._ahead: set[int] = set()
        """The lanes that this rank keeps reading, and does not merely touch in a short step."""
        self._group_bytes = GROUP_BYTES * (2 if data.row_bytes < _SMALL_ROW else 1)
        self.task_bytes = max(self._group_bytes, shard.spec.batch_size * data.row_bytes)
        self.tasks = self._tasks(data.is_at_hand())

    def _tasks(self, is_warm: bool) -> Iterator[GatherTask]:
        count = self._schedule.count
        # A task holds its windows, so it must not span many.
        most_bytes = min(self._group_bytes, self._settings.window_bytes / 4)
        most_rows = most_bytes / max(1, self._data.row_bytes)
        if not count:
            self._count_dropped()
        for group in _batch_samplers.groups(count, most_rows / self._spec.batch_size, is_warm):
            if group.stop == count:
                self._count_dropped()
            # The last step may be short, and its state counts the dropped rows.
            whole = group[:-1] if group.stop == count else group
            steps, read = (self._in_one_lane(whole) if whole else None) or ([], {})
            self._add_step_by_step(group[len(steps) :], steps, read)
            yield self._reader.task(steps, dict(sorted(read.items())), self._ahead)

    def _count_dropped(self) -> None:
        rank, world_size, _ = self._worker_rank
        left = self._rows - self._schedule.before(self._schedule.count)
        self._counts.add("dropped rows", len(_epoch_order.lane_of(left, world_size, rank)))

    def _in_one_lane(self, group: range) -> _Planned | None:
        """Plans whole steps from the first alone, if each has the next rows of the same lane."""
        schedule, size = self._schedule, self._schedule.size
        start, end = schedule.before(group.start), schedule.before(group.stop)
        stride, rest = divmod(size, self._settings.lanes)
        if rest or end - start < len(group) * size:
            return None
        (lane, run), *others = schedule.runs(start, start + size, self._worker_rank.rank).items()
        if others:
            return None
        self._ahead.add(lane)
        fields = zip(
            map(range, itertools.count(run.start, stride), itertools.count(run.stop, stride)),
            itertools.repeat(len(run)),
            itertools.count(self.start["step"] + group.start + 1),
            itertools.repeat(self.start["data"]),
            range(start + size, end + 1, size),
        )
        # The class's own constructor is Python, and takes three times as long.
        steps = map(tuple.__new__, itertools.repeat(PlannedBatch), fields)
        return list(steps), {lane: range(run.start, run.stop + (len(group) - 1) * stride)}

    def _add_step_by_step(
        self, group: range, steps: list[PlannedBatch], read: dict[int, range]
    ) -> None:
        schedule, rank = self._schedule, self._worker_rank.rank
        size = self._spec.batch_size if self._spec.uneven == "fill" else None
        end = schedule.before(group.start)
        for step in range(group.start + 1, group.stop + 1):
            start, end = end, schedule.before(step)
            own = schedule.runs(start, end, rank)
            # A rank that is left with no row takes its filler from the first.
            runs = own or schedule.runs(start, end, 0)
            for lane, run in runs.items():
                seen = read.get(lane, run)
                read[lane] = range(min(seen.start, run.start), max(seen.stop, run.stop))
            if end - start == schedule.size:
                self._ahead.update(runs)
            batch = run if len(runs) == 1 else _batching.joined(list(runs.values()))
            steps.append(
                PlannedBatch(
                    _batching.filled(batch, size),
                    len(batch) if own else 0,
                    self.start["step"] + step,
                    self.start["data"],
                    self._rows if step == schedule.count else end,
                )
            )
