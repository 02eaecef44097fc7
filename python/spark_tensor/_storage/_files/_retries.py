"""Repeats the requests that may yet succeed, until the loader that wants them is closed."""

import random
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

PATIENCE = 900.0
"""The seconds of an outage after which a request is given up."""
BUSY = (408, 429, 500, 502, 503, 504)
"""The statuses of HTTP that mean an outage."""
_ATTEMPTS = 4
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_POLL = 0.05

_own = threading.local()
_exiting = threading.Event()
# Python joins the threads of every pool before it runs the hooks of `atexit`. This one runs earlier.
threading._register_atexit(_exiting.set)  # type: ignore[attr-defined]


class Outage(Exception):
    """The store is overloaded or out of reach, or a transfer has stalled or broken off."""


class Unanswered(Exception):
    """A request got no answer: an outage if others have had one, and else a wrong address."""


class ProbablyPermanent(Exception):
    """A failure that will probably recur, such as wrong bytes. It gets a few quick attempts."""


class RetriesExhausted(Exception):
    """The last failure of a request. No caller tries again."""


class Stopped(Exception):
    """Nobody waits for the request any more."""


def pool(threads: int, stop: threading.Event) -> ThreadPoolExecutor:
    """Returns threads for fetching, whose requests and pauses end when `stop` is set."""
    return ThreadPoolExecutor(threads, "spark-tensor-fetch", setattr, (_own, "stop", stop))


def in_parallel(
    request: Callable[[Item], Result], items: Iterable[Item], threads: int = 32
) -> list[Result]:
    """Makes a request for each item, many at once. A failure or an interrupt ends the others."""
    stop = threading.Event()
    with pool(threads, stop) as workers:
        try:
            return list(workers.map(request, items))
        finally:
            stop.set()


def check_stop() -> None:
    stop = getattr(_own, "stop", None)
    if stop is not None and (stop.is_set() or _exiting.is_set()):
        raise Stopped


def retried(request: Callable[[], Result]) -> Result:
    doubts, delay, deadline = 0, _FIRST_PAUSE, None
    while True:
        check_stop()
        try:
            return request()
        except ProbablyPermanent as failure:
            doubts += 1
            if doubts == _ATTEMPTS:
                raise RetriesExhausted(*failure.args) from failure
        except Outage as failure:
            deadline = deadline or now() + PATIENCE
            if now() >= deadline:
                raise RetriesExhausted(*failure.args) from failure
        # The jitter keeps the workers of a job from coming back all at once.
        pause(delay * random.SystemRandom().uniform(0.5, 1))
        delay = min(2 * delay, _LONGEST_PAUSE)


def now() -> float:
    return time.monotonic()


def pause(seconds: float) -> None:
    end = now() + seconds
    while (left := end - now()) > 0:
        check_stop()
        time.sleep(min(left, _POLL))


def interruptibly(request: Callable[[], Result]) -> Result:
    """Makes a blocking call on another thread, so that a stop or Ctrl-C need not wait for it."""
    result: Future[Result] = Future()
    abandoned = threading.Event()

    def run() -> None:
        _own.stop = abandoned
        try:
            result.set_result(request())
        except BaseException as failure:
            result.set_exception(failure)

    threading.Thread(target=run, name="spark-tensor-request", daemon=True).start()
    try:
        while not wait([result], _POLL).done:
            check_stop()
        return result.result()
    finally:
        abandoned.set()
