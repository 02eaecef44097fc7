"""Hashes the columns that `by` names. Java's hashes are the same, and splits depend on them.

A value keeps its hash when its column is widened, as from int32 to int64, float64 or a decimal.
"""

import decimal
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._block._gather import RowSelection
from spark_tensor._order import _shuffle
from spark_tensor._tensor import _lists
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Field
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._number_coercion import TICKS_PER_SECOND

_NULL = -(2**63)
_NAN = 0x7FF8 << 48
_NANOSECONDS = 10**9
_BYTES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_EXACT = decimal.Context(prec=100)


def hashes(
    picked: RowSelection,
    fields: Sequence[Field],
    seed: int,
    *salt: int,
    own: Mapping[str, Mapping[Any, pa.Array]] | None = None,
) -> Array:
    """Returns a uint64 for each row, which is the same for rows with the same values.

    `own` has, for some columns, what to hash in place of some values.
    """
    ids = []
    for field in fields:
        with in_column(field.name):
            if field.spec is not None:
                raise _no_key("tensors")
            values, instead = picked.plain(field.name), (own or {}).get(field.name)
            ids.append(_own_ids(values, instead) if instead else _ids(values))
    return _shuffle.seeded_hash(seed, *salt, *ids)


def _own_ids(values: pa.Array, own: Mapping[Any, pa.Array]) -> Array:
    coded = values.dictionary_encode(null_encoding="encode")
    ids = _ids(coded.dictionary).copy()
    for i, value in enumerate(coded.dictionary.to_pylist()):
        if value in own:
            ids[i] = _ids(own[value])[0]
    return np.asarray(ids.take(coded.indices.to_numpy()))


def _ids(values: pa.Array) -> Array:
    """Returns an int64 for each value. All nulls are one group, as in SQL."""
    if not values.null_count:
        return _of_values(values)
    ids = np.full(len(values), _NULL)
    if values.null_count < len(values):
        ids[_lists.valid(values)] = _of_values(values.drop_null())
    return ids


def _of_values(values: pa.Array) -> Array:
    kind = values.type
    if pa.types.is_floating(kind):
        return _of_floats(_lists.numbers(values).astype(np.float64))
    if _lists.is_number(kind):
        return _lists.numbers(values).astype(np.int64)
    if pa.types.is_date(kind):
        values = values.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(values.type):
        ticks: Array = values.view(pa.int64()).to_numpy()
        return ticks * (_NANOSECONDS // TICKS_PER_SECOND[values.type.unit])
    if pa.types.is_decimal(kind) or pa.types.is_fixed_size_binary(kind) or kind in _BYTES:
        coded = values.dictionary_encode()
        distinct = (_of_decimals if pa.types.is_decimal(kind) else _of_bytes)(coded.dictionary)
        return np.asarray(distinct.take(coded.indices.to_numpy()))
    raise _no_key(str(kind))


def _of_floats(values: Array) -> Array:
    """A whole number counts as that integer, and any other as its bits."""
    is_whole = (np.trunc(values) == values) & (np.abs(values) < 2.0**63)
    bits = np.where(np.isnan(values), _NAN, values.view(np.int64))
    return np.where(is_whole, np.where(is_whole, values, 0).astype(np.int64), bits)


def _of_decimals(values: pa.Array) -> Array:
    """What an int64 or a uint64 holds counts as that, and all else as text with no trailing zeros."""
    numbers = [each.normalize(_EXACT) for each in values.to_pylist()]
    ids = _of_bytes(pa.array([format(each, "f") for each in numbers]))
    for i, each in enumerate(numbers):
        if each == int(each) and -(2**63) <= each < 2**64:
            ids.view(np.uint64)[i] = int(each) % 2**64
    return ids


def _of_bytes(values: pa.Array) -> Array:
    values = values.cast(pa.large_binary())
    return _shuffle.key_ids(_blocks.data(values), _blocks.offsets(values))


def _no_key(holds: str) -> TensorError:
    return TensorError(
        f"It holds {holds}. Give by a column of numbers, text, bytes, dates or times."
    )
