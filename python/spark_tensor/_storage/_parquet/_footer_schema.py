"""Reads the schema at the start of a Parquet footer, and hides what PyArrow cannot take in it.

PyArrow opens no file that has one column with an annotation that it does not know, and which those
are depends on its release.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from spark_tensor._storage._parquet import _thrift
from spark_tensor._storage._parquet._thrift import BINARY, I32, LIST, Fields, Reader

# Fields of FileMetaData and of SchemaElement, and members of LogicalType, in parquet.thrift.
_SCHEMA = 2
_PHYSICAL_TYPE, _CHILDREN, _CONVERTED_TYPE, _LOGICAL_TYPE = 1, 5, 6, 10
_VARIANT, _GEOMETRY, _GEOGRAPHY = 16, 17, 18
_CONVERTED_INTEGERS = range(11, 19)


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
    fields: Fields
    children: "list[_Node]"
    leaves: range

    def walk(self) -> "Iterator[_Node]":
        yield self
        for child in self.children:
            yield from child.walk()


def parse(footer: bytes) -> FooterSchema | None:
    """Returns None if the footer is damaged."""
    reader = Reader(footer)
    try:
        for number, kind in reader.headers():
            if (number, kind) == (_SCHEMA, LIST):
                before = footer[: reader.at]
                elements = [reader.struct() for _ in range(reader.list_header()[0])]
                root = _tree(iter(elements), 0)
                unreadable = _hide_new_types(root) | _hide_refused_columns(root)
                columns = [column.leaves for column in root.children]
                readable = before + _thrift.encoded(elements)
                return FooterSchema(footer[: reader.at], readable, columns, unreadable)
            reader.skip(kind)
    except (*_thrift.DAMAGE, StopIteration):
        pass
    return None


def metadata(footer: bytes) -> pq.FileMetaData:
    """Has PyArrow parse a footer, which comes without the length and the mark that end a file."""
    return pq.read_metadata(pa.BufferReader(footer + len(footer).to_bytes(4, "little") + b"PAR1"))


def _tree(elements: Iterator[Fields], first_leaf: int) -> _Node:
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
        number = max(Reader(logical[1]).struct(), default=0) if logical else 0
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
    root = {4: (BINARY, b"\x01r"), _CHILDREN: (I32, _thrift.varint(2 * len(columns)))}
    nodes = itertools.chain.from_iterable(column.walk() for column in columns)
    schema = _thrift.encoded([root, *(node.fields for node in nodes)])
    try:
        # The version, the schema, the number of rows and the row groups.
        metadata(b"\x15\x02\x19" + schema + b"\x16\x00\x19\x0c\x00")
    except (OSError, pa.ArrowException) as failure:
        return str(failure).rpartition("'<Buffer>': ")[2].strip() or "no reason"
    return ""


def _integer(fields: Fields, number: int) -> int:
    return Reader(fields[number][1]).integer() if number in fields else 0
