"""Credentials for a store that are renewed as they expire, in whichever process needs them."""

import datetime
import inspect
import math
import os
import pickle
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from spark_tensor._ipc._pickling import dumps
from spark_tensor._storage._files._retries import Outage, ProbablyPermanent
from spark_tensor._tensor._errors import TensorError

Credential = Mapping[str, Any]
"""What a credential provider of obstore returns: keys or a token, and `expires_at`."""

# Credentials are renewed this many seconds early, or half way through a shorter life.
_MARGIN = 300.0
# If an early renewal fails, the old credentials serve for this long before the next attempt.
_RESPITE = 30.0
_ALL: "weakref.WeakSet[Credentials]" = weakref.WeakSet()


class Credentials:
    """Keeps what `source` returns until it nears its end, or a store rejects it.

    The source is a credential provider as obstore has them. It may raise Outage or a TensorError.
    As the `credential_provider` of several folders, one instance serves them all. A pickled one
    holds only its source.
    """

    def __init__(self, source: Callable[[], Any]) -> None:
        self.source = source
        self.lock = threading.Lock()
        self._current: Credential | None = None
        self._renew_at = self._expiry = 0.0
        self._attempts = 0
        self._failure: Exception | None = None
        _ALL.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Credentials, (self.source,)

    def __call__(self, rejected: Credential | None = None) -> Credential:
        attempts = self._attempts
        with self.lock:
            is_rejected = rejected is not None and rejected == self._current
            # Threads that have waited for another's attempt share its result.
            if attempts == self._attempts and (is_rejected or time.time() >= self._renew_at):
                self._renew()
            if self._failure is not None and (is_rejected or time.time() >= self._expiry):
                raise type(self._failure)(*self._failure.args) from self._failure.__cause__
            assert self._current is not None
            return self._current

    def _renew(self) -> None:
        try:
            self._current, self._expiry = self._fetch()
        except (Outage, ProbablyPermanent, TensorError) as failure:
            never_worked = isinstance(failure, Outage) and self._current is None
            self._failure = ProbablyPermanent(*failure.args) if never_worked else failure
            self._renew_at = min(time.time() + _RESPITE, self._expiry)
        else:
            self._failure = None
            self._renew_at = self._expiry - min(_MARGIN, (self._expiry - time.time()) / 2)
        self._attempts += 1

    def _fetch(self) -> tuple[Credential, float]:
        try:
            found = self.source()
            if inspect.iscoroutine(found):
                import asyncio

                found = asyncio.run(found)
        except (Outage, ProbablyPermanent, TensorError):
            raise
        except Exception as failure:
            kind = Outage if isinstance(failure, ConnectionError | TimeoutError) else TensorError
            raise kind(f"The credential_provider has failed with {failure!r}.") from failure
        if not isinstance(found, Mapping) or not isinstance(
            expiry := found.get("expires_at"), datetime.datetime | None
        ):
            raise TensorError(
                "The credential_provider must return a dict of keys or a token, whose expires_at "
                "is a datetime or None."
            )
        # Without its expiry, obstore keeps a credential until it is given another.
        return {**found, "expires_at": None}, expiry.timestamp() if expiry else math.inf


class PortableOptions(dict[str, Any]):
    """Storage options that any pickler can take, though they hold a closure or a lambda."""

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return pickle.loads, (dumps(dict(self)),)
        except (pickle.PicklingError, TypeError) as failure:
            raise TensorError(
                f"storage_options cannot be sent to another process: {failure}. Let the "
                "credential_provider make its session or client when it is called."
            ) from failure


def _unlock_in_fork() -> None:
    for credentials in list(_ALL):
        credentials.lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_in_fork)
