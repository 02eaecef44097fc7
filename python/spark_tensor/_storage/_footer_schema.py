"""Reads the schema at the start of a Parquet footer, and hides what PyArrow cannot take in it.

PyArrow opens no file that has one column with an annotation that it does not know, and which those
are depends on its release. The footer is in Thrift's compact protocol.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

# Thrift's types.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
# Fields of FileMetaData and of SchemaElement, and members of LogicalType, in parquet.thrift.
_SCHEMA = 2
_PHYSICAL_TYPE, _CHILDREN, _CONVERTED_TYPE, _LOGICAL_TYPE = 1, 5, 6, 10
_VARIANT, _GEOMETRY, _GEOGRAPHY = 16, 17, 18
_CONVERTED_INTEGERS = range(11, 19)

_Fields = dict[int, tuple[int, bytes]]
"""A struct: each field's type and encoded value, by its id."""


class FooterSchema(NamedTuple):
    written: bytes
    """The footer up to the end of its schema. A footer that starts so has this schema."""
    readable: bytes
    """What PyArrow is given in its place."""
    columns: list[range]
    """The numbers of each column's leaves."""
    unreadable: dict[int, str]
    """What some leaves are part of, such as "variant"."""


class _Node(NamedTuple):
    fields: _Fields
    children: "list[_Node]"
    leaves: range

    def walk(self) -> "Iterator[_Node]":
        yield self
        for child in self.children:
            yield from child.walk()


def parse(footer: bytes) -> FooterSchema | None:
    """Returns None if the footer is damaged."""
    reader = _Reader(footer)
    try:
        for number, kind in reader.headers():
            if (number, kind) == (_SCHEMA, _LIST):
                before = footer[: reader.at]
                elements = [reader.struct() for _ in range(reader.list_header()[0])]
                root = _tree(iter(elements), 0)
                unreadable = _hide_new_types(root) | _hide_refused_columns(root)
                columns = [column.leaves for column in root.children]
                readable = before + _encoded(elements)
                return FooterSchema(footer[: reader.at], readable, columns, unreadable)
            reader.skip(kind)
    except (IndexError, ValueError, StopIteration, RecursionError):
        pass
    return None


def metadata(footer: bytes) -> pq.FileMetaData:
    """Has PyArrow parse a footer, which comes without the length and the mark that end a file."""
    return pq.read_metadata(pa.BufferReader(footer + len(footer).to_bytes(4, "little") + b"PAR1"))


def _tree(elements: Iterator[_Fields], first_leaf: int) -> _Node:
    """Takes one node and those under it, which follow it."""
    fields, children, end = next(elements), [], first_leaf
    for _ in range(_integer(fields, _CHILDREN)):
        children.append(_tree(elements, end))
        end = children[-1].leaves.stop
    is_leaf = not children and _PHYSICAL_TYPE in fields
    return _Node(fields, children, range(first_leaf, end + is_leaf))


def _hide_new_types(root: _Node) -> dict[int, str]:
    """Removes the logical types that only some releases know. Shapes are then read as their bytes."""
    unreadable: dict[int, str] = {}
    for node in root.walk():
        logical = node.fields.get(_LOGICAL_TYPE)
        number = max(_Reader(logical[1]).struct(), default=0) if logical else 0
        if number >= _VARIANT:
            del node.fields[_LOGICAL_TYPE]
            if number not in (_GEOMETRY, _GEOGRAPHY):
                what = "variant" if number == _VARIANT else f"Parquet's logical type {number}"
                unreadable = dict.fromkeys(node.leaves, what) | unreadable
    return unreadable


def _hide_refused_columns(root: _Node) -> dict[int, str]:
    """Removes the annotations of the columns that PyArrow refuses."""
    unreadable: dict[int, str] = {}
    for column in root.children if _objection(root.children) else ():
        if objection := _objection([column]):
            what = f"a type that PyArrow refuses ({objection.rstrip('. ')})"
            unreadable |= dict.fromkeys(column.leaves, what)
            for node in column.walk():
                node.fields.pop(_LOGICAL_TYPE, None)
                # A block's size counts an integer at its declared width.
                if _integer(node.fields, _CONVERTED_TYPE) not in _CONVERTED_INTEGERS:
                    node.fields.pop(_CONVERTED_TYPE, None)
    return unreadable


def _objection(columns: list[_Node]) -> str:
    """Returns what PyArrow says against a file with these columns and no rows, if anything."""
    root = {4: (_BINARY, b"\x01r"), _CHILDREN: (_I32, _varint(2 * len(columns)))}
    nodes = itertools.chain.from_iterable(column.walk() for column in columns)
    schema = _encoded([root, *(node.fields for node in nodes)])
    try:
        # The version, the schema, the number of rows and the row groups.
        metadata(b"\x15\x02\x19" + schema + b"\x16\x00\x19\x0c\x00")
    except (OSError, pa.ArrowException) as failure:
        return str(failure).rpartition("'<Buffer>': ")[2].strip() or "no reason"
    return ""


def _integer(fields: _Fields, number: int) -> int:
    return _Reader(fields[number][1]).integer() if number in fields else 0


def _encoded(structs: list[_Fields]) -> bytes:
    """Writes a list of structs, in the long form of each header."""
    parts = [bytes([0xF0 | _STRUCT]), _varint(len(structs))]
    for fields in structs:
        parts += [bytes([kind]) + _varint(2 * n) + value for n, (kind, value) in fields.items()]
        parts.append(b"\x00")
    return b"".join(parts)


def _varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self.at = data, 0

    def _byte(self) -> int:
        self.at += 1
        return self._data[self.at - 1]

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise ValueError

    def integer(self) -> int:
        zigzag = self._varint()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def headers(self) -> Iterator[tuple[int, int]]:
        """Yields the id and type of each field of a struct. The caller reads or skips its value."""
        number = 0
        while header := self._byte():
            number = number + (header >> 4) if header >> 4 else self.integer()
            yield number, header & 0x0F

    def struct(self) -> _Fields:
        fields = {}
        for number, kind in self.headers():
            start = self.at
            self.skip(kind)
            fields[number] = kind, self._data[start : self.at]
        return fields

    def list_header(self) -> tuple[int, int]:
        """Returns the number of elements, and their type."""
        header = self._byte()
        return self._varint() if header >> 4 == 15 else header >> 4, header & 0x0F

    def skip(self, kind: int) -> None:
        if kind in (_I16, _I32, _I64):
            self._varint()
        elif kind in (_BYTE, _DOUBLE, _BINARY):
            length = self._varint() if kind == _BINARY else 1 if kind == _BYTE else 8
            self.at += length
            if self.at > len(self._data):
                raise IndexError
        elif kind in (_LIST, _SET):
            count, element = self.list_header()
            for _ in range(count):
                self.skip(_BYTE if element in (_TRUE, _FALSE) else element)
        elif kind == _STRUCT:
            self.struct()
        elif kind not in (_TRUE, _FALSE):  # Parquet has no maps.
            raise ValueError
