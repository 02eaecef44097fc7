"""The process that runs a model's functions for Java's PythonProcess, over standard input and output."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable

from spark_tensor._ipc._channel import MessageChannel
from spark_tensor._serving import _functions, _messages
from spark_tensor._serving._types import OtherColumns
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._functions import Columns


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server decides what an interrupt ends.
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    # What a function prints goes to the log, and it reads nothing.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # A fork that kept the pipe open would hide this process's death.
    os.register_at_fork(after_in_child=lambda: os.dup2(0, replies.fileno()))
    channel = MessageChannel(requests, replies)
    functions: list[Callable[[Columns], Columns]] = []
    while True:
        try:
            header, columns = _messages.receive(channel)
        except ConnectionError:
            return
        try:
            functions = functions or list(map(_functions.loaded, header["functions"]))
            result = functions[header["function"]](columns) if "function" in header else {}
            sys.stdout.flush()
            _messages.send(channel, {}, result)
        except TensorError as refusal:
            _messages.send(
                channel, {"refusal": str(refusal), "misfit": isinstance(refusal, OtherColumns)}
            )
        except BaseException as error:  # noqa: BLE001 - it fails its own request alone
            raised = _functions.summary(error)
            _messages.send(channel, {"raised": raised, "trace": traceback.format_exc()})


def _end_with(parent: int) -> None:
    """Exits when the parent has, since a function that hangs would never see its input end."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
