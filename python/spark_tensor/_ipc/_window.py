"""Memory that this process shares with the JVM, through which large buffers are copied."""

import contextlib
import mmap
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any

# It stays in the processor's cache. A larger message passes through it in parts.
_SIZE = 4 << 20


class SharedWindow:
    """A file in memory, which the other side opens through /proc. Java has a class of the same name.

    The file has no name in any folder, so it takes no room in /dev/shm, and ends with the processes
    however they end. Both sides copy in and out, so no array ever views it, and none changes when
    it is used again. That is still three times as fast as a socket.
    """

    def __init__(self) -> None:
        self._token = secrets.randbits(62) | 1 << 62
        self._file = os.memfd_create(f"spark-tensor-{self._token}")
        try:
            os.ftruncate(self._file, _SIZE)
            self._memory = memoryview(mmap.mmap(self._file, _SIZE))
        except OSError:
            os.close(self._file)
            raise

    def offer(self) -> tuple[int, int, int]:
        """Returns the process, the file's number, and a token by which the other side knows it."""
        token = str(self._token).encode()
        self._memory[: len(token)] = token
        return os.getpid(), self._file, self._token

    def write(self, buffers: Sequence[Any]) -> Iterator[bool]:
        """Copies bytes in, end to end. After each part, it yields whether that was the last."""
        at = 0
        for each in buffers:
            rest = memoryview(each).cast("B") if len(each) else b""
            while rest:
                if at == _SIZE:
                    yield False
                    at = 0
                count = min(len(rest), _SIZE - at)
                self._memory[at : at + count] = rest[:count]
                rest, at = rest[count:], at + count
        yield True

    def read(self, buffers: Sequence[Any], next_part: Callable[[], None]) -> None:
        """Fills buffers of bytes. `next_part` must return once the other side has written more."""
        at = 0
        for rest in [memoryview(each) for each in buffers]:
            while rest:
                if at == _SIZE:
                    next_part()
                    at = 0
                count = min(len(rest), _SIZE - at)
                rest[:count] = self._memory[at : at + count]
                rest, at = rest[count:], at + count

    def close(self) -> None:
        os.close(self._file)


# Fresh memory costs several copies in page faults, so a process's next task gets the same window.
_spare: dict[int, SharedWindow] = {}


@contextlib.contextmanager
def borrowed() -> Iterator[SharedWindow | None]:
    """Gives this process's window, or None on a system that has no such files."""
    window = _spare.pop(os.getpid(), None)
    if window is None and hasattr(os, "memfd_create"):
        with contextlib.suppress(OSError):
            window = SharedWindow()
    if window is None:
        yield None
        return
    try:
        yield window
    except BaseException:
        window.close()  # The other side may be in the middle of a message.
        raise
    _spare[os.getpid()] = window
