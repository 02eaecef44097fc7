"""The threads of a loader's epochs."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple


class EpochThreads(NamedTuple):
    """One thread that plans and several that collate. `form` tells which epochs they can serve."""

    reader: ThreadPoolExecutor
    pool: ThreadPoolExecutor
    form: tuple[int, int, int | None]

    def end(self) -> None:
        """Lets them finish what they have been given, and does not wait for that."""
        self.pool.shutdown(wait=False)
        self.reader.shutdown(wait=False)


class IdleThreads:
    """Keeps an epoch's threads for the next one.

    Arrow's allocator reuses memory for the thread that took it, so new threads would pay for page
    faults again.
    """

    def __init__(self) -> None:
        self._idle: EpochThreads | None = None

    def take(self, count: int, gpu: int | None, enter: Callable[[], None] | None) -> EpochThreads:
        """A new thread first calls `enter`, which makes `gpu` its own."""
        # A fork has none of its parent's threads.
        form = os.getpid(), count, gpu
        if self._idle is not None and self._idle.form == form:
            threads, self._idle = self._idle, None
            return threads
        self.close()
        reader = ThreadPoolExecutor(1, "spark-tensor-read", enter)
        return EpochThreads(reader, ThreadPoolExecutor(count, "spark-tensor-collate", enter), form)

    def keep(self, threads: EpochThreads) -> None:
        self._idle = threads

    def close(self) -> None:
        idle, self._idle = self._idle, None
        if idle is not None:
            idle.end()
