"""The messages of a batch UDF, between its task's JVM and its Python worker."""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from spark_tensor._ipc._channel import MessageChannel
from spark_tensor._ipc._window import SharedWindow
from spark_tensor._tensor._arrays import Array

_Lists: TypeAlias = tuple[tuple[int, ...], ...]

_BLOCK, _REQUEST, _END, _OFFER, _SYNC = range(5)
_LEAST_SHARED_BYTES = 64 << 10
_SIGNAL = b"\0"


class BlockMessage(NamedTuple):
    batches: tuple[int, ...]
    """The rows of each batch."""
    forms: _Lists
    """For each column, the code of its dtype and then its shape. A block's file has none."""
    buffers: list[Array]


class BlockChannel:
    """Asks the JVM for blocks, and sends it results. Java has a class of the same name.

    A header is its length in bytes as an int32, and then lists of int64, each after its count. All
    are little-endian. The first list starts with the kind of message. A block then has its
    `batches`, the sizes of its buffers, and its `forms`. Each batch has three headers, and its bytes
    push a parser of JSON out of the processor's cache in between.

    A block's buffers follow on the socket, unless they are large and the JVM has opened the window,
    as it says after the kind of each of its blocks. A byte on the socket then says each time that
    the window is filled. If more is to come, a byte in reply says that it has been read. The last
    part has no reply, so the two sides wake each other only once for a batch. Since the JVM reads
    messages in order, its answer to any later one shows that the window is free.
    """

    def __init__(self, socket: MessageChannel, window: SharedWindow | None) -> None:
        self._socket, self._offered = socket, window
        self._window: SharedWindow | None = None
        self._may_be_unread = False
        if window is not None:
            socket.write(_header(((_OFFER, *window.offer()),)))

    def request(self, allocate: Callable[[int], Array]) -> BlockMessage | None:
        """Returns the next block, or None at the partition's end."""
        self._socket.write(_header(((_REQUEST,),)))
        length = int.from_bytes(self._socket.fill(bytearray(4)), "little")
        lists = _lists(bytes(self._socket.fill(bytearray(length))))
        self._may_be_unread = False
        if lists[0][0] == _END:
            return None
        (_, is_open), batches, sizes = lists[:3]
        self._window = self._offered if is_open else None
        buffers = list(map(allocate, sizes))
        if self._window is not None and sum(sizes) >= _LEAST_SHARED_BYTES:
            self._await_signal()
            self._window.read(buffers, self._hand_back)
        else:
            for buffer in buffers:
                self._socket.fill(buffer)
        return BlockMessage(batches, lists[3:], buffers)

    def send(self, rows: int, forms: _Lists, buffers: Sequence[Any]) -> None:
        """Sends a result. With no `forms`, the buffers are the parts of a block's file."""
        sizes = tuple(map(len, buffers))
        head = _header(((_BLOCK,), (rows,), sizes if forms else (sum(sizes),), *forms))
        if self._window is None or sum(sizes) < _LEAST_SHARED_BYTES:
            self._socket.write_joined(head, buffers)
            return
        self._await_free_window()
        for is_last in self._window.write(buffers):
            self._socket.write(head + _SIGNAL)
            head = b""
            if not is_last:
                self._await_signal()
        self._may_be_unread = True

    def end(self) -> None:
        """Says that no result follows. The window is then free for another task."""
        self._await_free_window()
        self._socket.write(_header(((_END,),)))

    def _await_free_window(self) -> None:
        if self._may_be_unread:
            self._socket.write(_header(((_SYNC,),)))
            self._await_signal()
            self._may_be_unread = False

    def _hand_back(self) -> None:
        self._socket.write(_SIGNAL)
        self._await_signal()

    def _await_signal(self) -> None:
        self._socket.fill(bytearray(1))


# Most of a task's headers are the same as the one before.
@functools.lru_cache(8)
def _header(lists: _Lists) -> bytes:
    words = [word for each in lists for word in (len(each), *each)]
    return struct.pack(f"<i{len(words)}q", 8 * len(words), *words)


@functools.lru_cache(8)
def _lists(header: bytes) -> _Lists:
    words, lists, at = struct.unpack(f"<{len(header) // 8}q", header), [], 0
    while at < len(words):
        start, at = at + 1, at + 1 + words[at]
        lists.append(words[start:at])
    return tuple(lists)
