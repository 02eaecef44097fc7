"""Walks the pages of a column chunk."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from spark_tensor._storage._files import _retries
from spark_tensor._storage._parquet import _thrift

# The ids of the fields of a PageHeader.
TYPE, SIZE, _STORED_SIZE, _CRC, V1, V2 = 1, 2, 3, 4, 5, 8
# The first four of those, if each is a 32-bit integer whose id follows the last one's.
_UP_TO_CHECKSUM = re.compile(rb"((?:\x15[\x80-\xff]*[\x00-\x7f]){3}\x15)[\x80-\xff]*[\x00-\x7f]")
# Only statistics make a header longer.
_HEADER_BYTES = 256

Read: TypeAlias = Callable[[int, int], bytes | memoryview]
"""Gives so many bytes from a place in a file."""


class Page(NamedTuple):
    header: dict[int, Any]
    """Its numbers, without the checksum. Neighbours with equal ones share the object."""
    checksum: int | None
    """The CRC-32 of the body, if the file has one."""
    start: int
    """Where the body starts in the file."""
    end: int


def pages(read: Read, at: int, end: int) -> Iterator[Page]:
    """Takes where a chunk starts and ends.

    Damage gives one of Thrift's `DAMAGE`, a KeyError or a TypeError.
    """
    parser, size = _Parser(), _HEADER_BYTES
    while at < end:
        _retries.check_stop()
        try:
            header, checksum, length = parser.parse(bytes(read(min(size, end - at), at)))
        except IndexError:
            if size >= end - at:
                raise
            size *= 64
            continue
        start, at, size = at + length, at + length + header[_STORED_SIZE], _HEADER_BYTES
        if not start < at <= end:
            raise ValueError
        yield Page(header, None if checksum is None else checksum & 0xFFFFFFFF, start, at)


class _Parser:
    """Most headers are the one before with another checksum, so only that is parsed."""

    def __init__(self) -> None:
        self._last: tuple[bytes, bytes, dict[int, Any]] | None = None
        """The bytes before and after a checksum, and their header's numbers."""

    def parse(self, data: bytes) -> tuple[dict[int, Any], int | None, int]:
        """Returns a header's numbers, its checksum and its length."""
        if self._last is not None and data.startswith(self._last[0]):
            before, after, numbers = self._last
            reader = _thrift.Reader(data, len(before))
            checksum = reader.integer()
            if data.startswith(after, reader.at):
                return numbers, checksum, reader.at + len(after)
        reader = _thrift.Reader(data)
        numbers = reader.numbers()
        if found := _UP_TO_CHECKSUM.match(data):
            self._last = found[1], data[found.end() : reader.at], numbers
        return numbers, numbers.pop(_CRC, None), reader.at
