"""Enforces `max_batch_bytes` before a batch's memory is taken, also where collating enlarges it."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow.compute as pc

from spark_tensor._block._gather import RowSelection
from spark_tensor._load._batch_samplers import GROUP_BYTES, GatherTask
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._tensor import _arrays, _ragged
from spark_tensor._tensor._collate import ColumnRule
from spark_tensor._tensor._columns import Column, Plain
from spark_tensor._tensor._errors import TensorError

_DEFAULT = 1 << 30
# Filler is listed as row numbers of this size before any row is read.
_ROW_NUMBER_BYTES = 8


def limit(spec: LoaderSpec) -> int:
    return spec.options.get("max_batch_bytes", _DEFAULT)


def check(spec: LoaderSpec, rows: int, size: int) -> None:
    if size > limit(spec):
        raise TensorError(
            f"A batch of {rows} rows takes {size} bytes, over the limit of {limit(spec)}. "
            "Lower batch_size, or raise max_batch_bytes."
        )


def check_rows(spec: LoaderSpec, task: GatherTask, picked: RowSelection) -> None:
    """Checks each batch of a task by the size that its rows have in their blocks."""
    counts = [len(step.rows) for step in task.steps]
    if max(counts) * (task.blocks.largest_row or picked.largest_row()) > limit(spec):
        sizes = np.add.reduceat(picked.sizes(spec.copied_names), np.cumsum([0, *counts[:-1]]))
        check(spec, counts[sizes.argmax()], int(sizes.max()))


def check_filled_size(spec: LoaderSpec) -> None:
    """Refuses a batch size whose filler could not even be listed."""
    size = spec.batch_size * _ROW_NUMBER_BYTES
    if spec.uneven == "fill" and spec.budget is None and size > _DEFAULT:
        check(spec, spec.batch_size, size)


def check_filler(spec: LoaderSpec, task: GatherTask) -> None:
    """Checks batches that repeat their rows, by looking at each row only once."""
    for step in task.steps if spec.uneven == "fill" else ():
        if 0 < 2 * step.real <= len(step.rows):
            own = task._replace(steps=[step._replace(rows=step.rows[: step.real])]).pick()
            size = int(own.sizes(spec.copied_names).sum()) * len(step.rows) // step.real
            check(spec, len(step.rows), size)


def may_enlarge(spec: LoaderSpec) -> bool:
    rules = spec.rules.values()
    return any(rule.padding or rule.fill is not None for rule in rules) or any(
        field.is_vector for field in spec.fields
    )


def dense_bytes(column: Column) -> int:
    """Returns the size of sparse vectors once they are dense, and 0 for any other column."""
    if not isinstance(column, Plain) or not column.is_vector:
        return 0
    return 8 * int(pc.sum(column.array.flatten()[1]).as_py() or 0)


def filled_bytes(column: Column, rule: ColumnRule) -> int:
    """Returns the size of a column once it is padded or its nulls are filled; else 0."""
    if isinstance(column, Plain):
        return 0
    rows, padding = column.rows, rule.padding
    if padding is None and (rule.fill is None or column.kind == "ragged" or rule.form == "ragged"):
        return 0
    lengths = rows.shapes.max(0, initial=0).tolist()
    if column.shape is not None and not _ragged.present(rows).any():
        lengths = list(column.shape)
    if padding is not None:
        for axis, longest in enumerate(lengths):
            if padding.axes is None or axis in padding.axes:
                rounded = longest + -longest % padding.multiple_of
                lengths[axis] = rounded if padding.length is None else padding.length
    dtype = rows.dtype if rule.dtype is None else _arrays.dtype_of(rule.dtype)
    return int(len(rows) * math.prod(lengths) * dtype.itemsize)


def regrouped(
    tasks: Iterator[GatherTask], row_bytes: Callable[[], float | None]
) -> Iterator[GatherTask]:
    """Splits tasks that would be too large once collated. `row_bytes` gives None until it is known."""
    for task in tasks:
        steps = task.steps
        while steps:
            each = row_bytes()
            fitting = 0 if each is None else 2 * GROUP_BYTES / max(1, each * len(steps[0].rows))
            count = max(1, int(fitting))
            yield task._replace(steps=steps[:count])
            steps = steps[count:]
