"""Turns a message from the JVM into the batch that a user gets, by way of any transform."""

import random
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._load._options import Plan
from spark_tensor._load._wire import Message
from spark_tensor._tensor import _collate, _columns, _formats, _lists, _ragged, _rows
from spark_tensor._tensor._columns import VALUE, Column, Plain, Tensors
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._padding import Masked, Padded

_SEED = "__spark_tensor_seed"


def assemble(plan: Plan, message: Message) -> Any:
    """Returns a dict, an Arrow table or a pandas DataFrame."""
    header, arrays = message
    columns: dict[str, Column] = {}
    if "arrow" in header["result"]:
        table = pa.ipc.open_stream(pa.py_buffer(arrays[header["result"]["arrow"]])).read_all()
        vectors = [field.name for field in plan.fields if field.is_vector]
        for field, array in zip(table.schema, table.columns, strict=True):
            columns[field.name] = _columns.from_arrow(field, array, field.name in vectors)
    if plan.transform is not None:
        columns = _transformed(plan, columns)
        _columns.check_names(list(plan.rules), list(columns))
    if plan.batch_format in ("pyarrow", "pandas"):
        convert = _formats.to_table if plan.batch_format == "pyarrow" else _formats.to_pandas
        return convert({name: _converted(plan, name, column) for name, column in columns.items()})
    batch = dict.fromkeys(plan.names)
    for name, node in header["result"]["columns"].items():
        mask = header["masks"].get(name)
        batch[name] = (
            _wrap(node, arrays) if mask is None else Masked(_wrap(node, arrays), arrays[mask])
        )
    for name, column in columns.items():
        with in_column(name):
            batch[name] = _collate.collate(column, _rule(plan, name, column), keep_nulls=False)
    return batch


def _wrap(node: Any, arrays: list[Any]) -> Any:
    if isinstance(node, list):
        return [None if row is None else arrays[row] for row in node]
    if isinstance(node, dict):
        ((form, parts),) = node.items()
        return (Padded if form == "padded" else _ragged.trusted)(*(arrays[part] for part in parts))
    return arrays[node]


def _rule(plan: Plan, name: str, column: Column) -> _collate.Rule:
    return plan.rule(name, isinstance(column, Tensors) or column.is_numeric)


def _converted(plan: Plan, name: str, column: Column) -> Column:
    rule = _rule(plan, name, column)
    with in_column(name):
        if isinstance(column, Tensors):
            return Tensors(column.kind, _collate.converted(column.rows, rule), column.shape)
        if rule.dtype is not None and not column.is_numeric:
            raise TensorError("It holds no numbers, so it has no dtype to change. Cast it first.")
        return (
            column
            if rule.dtype is None
            else Plain(_lists.to_lists(_collate.converted(column.rows(), rule)))
        )


def _transformed(plan: Plan, columns: dict[str, Column]) -> dict[str, Column]:
    transform: Any = plan.transform
    seeds = _formats.cells(columns.pop(_SEED))
    bare = _columns.is_pure(plan.fields) and plan.batch_format == "default"
    handed = {name: _formats.cells(columns[name]) for name in plan.names}
    rows: list[Any] = []
    inputs = list(zip(seeds, *handed.values(), strict=True))
    had_torch = "torch" in sys.modules
    while len(rows) < len(inputs):
        seed, *values = inputs[len(rows)]
        _seed(int(seed) % 2**64)
        row = values[0] if bare else dict(zip(handed, values, strict=True))
        # Until torch is there, the function gets a copy: if it imports torch, that was not seeded.
        rows.append(
            None
            if row is None
            else _rows.snapshot(transform(row if had_torch else _rows.snapshot(row)))
        )
        if not had_torch and "torch" in sys.modules:
            had_torch = True
            rows.pop()
    changed: Mapping[str, Any] = _rows.transposed(rows, bare)
    result = dict(columns)
    for name, cells in changed.items():
        name = VALUE if name == _columns.NULL_ROWS else name
        # As in Java, only what replaces a ragged column is ragged without being asked.
        source = {name: columns[name]} if name in columns else {}
        with in_column(name):
            result[name] = _rows.of_cells(name, cells, source, None)
    return result


def _seed(seed: int) -> None:
    """Seeds the global generators, which torchvision and its like draw from."""
    random.seed(seed)
    np.random.seed([seed >> 32, seed & 0xFFFFFFFF])
    torch = sys.modules.get("torch")
    if torch is not None:
        torch.default_generator.manual_seed(seed)
