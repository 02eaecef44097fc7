"""The windows that one pass over opened data is reading, and those that it fetches ahead."""

import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future

import numpy as np

from spark_tensor._dataset import _order
from spark_tensor._dataset._blocks import Block
from spark_tensor._dataset._lanes import EpochOrder
from spark_tensor._tensor._arrays import Array

# A window that the cache had no room for is asked for again after so many seconds.
_PAUSE = 0.1


class Window:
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


class Windows:
    def __init__(
        self,
        order: EpochOrder,
        fetch: Callable[[int, bool], Block | None],
        pool: Executor,
        turn: int,
    ) -> None:
        """The ranks of a machine start shuffled windows at their own `turn`, and so fetch more at once."""
        self.order, self._fetch, self._pool, self._turn = order, fetch, pool, turn
        self._held: dict[int, dict[int, Window]] = {}
        """By lane and number: the windows of the last job that read a lane, and the next."""
        self._alive: weakref.WeakValueDictionary[tuple[int, int], Window]
        self._alive = weakref.WeakValueDictionary()
        """Those, and the ones that jobs under way still have."""

    def enter(self, lane: int, run: range, ahead: bool) -> list[Window]:
        """Returns the windows of some positions. `ahead` tells that more of the lane will be read."""
        order, before = self.order, self._held.get(lane, {})
        first, last = order.window_at(run.start), order.window_at(run.stop - 1)
        has_next = order.edges[last + 1] < order.lane(lane).stop
        self._held[lane] = {
            number: before.get(number) or Window(order, number)
            for number in range(first, last + 1 + has_next)
        }
        self._alive.update({(lane, number): each for number, each in self._held[lane].items()})
        if ahead:
            self._fetch_ahead(lane, run.start)
        return [self._held[lane][number] for number in range(first, last + 1)]

    def _fetch_ahead(self, lane: int, position: int) -> None:
        for number, window in self._held[lane].items():
            # A third window could take the room that the first still needs.
            if (lane, number - 2) in self._alive or time.monotonic() < window.asked + _PAUSE:
                continue
            window.asked = time.monotonic()
            slots: Sequence[int] = self.order.slots(max(window.edge, position), window.end)
            if self.order.is_shuffled:
                turn = self._turn % len(window.slots)
                slots = [*window.slots[turn:], *window.slots[:turn]]
            for slot in filter(window.lacks, slots):
                self._request(window, slot, urgent=False)

    def _request(self, window: Window, slot: int, urgent: bool) -> Future[Block | None]:
        fetch = self._pool.submit(self._fetch, int(self.order.blocks[slot]), urgent)
        window.fetches[slot] = fetch
        return fetch

    def load(self, windows: list[Window], slots: list[int]) -> list[Block]:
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
        self._held.clear()


def find(windows: list[Window], positions: Array) -> Array:
    if len(windows) == 1:
        return windows[0].find(positions)
    rows = np.empty_like(positions)
    for window in windows:
        places = np.flatnonzero((positions >= window.edge) & (positions < window.end))
        if len(places):
            rows[places] = window.find(positions.take(places))
    return rows
