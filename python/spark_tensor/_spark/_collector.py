"""Shortens the garbage collection that Spark's Python worker makes after every task.

That walks all objects of all imported modules, which takes 50 ms with pandas and more with torch:
about as long as a task over 100 MB. So what survives one such collection is frozen, and the next
ones look only at what is newer. Every few seconds, one of them looks at everything again, so that
frozen garbage does not stay.
"""

import gc
import time

from pyspark import TaskContext

_FULL_EVERY = 5.0


class _Freezer:
    def __init__(self) -> None:
        self._last_full = time.monotonic()

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        if info["generation"] < 2:
            return
        if phase == "start" and time.monotonic() - self._last_full > _FULL_EVERY:
            self._last_full = time.monotonic()
            gc.unfreeze()
        elif phase == "stop" and TaskContext.get() is None:
            gc.freeze()


def freeze_between_tasks() -> None:
    """Holds from now on in this process, unless its own code has frozen objects."""
    if not any(isinstance(each, _Freezer) for each in gc.callbacks) and not gc.get_freeze_count():
        gc.callbacks.append(_Freezer())
