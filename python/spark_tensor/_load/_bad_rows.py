"""Names the rows that fail, and leaves them out if that was asked for."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._block._gather import RowSelection
from spark_tensor._load._batch_samplers import GatherTask
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._stats import StatsCounter
from spark_tensor._tensor._errors import BadRows, TensorError
from spark_tensor._tensor._padding import Masked, Padded

# A row's id is its partition, and then its position there in so many bits, as in Java.
_POSITION_BITS = 40


def named(bad: BadRows, picked: RowSelection, spec: LoaderSpec) -> dict[int, Exception]:
    """Returns the failures by row, each with a note that says where its row is in the data."""
    failures = dict(sorted(bad.failures.items()))
    for row, failure in failures.items():
        note = f"The row is {_name(picked, row, spec)}."
        if failure.args == (str(failure),) or isinstance(failure, TensorError):
            failure.args = (f"{str(failure).rstrip('.')}. {note}",)
        else:
            vars(failure).setdefault("__notes__", []).append(note)
    return failures


def _name(picked: RowSelection, row: int, spec: LoaderSpec) -> str:
    row *= picked.length
    block, position = picked.place(row)
    plain = [field.name for field in spec.fields if field.spec is None]
    key = spec.options.get("key", "path")
    value = f"{key} {picked.plain(key)[row].as_py()!r}" if key in plain else None
    if block.source:
        where = f"number {position} in {block.source[0].lower()}{block.source[1:]}"
        where = f"in the sequence from {where}" if spec.sequence_length else where
    elif "key" in spec.options:
        return f"that with {value}"
    else:
        partition, number = divmod(int(picked.ids()[row]), 1 << _POSITION_BITS)
        where = f"number {number} of partition {partition}"
    return f"{where}, with {value}" if value else where


def without(task: GatherTask, failures: Mapping[int, Exception]) -> GatherTask:
    """Returns a task of one batch without the rows that have failed."""
    (step,) = task.steps
    real = step.real - sum(row < step.real for row in failures)
    rows = np.delete(np.asarray(step.rows), list(failures))
    return task._replace(steps=[step._replace(rows=rows, real=real)])


def emptied(batch: Any) -> Any:
    """Returns a batch with the same columns and no rows."""
    if isinstance(batch, dict):
        return {name: emptied(column) for name, column in batch.items()}
    if isinstance(batch, Masked | Padded):
        return type(batch)(batch.values[:0], batch.mask[:0])
    return batch.slice(0, 0) if isinstance(batch, pa.Table) else batch[:0]


class SkippedRows:
    """Warns of skipped rows, and enforces `max_errors`.

    It is called in the order of the batches, so that every run meets the limit at the same batch.
    """

    def __init__(self, spec: LoaderSpec, counts: StatsCounter) -> None:
        self._limit, self._counts = spec.options.get("max_errors", 100), counts
        self._rows = 0

    def add(self, failures: Sequence[Exception]) -> None:
        for failure in failures:
            text = " ".join(
                [f"{type(failure).__name__}: {failure}", *getattr(failure, "__notes__", ())]
            )
            if self._rows == self._limit:
                raise TensorError(
                    f"More than {self._limit} rows have failed in this epoch. Repair them, or raise "
                    f"max_errors. The last: {text}"
                ) from failure
            self._rows += 1
            self._counts.add("skipped rows", 1)
            warnings.warn(f"A row is skipped. {text}", stacklevel=2)
