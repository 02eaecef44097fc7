"""One worker's share of opened data. It asks the other workers nothing."""

import functools
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from spark_tensor._dataset import _batching, _lanes, _order
from spark_tensor._dataset._blocks import Block
from spark_tensor._dataset._gather import Blocks
from spark_tensor._dataset._lanes import EpochOrder, Schedule, Settings
from spark_tensor._load import _feeds, _states
from spark_tensor._load._feeds import GROUP_BYTES, Feed, Job, Origin, Step
from spark_tensor._load._options import Plan
from spark_tensor._load._seats import Seat
from spark_tensor._load._states import State
from spark_tensor._sources._store import Store
from spark_tensor._tensor._arrays import Array

_SHUFFLE_WINDOW, _READ_AHEAD = 1 << 30, 256 << 20
# A window that the cache had no room for is asked for again after so many seconds.
_PAUSE = 0.1


class Share(Origin):
    slow_reads = "give it a larger cache or a faster disk, or make a snapshot of a table"

    def __init__(self, store: Store, plan: Plan, seat: Callable[[], Seat]) -> None:
        """It asks for its seat at each use, since a process group may start after it."""
        super().__init__()
        self._store, self._plan = store, plan
        self._seat = lambda: seat().grouped(plan.options.get("tensor_parallel", 1))
        self.hints, self.route, self.rows = plan.hints, store.catalog.kind, store.rows
        self._shuffled = "shuffle_seed" in plan.options
        self.check(self.initial())

    def steps(self) -> int:
        return self._schedule(self._settings(None), 0).count

    def initial(self) -> State:
        text = self._plan.options.get("resume")
        return self._fresh(self._settings(None)) if text is None else _states.parse(text)

    def check(self, state: State) -> None:
        settings = self._settings(state)
        own = self._fresh(settings)
        _states.check_options(state, own)
        if state["data"] != own["data"] or state["rows"] > self.rows:
            raise _states.other_data(state, f"{self.route} ({own['data']})")
        # A machine whose ranks end inside a lane shares that with the next.
        lanes, rest = divmod(settings.lanes, self._seat().machines)
        self._store.require_room(settings.window_bytes, min(lanes + 2 * (rest > 0), settings.lanes))
        for consumed in (0, state["rows"]):
            self._schedule(settings, consumed)

    def has_ended(self, state: State) -> bool:
        return bool(
            state["rows"] and not self._schedule(self._settings(state), state["rows"]).count
        )

    def feed(self, epoch: int, resumed: State, dropped: Callable[[int], None]) -> Feed:
        start, settings = _states.before(resumed, epoch), self._settings(resumed)
        schedule = self._schedule(settings, self.rows if epoch < start["epoch"] else start["rows"])
        return _ShareFeed(self._store, self._plan, self._seat(), settings, schedule, start, dropped)

    def _settings(self, state: State | None) -> Settings:
        def saved(name: str) -> int:
            text = "" if state is None else state["options"].get(name, "")
            return int(text) if text.isdecimal() else 0

        options, window = self._plan.options, _SHUFFLE_WINDOW if self._shuffled else _READ_AHEAD
        return Settings(
            self._shuffled,
            self._plan.seed,
            options.get("lanes") or saved("lanes") or self._seat().machines,
            options.get("window_bytes") or saved("window") or window,
        )

    def _fresh(self, settings: Settings) -> State:
        window = settings.window_bytes if settings.shuffled else "none"
        options = {"lanes": str(settings.lanes), "seed": str(settings.seed), "window": str(window)}
        position = {"version": _states.OPENED, "epoch": 0, "step": 0, "rows": 0}
        return position | {"data": self._store.catalog.identity, "options": options}

    def _schedule(self, settings: Settings, consumed: int) -> Schedule:
        plan, workers = self._plan, self._seat().workers
        ending: _lanes.Ending = "drop_short" if plan.drops_last else plan.evening
        return Schedule(self.rows, consumed, settings.lanes, workers, plan.batch_size, ending)


class _Window:
    """Its blocks stay mapped, and in the cache, while the pass or a job refers to it."""

    def __init__(self, order: EpochOrder, number: int) -> None:
        self.edge, self.end = order.edges[number : number + 2]
        self.slots = order.slots(self.edge, self.end)
        permutation = order.permutation(number)
        self._find = permutation and _order.Nearby(permutation, self.end - self.edge)
        self.fetches: dict[int, Future[Block | None]] = {}
        self.asked = -_PAUSE

    def find(self, positions: Array) -> Array:
        return positions if self._find is None else self._find(positions - self.edge) + self.edge

    def lacks(self, slot: int) -> bool:
        fetch = self.fetches.get(slot)
        return fetch is None or (fetch.done() and not fetch.exception() and fetch.result() is None)


class _ShareFeed(Feed):
    def __init__(
        self,
        store: Store,
        plan: Plan,
        seat: Seat,
        settings: Settings,
        schedule: Schedule,
        start: State,
        dropped: Callable[[int], None],
    ) -> None:
        self._store, self._plan, self._seat, self._settings = store, plan, seat, settings
        self._schedule, self._dropped, self.start = schedule, dropped, start
        catalog = store.catalog
        self._order = EpochOrder(catalog.rows, catalog.sizes, settings, start["epoch"])
        self._pool = ThreadPoolExecutor(store.fetchers, "spark-tensor-fetch")
        self._held: dict[int, dict[int, _Window]] = {}
        """By lane and number: the windows of the last job that read a lane, and the next."""
        self._alive: weakref.WeakValueDictionary[tuple[int, int], _Window]
        self._alive = weakref.WeakValueDictionary()
        """Those, and the ones that jobs under way still have."""
        self._read: dict[int, range] = {}
        """What the steps since the last job take of each lane."""
        self._ahead: set[int] = set()
        """The lanes that this rank keeps reading, and does not merely touch in a short step."""
        self.job_bytes = max(GROUP_BYTES, plan.batch_size * store.row_bytes)
        self.jobs = self._jobs()

    def _steps(self) -> Iterator[Step]:
        schedule, (rank, workers, _), rows = self._schedule, self._seat, self._store.rows
        size = self._plan.batch_size if self._plan.evening == "fill" else None
        end = schedule.before(0)
        for step in range(1, schedule.count + 1):
            start, end = end, schedule.before(step)
            own = schedule.runs(start, end, rank)
            # A rank that is left with no row takes its filler from the first.
            runs = own or schedule.runs(start, end, 0)
            for lane, run in runs.items():
                seen = self._read.get(lane, run)
                self._read[lane] = range(min(seen.start, run.start), max(seen.stop, run.stop))
            if end - start == schedule.size:
                self._ahead.update(runs)
            batch = run if len(runs) == 1 else _batching.joined(list(runs.values()))
            yield Step(
                _batching.filled(batch, size),
                len(batch) if own else 0,
                self.start["step"] + step,
                self.start["data"],
                rows if step == schedule.count else end,
            )
        self._dropped(
            _lanes.cut(rows - end, workers, rank + 1) - _lanes.cut(rows - end, workers, rank)
        )

    def _jobs(self) -> Iterator[Job]:
        row_bytes = self._store.row_bytes
        # A job holds its windows, so it must not span many.
        most_rows = min(GROUP_BYTES, self._settings.window_bytes / 4) / max(1, row_bytes)
        for steps in _feeds.grouped(self._steps(), most_rows):
            read, self._read = self._read, {}
            windows = [each for lane in sorted(read) for each in self._enter(lane, read[lane])]
            for lane in self._ahead & read.keys():
                self._fetch_ahead(lane, read[lane].start)
            blocks = Blocks(self._order.starts, functools.partial(self._load, windows), row_bytes)
            yield Job(blocks, steps, functools.partial(_find, windows))

    def _enter(self, lane: int, run: range) -> list[_Window]:
        order, before = self._order, self._held.get(lane, {})
        first, last = order.window_at(run.start), order.window_at(run.stop - 1)
        has_next = order.edges[last + 1] < self._schedule.lane(lane).stop
        self._held[lane] = {
            number: before.get(number) or _Window(order, number)
            for number in range(first, last + 1 + has_next)
        }
        self._alive.update({(lane, number): each for number, each in self._held[lane].items()})
        return [self._held[lane][number] for number in range(first, last + 1)]

    def _fetch_ahead(self, lane: int, position: int) -> None:
        for number, window in self._held[lane].items():
            # A third window could take the room that the first still needs.
            if (lane, number - 2) in self._alive or time.monotonic() < window.asked + _PAUSE:
                continue
            window.asked = time.monotonic()
            slots: Sequence[int] = self._order.slots(max(window.edge, position), window.end)
            if self._settings.shuffled:
                # The ranks of a machine each start elsewhere, and so fetch more blocks at once.
                turn = self._seat.rank * self._store.fetchers % len(window.slots)
                slots = [*window.slots[turn:], *window.slots[:turn]]
            for slot in filter(window.lacks, slots):
                self._request(window, slot, urgent=False)

    def _request(self, window: _Window, slot: int, urgent: bool) -> Future[Block | None]:
        fetch = self._pool.submit(self._store.fetch, int(self._order.blocks[slot]), urgent)
        window.fetches[slot] = fetch
        return fetch

    def _load(self, windows: list[_Window], slots: list[int]) -> list[Block]:
        homes = {slot: next(w for w in windows if slot in w.slots) for slot in slots}
        blocks: dict[int, Block | None] = dict.fromkeys(slots)
        # One that was asked for ahead may turn out to have found no room.
        while missing := [slot for slot, block in blocks.items() if block is None]:
            fetches = [
                self._request(homes[slot], slot, urgent=True)
                if homes[slot].lacks(slot)
                else homes[slot].fetches[slot]
                for slot in missing
            ]
            blocks.update(zip(missing, (fetch.result() for fetch in fetches), strict=True))
        return [block for block in blocks.values() if block is not None]

    def close(self) -> None:
        super().close()
        self._held.clear()
        self._pool.shutdown(wait=False, cancel_futures=True)


def _find(windows: list[_Window], positions: Array) -> Array:
    if len(windows) == 1:
        return windows[0].find(positions)
    rows = np.empty_like(positions)
    for window in windows:
        places = np.flatnonzero((positions >= window.edge) & (positions < window.end))
        if len(places):
            rows[places] = window.find(positions.take(places))
    return rows
