"""Messages to and from another process on this machine."""

import json
import pickle
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from spark_tensor._ipc._pickling import dumps
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import RemoteError, refusal_in

_Buffer = TypeVar("_Buffer", Array, bytearray)

_SMALL = 64 << 10
_encode = json.JSONEncoder(default=str).encode


class Message(NamedTuple):
    header: dict[str, Any]
    buffers: list[Array]


def _bytes(size: int) -> Array:
    return np.empty(size, np.uint8)


class MessageChannel:
    """Frames messages on a Unix socket, or on a pair of pipes. Java has a class of the same name.

    A message is the length of a JSON header as a little-endian int32, the header, and then the
    buffers whose lengths the header lists under "sizes".
    """

    def __init__(self, source: Any, sink: Any = None) -> None:
        """Takes a connected socket, or a binary file to read from and another to write to."""
        self._source, self._sink = source, sink
        if sink is None:
            source.settimeout(None)  # The user's code may have set a default timeout.

    def send(self, header: dict[str, Any], buffers: Sequence[Any] = ()) -> None:
        """Sends a message. Header values that JSON lacks, such as dates, are sent as text."""
        sizes = {"sizes": [len(each) for each in buffers]} if len(buffers) else {}
        text = _encode(header | sizes).encode()
        self.write_joined(struct.pack("<i", len(text)) + text, buffers)

    def write_joined(self, head: bytes, parts: Sequence[Any]) -> None:
        """Writes bare bytes. Small parts take one system call together."""
        pending = bytearray(head)
        for part in parts:
            if pending and len(pending) + len(part) > _SMALL:
                self.write(pending)
                pending.clear()
            if len(part) > _SMALL:
                self.write(part)
            else:
                pending.extend(memoryview(part))
        if pending:
            self.write(pending)

    def write(self, data: Any) -> None:
        if self._sink is None:
            self._source.sendall(data)
        else:
            self._sink.write(data)
            self._sink.flush()

    def send_object(self, value: Any) -> None:
        """Sends a value to another Python process. Its arrays are not copied into the pickle."""
        buffers: list[pickle.PickleBuffer] = []
        pickled = dumps(value, buffers.append)
        self.send({}, [pickled, *(buffer.raw() for buffer in buffers)])

    def receive(self, allocate: Callable[[int], Array] = _bytes) -> Message:
        """Raises the error that a message reports, or ConnectionError if the other side has ended."""
        (length,) = struct.unpack("<i", self.fill(bytearray(4)))
        header = json.loads(self.fill(bytearray(length)).decode())
        if "error" in header:
            raise refusal_in(header["error"]) or RemoteError(header["error"])
        buffers = [allocate(size) for size in header.pop("sizes", ())]
        return Message(header, list(map(self.fill, buffers)))

    def receive_object(self) -> Any:
        pickled, *buffers = self.receive().buffers
        return pickle.loads(pickled.data, buffers=buffers)

    def fill(self, buffer: _Buffer) -> _Buffer:
        """Reads bare bytes."""
        rest = buffer.data if isinstance(buffer, np.ndarray) else memoryview(buffer)
        while len(rest):
            if self._sink is None:
                count = self._source.recv_into(rest, 0, socket.MSG_WAITALL)
            else:
                count = self._source.readinto(rest)
            if count == 0:
                raise ConnectionError(
                    "The other side has closed its socket, as when its task or session ends. If neither has, its log says why."
                )
            rest = rest[count:]
        return buffer


class ControlClient(NamedTuple):
    """Sends requests about the loader named `data` to Java's ControlServer, which listens at `path`."""

    path: str
    data: str = "main"

    def request(self, do: str, *buffers: bytes, **fields: Any) -> socket.socket:
        """Sends a request, and returns the socket on which its replies arrive."""
        connection = socket.socket(socket.AF_UNIX)
        try:
            channel = MessageChannel(connection)
            connection.connect(self.path)
            channel.send({"do": do, "data": self.data, **fields}, buffers)
        except BaseException:
            connection.close()
            raise
        return connection

    def ask(self, do: str, *buffers: bytes, **fields: Any) -> dict[str, Any]:
        """Sends a request, and returns the header of its one reply."""
        with self.request(do, *buffers, **fields) as connection:
            return MessageChannel(connection).receive().header
