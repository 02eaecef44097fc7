"""Python functions over batches and rows."""

import functools
import pickle
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, StructField, StructType

from spark_tensor._load import _options
from spark_tensor._spark import (
    _arrow_batches,
    _collector,
    _columnar,
    _passthrough,
    _reader,
    _session,
    _writer,
)
from spark_tensor._spark._frames import reference
from spark_tensor._spark._instances import LazyFunction
from spark_tensor._spark._mapping import SAMPLE, Mapper
from spark_tensor._spark._shared_function import SharedFunction
from spark_tensor._tensor import _columns, _formats
from spark_tensor._tensor._columns import VALUE
from spark_tensor._tensor._errors import TensorError, refusals
from spark_tensor._tensor._functions import BatchFunction, ColumnsFunction, RowFunction
from spark_tensor._tensor._numbers import at_least
from spark_tensor._tensor._spec import TensorSpec

Schema: TypeAlias = StructType | str | TensorSpec | Mapping[str, TensorSpec | DataType | str]

_BATCH_ROWS = 1024
_BATCH_BYTES = 64 << 20
_SAMPLE_ROWS = 256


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
    max_copies: int | None = None,
    resources: Any = None,
) -> DataFrame:
    """Applies a function, or an instance of a class, to each batch of a DataFrame.

    Args:
        df: The rows.
        fn: A function, or a class with `__call__` that is built once in each Python worker. It gets
            a batch, and returns one in any format, with any columns and any number of rows.
        batch_size: The most rows in a batch, by default 1,024. A batch never spans partitions.
        batch_format: "numpy" (a dict of arrays and `Ragged`s), "pyarrow" or "pandas". The default
            is a dict, or the bare column of a pure tensor dataset.
        schema: The result's columns: a `StructType`, DDL, a `TensorSpec`, or a dict of specs and
            Spark types. Without it, `fn` first runs on up to 256 rows, and so sees those twice.
            Empty and streaming input need it.
        passthrough: Columns that go around `fn`, which must then return a row for each.
        as_arrays: Results to store as nested Spark arrays, and not as tensors.
        fill: By column, a value for its nulls; the column then comes as `Masked`.
        ragged: The array columns whose lengths vary.
        max_batch_bytes: The size that ends a batch early, by default 64 MiB.
        fn_constructor_args: The positional arguments with which a class is built.
        fn_constructor_kwargs: Its keyword arguments.
        max_copies: How many instances of a class the tasks of a machine share, for each GPU. By
            default, each Python worker has its own.
        resources: A `ResourceProfile` for this stage; by default the session's.
    """
    _formats.check_format(batch_format)
    df = _writer.adopted(df)
    loose = _session.loose_names(df)
    kept = [_columns.spelled(name, loose) for name in _options.names(passthrough)]
    rules = _options.rules({"fill": {} if fill is None else fill, "ragged": ragged}, loose)
    _columns.check_names([*kept, *rules], df.columns)
    if rules and batch_format in _formats.TABLES:
        raise TensorError(
            f"A {batch_format} batch has nulls and lists as they are. Remove fill and ragged."
        )
    seen = StructType([field for field in df.schema if field.name not in kept])
    bare = batch_format == "default" and _reader.is_pure(seen)
    own = LazyFunction(fn, fn_constructor_args, fn_constructor_kwargs).get
    function: ColumnsFunction = BatchFunction(own, batch_format, bare, rules, kept)
    if max_copies is not None:
        function = SharedFunction(function, at_least("max_copies", max_copies, 1))
    limits = at_least("batch_size", batch_size, 1), at_least("max_batch_bytes", max_batch_bytes, 1)

    def mapped(rows: DataFrame) -> DataFrame:
        mapper = Mapper(rows.schema, function, kept, _options.names(as_arrays))
        return _apply(rows, mapper, schema, limits, resources)

    # The jar keeps such columns in the JVM.
    in_arrow = kept and not _session.in_jvm(df.sparkSession)
    return _passthrough.carrying(df, kept, mapped) if in_arrow else mapped(df)


def map(df: DataFrame, fn: Callable[..., Any], *, schema: Schema | None = None) -> DataFrame:
    """Calls `fn` on each row, and returns a DataFrame of the rows that it returns.

    Args:
        df: The rows. A null row of a pure tensor dataset stays null, and `fn` does not see it.
        fn: Takes and returns a dict of NumPy values, or the array of a pure tensor dataset.
        schema: The result's columns, as in `map_batches`; by default from a sample run.
    """
    df = _writer.adopted(df)
    function = RowFunction(LazyFunction(fn).get, _reader.is_pure(df.schema), many=False)
    return _apply(df, Mapper(df.schema, function, [], []), schema)


def flat_map(df: DataFrame, fn: Callable[..., Any], *, schema: Schema | None = None) -> DataFrame:
    """Calls `fn` on each row, and keeps every row that it returns or yields.

    Args:
        df: The rows.
        fn: Takes a row as in `map`, and returns or yields any number of rows.
        schema: The result's columns, as in `map_batches`; by default from a sample run.
    """
    df = _writer.adopted(df)
    function = RowFunction(LazyFunction(fn).get, _reader.is_pure(df.schema), many=True)
    return _apply(df, Mapper(df.schema, function, [], []), schema)


def _apply(
    df: DataFrame,
    mapper: Mapper,
    schema: Schema | None,
    limits: tuple[int, int] = (_BATCH_ROWS, _BATCH_BYTES),
    resources: Any = None,
) -> DataFrame:
    _session.require(df.sparkSession)
    _writer.check_names(df)
    result = _sampled(df, mapper, limits, resources) if schema is None else _declared(df, schema)
    kept = [df.schema[name] for name in mapper.kept if name not in result.names]
    result = _writer.for_session(df.sparkSession, StructType([*kept, *result]))
    names = {name.lower() for name in result.names}
    if len(names) < len(result) and not _session.is_case_sensitive(df.sparkSession):
        raise TensorError(
            f"The result has the columns {result.names}, and Spark cannot tell names apart by case. Rename one."
        )
    source = "a sample run gave" if schema is None else "the schema declares"
    own = _writer.CellWriter(StructType([f for f in result if f.name not in mapper.kept]), source)
    found = _columnar.mapped(
        df, functools.partial(mapper.run, own), result, mapper.kept, limits, resources
    )
    if found is not None:
        return found
    writer = _writer.CellWriter(result, source)
    work = functools.partial(mapper.run, writer, least=_arrow_batches.ENCODED_RESULT_BYTES)
    return _in_arrow(df, work, writer, limits, resources)


def _in_arrow(
    df: DataFrame,
    work: _columnar.Work,
    writer: _writer.CellWriter,
    limits: tuple[int, int],
    resources: Any,
) -> DataFrame:
    schema, stored = df.schema, writer.stored
    # With no jar, `wrap` would only rename the columns, for which Spark copies every row once more.
    is_final = not _session.has_jar(df.sparkSession)
    if is_final:
        stored = StructType(
            [StructField(f.name, f.dataType, True, f.metadata) for f in writer.schema]
        )

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        _collector.freeze_between_tasks()
        for results in work(_arrow_batches.read(batches, _reader.CellReader(schema), *limits)):
            for batch in _arrow_batches.encoded(results, writer):
                yield pa.RecordBatch.from_arrays(batch.columns, stored.names)
        # Spark replaces a worker that leaves input unread, and a model is lost with it.
        next(batches, None)

    profile = _session.profile_argument(resources)
    cells = _writer.with_cells(_session.verified(df))
    mapped = cells.mapInArrow(run, stored, **profile)
    return mapped if is_final else writer.wrap(mapped)


def _sampled(df: DataFrame, mapper: Mapper, limits: tuple[int, int], resources: Any) -> StructType:
    """Finds the result's schema by a sample run. An empty result counts only if all are empty."""
    found = []
    if not df.isStreaming:
        small = min(limits[0], _SAMPLE_ROWS), limits[1]
        seen = df.select(*(reference(name) for name in df.columns if name not in mapper.kept))
        samples = _columnar.mapped(seen, mapper.sample, SAMPLE, [], small, resources)
        if samples is None:
            writer = _writer.CellWriter(SAMPLE, "")
            samples = _in_arrow(df, mapper.sample, writer, small, resources)
        with refusals(), _session.cancellable(df.sparkSession):
            found = samples.take(1)
            if found and not found[0]["sure"]:
                found = samples.where("sure").take(1) or found
    if not found:
        cause = "is a stream" if df.isStreaming else "is empty, or the first results show no type"
        raise TensorError(
            f"The input {cause}, so no sample run can tell the result's columns. Give a schema."
        )
    schema: StructType = pickle.loads(found[0][0])
    return schema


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
