"""The processes that run a transform."""

import functools
import queue
from typing import Any

import numpy as np

from spark_tensor._ipc._process import Child
from spark_tensor._load._assemble import assemble
from spark_tensor._load._options import Plan
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Column
from spark_tensor._tensor._errors import BadRows, TensorError
from spark_tensor._tensor._padding import Padded


class Transformers:
    """They last from epoch to epoch."""

    def __init__(self, plan: Plan) -> None:
        alone = Plan(plan.fields, {**plan.options, "collate_fn": None}, plan.rules, False, {})
        work = functools.partial(assemble, alone)
        self._all = [
            Child("The transform", work, {"OMP_NUM_THREADS": "1"}) for _ in range(plan.processes)
        ]
        self._idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
        for child in self._all:
            self._idle.put(child)

    def assemble(self, columns: dict[str, Column], seeds: Array, forms: dict[str, str]) -> Any:
        """`forms` has those of the pass's other batches, since each process sees only its own."""
        child = self._idle.get()
        try:
            batch = child.call(columns, seeds)
        except BadRows as bad:
            raise BadRows({row: each.exception() for row, each in bad.failures.items()}) from None
        finally:
            self._idle.put(child)
        for name, value in batch.items() if isinstance(batch, dict) else ():
            array = value[0] if isinstance(value, tuple) else value
            stacked = isinstance(array, np.ndarray) and not isinstance(value, Padded)
            form = _arrays.signature(
                getattr(array, "dtype", None), array.shape[1:] if stacked else None
            )
            if forms.setdefault(name, form) != form:
                raise TensorError(
                    f'Column "{name}": The transform gave {forms[name]} in one batch and {form} in '
                    "another. Return one dtype and shape, or name the column in ragged or pad."
                )
        return batch

    def close(self) -> None:
        for child in self._all:
            child.close()
