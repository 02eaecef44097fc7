"""Runs a model's stored Python functions."""

import copy
import threading
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from spark_tensor._preprocess import _json
from spark_tensor._preprocess._functions import PythonFunction
from spark_tensor._preprocess._step import Columns, Step
from spark_tensor._serving import _code, _messages, _parts
from spark_tensor._serving._types import OtherColumns, Types
from spark_tensor._tensor import _columns, _lists, _results
from spark_tensor._tensor._columns import DENSE, Column, Plain, Tensors
from spark_tensor._tensor._errors import BadRows, TensorError, in_column
from spark_tensor._tensor._functions import BatchFunction

_QUOTED = 500


def loaded(stored: dict[str, Any]) -> Callable[[Columns], dict[str, Column]]:
    """Returns what calls a stored function as `map_batches` did in training. This runs its code."""
    fn = _code.loaded(stored)
    fn = fn() if isinstance(fn, type) else fn
    takes, gives = Types(stored["takes"]), Types(stored["gives"])
    pure = not takes.plain and list(takes.specs) == [_columns.VALUE]
    step = BatchFunction(
        lambda: fn, stored["format"], pure and stored["format"] == "default", {}, []
    )

    def call(columns: Columns) -> dict[str, Column]:
        given = {name: _as_text(own, takes.plain.get(name)) for name, own in columns.items()}
        ((_, result),) = step(takes.conformed(given), gives.plain)
        _results.same_length(result)
        return gives.conformed(result)

    return call


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error)[:_QUOTED]}".rstrip(".: ")


class LoadedFunction(Step):
    """A trusted function in this process. It gets one batch at a time, since it may keep state."""

    NAME = PythonFunction.NAME

    def __init__(self, function: PythonFunction) -> None:
        self._function, self._lock = function, threading.Lock()
        try:
            self._call = loaded(self.stored())
        except TensorError:
            raise
        except (Exception, SystemExit) as error:
            raise TensorError(
                f"Loading the model's code raised {summary(error)}. Check that this Python has the "
                "packages that the model needs."
            ) from error

    def stored(self) -> dict[str, Any]:
        return dict(_json.written(self._function))

    def apply(self, columns: Columns) -> dict[str, Column]:
        try:
            return self._by_rows(columns)
        except OtherColumns as misfit:
            # Spark's traces are searched for this class by its name.
            raise TensorError(str(misfit)) from None

    def _by_rows(self, columns: Columns) -> dict[str, Column]:
        try:
            return self._attempt(columns)
        except OtherColumns:
            raise
        except TensorError as failure:
            failures = dict(self._failing(columns, 0, _results.same_length(columns), failure))
            if not failures:
                raise
        raise BadRows(failures)

    def _failing(
        self, columns: Columns, start: int, end: int, failure: TensorError
    ) -> Iterator[tuple[int, TensorError]]:
        """Bisects rows on which the function has raised, to find those that fail alone."""
        if end - start == 1:
            yield start, failure
            return
        middle = (start + end) // 2
        for low, high in ((start, middle), (middle, end)) if end > start else ():
            try:
                self._attempt(_parts.between(columns, low, high))
                continue
            except OtherColumns:
                raise
            except TensorError as again:
                failure = again
            yield from self._failing(columns, low, high, failure)

    def _attempt(self, columns: Columns) -> dict[str, Column]:
        # A function may change its batch in place, and may return a buffer that it fills again.
        given = _copies(columns)
        with self._lock:
            try:
                result = _copies(self._call(given))
            except TensorError:
                raise
            except (Exception, SystemExit) as error:
                raise TensorError(
                    f"The function {self._function.name} raised {summary(error)}."
                ) from error
        # The steps and the network after a function were traced with its decimals as numbers.
        for name, column in result.items():
            if type(column) is Plain and pa.types.is_decimal(column.array.type):
                result[name] = Plain(_messages.as_numbers(column.array))
        return result


def _as_text(column: Column, trained: pa.DataType | None) -> Column:
    """Turns times of another type than in training into text, since a cast would assume UTC."""
    if type(column) is Plain and pa.types.is_temporal(column.array.type):
        return column if column.array.type == trained else Plain(_messages.as_text(column.array))
    return column


def _copies(columns: Columns) -> dict[str, Column]:
    result = dict(columns)
    for name, column in columns.items():
        if isinstance(column, DENSE):
            result[name] = type(column)(column.dense.copy())
        elif isinstance(column, Tensors):
            result[name] = Tensors(column.kind, copy.deepcopy(column.rows), column.shape)
        elif column.is_vector:
            with in_column(name):
                result[name] = Plain(_lists.to_lists(column.rows()))
        elif column.is_numeric:
            result[name] = Plain(pa.concat_arrays([column.array]))
    return result
