"""Shortens the garbage collection that Spark's Python worker makes after every task.

That walks all objects of all imported modules, which takes 50 ms with pandas and more with torch:
about as long as a task over 100 MB. So what survives one such collection is frozen, and the next
ones look only at what is newer. Every few seconds, one of them looks at everything again, so that
frozen garbage does not stay. So does any full collection inside a task, whose code may be anyone's,
and may count on `gc.collect()` to free a model that an earlier task has left.
"""

import gc
import time

from pyspark import TaskContext

_FULL_EVERY = 5.0


class _Freezer:
    def __init__(self) -> None:
        self._thawed_at = time.monotonic()

    def thaw(self) -> None:
        self._thawed_at = time.monotonic()
        gc.unfreeze()

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        if info["generation"] < 2:
            return
        in_task = TaskContext.get() is not None
        if phase == "start" and (in_task or time.monotonic() - self._thawed_at > _FULL_EVERY):
            self.thaw()
        elif phase == "stop" and not in_task:
            gc.freeze()


_FREEZER = _Freezer()


def freeze_between_tasks() -> None:
    """Holds from now on in this process."""
    if _FREEZER not in gc.callbacks:
        gc.callbacks.append(_FREEZER)


def thaw() -> None:
    """Lets the next collection see everything. Call it on dropping something large and old."""
    if _FREEZER in gc.callbacks:
        _FREEZER.thaw()
