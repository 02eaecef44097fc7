"""Finds the type that holds the values of all files, where they give a column different ones."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import pyarrow as pa

from spark_tensor._storage import _nested_arrays
from spark_tensor._tensor._nested import Nesting

Item = TypeVar("Item")

_UNITS = ["s", "ms", "us", "ns"]
_DIGITS = {8: 3, 16: 5, 32: 10, 64: 20}
_LAYOUTS = ({pa.string(), pa.large_string()}, {pa.binary(), pa.large_binary()})


class Typed(NamedTuple):
    """What one file makes of a column, or of a part of one."""

    type: pa.DataType
    nesting: Nesting | None
    file: str

    def part(self, key: str | int, kind: pa.DataType) -> "Typed":
        return Typed(kind, dict(self.nesting.parts).get(key) if self.nesting else None, self.file)


class Conflict(Exception):
    """No type holds the values of two files. `path` leads from the column to those values."""

    def __init__(self, earlier: Typed, later: Typed, path: str) -> None:
        self.earlier, self.later, self.path = earlier, later, path


def by_name(files: Iterable[Sequence[tuple[str, Item]]]) -> dict[str, list[Item]]:
    """Gathers the files' fields under the first spelling of each name.

    Spellings stay apart if one file has two of them.
    """
    listed, exact = list(files), set[str]()
    for fields in listed:
        spellings: dict[str, str] = {}
        exact.update(n.lower() for n, _ in fields if spellings.setdefault(n.lower(), n) != n)
    first: dict[str, str] = {}
    found: dict[str, list[Item]] = {}
    for name, item in (pair for fields in listed for pair in fields):
        spelling = name if name.lower() in exact else first.setdefault(name.lower(), name)
        found.setdefault(spelling, []).append(item)
    return found


def merged(files: Sequence[Typed], path: str = "") -> Typed:
    """Merges types that are `usual`. The first file with a value says whether it is a tensor."""
    typed = [each for each in files if not pa.types.is_null(each.type)] or files
    first = typed[0]
    if all(each.type == first.type for each in typed):
        return first
    for is_alike, merge in (
        (pa.types.is_struct, _of_structs),
        (pa.types.is_map, _of_maps),
        (_nested_arrays.is_list, _of_lists),
    ):
        if is_alike(first.type):
            for other in (each for each in typed if not is_alike(each.type)):
                raise Conflict(first, other, path)
            return merge(typed, path)
    kind = first.type
    for number, each in enumerate(typed):
        if (kind := _wider(kind, each.type)) is None:
            unfit = (other for other in typed[:number] if _wider(other.type, each.type) is None)
            raise Conflict(next(unfit, first), each, path)
    return first._replace(type=kind)


def _of_structs(files: Sequence[Typed], path: str) -> Typed:
    fields = by_name([(f.name, each.part(f.name, f.type)) for f in each.type] for each in files)
    parts = {name: merged(own, f"{path}.{name}") for name, own in fields.items()}
    kind = pa.struct([(name, part.type) for name, part in parts.items()])
    return Typed(kind, _nesting("struct", parts.items()), files[0].file)


def _of_maps(files: Sequence[Typed], path: str) -> Typed:
    key = merged([each.part(0, each.type.key_type) for each in files], f"{path}.key")
    item = merged([each.part(1, each.type.item_type) for each in files], f"{path}.value")
    return Typed(
        pa.map_(key.type, item.type), _nesting("map", enumerate([key, item])), files[0].file
    )


def _of_lists(files: Sequence[Typed], path: str) -> Typed:
    element = merged([each.part(0, each.type.value_type) for each in files], f"{path}[]")
    first, lengths = files[0].type, {getattr(each.type, "list_size", None) for each in files}
    is_freed = len(lengths) > 1 and pa.types.is_fixed_size_list(first)
    kind = pa.list_(element.type) if is_freed else _nested_arrays.list_like(first, element.type)
    return Typed(kind, _nesting("array", [(0, element)]), files[0].file)


def _nesting(kind: str, parts: Iterable[tuple[str | int, Typed]]) -> Nesting | None:
    found = tuple((key, part.nesting) for key, part in parts if part.nesting)
    return Nesting(kind, found) if found else None


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Returns the type that holds the values of both, if there is one."""
    pair = one, other
    if one == other or {one, other} in _LAYOUTS:
        return one
    if all(map(pa.types.is_timestamp, pair)) and one.tz == other.tz:
        return max(pair, key=lambda each: _UNITS.index(each.unit))
    if all(map(pa.types.is_floating, pair)):
        return max(pair, key=lambda each: each.bit_width)
    if all(map(pa.types.is_integer, pair)):
        return _wider_integer(one, other)
    others = [each for each in pair if not pa.types.is_integer(each)]
    if others and all(map(pa.types.is_floating, others)):
        return pa.float64()
    return _wider_decimal(one, other) if all(map(pa.types.is_decimal, others)) else None


def _wider_integer(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    unsigned, signed = sorted((one, other), key=pa.types.is_signed_integer)
    if pa.types.is_signed_integer(unsigned) or pa.types.is_unsigned_integer(signed):
        return max(one, other, key=lambda each: each.bit_width)
    bits = max(2 * unsigned.bit_width, signed.bit_width)
    return pa.type_for_alias(f"int{bits}") if bits <= 64 else None


def _wider_decimal(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    digits = [
        (each.precision - each.scale, each.scale)
        if pa.types.is_decimal(each)
        else (_DIGITS[each.bit_width], 0)
        for each in (one, other)
    ]
    before, after = map(max, zip(*digits, strict=True))
    return pa.decimal128(before + after, after) if before + after <= 38 else None
