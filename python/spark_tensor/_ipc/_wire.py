"""Messages on a local socket: the length of a JSON header, the header, and the buffers that it lists."""

import json
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import RemoteError, refusal_in


class Message(NamedTuple):
    header: dict[str, Any]
    buffers: list[Array]


def send(connection: socket.socket, header: dict[str, Any], buffers: Sequence[Any] = ()) -> None:
    sizes = {"sizes": [len(each) for each in buffers]} if buffers else {}
    text = json.dumps(header | sizes).encode()
    connection.sendall(struct.pack("<i", len(text)) + text)
    for buffer in buffers:
        connection.sendall(buffer)


def _bytes(size: int) -> Array:
    return np.empty(size, np.uint8)


def receive(connection: socket.socket, allocate: Callable[[int], Array] = _bytes) -> Message:
    (length,) = struct.unpack("<i", _read(connection, _bytes(4)).data)
    header = json.loads(_read(connection, _bytes(length)).tobytes())
    if "error" in header:
        raise refusal_in(header["error"]) or RemoteError(header["error"])
    return Message(header, [_read(connection, allocate(size)) for size in header.pop("sizes", ())])


def _read(connection: socket.socket, buffer: Array) -> Array:
    rest = buffer.data
    while len(rest):
        count = connection.recv_into(rest, 0, socket.MSG_WAITALL)
        if count == 0:
            raise ConnectionError(
                "The other side has closed its socket, as when its task or session ends. If neither has, its log says why."
            )
        rest = rest[count:]
    return buffer


class Server(NamedTuple):
    """The JVM's ControlServer, and which of its data is meant."""

    path: str
    data: str = "main"

    def request(self, do: str, *buffers: bytes, **fields: Any) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(None)
            connection.connect(self.path)
            send(connection, {"do": do, "data": self.data, **fields}, buffers)
        except BaseException:
            connection.close()
            raise
        return connection

    def ask(self, do: str, *buffers: bytes, **fields: Any) -> dict[str, Any]:
        with self.request(do, *buffers, **fields) as connection:
            return receive(connection).header
