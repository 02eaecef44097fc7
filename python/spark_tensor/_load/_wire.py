"""Messages on a local socket: the length of a JSON header, the header, and the arrays that it lists."""

import json
import math
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from spark_tensor._tensor._arrays import Array, dtype_of, raw
from spark_tensor._tensor._errors import RemoteError, refusal_in

# Gives a buffer of bytes for each size.
Allocator: TypeAlias = Callable[[Sequence[int]], list[Array]]


class Message(NamedTuple):
    header: dict[str, Any]
    arrays: list[Array]


def fresh(sizes: Sequence[int]) -> list[Array]:
    """One allocation each, so that labels which a user keeps do not keep the images."""
    return [np.empty(size, np.uint8) for size in sizes]


def send(connection: socket.socket, header: dict[str, Any], arrays: Sequence[Array] = ()) -> None:
    text = json.dumps(
        header | {"arrays": [[each.dtype.name, each.shape] for each in arrays]}
    ).encode()
    connection.sendall(struct.pack("<i", len(text)) + text)
    for array in arrays:
        connection.sendall(raw(array).data)


def receive(connection: socket.socket, allocate: Allocator = fresh) -> Message:
    (length,) = struct.unpack("<i", _fill(connection, np.empty(4, np.uint8)).data)
    header = json.loads(_fill(connection, np.empty(length, np.uint8)).tobytes())
    if "error" in header:
        raise refusal_in(header["error"]) or RemoteError(header["error"])
    forms = [(dtype_of(dtype), shape) for dtype, shape in header.get("arrays", ())]
    buffers = (
        allocate([math.prod(shape) * dtype.itemsize for dtype, shape in forms]) if forms else []
    )
    pairs = zip(buffers, forms, strict=True)
    return Message(
        header,
        [_fill(connection, buffer).view(dtype).reshape(shape) for buffer, (dtype, shape) in pairs],
    )


def _fill(connection: socket.socket, buffer: Array) -> Array:
    rest = buffer.data
    while len(rest):
        count = connection.recv_into(rest, 0, socket.MSG_WAITALL)
        if count == 0:
            raise ConnectionError(
                "The other side has closed its socket, as when its task or session ends."
            )
        rest = rest[count:]
    return buffer


class Server(NamedTuple):
    """The JVM's BatchServer, and which of its data is meant."""

    path: str
    data: str = "main"

    def request(self, do: str, **fields: Any) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(None)
            connection.connect(self.path)
            send(connection, {"do": do, "data": self.data, **fields})
        except BaseException:
            connection.close()
            raise
        return connection

    def ask(self, do: str, **fields: Any) -> dict[str, Any]:
        with self.request(do, **fields) as connection:
            return receive(connection).header
