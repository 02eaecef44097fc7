"""Runs a function in a child Python process.

The process is spawned, because forking is unsafe beside threads and CUDA. Unlike multiprocessing, it
does not import the user's script again: the function is pickled by value.
"""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

from spark_tensor._ipc._channel import MessageChannel
from spark_tensor._ipc._pickling import Failure, dumps
from spark_tensor._tensor._errors import RemoteError

_START = (
    "import sys; sys.path[:] = sys.argv[3:]; from spark_tensor._ipc._process import serve; serve()"
)


class Child:
    """A process that calls `function`. `environment` has defaults for its environment variables."""

    def __init__(
        self, name: str, function: Callable[..., Any], environment: Mapping[str, str]
    ) -> None:
        self._name = name
        self._unsent: bytes | None = dumps(function)
        self._socket, theirs = socket.socketpair()
        self._channel = MessageChannel(self._socket)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), name, *sys.path],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**environment, **os.environ},
            )

    def call(self, *arguments: Any) -> Any:
        """Calls the function in the process. Only one thread may call this at a time."""
        try:
            self._channel.send_object((self._unsent, arguments))
            self._unsent = None
            result = self._channel.receive_object()
        except OSError as failure:
            raise RemoteError(
                f"{self._name} ended with the exit code {self._process.wait()}. "
                "-9 is often a lack of memory; see its standard error."
            ) from failure
        if isinstance(result, Failure):
            raise result.exception()
        return result

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self, patience: float = 0) -> None:
        """Kills the process, after giving it `patience` seconds to flush its files and exit."""
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self._socket.shutdown(socket.SHUT_RDWR)
            self._process.wait(patience)
        self._process.kill()
        self._process.__exit__(None, None, None)
        self._socket.close()


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what an interrupt ends.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    descriptor, name = sys.argv[1:3]
    del sys.argv[1:]
    connection = socket.socket(fileno=int(descriptor))
    channel = MessageChannel(connection)
    connection.set_inheritable(False)
    # A fork that kept the socket open would hide this process's death from the parent.
    os.register_at_fork(after_in_child=connection.close)
    function: Any = None
    while True:
        try:
            pickled, arguments = channel.receive_object()
        except ConnectionError:
            return
        try:
            function = function if pickled is None else pickle.loads(pickled)
            result = function(*arguments)
            sys.stdout.flush()
            channel.send_object(result)
        except BaseException as error:
            channel.send_object(Failure.of(error, name))


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)
