"""Sends and receives batches as messages, in the layout that Java's `BatchMessages` describes."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._ipc._channel import MessageChannel
from spark_tensor._tensor import _arrays, _lists, _ragged
from spark_tensor._tensor._columns import Column, Plain, Tensors
from spark_tensor._tensor._errors import in_column
from spark_tensor._tensor._ragged import Ragged


def send(
    channel: MessageChannel, header: dict[str, Any], columns: Mapping[str, Column] = {}
) -> None:
    entries = []
    buffers: list[_arrays.Array] = []
    for name, column in columns.items():
        with in_column(name):
            form, rows = _form(column)
        if isinstance(rows, list):
            entries.append({"name": name, "form": form, "values": rows})
            continue
        dtype, rank = _arrays.name_of(rows.dtype), rows.shapes.shape[1]
        entries.append({"name": name, "form": form, "dtype": dtype, "rank": rank})
        buffers += map(
            _arrays.raw, (_ragged.present(rows), rows.shapes.astype(np.int64), rows.values)
        )
    channel.send(header | {"columns": entries}, buffers)


def receive(channel: MessageChannel) -> tuple[dict[str, Any], dict[str, Column]]:
    header, received = channel.receive()
    buffers = iter(received)
    columns: dict[str, Column] = {}
    for entry in header.get("columns", ()):
        if entry["form"] == "json":
            columns[entry["name"]] = Plain(pa.array(entry["values"]))
            continue
        present = next(buffers).view(bool)
        shapes = next(buffers).view(np.int64).reshape(len(present), entry["rank"])
        values = next(buffers).view(_arrays.dtype_of(entry["dtype"]))
        rows = _ragged.trusted(values, _ragged.offsets_of(np.abs(shapes).prod(1) * present), shapes)
        columns[entry["name"]] = _column(entry["form"], rows)
    return header, columns


def as_numbers(decimals: pa.Array) -> pa.Array:
    """Casts decimals to float64, or int64 at scale 0. Going through text gives the nearest float."""
    return decimals.cast(pa.string()).cast(pa.float64() if decimals.type.scale else pa.int64())


def as_text(times: pa.Array) -> pa.Array:
    """Casts dates or times to text. Nine digits of a second would not parse as Spark's microseconds."""
    if pa.types.is_timestamp(times.type) and times.type.unit == "ns":
        with contextlib.suppress(pa.ArrowInvalid):
            times = times.cast(pa.timestamp("us", times.type.tz))
    return times.cast(pa.string())


def _column(form: str, rows: Ragged) -> Column:
    if form == "binary":
        return Plain(
            pa.array([None if row is None else row.tobytes() for row in rows], pa.binary())
        )
    if form in ("number", "list"):
        return Plain(_lists.to_lists(rows))
    return Tensors("fixed" if form == "fixed" else "ragged", rows)


def _form(column: Column) -> tuple[str, Ragged | list[Any]]:
    if isinstance(column, Tensors):
        return column.kind, column.rows
    array, kind = column.array, column.array.type
    if pa.types.is_decimal(kind):
        array = as_numbers(array)
    if _lists.is_number(array.type):
        present = _lists.valid(array) if array.null_count else None
        return "number", _ragged.of_stacked(_lists.numbers(array, 0), present)
    if column.is_numeric:
        return "list", column.rows()
    if kind in (pa.binary(), pa.large_binary()):
        files = (
            None if each is None else np.frombuffer(each, np.uint8) for each in array.to_pylist()
        )
        return "binary", Ragged.from_rows(files, np.uint8)
    return "json", (as_text(array) if pa.types.is_temporal(kind) else array).to_pylist()
