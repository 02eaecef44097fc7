"""Takes a catalog's or a table's credentials along to workers, and keeps them out of other pickles."""

import contextlib
import contextvars
import multiprocessing.context
import sys
import traceback
import uuid
from collections.abc import Iterator
from typing import Any

_is_for_workers = contextvars.ContextVar("is_for_workers", default=False)
_received: dict[str, "Handover"] = {}


@contextlib.contextmanager
def handing_over_logins() -> Iterator[None]:
    """Datasets that are pickled meanwhile take this machine's login along, as executors have none."""
    token = _is_for_workers.set(True)
    try:
        yield
    finally:
        _is_for_workers.reset(token)


def is_for_workers() -> bool:
    return _is_for_workers.get()


class Handover:
    """A login on its way to a worker, or to a process that a worker starts.

    Any other pickle, such as a checkpoint, has only a key. That finds the login again in a process
    which has received or kept it, and elsewhere gives None.
    """

    def __init__(self, login: Any, key: str | None = None) -> None:
        self.login, self._key = login, key or uuid.uuid4().hex

    def keep(self) -> None:
        """Lets this process, and its forks, find the login by its key."""
        _received[self._key] = self

    def __reduce__(self) -> tuple[Any, ...]:
        is_spawning = multiprocessing.context.get_spawning_popen() is not None
        travels = is_for_workers() or is_spawning or _is_for_spark_task()
        return _receive, (self._key, self.login if travels else None)


def _is_for_spark_task() -> bool:
    """PySpark pickles each function for executors by this one method, which has no hook."""
    serializers = sys.modules.get("pyspark.serializers")
    code = serializers and serializers.CloudPickleSerializer.dumps.__code__
    return any(frame.f_code is code for frame, _ in traceback.walk_stack(None))


def _receive(key: str, login: Any) -> Handover | None:
    return _received.get(key) if login is None else _received.setdefault(key, Handover(login, key))
