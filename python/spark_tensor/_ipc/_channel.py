"""Messages to and from another process on this machine."""

import json
import pickle
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from spark_tensor._ipc._pickling import dumps
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import RemoteError, refusal_in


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
        sizes = {"sizes": [len(each) for each in buffers]} if buffers else {}
        text = json.dumps(header | sizes, default=str).encode()
        parts = [struct.pack("<i", len(text)) + text, *buffers]
        if self._sink is None:
            for part in parts:
                self._source.sendall(part)
        else:
            self._sink.writelines(parts)
            self._sink.flush()

    def send_file(self, parts: Sequence[Any]) -> None:
        """Sends the parts of a file on a socket, as one buffer."""
        self.send({"sizes": [sum(map(len, parts))]})
        with self._source.makefile("wb", 1 << 16) as file:
            file.writelines(parts)

    def send_object(self, value: Any) -> None:
        """Sends a value to another Python process. Its arrays are not copied into the pickle."""
        buffers: list[pickle.PickleBuffer] = []
        pickled = dumps(value, buffers.append)
        self.send({}, [pickled, *(buffer.raw() for buffer in buffers)])

    def receive(self, allocate: Callable[[int], Array] = _bytes) -> Message:
        """Raises the error that a message reports, or ConnectionError if the other side has ended."""
        (length,) = struct.unpack("<i", self._fill(_bytes(4)).data)
        header = json.loads(self._fill(_bytes(length)).tobytes())
        if "error" in header:
            raise refusal_in(header["error"]) or RemoteError(header["error"])
        return Message(header, [self._fill(allocate(size)) for size in header.pop("sizes", ())])

    def receive_object(self) -> Any:
        pickled, *buffers = self.receive().buffers
        return pickle.loads(pickled.data, buffers=buffers)

    def _fill(self, buffer: Array) -> Array:
        rest = buffer.data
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
