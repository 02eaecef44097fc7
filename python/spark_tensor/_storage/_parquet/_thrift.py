"""As much of Thrift's compact protocol as it takes to cut up a Parquet footer, or read a page's header."""

from collections.abc import Iterator
from typing import Any

_TRUE, _FALSE, _BYTE, _I16, I32, _I64, _DOUBLE, BINARY, LIST, _SET, _MAP, _STRUCT = range(1, 13)
DAMAGE = IndexError, ValueError, RecursionError

Fields = dict[int, tuple[int, bytes]]
"""A struct: each field's type and encoded value, by its id."""


def encoded(structs: list[Fields]) -> bytes:
    """Writes a list of structs, in the long form of each header."""
    parts = [list_of_structs(len(structs))]
    for fields in structs:
        parts += [bytes([kind]) + varint(2 * n) + value for n, (kind, value) in fields.items()]
        parts.append(b"\x00")
    return b"".join(parts)


def list_of_structs(count: int) -> bytes:
    """Returns what comes before the elements."""
    return bytes([0xF0 | _STRUCT]) + varint(count)


def varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7)


class Reader:
    """Reads from the place `at`. Damage gives one of `DAMAGE`."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self._data, self.at = data, at

    def _byte(self) -> int:
        self.at += 1
        return self._data[self.at - 1]

    def _varint(self) -> int:
        data, at, number, shift = self._data, self.at, 0, 0
        while (byte := data[at]) >= 0x80:
            if shift == 63:
                raise ValueError
            number |= (byte & 0x7F) << shift
            at, shift = at + 1, shift + 7
        self.at = at + 1
        return number | byte << shift

    def integer(self) -> int:
        zigzag = self._varint()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def binary(self) -> bytes:
        length = self._varint()
        self.at += length
        if self.at > len(self._data):
            raise IndexError
        return self._data[self.at - length : self.at]

    def headers(self) -> Iterator[tuple[int, int]]:
        """Yields the id and type of each field of a struct. The caller reads or skips its value."""
        number = 0
        while header := self._byte():
            number = number + (header >> 4) if header >> 4 else self.integer()
            yield number, header & 0x0F

    def struct(self) -> Fields:
        fields = {}
        for number, kind in self.headers():
            start = self.at
            self.skip(kind)
            fields[number] = kind, self._data[start : self.at]
        return fields

    def numbers(self) -> dict[int, Any]:
        """Returns a struct's 32-bit integers and booleans by their ids, and its structs likewise."""
        fields: dict[int, Any] = {}
        for number, kind in self.headers():
            if kind in (I32, _STRUCT):
                fields[number] = self.integer() if kind == I32 else self.numbers()
            elif kind in (_TRUE, _FALSE):
                fields[number] = kind == _TRUE
            else:
                self.skip(kind)
        return fields

    def list_header(self) -> tuple[int, int]:
        """Returns the number of elements, and their type."""
        header = self._byte()
        return self._varint() if header >> 4 == 15 else header >> 4, header & 0x0F

    def skip(self, kind: int) -> None:
        if kind in (_I16, I32, _I64):
            self._varint()
        elif kind == BINARY:
            self.binary()
        elif kind in (_BYTE, _DOUBLE):
            self.at += 1 if kind == _BYTE else 8
        elif kind in (LIST, _SET):
            count, element = self.list_header()
            for _ in range(count):
                self.skip(_BYTE if element in (_TRUE, _FALSE) else element)
        elif kind == _STRUCT:
            self.struct()
        elif kind not in (_TRUE, _FALSE):  # Parquet has no maps.
            raise ValueError
