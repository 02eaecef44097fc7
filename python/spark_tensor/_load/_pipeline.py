"""One pass in Python: receive, transform and collate in parallel, transfer, each ahead of the next."""

import contextlib
import functools
import os
import queue
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from spark_tensor._load import _wire
from spark_tensor._load._assemble import assemble
from spark_tensor._load._options import Plan
from spark_tensor._load._process import Child
from spark_tensor._load._wire import Message
from spark_tensor._tensor import _arrays, _columns
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._padding import Padded


class Item(NamedTuple):
    rows: int
    state: str
    get: Callable[[], Any]


class Counts:
    """What Python has counted since it last told the JVM, by the names of the JVM's Meter."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lock = threading.RLock()

    def add(self, name: str, amount: int) -> None:
        with self._lock:
            self._counts[name] += amount

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self.add(f"{name} (ns)", time.perf_counter_ns() - start)

    def take(self) -> Counter[str]:
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return counts


def width(plan: Plan) -> int:
    return plan.options.get("threads", min(8, max(2, os.cpu_count() or 1)))


class Transformers:
    """The processes that run a transform. They last from epoch to epoch."""

    def __init__(self, plan: Plan) -> None:
        alone = Plan(plan.fields, {**plan.options, "collate_fn": None}, plan.rules, False)
        work = functools.partial(assemble, alone)
        self._all = [
            Child("The transform", work, {"OMP_NUM_THREADS": "1"}) for _ in range(width(plan))
        ]
        self._idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
        for child in self._all:
            self._idle.put(child)

    def assemble(self, message: Message) -> Any:
        child = self._idle.get()
        try:
            return child.call(message)
        finally:
            self._idle.put(child)

    def close(self) -> None:
        for child in self._all:
            child.close()


class Pass:
    def __init__(
        self,
        server: _wire.Server,
        epoch: int,
        plan: Plan,
        device: Any,
        transformers: Transformers | None,
        counts: Counts,
    ) -> None:
        self._plan, self._transformers, self._counts = plan, transformers, counts
        self._collate_fn = plan.options.get("collate_fn")
        self._bare = plan.batch_format == "default" and _columns.is_pure(plan.fields)
        self._forms: dict[str, str] = {}
        self._delivery = None
        if plan.use_torch:
            from spark_tensor._load._torch import Delivery

            self._delivery = Delivery(
                device, plan.options.get("pin_memory", False), self._collate_fn is not None
            )
        self._socket = server.request("epoch", epoch=epoch)
        try:
            self.start: str = _wire.receive(self._socket).header["state"]
        except BaseException:
            self._socket.close()
            raise
        self._workers = ThreadPoolExecutor(width(plan), "spark-tensor-collate")
        self._reader = ThreadPoolExecutor(1, "spark-tensor-read")
        self._items = self._delivered()
        self._ahead: deque[Future[Item | None]] = deque()
        for _ in range(plan.options.get("prefetch_batches", 2)):
            self._ahead.append(self._reader.submit(next, self._items, None))

    def next(self) -> Item | None:
        self._ahead.append(self._reader.submit(next, self._items, None))
        return self._ahead.popleft().result()

    def close(self) -> None:
        """Does not wait for the threads, since the garbage collector may call it on one of them."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        while self._ahead:
            self._ahead.pop().cancel()
        self._workers.shutdown(wait=False, cancel_futures=True)
        with contextlib.suppress(RuntimeError):  # The interpreter is ending.
            self._reader.submit(self._release)
        self._reader.shutdown(wait=False)

    def _release(self) -> None:
        self._socket.close()
        if self._delivery is not None:
            self._delivery.close()

    def _delivered(self) -> Iterator[Item]:
        parallel = self._transformers is not None or self._collate_fn is not None
        if parallel:
            batches = self._in_parallel(self._messages(_wire.fresh))
        else:
            allocate = _wire.fresh if self._delivery is None else self._delivery.allocator()
            batches = (
                (message.header, self._batch(message)) for message in self._messages(allocate)
            )
        for header, batch in batches:
            with self._counts.timing("transfer busy"):
                get = self._send(batch)
            yield Item(header["rows"], header["state"], get)

    def _send(self, batch: Any) -> Callable[[], Any]:
        return (lambda: batch) if self._delivery is None else self._delivery.send(batch)

    def _messages(self, allocate: _wire.Allocator) -> Iterator[Message]:
        while "rows" in (message := _wire.receive(self._socket, allocate)).header:
            self._counts.add("transfer rows", message.header["rows"])
            self._counts.add("transfer bytes", sum(array.nbytes for array in message.arrays))
            yield message

    def _in_parallel(self, messages: Iterator[Message]) -> Iterator[tuple[dict[str, Any], Any]]:
        """Keeps the order, in which a failure to read comes after the batches before it."""
        running: deque[tuple[dict[str, Any], Future[Any]]] = deque()
        failure = None
        while True:
            try:
                while len(running) < width(self._plan) and (message := next(messages, None)):
                    running.append((message.header, self._workers.submit(self._batch, message)))
            except Exception as error:
                failure = error
            if not running:
                break
            header, future = running.popleft()
            with self._counts.timing("collate waited for"):
                batch = future.result()
            yield header, batch
        if failure is not None:
            raise failure

    def _batch(self, message: Message) -> Any:
        if self._transformers is None:
            batch = assemble(self._plan, message)
        else:
            with self._counts.timing("transform busy"):
                batch = self._transformers.assemble(message)
            self._counts.add("transform rows", message.header["rows"])
            self._check_forms(batch if isinstance(batch, dict) else {})
        if self._bare and list(batch) == [_columns.VALUE]:
            batch = batch[_columns.VALUE]
        if self._collate_fn is None:
            return batch
        with self._counts.timing("collate busy"):
            return self._collate_fn(batch)

    def _check_forms(self, batch: dict[str, Any]) -> None:
        """Each process has seen only its own batches."""
        for name, value in batch.items():
            array = value[0] if isinstance(value, tuple) else value
            stacked = isinstance(array, np.ndarray) and not isinstance(value, Padded)
            form = _arrays.signature(
                getattr(array, "dtype", None), array.shape[1:] if stacked else None
            )
            if self._forms.setdefault(name, form) != form:
                raise TensorError(
                    f'Column "{name}": The transform gave {self._forms[name]} in one batch and {form} in '
                    "another. Return one dtype and shape, or name the column in ragged or pad."
                )
