"""Spares a task 40 ms of waiting for a short input.

Spark's JVM sends a Python worker its function and then its input, over TCP and with Nagle's
algorithm. So a short input is held back until the function has been acknowledged, and Linux delays
that, since it expects an answer.
"""

import contextlib
import ctypes
import os
import socket

_setsockopt = ctypes.CDLL(None).setsockopt
_ON = ctypes.c_int(1)


def send_now() -> None:
    """Spark does not tell which socket is its own, so every one acknowledges what it has received.

    The option does not last, and the call fails harmlessly on any other file.
    """
    if (option := getattr(socket, "TCP_QUICKACK", None)) is not None:
        with contextlib.suppress(OSError):
            for file in map(int, os.listdir("/proc/self/fd")):
                _setsockopt(file, socket.IPPROTO_TCP, option, ctypes.byref(_ON), ctypes.sizeof(_ON))
