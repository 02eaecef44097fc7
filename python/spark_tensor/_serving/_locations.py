"""Finds the files that an ONNX graph names for its weights, as Java's `OnnxLocations` does.

ONNX Runtime 1.21 reads any path that a tensor names. Scoring does not need the package `onnx`, so
this follows the protobuf's fields itself.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path

# For each message of onnx.proto, the fields that lead to a tensor's `external_data`.
_FIELDS: dict[str, dict[int, str]] = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "entry"},
}
_KEY, _VALUE, _LOCATION = 1, 2, b"location"
_VARINT, _DELIMITED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}


def of(graph: Path) -> set[str]:
    """Raises ValueError for a file that is no protobuf, and may name some."""
    found: set[str] = set()
    if not graph.stat().st_size:  # It cannot be mapped.
        return found
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        pending = [("model", 0, len(data))]
        while pending:
            kind, start, end = pending.pop()
            # A forest of trees has millions of fields, and this passes over them.
            if data.find(_LOCATION, start, end) < 0:
                continue
            fields = _delimited(data, start, end)
            if kind == "entry":
                entry = {number: data[first:last] for number, first, last in fields}
                if entry.get(_KEY) == _LOCATION:
                    found.add(entry.get(_VALUE, b"").decode(errors="replace"))
            else:
                inner = _FIELDS[kind]
                pending += [(inner[n], first, last) for n, first, last in fields if n in inner]
    return found


def _delimited(data: mmap.mmap, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Yields the number, start and end of each field that has a length."""
    while at < end:
        tag, at = _varint(data, at, end)
        wire = tag & 7
        if tag >> 32 or wire not in (_VARINT, _DELIMITED, *_FIXED_BYTES):
            raise ValueError("a field has an unknown tag")
        if wire == _VARINT:
            _, at = _varint(data, at, end)
            continue
        size, at = _varint(data, at, end) if wire == _DELIMITED else (_FIXED_BYTES[wire], at)
        if at + size > end:
            raise ValueError("a field is cut short")
        if wire == _DELIMITED:
            yield tag >> 3, at, at + size
        at += size


def _varint(data: mmap.mmap, at: int, end: int) -> tuple[int, int]:
    """Returns the number, and the place after it."""
    value = 0
    for count, byte in enumerate(data[at : min(end, at + 10)]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("a number is cut short")
