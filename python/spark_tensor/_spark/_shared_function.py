"""Lets the tasks of a machine share a few copies of a function, each in a process of its own.

A copy has a lock file and a socket. A task holds the lock for one batch, and starts the process if
nothing listens. So a death, of a task or of a copy, leaves nothing that keeps the others waiting.
"""

import contextlib
import fcntl
import hashlib
import io
import os
import pickle
import random
import socket
import stat
import subprocess
import sys
import types
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyspark
from pyspark import cloudpickle
from pyspark.accumulators import _accumulatorRegistry

from spark_tensor._ipc import _handover
from spark_tensor._ipc._channel import MessageChannel
from spark_tensor._ipc._pickling import Failure
from spark_tensor._spark import _devices
from spark_tensor._tensor._errors import RemoteError, TensorError
from spark_tensor._tensor._functions import Columns, ColumnsFunction, Expected

_IDLE_SECONDS = 30
_START = "import sys; sys.path[:] = sys.argv[3:]; from spark_tensor._spark._shared_function import serve; serve()"


class SharedFunction:
    def __init__(self, function: ColumnsFunction, copies: int) -> None:
        self._function, self._copies, self._id = function, copies, uuid.uuid4().hex

    def __call__(self, given: Columns, expected: Expected) -> Iterator[tuple[int, Columns]]:
        with self._free_copy() as path, socket.socket(socket.AF_UNIX) as connection:
            channel = MessageChannel(connection)
            try:
                if connection.connect_ex(path):
                    _start(path)
                    connection.connect(path)
                if channel.receive_object():  # The process is new, and needs the function.
                    gpu = _devices.task_gpu(required=False)
                    channel.send_object((_pickled(self._function), gpu))
                channel.send_object((given, expected))
                results = []
                while isinstance(last := channel.receive_object(), tuple):
                    results.append(last)
            except ConnectionError as failure:
                raise RemoteError(
                    "A process that holds a copy of the function has ended. That is often a lack of "
                    "memory: lower max_copies. Its executor's log has its standard error."
                ) from failure
        if isinstance(last, Failure):
            raise last.exception()
        for number, amount in last.items():
            _accumulatorRegistry[number].add(amount)
        yield from results

    @contextlib.contextmanager
    def _free_copy(self) -> Iterator[str]:
        """Gives the socket of a copy that no other task is using."""
        name = hashlib.sha256(repr([self._id, _devices.addresses()]).encode()).hexdigest()[:24]
        paths = [f"{_folder()}/{name}-{copy}" for copy in range(self._copies)]
        tries = [(path, fcntl.LOCK_NB) for path in paths]
        while True:
            for path, blocking in [*tries, (random.SystemRandom().choice(paths), 0)]:
                with open(f"{path}.lock", "a") as lock:
                    if _try_lock(lock.fileno(), blocking):
                        yield path
                        return


class _Pickler(cloudpickle.CloudPickler):
    def reducer_override(self, value: Any) -> Any:
        # Only Spark's own workers can fetch a broadcast. A client for Connect alone has no such class.
        if hasattr(pyspark, "Broadcast") and isinstance(value, pyspark.Broadcast):
            return types.SimpleNamespace, (), {"value": value.value}
        return super().reducer_override(value)  # type: ignore[no-untyped-call]


def _pickled(function: ColumnsFunction) -> bytes:
    file = io.BytesIO()
    with _handover.handing_over_logins():
        _Pickler(file).dump(function)  # type: ignore[no-untyped-call]
    return file.getvalue()


def _accumulated() -> dict[int, Any]:
    """Takes what the function has added to accumulators."""
    amounts = {number: each._value for number, each in _accumulatorRegistry.items()}
    for each in _accumulatorRegistry.values():
        each._value = each.accum_param.zero(each._value)
    return amounts


def _try_lock(lock: int, blocking: int) -> bool:
    """Locks a file, unless it is taken, or has been deleted by a copy that ended."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | blocking)
    except BlockingIOError:
        return False
    return os.fstat(lock).st_nlink > 0


def _folder() -> str:
    """Returns a private folder in /tmp. TMPDIR may differ by executor, or be too long for a socket."""
    folder = f"/tmp/spark-tensor-copies-{os.getuid()}"
    os.makedirs(folder, 0o700, exist_ok=True)
    found = os.lstat(folder)
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
        raise TensorError(f"{folder} is not this user's alone. Delete it, or leave max_copies out.")
    return folder


def _start(path: str) -> None:
    Path(path).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        # In a session of its own, since Spark may kill the worker that happens to start it.
        subprocess.Popen(
            [sys.executable, "-c", _START, str(listener.fileno()), path, *sys.path],
            stdin=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )


def serve() -> None:
    """The main loop of a copy's process: it runs one task's batch at a time, until it is idle."""
    descriptor, path = sys.argv[1:3]
    del sys.argv[1:]
    listener = socket.socket(fileno=int(descriptor))
    listener.set_inheritable(False)
    listener.settimeout(_IDLE_SECONDS)
    function: ColumnsFunction | None = None
    while True:
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            with open(f"{path}.lock", "a") as lock:
                if _try_lock(lock.fileno(), fcntl.LOCK_NB):
                    os.unlink(path)
                    os.unlink(lock.name)
                    return
            continue
        with connection, contextlib.suppress(ConnectionError):  # Its task was killed.
            channel = MessageChannel(connection)
            channel.send_object(function is None)
            try:
                if function is None:
                    pickled, gpu = channel.receive_object()
                    _devices.adopt(gpu)
                arguments = channel.receive_object()
                function = function or pickle.loads(pickled)
                # One at a time, since the function may reuse its arrays.
                for result in function(*arguments):
                    channel.send_object(result)
                channel.send_object(_accumulated())
            except Exception as error:
                _accumulated()
                channel.send_object(Failure.of(error, "A copy of the function"))
