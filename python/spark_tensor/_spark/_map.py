"""Python functions over batches and rows, on Spark's mapInArrow."""

import pickle
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, StructField, StructType

from spark_tensor._load import _options
from spark_tensor._spark import _blocks, _reader, _session, _steps, _writer
from spark_tensor._spark._instances import Function
from spark_tensor._tensor import _columns, _formats, _lists, _results
from spark_tensor._tensor._columns import VALUE, Column, Plain, Tensors
from spark_tensor._tensor._errors import TensorError, in_column, refusals
from spark_tensor._tensor._numbers import at_least
from spark_tensor.types import TensorSpec

Schema: TypeAlias = StructType | str | TensorSpec | Mapping[str, TensorSpec | DataType | str]

_BATCH_ROWS = 1024
_BATCH_BYTES = 64 << 20
_SAMPLE_ROWS = 256
_SAMPLE_BATCHES = 16


def map_batches(
    df: DataFrame,
    fn: Callable[..., Any],
    *,
    batch_size: int = _BATCH_ROWS,
    batch_format: _formats.BatchFormat = "default",
    schema: Schema | None = None,
    passthrough: Collection[str] = (),
    as_arrays: Collection[str] = (),
    fill: Mapping[str, Any] | None = None,
    ragged: Collection[str] = (),
    max_batch_bytes: int = _BATCH_BYTES,
    fn_constructor_args: Sequence[Any] = (),
    fn_constructor_kwargs: Mapping[str, Any] | None = None,
) -> DataFrame:
    """Applies a function, or an instance of a class, to each batch. docs/python.md has the rules.

    It gets a dict of NumPy arrays and Raggeds, the bare column of a pure tensor dataset, or the
    `batch_format`. It returns any of those, with any columns and any number of rows. Without a
    `schema`, it is first run on one small batch, and so sees those rows twice.

    `passthrough` columns go around the function. `as_arrays` names results to store as plain arrays.
    A column with a `fill` comes as Masked, and `ragged` names array columns that vary in length.
    """
    _formats.check_format(batch_format)
    loose = _session.loose_names(df)
    kept = [_columns.spelled(name, loose) for name in _options.names(passthrough)]
    rules = _options.rules({"fill": fill or {}, "ragged": ragged}, loose)
    _columns.check_names([*kept, *rules], df.columns)
    if rules and batch_format in ("pyarrow", "pandas"):
        raise TensorError(
            f"A {batch_format} batch has nulls and lists as they are. Remove fill and ragged."
        )
    seen = StructType([field for field in df.schema if field.name not in kept])
    bare = batch_format == "default" and _reader.is_pure(seen)
    step = _steps.BatchStep(
        Function(fn, fn_constructor_args, fn_constructor_kwargs), batch_format, bare, rules, kept
    )
    size = at_least("batch_size", batch_size, 1)
    limit = at_least("max_batch_bytes", max_batch_bytes, 1)
    return _apply(
        df, _Mapping(df.schema, step, size, limit, kept, _options.names(as_arrays)), schema
    )


def map(df: DataFrame, fn: Callable[..., Any], *, schema: Schema | None = None) -> DataFrame:
    """Applies a function to each row: a dict, or the array of a pure tensor dataset.

    A null row of a pure dataset stays null, and the function does not see it.
    """
    step = _steps.RowStep(Function(fn), _reader.is_pure(df.schema), many=False)
    return _apply(df, _Mapping(df.schema, step, _BATCH_ROWS, _BATCH_BYTES, [], []), schema)


def flat_map(df: DataFrame, fn: Callable[..., Any], *, schema: Schema | None = None) -> DataFrame:
    """Is `map` with a function that returns, or yields, any number of rows."""
    step = _steps.RowStep(Function(fn), _reader.is_pure(df.schema), many=True)
    return _apply(df, _Mapping(df.schema, step, _BATCH_ROWS, _BATCH_BYTES, [], []), schema)


def _apply(df: DataFrame, mapping: "_Mapping", schema: Schema | None) -> DataFrame:
    _session.require(df.sparkSession)
    cells = _writer.with_cells(df)
    if schema is not None:
        result = _declared(df, schema)
    else:
        with refusals():
            found = [] if df.isStreaming else _sampled(cells, mapping)
        if not found:
            cause = (
                "is a stream" if df.isStreaming else "is empty, or the first results show no type"
            )
            raise TensorError(
                f"The input {cause}, so no sample run can tell the result's columns. Give a schema."
            )
        result = pickle.loads(found[0][0])
    kept = [df.schema[name] for name in mapping.kept if name not in result.names]
    result = StructType([*kept, *result])
    names = {name.lower() for name in result.names}
    if len(names) < len(result) and not _session.is_case_sensitive(df.sparkSession):
        raise TensorError(
            f"The result has the columns {result.names}, and Spark cannot tell names apart by case. Rename one."
        )
    writer = _writer.CellWriter(
        result, "a sample run gave" if schema is None else "the schema declares"
    )
    return writer.wrap(
        cells.mapInArrow(lambda batches: mapping.run(batches, writer), writer.stored)
    )


def _sampled(cells: DataFrame, mapping: "_Mapping") -> list[Any]:
    """An empty result decides only if no partition shows another."""
    samples = cells.mapInArrow(mapping.sample, "schema binary, sure boolean")
    first = samples.take(1)
    return first if not first or first[0]["sure"] else samples.where("sure").take(1) or first


def _declared(df: DataFrame, schema: Schema) -> StructType:
    def parse(text: str) -> StructType:
        return df.sparkSession.createDataFrame([], text).schema

    if isinstance(schema, StructType | str):
        return parse(schema) if isinstance(schema, str) else schema
    fields = []
    for name, kind in ({VALUE: schema} if isinstance(schema, TensorSpec) else schema).items():
        if isinstance(kind, TensorSpec):
            fields.append(kind.field(name))
        else:
            fields.append(
                StructField(name, parse(f"c {kind}")[0].dataType if isinstance(kind, str) else kind)
            )
    return StructType(fields)


def _is_whole(fields: Mapping[str, StructField | None]) -> bool:
    return bool(fields) and None not in fields.values()


def _is_default(column: Column) -> bool:
    """Tells what NumPy, torch and pandas make of an empty list, whatever would have been in it."""
    if isinstance(column, Tensors):
        return column.kind == "ragged" and column.rows.dtype.kind == "f"
    return bool(pa.types.is_floating(column.array.type) or pa.types.is_null(column.array.type))


class _Mapping:
    """What runs in the Python worker."""

    def __init__(
        self,
        schema: StructType,
        step: _steps.Step,
        rows: int,
        size: int,
        kept: list[str],
        as_arrays: list[str],
    ) -> None:
        self._schema, self._step, self._rows, self._size = schema, step, rows, size
        self.kept, self._as_arrays = kept, as_arrays

    def run(
        self, batches: Iterator[pa.RecordBatch], writer: _writer.CellWriter
    ) -> Iterator[pa.RecordBatch]:
        return _blocks.write(self._whole(batches, writer), writer)

    def _whole(
        self, batches: Iterator[pa.RecordBatch], writer: _writer.CellWriter
    ) -> Iterator[dict[str, Column]]:
        plain = {f.name: writer.arrow_types[f.name] for f in writer.schema if not TensorSpec.of(f)}
        for _, result in self._results(batches, self._rows, plain):
            if _columns.NULL_ROWS in result:
                result = dict.fromkeys(writer.schema.names, result.pop(_columns.NULL_ROWS)) | result
            yield result

    def sample(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Gives the result's schema. It looks at more than one batch only while a type is unknown."""
        known: dict[str, StructField | None] = {}
        guessed: dict[str, StructField | None] = {}
        looks = _SAMPLE_BATCHES
        for given, result in self._results(batches, min(self._rows, _SAMPLE_ROWS), {}):
            if _columns.NULL_ROWS in result:
                continue
            _columns.check_names(self._as_arrays if result else [], list(result))
            doubted = not _results.same_length(result) and any(
                _is_default(each) for each in result.values()
            )
            fields = guessed if doubted else known
            for name, column in result.items():
                if name not in self.kept:
                    with in_column(name):
                        fields[name] = fields.get(name) or self._field(
                            name, column, given.get(name)
                        )
            looks -= not doubted
            if _is_whole(known) or not looks:
                break
        for fields in filter(_is_whole, (known, guessed)):
            schema = pickle.dumps(StructType([field for field in fields.values() if field]))
            yield pa.record_batch(
                [pa.array([schema]), pa.array([fields is known])], ["schema", "sure"]
            )
            break
        # Spark replaces a worker that leaves input unread, and a model is lost with it.
        next(batches, None)

    def _field(self, name: str, column: Column, given: Column | None) -> StructField | None:
        if isinstance(column, Tensors) and name in self._as_arrays:
            column = Plain(_lists.to_lists(column.rows))
        elif (
            isinstance(column, Plain)
            and isinstance(given, Plain)
            and column.array.type == given.array.type
        ):
            return StructField(name, self._schema[name].dataType, True, self._schema[name].metadata)
        return _writer.field_of(name, column)

    def _results(
        self, batches: Iterator[pa.RecordBatch], rows: int, expected: Mapping[str, pa.DataType]
    ) -> Iterator[tuple[dict[str, Column], dict[str, Column]]]:
        for given in _blocks.read(batches, _reader.CellReader(self._schema), rows, self._size):
            start = 0
            for count, result in self._step(
                {n: c for n, c in given.items() if n not in self.kept}, expected
            ):
                if self.kept and (
                    _results.same_length(result) != count or set(self.kept) & set(result)
                ):
                    raise TensorError(
                        f"The function returned {_results.same_length(result)} rows of {list(result)} for "
                        f"{count}. With passthrough, return a row for each, and no column of {self.kept}."
                    )
                yield (
                    given,
                    result | {name: _columns.part(given[name], start, count) for name in self.kept},
                )
                start += count
