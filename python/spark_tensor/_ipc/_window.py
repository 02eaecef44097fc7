"""Memory that this process shares with the JVM, through which large buffers are copied."""

import contextlib
import mmap
import os
import uuid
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
        self._token = uuid.uuid4().hex
        self._file = os.memfd_create(f"spark-tensor-{self._token}")
        try:
            os.ftruncate(self._file, _SIZE)
            self._memory = mmap.mmap(self._file, _SIZE)
        except OSError:
            os.close(self._file)
            raise

    def offer(self) -> dict[str, str]:
        """Returns where the file is, and a token by which the other side knows that it has found it."""
        self._memory[: len(self._token)] = self._token.encode()
        return {"link": f"/proc/{os.getpid()}/fd/{self._file}", "token": self._token}

    def write(self, buffers: Sequence[Any], hand_over: Callable[[], None]) -> None:
        """Copies bytes in, end to end. `hand_over` must return once the other side has read them."""
        at = 0
        for rest in [memoryview(each) for each in buffers]:
            while count := min(len(rest), _SIZE - at):
                self._memory[at : at + count] = rest[:count]
                rest, at = rest[count:], (at + count) % _SIZE
                if not at:
                    hand_over()
        if at:
            hand_over()

    def read(
        self, buffers: Sequence[Any], wait: Callable[[], None], hand_back: Callable[[], None]
    ) -> None:
        """Fills buffers of bytes. `wait` must return once the other side has written some more."""
        at, memory = 0, memoryview(self._memory)
        for rest in [memoryview(each) for each in buffers]:
            while count := min(len(rest), _SIZE - at):
                if not at:
                    wait()
                rest[:count] = memory[at : at + count]
                rest, at = rest[count:], (at + count) % _SIZE
                if not at:
                    hand_back()
        if at:
            hand_back()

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
