"""Finds the ports of a model's inputs and features from example rows, as Java's `Signature` does."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from spark_tensor._models import _example
from spark_tensor._models._example import Example
from spark_tensor._preprocess import _numeric
from spark_tensor._preprocess._encode import EncodeEach
from spark_tensor._preprocess._functions import PythonFunction
from spark_tensor._preprocess._pad import Pad
from spark_tensor._preprocess._step import Step
from spark_tensor._serving._manifest import Port
from spark_tensor._tensor import _arrays, _columns, _lists
from spark_tensor._tensor._columns import Plain, Tensors
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import TensorSpec

# What the server's engines take and give.
_NETWORK_DTYPES = ("bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64")
_TEXT, _BYTES = (pa.string(), pa.large_string()), (pa.binary(), pa.large_binary())


def inputs(raw: Example, steps: Sequence[Step], pad: Pad) -> tuple[Port, ...]:
    encoded = {name for step in steps if isinstance(step, EncodeEach) for name in step.reads}
    has_code = any(step.NAME == PythonFunction.NAME for step in steps)
    ports = []
    for name in raw.columns:
        port = _input(raw, name, name in encoded, has_code)
        padded = pad.of(name)
        ports.append(port if padded is None else _freed(port, padded.pads))
    return tuple(ports)


def features(prepared: Example, names: Sequence[str], pad: Pad) -> tuple[Port, ...]:
    _columns.check_names([pad.source(name) for name in names], list(prepared.columns))
    ports = tuple(_feature(prepared, name, pad) for name in names)
    require_numbers(ports, ())
    return ports


def require_numbers(features: Sequence[Port], outputs: Sequence[Port]) -> None:
    ports = (*features, *outputs)
    has_twins = len({each.name for each in outputs}) < len(outputs)
    if not features or has_twins or any(each.spec is None for each in ports):
        raise TensorError(
            f"The features are [{', '.join(map(str, features))}] and the outputs "
            f"[{', '.join(map(str, outputs))}]. A network takes and gives numbers, under names of "
            "their own: encode the others."
        )
    for port in ports:
        if port.dtype not in _NETWORK_DTYPES:
            raise TensorError(
                f"The network has {port}, a dtype that the server's engines lack. Convert it to one "
                f"of {', '.join(_NETWORK_DTYPES)}."
            )


def _input(raw: Example, name: str, is_encoded: bool, has_code: bool) -> Port:
    """A decimal becomes a number, and an encoder's arrays may have any length.

    A model with functions also takes dates and times, as text, and arrays whose lengths differ.
    """
    column = raw.columns[name]
    if isinstance(column, Plain) and not column.is_numeric:
        kind = column.array.type
        if is_encoded or (has_code and _lists.is_list(kind) and kind.value_type in _TEXT):
            return Port(name, "string", (-1,))
        if has_code and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
            return Port(name, "string", ())
        if pa.types.is_decimal(kind):
            return Port(name, "float64" if kind.scale > 0 else "int64", ())
    port = _port(raw, name)
    if is_encoded:
        return Port(name, port.dtype, (-1,))
    if has_code and isinstance(column, Plain) and port.shape:
        lengths = column.rows(0).shapes[_example.present(column), 0]
        return _freed(port, lambda axis: axis == 0 and len(set(lengths)) > 1)
    return port


def _feature(prepared: Example, name: str, pad: Pad) -> Port:
    padded = pad.of(name)
    if padded is None:
        return _port(prepared, name)
    values = _port(prepared, padded.column)
    # A ragged column leaves every axis open, and only the padded ones may vary.
    first = _first_row(prepared, padded.column).shape
    is_mask = name == padded.mask
    return Port(
        name,
        _arrays.name_of(padded.mask_dtype) if is_mask else values.dtype,
        tuple(
            padded.length if padded.pads(axis) else length
            for axis, length in enumerate(first)
            if padded.pads(axis) or not is_mask
        ),
    )


def _port(rows: Example, name: str) -> Port:
    """What a column's type leaves open is taken from its first value."""
    column, kind = rows.columns[name], rows.types[name]
    if not _example.present(column).any():
        raise _unfit(name, "only nulls")
    if isinstance(column, Plain) and not column.is_numeric:
        if column.array.type not in (*_TEXT, *_BYTES):
            raise _unfit(name, f"the type {column.array.type}")
        return Port(name, "string" if column.array.type in _TEXT else "binary", ())
    first = _first_row(rows, name)
    shape: Sequence[int | None] = first.shape
    if isinstance(column, Tensors) and column.kind == "ragged":
        declared = kind.shape if isinstance(kind, TensorSpec) else None
        shape = [None] * first.ndim if declared is None else declared
    return Port(name, _arrays.name_of(first.dtype), tuple(-1 if n is None else n for n in shape))


def _first_row(rows: Example, name: str) -> _arrays.Array:
    column = rows.columns[name]
    column = _columns.part(column, int(_example.present(column).argmax()), 1)
    # Only its dtype and shape matter, and an imputer may be about to fill a null inside it.
    if isinstance(column, Plain) and column.is_numeric:
        row = column.rows(0)
    else:
        row = _numeric.rows_of(name, column)
    return np.reshape(row.values, [length for length in row.shapes[0].tolist() if length >= 0])


def _freed(port: Port, varies: Callable[[int], bool]) -> Port:
    shape = tuple(-1 if varies(axis) else length for axis, length in enumerate(port.shape))
    return Port(port.name, port.dtype, shape)


def _unfit(name: str, has: str) -> TensorError:
    return TensorError(
        f'Column "{name}" of the example has {has}, and a request holds numbers, tensors, strings '
        "or bytes. Cast it, drop it, or give other rows."
    )
