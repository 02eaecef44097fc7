"""Gives Arrow's structs, lists and maps other children, and keeps their offsets and nulls."""

from collections.abc import Sequence

import pyarrow as pa


def is_list(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def list_like(kind: pa.DataType, element: pa.DataType) -> pa.DataType:
    """Returns a list type of the same layout, with other elements."""
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(element, kind.list_size)
    return pa.list_(element) if pa.types.is_list(kind) else pa.large_list(element)


def storage(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def with_fields(array: pa.Array, names: Sequence[str], children: list[pa.Array]) -> pa.Array:
    kind = pa.struct([(name, each.type) for name, each in zip(names, children, strict=True)])
    valid = array.is_valid().buffers()[1] if array.offset else array.buffers()[0]
    return pa.Array.from_buffers(kind, len(array), [valid], array.null_count, 0, children)


def with_elements(array: pa.Array, elements: pa.Array) -> pa.Array:
    """`elements` take the place of all `array.values`."""
    return _with_values(array, list_like(array.type, elements.type), elements)


def with_entries(array: pa.Array, keys: pa.Array, items: pa.Array) -> pa.Array:
    """`keys` and `items` take the place of the fields of all `array.values`."""
    kind = pa.map_(keys.type, items.type)
    entries = pa.StructArray.from_arrays([keys, items], fields=[kind.key_field, kind.item_field])
    return _with_values(array, kind, entries)


def _with_values(array: pa.Array, kind: pa.DataType, values: pa.Array) -> pa.Array:
    own = array.buffers()[: kind.num_buffers]
    return pa.Array.from_buffers(kind, len(array), own, array.null_count, array.offset, [values])


def cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Casts as Arrow does, but each part by itself.

    Older releases end the process on a map whose keys are structs, and cast no nulls to a struct.
    """
    array = storage(array)
    own = array.type
    if own == kind:
        return array
    if pa.types.is_null(own):
        return pa.nulls(len(array), kind)
    if pa.types.is_map(own) and pa.types.is_map(kind):
        keys, items = array.values.field(0), array.values.field(1)
        array = with_entries(array, cast(keys, kind.key_type), cast(items, kind.item_type))
    elif is_list(own) and is_list(kind):
        array = with_elements(array, cast(array.values, kind.value_type))
    elif pa.types.is_struct(own) and pa.types.is_struct(kind) and _names(own) == _names(kind):
        children = [cast(array.field(i), field.type) for i, field in enumerate(kind)]
        array = with_fields(array, _names(kind), children)
    return array if array.type == kind else array.cast(kind)


def _names(struct: pa.DataType) -> list[str]:
    return [field.name for field in struct]
