"""The shuffle windows that a pass over a source is reading, and those that it fetches ahead."""

import itertools
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from spark_tensor._block import _gather
from spark_tensor._block._blocks import Block
from spark_tensor._block._gather import RowSelection
from spark_tensor._block._runs import Runs
from spark_tensor._order import _shuffle
from spark_tensor._order._epoch_order import EpochOrder
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._ragged import offsets_of
from spark_tensor._view._view import ViewBlock

# A window that the cache had no room for is asked for again after so many seconds.
_PAUSE = 0.1
# So many shuffled rows come from nearly all blocks of their window, and repay a list of its runs.
_MANY_ROWS = 1 << 14
# Striped data up to both of these stays in resident memory for an epoch.
_FEW_WINDOWS, _FEW_BYTES = 4, 4 << 30


class BlockSource(NamedTuple):
    """Where a pass gets its blocks, by their numbers."""

    fetch: Callable[[int, bool, bool], ViewBlock | None]
    """Also takes whether the block is urgent, and whether it is to stay resident."""
    is_mapped: Array
    """Whether a block's positions are anything but its rows."""
    is_at_hand: Callable[[int], bool] = lambda _: False
    """Whether a fetch would take less time than starting a thread for it."""


class FetchPool(NamedTuple):
    """A rank's threads for fetching. Ranks start a window at different `offset`s, to share the work."""

    threads: Executor
    offset: int


class _BlockRequest:
    """One block, which stays mapped and in the cache while some window has rows of it."""

    def __init__(self, source: BlockSource, index: int, pool: Executor, resident: bool):
        self._source, self._index, self._pool = source, index, pool
        self._fetch: Callable[[bool], ViewBlock | None] = lambda urgent: source.fetch(
            index, urgent, resident
        )
        self._future: Future[ViewBlock | None] | None = None
        self.block: ViewBlock | None = None

    def start(self, urgent: bool) -> Future[ViewBlock | None] | None:
        """Starts a fetch, unless one is under way or has found room, or the block is at hand."""
        last = self._future
        if last is None and self._source.is_at_hand(self._index):
            return None
        if last is None or (last.done() and not last.exception() and last.result() is None):
            last = self._future = self._pool.submit(self._fetch, urgent)
        return last

    def wait(self) -> ViewBlock:
        block = None
        # One that was asked for ahead may turn out to have found no room.
        while block is None:
            started = self.start(urgent=True)
            block = self._fetch(True) if started is None else started.result()
        self.block = block
        return block

    def forget(self) -> None:
        self.block = self._future = None


class _WindowBlock:
    """One block as a window reads it. If it has `stripes`, it shows only their positions."""

    def __init__(self, request: _BlockRequest, stripes: tuple[Array, Array] | None) -> None:
        self.request, self._stripes = request, stripes
        self.block: Block | None = None
        self._lock = threading.Lock()

    def wait(self) -> Block:
        fetched = self.request.block or self.request.wait()
        with self._lock:
            stripes = self._stripes
            block = self.block or (fetched.in_stripes(*stripes) if stripes else fetched.stored[0])
            self.block = block
        return block


class Window:
    """One shuffle window. `find` maps positions to rows of its `blocks`, laid end to end."""

    def __init__(
        self,
        order: EpochOrder,
        number: int,
        request: Callable[[int], _BlockRequest],
        is_mapped: Array,
    ) -> None:
        self.edge, self.end = order.edges[number : number + 2]
        permutation = order.permutation(number)
        self._permuted = permutation and _shuffle.CachedLookup(permutation, self.end - self.edge)
        stripes = order.stripes(number)
        slots, owners = np.unique(stripes.slots, return_inverse=True)
        self.requests = [request(index) for index in order.blocks[slots].tolist()]
        self.asked = -_PAUSE
        starts, bounds = offsets_of(stripes.lengths), offsets_of(np.bincount(owners))
        mapped = is_mapped[order.blocks[slots]]
        self.blocks = [
            _WindowBlock(own, (stripes.firsts[a:b], stripes.lengths[a:b]) if maps else None)
            for own, maps, a, b in zip(self.requests, mapped, bounds[:-1], bounds[1:], strict=True)
        ]
        self.rows = np.where(mapped, np.diff(starts[bounds]), order.rows[slots])
        firsts = np.where(mapped[owners], starts[:-1] - starts[bounds[owners]], stripes.firsts)
        shifts = offsets_of(self.rows)[owners] + firsts - starts[:-1]
        # Stripes that touch are looked up as one.
        apart = np.diff(shifts, prepend=-1) != 0
        self._starts, self._shifts = starts[np.append(apart, True)], shifts[apart]
        self._runs: Runs | None = None
        self._lock = threading.Lock()
        if not _stays_resident(order):
            weakref.finalize(self, _drop_pages, self.requests).atexit = False

    def find(self, positions: Array, base: int = 0) -> Array:
        """`base` is the number of its first block's first row."""
        rows = positions - self.edge if self.edge else positions
        rows = rows if self._permuted is None else self._permuted(rows)
        if len(self._shifts) > 1:
            return np.asarray(rows + (self._shifts + base)[_gather.ranges_of(self._starts, rows)])
        shift = int(self._shifts[0]) + base
        return rows + shift if shift else rows

    def pick_many(self, positions: Array) -> RowSelection | None:
        """Returns None unless the rows are enough to be found faster by runs than by `find`.

        For many rows, it waits for all the window's blocks.
        """
        if self._permuted is None or len(positions) < _MANY_ROWS or len(self.blocks) < 2:
            return None
        blocks = _loaded(self.blocks)
        with self._lock:
            self._runs = runs = self._runs or Runs(
                blocks, offsets_of(self.rows), self._starts, self._shifts
            )
        if len(runs.owners) > len(positions):
            return None
        return runs.pick(blocks, self._permuted(positions - self.edge if self.edge else positions))


def _loaded(wanted: list[_WindowBlock]) -> list[Block]:
    for absent in [each for each in wanted if each.block is None]:
        absent.request.start(urgent=True)
    return [each.block or each.wait() for each in wanted]


def _stays_resident(order: EpochOrder) -> bool:
    """The system maps pages around each stripe, so one of a few striped windows has most of the
    pages anyway. Dropping them would only make the next window map them again.
    """
    may_stay = order.is_striped and order.bytes <= _FEW_BYTES
    return len(order.edges) - 1 <= (_FEW_WINDOWS if may_stay else 1)


def _drop_pages(requests: list[_BlockRequest]) -> None:
    for request in requests:
        if request.block is not None:
            for block in request.block.stored:
                block.drop_pages()


class WindowReader:
    """Holds the present and the next window of each lane, and fetches their blocks."""

    def __init__(self, order: EpochOrder, source: BlockSource, pool: FetchPool) -> None:
        self._order, self._source, self._pool = order, source, pool
        self._held: dict[int, dict[int, Window]] = {}
        """By lane and number: the windows of the last task that read a lane, and the next."""
        self._alive: weakref.WeakValueDictionary[int, Window] = weakref.WeakValueDictionary()
        """The held windows, and those that tasks under way still have."""
        self._requests: weakref.WeakValueDictionary[int, _BlockRequest] = (
            weakref.WeakValueDictionary()
        )

    def enter(self, lane: int, run: range, ahead: bool) -> list[Window]:
        """Returns the windows of some positions. `ahead` tells that more of the lane will be read."""
        order = self._order
        first, last = order.window_at(run.start), order.window_at(run.stop - 1)
        has_next = order.edges[last + 1] < order.lane(lane).stop
        self._held[lane] = {
            number: self._alive.get(number)
            or Window(order, number, self._request, self._source.is_mapped)
            for number in range(first, last + 1 + has_next)
        }
        self._alive.update(self._held[lane])
        if ahead:
            self._fetch_ahead(lane, run.start)
        return [self._held[lane][number] for number in range(first, last + 1)]

    def fetch_held(self) -> None:
        """Fetches ahead in every lane, from the start of the windows that it holds."""
        for lane in self._held:
            self._fetch_ahead(lane, 0)

    def _request(self, index: int) -> _BlockRequest:
        new = _BlockRequest(self._source, index, self._pool.threads, _stays_resident(self._order))
        return self._requests.setdefault(index, new)

    def _fetch_ahead(self, lane: int, position: int) -> None:
        first = self._order.window_at(self._order.lane(lane).start)
        for number, window in self._held[lane].items():
            # A third window could take the room that the first still needs.
            is_third = number - 2 >= first and number - 2 in self._alive
            if is_third or time.monotonic() < window.asked + _PAUSE:
                continue
            window.asked, requests = time.monotonic(), window.requests
            if self._order.is_shuffled:
                offset = self._pool.offset % len(requests)
                requests = requests[offset:] + requests[:offset]
            else:
                row = window.find(np.array([max(window.edge, position)]))[0]
                requests = requests[window.rows.cumsum().searchsorted(row, "right") :]
            for request in requests:
                if request.block is None:
                    request.start(urgent=False)

    def close(self) -> None:
        """Lets go of the blocks, though a failure's traceback may still refer to the windows."""
        for window in list(self._alive.values()):
            for each in window.blocks:
                each.block = None
        self._held.clear()
        requests = list(self._requests.values())
        # Between epochs, only a lone window stays resident.
        if len(self._order.edges) > 2:
            _drop_pages(requests)
        for request in requests:
            request.forget()


class TaskWindows:
    """The windows of one task. Rows are numbered as if all their blocks were laid end to end."""

    def __init__(self, windows: Sequence[Window]) -> None:
        distinct = list(dict.fromkeys(windows))
        self._blocks = list(itertools.chain.from_iterable(each.blocks for each in distinct))
        self.starts = offsets_of(np.concatenate([each.rows for each in distinct]))
        firsts = offsets_of([len(each.rows) for each in distinct])
        self._bases = dict(zip(distinct, self.starts[firsts].tolist(), strict=False))

    def find(self, windows: Sequence[Window], positions: Array) -> Array:
        """Takes positions of one pass over one source, and the windows that they lie in."""
        if len(windows) == 1:
            return windows[0].find(positions, self._bases[windows[0]])
        rows = np.empty_like(positions)
        for window in dict.fromkeys(windows):
            places = np.flatnonzero((positions >= window.edge) & (positions < window.end))
            if len(places):
                rows[places] = window.find(positions.take(places), self._bases[window])
        return rows

    def load(self, slots: list[int]) -> list[Block]:
        return _loaded([self._blocks[slot] for slot in slots])
