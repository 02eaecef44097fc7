"""Reads what users hand in, or return from functions, as columns."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._tensor import _arrays, _columns, _lists, _ragged
from spark_tensor._tensor._columns import Column, Numbers, Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._padding import Masked, Padded
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import Kind


def is_pandas(value: object, kind: str = "DataFrame") -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, kind))


def unwrapped(batch: Any) -> Any:
    """Returns the Arrow table of a Hugging Face dataset or table, and anything else as it is."""
    dataset: Any = getattr(sys.modules.get("datasets"), "Dataset", ())
    table: Any = getattr(sys.modules.get("datasets.table"), "Table", ())
    if isinstance(batch, dataset):
        return batch.with_format("arrow")[:]
    return batch.table if isinstance(batch, table) else batch


def by_name(batch: Any) -> dict[str, Any] | None:
    """Returns the columns of a dict, a pandas DataFrame or an Arrow table; None for anything else."""
    if type(batch) is dict and all(isinstance(name, str) for name in batch):
        return dict(batch)
    batch = unwrapped(batch)
    if isinstance(batch, pa.Table | pa.RecordBatch):
        names = batch.schema.names
        values = [
            _columns.from_arrow(*pair) for pair in zip(batch.schema, batch.columns, strict=True)
        ]
    elif type(batch) is tuple:
        raise TensorError(
            "A tuple could be rows or columns. Give a dict of columns, or a list of rows."
        )
    elif isinstance(batch, Mapping) or is_pandas(batch):
        names, values = list(batch), [value for _, value in batch.items()]
    else:
        return None
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise TensorError(f"The columns are named {names}. Give each a string of its own.")
    return dict(zip(names, values, strict=True))


def column_of(
    value: Any, list_kind: Kind = "ragged", expected: pa.DataType | None = None
) -> Column:
    """Reads a value as a column. A list of arrays gets `list_kind`, and objects the `expected` type."""
    if type(value) is np.ndarray and value.ndim and value.dtype in _arrays.NATIVE:
        return Numbers(value) if value.ndim == 1 else stacked(value)
    if isinstance(value, Tensors | Plain):
        return value
    if isinstance(value, Ragged):
        if len(value.values) != value.offsets[-1]:
            raise TensorError(
                f"Its offsets end at {value.offsets[-1]}, and it has {len(value.values)} values. "
                "Make a new Ragged for rows of other lengths."
            )
        return Tensors("ragged", value.with_values(_arrays.as_tensor(value.values)))
    if isinstance(value, Masked):
        return _masked(value)
    if isinstance(value, Padded):
        raise TensorError("It is a Padded. Return its values and its mask as two columns.")
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return _columns.from_arrow(pa.field("", value.type), value)
    if is_pandas(value, "Series"):
        if not isinstance(value.dtype, np.dtype):
            return column_of(pa.array(value))
        value = _without_missing(value) if value.dtype == object else value.to_numpy()
    if _arrays.is_array(value):
        array = _arrays.as_numpy(value)
        if array.ndim == 1 and array.dtype.kind in "Mm":
            return Plain(pa.array(array))
        if array.ndim == 1 and array.dtype.kind in "OUST":
            value = array.tolist()
        elif array.ndim > 0:
            array = _arrays.as_tensor(array)
            if array.ndim > 1:
                return stacked(array)
            return Numbers(array) if array.dtype in _arrays.NATIVE else Plain(_lists.flat(array))
    if not isinstance(value, Sequence) or isinstance(value, str | bytes):
        raise TensorError(
            f"It is a single {type(value).__name__}. Give an array or a list, with an entry for each row."
        )
    if any(map(_arrays.is_array, value)):
        return Tensors(list_kind, Ragged.from_rows(value))
    return Plain(_plain(list(value), expected))


def stacked(array: Any, mask: _arrays.Array | None = None) -> Tensors:
    array = _arrays.as_tensor(array)
    if array.ndim == 0:
        raise TensorError("It is an array with no axis for the rows. Reshape it to [1].")
    if mask is None:
        return Stacked(np.ascontiguousarray(array))
    return Tensors("fixed", _ragged.of_stacked(array, mask), array.shape[1:])


def same_length(columns: Mapping[str, Column]) -> int:
    found = set(map(_columns.length, columns.values()))
    if len(found) > 1:
        lengths = {name: _columns.length(column) for name, column in columns.items()}
        raise TensorError(
            f"The columns differ in their number of rows: {lengths}. Give each as many."
        )
    return found.pop() if found else 0


def _masked(value: Masked) -> Column:
    mask = _arrays.as_numpy(value.mask)
    if mask.dtype != bool or mask.shape != (len(value.values),):
        raise TensorError(
            f"Its mask is {_arrays.signature(mask.dtype, mask.shape)}. Give bool[{len(value.values)}]."
        )
    if isinstance(value.values, Ragged):
        rows = (row if real else None for row, real in zip(value.values, mask, strict=True))
        return Tensors("ragged", Ragged.from_rows(rows, value.values.dtype))
    column = stacked(value.values, mask)
    return column if column.shape else Plain(_lists.to_lists(column.rows))


def _without_missing(series: Any) -> list[Any]:
    """Replaces the NA and NaN by which pandas marks missing objects with None."""
    if all(isinstance(each, float) or each is None for each in series):
        return list(series)
    return [None if missing else each for each, missing in zip(series, series.isna(), strict=True)]


def _plain(values: list[Any], expected: pa.DataType | None) -> pa.Array:
    try:
        if expected is None or not _lists.is_number(expected):
            array = pa.array(values, expected)
            stored = (
                array.to_pylist()
                if expected is not None and pa.types.is_nested(expected)
                else values
            )
            if _loses(values, stored):
                raise TypeError("it would lose a fraction or a field")
            return array
        # Told to make integers, PyArrow would cut fractions off.
        found = pa.array(values)
        own_dtype = any(isinstance(each, np.generic) for each in values)
        fits = pa.types.is_integer(found.type) or pa.types.is_floating(expected)
        return found.cast(expected) if fits and not own_dtype and expected != pa.bool_() else found
    except (pa.ArrowException, OverflowError, TypeError) as failure:
        raise TensorError(
            f"Its values make no column{'' if expected is None else f' of {expected}'}: {failure}. "
            "Give values of one type."
        ) from failure


def _loses(given: Any, stored: Any) -> bool:
    """Tells whether PyArrow has cut off a fraction or dropped a field, to fit a nested type."""
    if given is stored:
        return False
    if isinstance(given, dict) and isinstance(stored, dict):
        return any(key not in stored or _loses(value, stored[key]) for key, value in given.items())
    if isinstance(given, list | tuple) and isinstance(stored, list | tuple):
        return any(map(_loses, given, stored))
    return isinstance(stored, int) and bool(given != stored)
