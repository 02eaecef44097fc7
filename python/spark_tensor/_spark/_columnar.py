"""Runs a function on blocks that the JVM sends over a socket. PythonBlocks is the other side."""

import contextlib
import functools
import itertools
import socket
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, types
from pyspark.sql.types import DataType, StructType

from spark_tensor._block import _blocks, _contiguous, _gather, _scattered, _views
from spark_tensor._ipc import _window
from spark_tensor._ipc._block_channel import BlockChannel, BlockMessage
from spark_tensor._ipc._channel import MessageChannel
from spark_tensor._load._groups import Collator
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._spark import _acknowledgement, _collector, _reader, _session
from spark_tensor._spark._writer import CheckedColumns
from spark_tensor._tensor import _columns
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Column, Numbers, Stacked, Tensors
from spark_tensor._tensor._errors import in_column, refusals
from spark_tensor._tensor._spec import TensorSpec

# Takes batches, and gives some results at a time.
Work: TypeAlias = Callable[[Iterator[dict[str, Column]]], Iterator[CheckedColumns]]
_Result = TypeVar("_Result")

_NUMBERS = (types.IntegralType, types.FloatType, types.DoubleType)
_OTHERS = (
    *(types.BooleanType, types.DecimalType, types.StringType, types.BinaryType),
    *(types.DateType, types.TimestampType, types.TimestampNTZType),
)
# The C library reuses smaller allocations itself, and is quicker about it than Arrow.
_LARGE_BUFFER = 4 << 20


class _Abandoned(BaseException):
    """The JVM has closed the socket, since its task needs no more rows."""


def mapped(
    df: DataFrame,
    work: Work,
    result: StructType,
    kept: list[str],
    limits: tuple[int, int],
    resources: Any,
) -> DataFrame | None:
    """Runs `work` by the socket route. Returns None if the rows must go by mapInArrow instead."""
    spark = df.sparkSession
    seen, returned = (
        StructType([f for f in each if f.name not in kept]) for each in (df.schema, result)
    )
    if (
        not _session.in_jvm(spark)
        or not (seen and returned)
        or not all(
            TensorSpec.of(each) or _has_block_form(each.dataType) for each in (*seen, *returned)
        )
        or not all(_holds(result[name], df.schema[name]) for name in kept)
    ):
        return None
    bridge = _session.bridge(spark, "map_batches")
    sockets: pyspark.RDD[str] = pyspark.RDD(
        bridge.sockets(spark._jsparkSession),
        spark.sparkContext,
        pyspark.serializers.UTF8Deserializer(),
    )
    function = sockets.mapPartitions(functools.partial(_serve, work, seen, returned))
    if resources is not None:
        function = function.withResources(resources)
    around = StructType([df.schema[name] for name in kept]).json()
    # As by mapInArrow.
    nullable = StructType([types.StructField(f.name, f.dataType, True, f.metadata) for f in result])
    with refusals():
        found = bridge.mapped(df._jdf, function._jrdd, nullable.json(), around, *limits)
    return None if found is None else DataFrame(found, spark)


def _has_block_form(kind: DataType) -> bool:
    """Tells whether a type is laid out in a block just as in Spark's Arrow batches."""
    if isinstance(kind, types.ArrayType):
        element = kind.elementType
        return not isinstance(element, types.BooleanType) and _has_block_form(element)
    return isinstance(kind, _NUMBERS + _OTHERS)


def _holds(declared: types.StructField, given: types.StructField) -> bool:
    return (
        declared.dataType == given.dataType
        and TensorSpec.of(declared) == TensorSpec.of(given)
        and declared.nullable >= given.nullable
    )


def _serve(work: Work, seen: StructType, returned: StructType, paths: Iterator[str]) -> list[Any]:
    _acknowledgement.send_now()
    (path,) = paths
    _collector.freeze_between_tasks()
    with (
        contextlib.suppress(_Abandoned),
        _window.borrowed() as window,
        socket.socket(socket.AF_UNIX) as connection,
    ):
        messages = MessageChannel(connection)
        connection.connect(path)
        channel = _talk(BlockChannel, messages, window)
        for results in work(_batches(channel, seen)):
            _send(channel, returned.names, results)
            del results
        _talk(channel.end)
    return []


def _send(channel: BlockChannel, names: list[str], results: CheckedColumns) -> None:
    rows = _columns.length(results[0])
    if (message := _contiguous.message(results)) is not None:
        _talk(channel.send, rows, *message)
        return
    columns = {}
    for name, part in zip(names, results, strict=True):
        with in_column(name):
            columns[name] = (
                _blocks.of_tensors(part.kind, part.rows)
                if isinstance(part, Tensors)
                else _blocks.of_plain(part.array)
            )
    _talk(channel.send, rows, (), _blocks.to_parts(columns))


def _batches(channel: BlockChannel, schema: StructType) -> Iterator[dict[str, Column]]:
    reader = _BlockReader(schema)
    while (message := _talk(channel.request, _allocate)) is not None:
        yield from reader.batches(message)
        del message


class _BlockReader:
    """Checks the blocks of one task, and cuts them into batches."""

    def __init__(self, schema: StructType) -> None:
        spec = LoaderSpec.of(_reader.fields(schema), {}, use_torch=False)
        self._collator, self._names = Collator(spec), schema.names
        self._tensors = [each.name for each in spec.fields if each.spec]
        # The forms of the last block that had only dense columns, and their classes.
        self._forms: _contiguous.Forms = ()
        self._kinds: dict[str, type[Stacked | Numbers]] = {}

    def batches(self, message: BlockMessage) -> Iterable[dict[str, Column]]:
        bounds = [0, *itertools.accumulate(message.batches)]
        if message.forms:
            columns = self._contiguous(bounds[-1], message)
            return [columns] if len(bounds) == 2 else _columns.batches(columns, bounds)
        (file,) = message.buffers
        if _views.can_view(block := _blocks.Block(pa.py_buffer(file)), self._tensors):
            whole = self._collator.columns(_views.BlockView(block, file), [])
            return _columns.batches(whole, bounds)
        # With nulls or mixed ranks, a batch would take its rank from rows that are not its own.
        return (
            self._collator.columns(_gather.Blocks.of([block]).pick(np.arange(start, end)), [])
            for start, end in itertools.pairwise(bounds)
        )

    def _contiguous(self, rows: int, message: BlockMessage) -> dict[str, Column]:
        block = _contiguous.ContiguousBlock(self._names, rows, message.forms, message.buffers)
        # Dense columns are checked by their forms alone, so the same forms need no second check.
        if message.forms == self._forms:
            return {name: kind(block.dense(name)) for name, kind in self._kinds.items()}
        checked = self._collator.columns(block, [])
        columns = {name: _columns.densified(column) for name, column in checked.items()}
        kinds = {
            name: type(column)
            for name, column in columns.items()
            if isinstance(column, _columns.DENSE) and block.dense_bytes(name) is not None
        }
        if len(kinds) == len(columns):
            self._forms, self._kinds = message.forms, kinds
        return columns


def _allocate(size: int) -> Array:
    return np.empty(size, np.uint8) if size <= _LARGE_BUFFER else _scattered.fresh(size)


def _talk(call: Callable[..., _Result], *arguments: Any) -> _Result:
    """Makes a call that uses the socket. A ConnectionError of the user's must not be taken for this."""
    try:
        return call(*arguments)
    except ConnectionError:
        raise _Abandoned from None
