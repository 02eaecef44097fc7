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

from spark_tensor._block import _blocks, _gather, _scattered, _views
from spark_tensor._ipc._channel import MessageChannel
from spark_tensor._load._groups import Collator
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._spark import _reader, _session
from spark_tensor._spark._writer import CheckedColumns
from spark_tensor._tensor import _columns
from spark_tensor._tensor._columns import Column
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
        _session.is_connect(spark)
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
    kinds = {each.name: TensorSpec.of(each) for each in returned}
    with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(_Abandoned):
        channel = MessageChannel(connection)
        connection.connect(path)
        for results in work(_batches(channel, seen)):
            columns = {}
            for (name, spec), part in zip(kinds.items(), results, strict=True):
                with in_column(name):
                    columns[name] = (
                        _blocks.of_tensors(spec.kind, part) if spec else _blocks.of_plain(part)
                    )
            with _abandoned_on_disconnect():
                channel.send_file(_blocks.to_parts(columns))
        with _abandoned_on_disconnect():
            channel.send({"end": True})
    return []


def _batches(channel: MessageChannel, schema: StructType) -> Iterator[dict[str, Column]]:
    spec = LoaderSpec.of(_reader.fields(schema), {}, use_torch=False)
    collator, tensors = Collator(spec), [each.name for each in spec.fields if each.spec]
    while True:
        with _abandoned_on_disconnect():
            channel.send({})
            header, buffers = channel.receive(_scattered.fresh)
        if not buffers:
            return
        block = _blocks.Block(pa.py_buffer(buffers[0]))
        bounds = itertools.pairwise([0, *itertools.accumulate(header["batches"])])
        if _views.can_view(block, tensors):
            whole = collator.columns(_views.BlockView(block, buffers[0]), [])
            for start, end in bounds:
                yield {
                    name: _columns.part(each, start, end - start) for name, each in whole.items()
                }
        else:
            # With nulls or mixed ranks, a batch would take its rank from rows that are not its own.
            for start, end in bounds:
                yield collator.columns(_gather.Blocks.of([block]).pick(np.arange(start, end)), [])


@contextlib.contextmanager
def _abandoned_on_disconnect() -> Iterator[None]:
    try:
        yield
    except ConnectionError:
        raise _Abandoned from None
