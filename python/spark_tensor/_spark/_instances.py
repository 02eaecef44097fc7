"""Builds a user's class once in each Python worker, which Spark reuses across tasks."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from spark_tensor._spark import _collector, _devices
from spark_tensor._tensor._errors import TensorError

# A notebook makes a new model each time that its cell runs, so the old ones must go.
_MOST = 2
_BUILT: dict[tuple[str, ...], Any] = {}


class LazyFunction:
    """A user's function, or a class that `get` builds on its first use in this process."""

    def __init__(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        if not callable(fn) or ((args or kwargs) and not isinstance(fn, type)):
            raise TensorError(
                f"Cannot apply {fn!r}. Give a function, or a class with its constructor's arguments."
            )
        self._fn, self._args, self._kwargs = fn, args, kwargs or {}
        self._id = uuid.uuid4().hex

    def get(self) -> Any:
        if not isinstance(self._fn, type):
            return self._fn
        # The next task of this worker may have another GPU.
        key = (self._id, *_devices.addresses())
        instance = _BUILT.pop(key, None)
        if instance is None:
            while len(_BUILT) >= _MOST:
                getattr(_BUILT.pop(next(iter(_BUILT))), "close", lambda: None)()
                _collector.thaw()
            instance = self._fn(*self._args, **self._kwargs)
        _BUILT[key] = instance
        return instance
