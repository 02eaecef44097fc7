"""Packs documents into rows of one length: in the driver's JVM if it has the jar, or else here."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, StructField, StructType

from spark_tensor._block import _blocks
from spark_tensor._spark import _reader, _session, _writer
from spark_tensor._spark._frames import reference
from spark_tensor._tensor import _arrays, _columns, _lists, _numbers, _packing, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError, in_column, refusals
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import TensorSpec

_POSITIONS, _SEGMENTS = "position_ids", "segment_lengths"
_LONGEST = 1 << 24
# Best fit needs many documents to choose from. Java packs as many together.
_BATCH_ROWS, _BATCH_BYTES = 1 << 18, 16 << 20


def pack(df: DataFrame, column: str, length: int, *, separator: int | None = None) -> DataFrame:
    """Packs documents into rows of one length, and adds `position_ids` and `segment_lengths`.

    A document that is longer than a row is split over several rows, so no token is lost.

    Args:
        df: The documents, one in each row.
        column: The column of token ids.
        length: The number of tokens in each row of the result.
        separator: With a token id, the documents lie end to end, with that token after each. By
            default, each document stays whole, and a row ends in zeros.
    """
    spark = df.sparkSession
    if not isinstance(column, str):
        raise TensorError(f"column is {column!r}. Give the name of one column.")
    token = None if separator is None else _numbers.at_least("separator", separator, -(2**63))
    length = _numbers.length("length", length, 1)
    df = _writer.adopted(df)
    if not _session.in_jvm(spark):
        return _in_arrow(df, _columns.spelled(column, _session.loose_names(df)), length, token)
    bridge, text = _session.bridge(spark, "pack"), "" if token is None else str(token)
    with refusals():
        return DataFrame(bridge.pack(df._jdf, column, length, text), spark)


def _in_arrow(df: DataFrame, name: str, length: int, separator: int | None) -> DataFrame:
    _columns.check_names([name], df.columns)
    if df.columns.count(name) > 1 or name.lower() in (_POSITIONS, _SEGMENTS):
        raise TensorError(f'Two columns are named "{name}". Rename or drop one of them.')
    field = df.schema[name]
    tokens = TensorSpec("fixed", _dtype(field), [length])
    if length > _LONGEST:
        raise TensorError(f"The length is {length}. Give one from 1 to {_LONGEST}.")
    fields = [
        tokens.field(name),
        TensorSpec("fixed", np.int32, [length]).field(_POSITIONS),
        TensorSpec("ragged", np.int32, [None]).field(_SEGMENTS),
    ]
    writer = _writer.CellWriter(StructType(fields), "earlier rows are")
    reader, spec = _reader.CellReader(StructType([field])), TensorSpec.of(field)

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for array in _regrouped((batch.column(0) for batch in batches), spec):
            documents = _documents(name, array, reader)
            cut = _packing.best_fit if separator is None else _packing.end_to_end
            if layout := cut(documents.offsets, length):
                columns = {
                    name: Stacked(layout.fill(documents.values, _mark(separator, documents))),
                    _POSITIONS: Stacked(layout.position_ids()),
                    _SEGMENTS: Tensors("ragged", layout.segment_lengths()),
                }
                yield writer.encode(writer.checked(columns))

    _session.require(df.sparkSession)
    cells = _writer.with_cells(_session.verified(df.select(reference(name))))
    return writer.wrap(cells.mapInArrow(run, writer.stored))


def _dtype(field: StructField) -> _arrays.DType | None:
    if (spec := TensorSpec.of(field)) is not None:
        return spec.dtype
    if _reader.is_vector(field):
        return np.dtype(np.float64)
    if isinstance(field.dataType, ArrayType):
        lists = _writer.arrow_type(field.dataType)
        if _lists.depth(lists) is not None:
            return _lists.dtype(lists)
    raise TensorError(
        f'Column "{field.name}" is {field.dataType.simpleString()}. Give a column of token ids, as '
        "tensors or arrays."
    )


def _regrouped(arrays: Iterator[pa.Array], spec: TensorSpec | None) -> Iterator[pa.Array]:
    """Gives the most documents that the limits allow, counting their bytes as Java's blocks do."""
    held: list[pa.Array] = []
    rows = size = 0
    for array in arrays:
        ends, start = _ragged.offsets_of(_sizes(array, spec)), 0
        while start < len(array):
            fitting = int(ends.searchsorted(ends[start] + _BATCH_BYTES - size, "right")) - 1
            end = min(max(fitting, start if rows else start + 1), start + _BATCH_ROWS - rows)
            held.append(array[start:end])
            rows, size, start = rows + end - start, size + int(ends[end] - ends[start]), end
            if end < len(array):
                yield pa.concat_arrays(held)
                held, rows, size = [], 0, 0
    if rows:
        yield pa.concat_arrays(held)


def _sizes(array: pa.Array, spec: TensorSpec | None) -> Array:
    rows = np.arange(len(array))
    if spec is None:
        return np.broadcast_to(_blocks.sizes(array, rows, rows + 1), len(array))
    # A ragged row's offset is as large as the header of a cell with one axis.
    header = 8 if spec.kind == "fixed" else 0
    return np.asarray(np.maximum(np.diff(_blocks.offsets(array)) - header, 0))


def _documents(name: str, array: pa.Array, reader: _reader.CellReader) -> Ragged:
    problem = "a null"
    if not array.null_count:
        column = reader(pa.table([array], [name]))[name]
        with in_column(name):
            rows = column.rows() if isinstance(column, Plain) else column.rows
        wrong = (rows.shapes >= 0).sum(1) != 1
        if not wrong.any():
            return rows
        problem = f"a row of the shape {list(rows[int(wrong.argmax())].shape)}"
    raise TensorError(
        f'Column "{name}" has {problem}. Give each row one axis, and filter nulls out.'
    )


def _mark(separator: int | None, documents: Ragged) -> Array:
    try:
        return _arrays.scalar(separator or 0, documents.dtype)
    except TensorError:
        raise TensorError(
            f"{documents.dtype} cannot hold {separator}. Use a number that it can, or cast to a "
            "wider dtype."
        ) from None
