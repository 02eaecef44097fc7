"""Chooses the steps and the columns that a model needs, and stores its functions."""

import copy
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from spark_tensor._models import _column_reads
from spark_tensor._models._example import Example
from spark_tensor._preprocess import _step, _stored
from spark_tensor._preprocess._functions import PythonFunction
from spark_tensor._preprocess._step import Columns, ColumnType, Declared, Step
from spark_tensor._serving import _code, _functions, _types
from spark_tensor._tensor import _lists, _results
from spark_tensor._tensor._columns import VALUE, Check, Column, Plain, Tensors
from spark_tensor._tensor._errors import BadRows, TensorError, in_column
from spark_tensor._tensor._functions import BatchFunction
from spark_tensor._tensor._spec import TensorSpec

_SPARK_TYPES = _lists.WIDER_IN_SPARK | {
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
}


class Function:
    """A `BatchMapper`'s function, before the types of its columns are known."""

    def __init__(self, fn: Callable[..., Any], batch_format: Any) -> None:
        self._stored, self._format = _code.stored(fn, batch_format), batch_format
        own = fn() if isinstance(fn, type) else fn
        # The user's own object may keep state, so a copy runs. That has lost the way to its source.
        self._fn = own if isinstance(fn, type) else _code.loaded(self._stored)
        # In that format, a batch of one column may be a bare array, so none may be left out.
        self.reads = None if batch_format == "default" else _column_reads.of(own, batch_format)

    def typed(
        self, columns: Columns, types: Mapping[str, ColumnType], zone: str | None
    ) -> tuple[Step, dict[str, ColumnType]]:
        """Runs it once, and returns its step and the types of its results."""
        takes = {name: _in_zone(types[name], zone) for name in columns}
        stored = _types.written(takes)
        given = copy.deepcopy(_types.Types(stored).conformed(columns))
        is_pure = list(takes) == [VALUE] and isinstance(takes[VALUE], TensorSpec)
        is_bare = self._format == "default" and is_pure
        try:
            ((_, result),) = BatchFunction(lambda: self._fn, self._format, is_bare, {}, [])(
                given, {}
            )
        except TensorError:
            raise
        except Exception as error:
            raise TensorError(
                f"On the example, the function {self._stored['name']} raised {_functions.summary(error)}."
            ) from error
        gives = {}
        for name, column in result.items():
            with in_column(name):
                gives[name] = _in_zone(_result_type(column, takes.get(name)), zone)
        fields = {"format": self._format, "takes": stored, "gives": _types.written(gives)}
        step = _stored.step_of({"step": PythonFunction.NAME} | self._stored | fields)
        assert isinstance(step, PythonFunction)
        return _functions.LoadedFunction(step), gives


Stage = Declared | Function


def stages_of(preprocessor: Any) -> Iterator[Stage]:
    if preprocessor is None:
        return
    if "pyspark" not in sys.modules:
        raise TensorError(
            f"The preprocessor is a {type(preprocessor).__name__}. Give a stage of spark_tensor.ml."
        )
    from pyspark.ml import PipelineModel

    from spark_tensor import ml

    if isinstance(preprocessor, PipelineModel):
        for each in preprocessor.stages:
            yield from stages_of(each)
    elif isinstance(preprocessor, ml.BatchMapper):
        yield Function(preprocessor._function(), preprocessor._format())
    else:
        for step in (
            own for text in ml.chain(preprocessor)._chain() for own in _stored.parse(text)
        ):
            if not isinstance(step, Declared):
                raise TensorError(
                    f'The preprocessor has a step "{step.NAME}", which only Java can save. Use '
                    "Models.create there, or a BatchMapper of Python's."
                )
            yield step


def leading_to(
    features: Collection[str], stages: Sequence[Stage], targets: Collection[str]
) -> tuple[list[Stage], set[str] | None]:
    """Returns the stages that the features depend on, and the columns that those may read.

    The second is None for all. A step for the label alone is left out, so the label is not missed.
    A preprocessor that reaches no feature is refused, unless it is all for the `targets`.
    """
    kept, needed = _reaching(features, stages)
    if not kept and len(_reaching(targets, stages)[0]) < len(stages):
        written = dict.fromkeys(each.output for each in stages if isinstance(each, Declared))
        raise TensorError(
            f"The preprocessor writes [{', '.join(written)}], and none of that reaches the features "
            f"[{', '.join(features)}], so prediction would skip it. Name the columns that it writes "
            "as the features, or leave it out."
        )
    return kept, needed


def _reaching(
    columns: Collection[str], stages: Sequence[Stage]
) -> tuple[list[Stage], set[str] | None]:
    needed: set[str] | None = set(columns)
    kept: list[Stage] = []
    for stage in reversed(stages):
        if isinstance(stage, Function):
            # It may hand on, or only at times replace, what the later stages need.
            needed = None if needed is None or stage.reads is None else needed | stage.reads
        elif needed is not None:
            if stage.output not in needed:
                continue
            needed = needed - {stage.output} | set(stage.reads)
        kept.insert(0, stage)
    return kept, needed


def run(stages: Sequence[Stage], example: Example) -> tuple[list[Step], Example]:
    """Returns the model's steps, with its functions loaded, and the example after them."""
    steps: list[Step] = []
    columns, types = example.columns, example.types
    for at, stage in enumerate(stages):
        if isinstance(stage, Function):
            step, types = stage.typed(columns, types, example.zone)
            columns = applied([step], columns)
            types |= {n: _step.type_of(c) for n, c in columns.items() if isinstance(c, Plain)}
        elif columns.keys() >= set(stage.reads) or not any(
            isinstance(later, Function) for later in stages[at:]
        ):
            step, columns = stage, applied([stage], columns)
            types = types | {stage.output: stage.result(*(types[name] for name in stage.reads))}
        else:  # It was kept for a function that may do without it, as for an absent label.
            continue
        steps.append(step)
    return steps, example._replace(columns=columns, types=types)


def applied(steps: Sequence[Step], columns: Columns) -> dict[str, Column]:
    try:
        result = _step.apply(steps, columns)
    except BadRows as bad:
        failure = bad.failures[min(bad.failures)]
        raise failure from failure.__cause__
    before, after = _results.same_length(columns), _results.same_length(result)
    if before != after:
        raise TensorError(
            f"The preprocessor gave {after} rows for {before}. A model's mapper must give one for each."
        )
    return result


def _result_type(column: Column, given: ColumnType | None) -> ColumnType:
    """Returns the type that `map_batches` gave a function's result in training."""
    if isinstance(column, Tensors):
        shape = column.shape
        if column.kind == "fixed" and shape is None:
            shape = Check(TensorSpec("fixed"), "", "Return a Ragged.")(column.rows).shape
        return TensorSpec(column.kind, column.rows.dtype, shape)
    assert isinstance(column, Plain)
    kind = column.array.type
    return kind if isinstance(given, pa.DataType) and kind == given else _in_spark(kind)


def _in_spark(kind: pa.DataType) -> pa.DataType:
    if _lists.is_list(kind):
        return pa.list_(_in_spark(kind.value_type))
    if pa.types.is_dictionary(kind):
        return _in_spark(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    if pa.types.is_null(kind):
        raise TensorError(
            "On the example, a function gives it no value that shows a type. Give other rows."
        )
    return _SPARK_TYPES.get(kind, kind)


def _in_zone(kind: ColumnType, zone: str | None) -> ColumnType:
    return pa.timestamp("us", zone) if zone and getattr(kind, "tz", None) else kind
