"""Runs a function on blocks that the JVM sends over a socket. PythonBlocks is the other side."""

import contextlib
import functools
import itertools
import socket
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, types
from pyspark.sql.types import DataType, StructType

from spark_tensor._block import _blocks, _contiguous, _gather, _scattered, _views
from spark_tensor._ipc import _window
from spark_tensor._ipc._channel import MessageChannel
from spark_tensor._load._groups import Collator
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._spark import _collector, _reader, _session
from spark_tensor._spark._writer import CheckedColumns
from spark_tensor._tensor import _columns
from spark_tensor._tensor._columns import Column, Tensors
from spark_tensor._tensor._errors import in_column, refusals
from spark_tensor._tensor._spec import TensorSpec

# Takes batches, and gives some results at a time.
Work: TypeAlias = Callable[[Iterator[dict[str, Column]]], Iterator[CheckedColumns]]

_NUMBERS = (types.IntegralType, types.FloatType, types.DoubleType)
_OTHERS = (
    *(types.BooleanType, types.DecimalType, types.StringType, types.BinaryType),
    *(types.DateType, types.TimestampType, types.TimestampNTZType),
)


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
    (path,) = paths
    _collector.freeze_between_tasks()
    with (
        contextlib.suppress(_Abandoned),
        _window.borrowed() as window,
        socket.socket(socket.AF_UNIX) as connection,
    ):
        channel = MessageChannel(connection)
        connection.connect(path)
        if window is not None:
            with _abandoned_on_disconnect():
                channel.share(window)
        for results in work(_batches(channel, seen)):
            with _abandoned_on_disconnect():
                _send(channel, returned.names, results)
        with _abandoned_on_disconnect():
            channel.send({"end": True})
    return []


def _send(channel: MessageChannel, names: list[str], results: CheckedColumns) -> None:
    if (message := _contiguous.message(results)) is not None:
        channel.send(*message)
        return
    columns = {}
    for name, part in zip(names, results, strict=True):
        with in_column(name):
            columns[name] = (
                _blocks.of_tensors(part.kind, part.rows)
                if isinstance(part, Tensors)
                else _blocks.of_plain(part.array)
            )
    channel.send_file(_blocks.to_parts(columns))


def _batches(channel: MessageChannel, schema: StructType) -> Iterator[dict[str, Column]]:
    spec = LoaderSpec.of(_reader.fields(schema), {}, use_torch=False)
    collator, tensors = Collator(spec), [each.name for each in spec.fields if each.spec]
    while True:
        with _abandoned_on_disconnect():
            channel.send({})
            header, buffers = channel.receive(_scattered.fresh)
        if not buffers:
            return
        bounds = [0, *itertools.accumulate(header["batches"])]
        whole: _gather.RowSelection
        if "columns" in header:
            whole = _contiguous.ContiguousBlock(schema.names, header, buffers)
        elif _views.can_view(block := _blocks.Block(pa.py_buffer(buffers[0])), tensors):
            whole = _views.BlockView(block, buffers[0])
        else:
            # With nulls or mixed ranks, a batch would take its rank from rows that are not its own.
            for start, end in itertools.pairwise(bounds):
                yield collator.columns(_gather.Blocks.of([block]).pick(np.arange(start, end)), [])
            continue
        yield from _columns.batches(collator.columns(whole, []), bounds)


@contextlib.contextmanager
def _abandoned_on_disconnect() -> Iterator[None]:
    try:
        yield
    except ConnectionError:
        raise _Abandoned from None
