"""Tensors that are stored as lists: the types of Hugging Face Datasets and Ray Data, and plain forms."""

import json
import math
import pickletools

import numpy as np
import pyarrow as pa

from spark_tensor._tensor import _arrays, _lists, _ragged
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import TensorSpec


def spec_of(field: pa.Field) -> TensorSpec | None:
    """Reads the types of Hugging Face Datasets and of Ray Data."""
    name, notes = _lists.extension(field)
    storage = getattr(field.type, "storage_type", field.type)
    if name.startswith("datasets.features.features.Array"):
        shape, dtype = json.loads(notes)
        return TensorSpec("ragged" if None in shape else "fixed", dtype, shape)
    if name in ("ray.data.arrow_tensor", "ray.data.arrow_tensor_v2"):
        return TensorSpec("fixed", _lists.dtype(storage), _ints(notes))
    if name == "ray.data.arrow_variable_shaped_tensor":
        return TensorSpec(
            "ragged", _lists.dtype(storage.field("data").type), [None] * _ints(notes)[0]
        )
    return None


def _ints(notes: bytes) -> list[int]:
    """Some releases of Ray pickle a shape. It is only scanned for its numbers, and never loaded."""
    if notes[:1] != b"\x80":
        return list(np.ravel(json.loads(notes)).tolist())
    numbers = ("BININT", "BININT1", "BININT2", "LONG1")
    return [int(value or 0) for code, value, _ in pickletools.genops(notes) if code.name in numbers]


def rows_of(array: pa.Array, spec: TensorSpec) -> Ragged:
    """Takes nested lists, flat lists, or structs of data and a shape."""
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    kind = array.type
    if pa.types.is_struct(kind):
        parts = dict(zip((each.name for each in kind), array.flatten(), strict=True))
        flat, axes = _lists.from_lists(parts["data"]), _lists.from_lists(parts["shape"])
        rows = Ragged(flat.values, flat.offsets, axes.padded(-1).values)
    elif kind == pa.decimal128(20, 0):
        rows = _lists.from_lists(array.cast(pa.uint64()))
    else:
        rows = _lists.from_lists(array)
        # Lists do not show the lengths that follow an empty axis.
        unclear = rows.shapes.shape[1] != len(spec.shape or ()) or 0 in (spec.shape or ())
        rows = _reshaped(rows, spec) if unclear and spec.kind == "fixed" else rows
    return rows if spec.dtype is None else rows.with_values(_exactly(rows.values, spec.dtype))


def _reshaped(rows: Ragged, spec: TensorSpec) -> Ragged:
    shape, real = [n or 0 for n in spec.shape or ()], _ragged.present(rows)
    if (np.diff(rows.offsets)[real] != math.prod(shape)).any():
        raise TensorError(f"A row does not have the elements of {spec}. Write it again.")
    return _ragged.trusted(rows.values, rows.offsets, np.where(real[:, None], shape, -1))


def _exactly(values: _arrays.Array, dtype: _arrays.DType) -> _arrays.Array:
    narrow = _arrays.cast(values, dtype)
    if narrow is not values and not np.array_equal(narrow.astype(values.dtype), values, True):
        raise TensorError(
            f"It is declared {dtype}, which does not hold its values. Write it again."
        )
    return narrow
