"""Finds a table's columns in a file, and gives the structs in them the table's fields.

Arrow's own cast does not do the latter before PyArrow 20, and knows neither ids nor other names.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from spark_tensor._storage import _convert, _nested_arrays
from spark_tensor._storage._convert import ColumnDecoder
from spark_tensor._storage._parquet._file_schema import FileSchema
from spark_tensor._tensor._errors import TensorError, in_column

_Projection: TypeAlias = Callable[[pa.Array], pa.Array]


class Source(NamedTuple):
    """Where the files have a column of a table, or a field inside one."""

    name: str
    """Its name in the files, unless it has an `id`. Also its key in `TableFile.values`."""
    id: int | None = None
    """Its Parquet field id, by which alone it is then found."""
    fallback: tuple[str, ...] | None = None
    """With an `id`: its exact names in a file that has no ids. With None, such a file is refused."""
    inner: "tuple[Source, ...]" = ()
    """Those of a struct's fields in the table's order, of a list's element, or of a map's key and
    value. Only a struct's are looked for by name or id. With none, the table's own names are."""
    default: pa.Scalar | None = None
    """Its value where a file lacks it, in the table's type. With None, it is null there."""
    any_case: bool = True
    """Whether `name` also matches in another letter case, where the file lacks its own spelling."""


class FileColumn(NamedTuple):
    """A column that is read, in the files of one schema."""

    decoder: ColumnDecoder
    field: pa.Field
    """As the files have it."""
    leaves: range
    is_legacy: bool
    project: _Projection | None
    """Renames, reorders, drops and adds the fields of its structs. It changes no value's type."""


def by_name(names: Sequence[str]) -> list[Source]:
    """Returns the sources of the fields of one table or struct. Names that differ only by case
    match exactly, and the others in any case."""
    counts = Counter(name.lower() for name in set(names))
    return [Source(name, any_case=counts[name.lower()] == 1) for name in names]


def find(
    schema: FileSchema, wanted: Sequence[tuple[ColumnDecoder, Source]]
) -> dict[str, FileColumn]:
    """Returns those of the columns that a file has, by their names in the table."""
    fields, found = _Siblings(schema.fields), {}
    for decoder, source in wanted:
        with in_column(decoder.field.name):
            if (number := fields.number_of(source)) is None:
                continue
            field, leaves = schema.fields[number], schema.leaves[number]
            # Only nulls are what a missing column gives, whatever the table's type.
            if field.type != pa.null() or source.default is not None:
                project = _projection(schema, field.type, leaves.start, decoder.type, source)
                is_legacy = not schema.legacy.isdisjoint(leaves)
                found[decoder.field.name] = FileColumn(decoder, field, leaves, is_legacy, project)
    return found


def require_readable(schema: FileSchema, leaves: range) -> None:
    for leaf in leaves:
        if leaf in schema.unreadable:
            raise _convert.unreadable(schema.unreadable[leaf])


class _Siblings:
    """The columns of a file, or the fields of a struct in it."""

    def __init__(self, fields: Sequence[pa.Field]) -> None:
        self._names = [field.name for field in fields]
        self._by_name: dict[str, list[int]] = {}
        self._by_id: dict[int, list[int]] = {}
        for number, field in enumerate(fields):
            self._by_name.setdefault(field.name.lower(), []).append(number)
            if (own := int((field.metadata or {}).get(b"PARQUET:field_id", -1))) >= 0:
                self._by_id.setdefault(own, []).append(number)

    def number_of(self, source: Source) -> int | None:
        if source.id is None:
            alike = self._by_name.get(source.name.lower(), []) if source.any_case else []
            found = self._named(source.name) or alike
        elif self._by_id:
            found = self._by_id.get(source.id, [])
        elif source.fallback is not None:
            found = [number for name in set(source.fallback) for number in self._named(name)]
        else:
            raise TensorError(
                "The table finds it by its field id, and the file has none. Write the file again "
                "through the table."
            )
        if len(found) > 1:
            names = [self._names[number] for number in sorted(found)]
            raise TensorError(
                f"The file's fields {names} all match it. Write the file again with one of them, or "
                "leave it out of columns."
            )
        return found[0] if found else None

    def _named(self, name: str) -> list[int]:
        return [n for n in self._by_name.get(name.lower(), ()) if self._names[n] == name]


def _projection(
    schema: FileSchema, stored: pa.DataType, first_leaf: int, wanted: pa.DataType, source: Source
) -> _Projection | None:
    """Returns None if the stored values have the wanted fields already."""
    stored = getattr(stored, "storage_type", stored)
    if pa.types.is_struct(stored) and pa.types.is_struct(wanted):
        return _of_struct(schema, stored, first_leaf, wanted, source)
    if pa.types.is_map(stored) and pa.types.is_map(wanted):
        key, item = source.inner or (Source(""), Source(""))
        keys = _projection(schema, stored.key_type, first_leaf, wanted.key_type, key)
        first_leaf += _leaf_count(stored.key_type)
        items = _projection(schema, stored.item_type, first_leaf, wanted.item_type, item)
        return (lambda array: _with_entries(array, keys, items)) if keys or items else None
    if _nested_arrays.is_list(stored) and _nested_arrays.is_list(wanted):
        (element,) = source.inner or (Source(""),)
        inner = _projection(schema, stored.value_type, first_leaf, wanted.value_type, element)
        return None if inner is None else lambda array: _with_elements(array, inner)
    if stored.num_fields == 1 and _nested_arrays.is_list(
        usual := _convert.usual(stored)
    ):  # A view.
        viewed = _projection(schema, usual, first_leaf, wanted, source) if usual != stored else None
        if viewed is not None:
            return lambda array: viewed(_convert.without_encodings(array))
    require_readable(schema, range(first_leaf, first_leaf + _leaf_count(stored)))
    return None


def _of_struct(
    schema: FileSchema, stored: pa.DataType, first_leaf: int, wanted: pa.DataType, source: Source
) -> _Projection | None:
    starts = [first_leaf]
    for field in stored:
        starts.append(starts[-1] + _leaf_count(field.type))
    names, siblings = [field.name for field in wanted], _Siblings(list(stored))
    sources = source.inner or by_name(names)
    # Fields of one name can be told apart only by their places.
    is_same = not source.inner and names == [field.name for field in stored]
    numbers = list(range(len(names))) if is_same else list(map(siblings.number_of, sources))
    inner = [
        None if n is None else _projection(schema, stored[n].type, starts[n], field.type, own)
        for n, field, own in zip(numbers, wanted, sources, strict=True)
    ]
    if not any(inner) and list(zip(numbers, names, strict=True)) == [
        (n, field.name) for n, field in enumerate(stored)
    ]:
        return None

    def project(array: pa.Array) -> pa.Array:
        array = _nested_arrays.storage(array)
        children = [
            _convert.repeated(own.default, field.type, len(array))
            if n is None
            else _applied(projection, array.field(n))
            for n, field, own, projection in zip(numbers, wanted, sources, inner, strict=True)
        ]
        return _nested_arrays.with_fields(array, names, children)

    return project


def _with_elements(array: pa.Array, projection: _Projection) -> pa.Array:
    array = _nested_arrays.storage(array)
    return _nested_arrays.with_elements(array, projection(array.values))


def _with_entries(array: pa.Array, keys: _Projection | None, items: _Projection | None) -> pa.Array:
    array = _nested_arrays.storage(array)
    own = array.values.field
    return _nested_arrays.with_entries(array, _applied(keys, own(0)), _applied(items, own(1)))


def _applied(projection: _Projection | None, array: pa.Array) -> pa.Array:
    return array if projection is None else projection(array)


def _leaf_count(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    if not kind.num_fields and not pa.types.is_struct(kind):
        return 1
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields))
