"""Packs documents into rows of one length: in the driver's JVM if it has the jar, or else here."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, StructField, StructType

from spark_tensor._block import _blocks
from spark_tensor._spark import _reader, _session, _writer
from spark_tensor._spark._frames import reference
from spark_tensor._tensor import _arrays, _columns, _lists, _numbers, _packing, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Column, Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError, in_column, refusals
from spark_tensor._tensor._packing import IGNORED, LABELS, POSITIONS, SEGMENTS
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import TensorSpec

_CHOICES = ["split", "truncate", "drop", "error"]
_LONGEST = 1 << 24
# Best fit needs many documents to choose from. Java packs as many together.
_BATCH_ROWS, _BATCH_BYTES = 1 << 18, 16 << 20


class _Packer(NamedTuple):
    """Java's SequencePacker, which describes these."""

    columns: list[str]
    length: int
    separator: int | None
    joined: bool
    too_long: str

    def is_labels(self, name: str) -> bool:
        return len(self.columns) > 1 and name.lower() == LABELS

    @property
    def tokens(self) -> str:
        named = (name for name in self.columns if name.lower() == "input_ids")
        return next(named, self.columns[self.is_labels(self.columns[0])])

    def counts(self, documents: Ragged) -> tuple[int, int, int]:
        """Returns how many documents are too long, how many there are, and the longest's size."""
        sizes = _packing.sizes_of(documents.offsets, self.separator is not None)
        return int((sizes > self.length).sum()), len(sizes), int(sizes.max(initial=0))

    def summary(self, count: int, documents: int, longest: int) -> str:
        return (
            f"{count} of {documents} documents are longer than a row of {self.length} tokens, and "
            f"the longest has {longest}"
        )

    def packed(self, documents: dict[str, Ragged]) -> dict[str, Column]:
        """Returns no columns if there is nothing to pack."""
        first = documents[self.columns[0]]
        for name, rows in documents.items():
            if (differs := rows.offsets != first.offsets).any():
                row = int(differs.argmax()) - 1
                raise TensorError(
                    f'A row has {len(first[row])} values in "{self.columns[0]}" and {len(rows[row])} '
                    f'in "{name}". Give each column one for each token.'
                )
        if self.too_long == "error" and (counts := self.counts(first))[0]:
            raise TensorError(
                f"In one part of the input, {self.summary(*counts)}. Raise the length, or set "
                "too_long to drop, truncate or split, which counts them all."
            )
        if self.joined:
            layout = _packing.end_to_end(first.offsets, self.length)
        else:
            ended = self.separator is not None
            layout = _packing.best_fit(first.offsets, self.length, ended, self.too_long)
        if not layout:
            return {}
        return {
            **{name: Stacked(self._filled(name, rows, layout)) for name, rows in documents.items()},
            POSITIONS: Stacked(layout.position_ids()),
            SEGMENTS: Tensors("ragged", layout.segment_lengths()),
        }

    def _filled(self, name: str, rows: Ragged, layout: _packing.Layout) -> Array:
        if self.is_labels(name):
            _mark(IGNORED, rows)
            return layout.labels(rows.values, _mark(self.separator, rows))
        return layout.fill(
            rows.values, _mark(self.separator, rows) if name == self.tokens else None
        )


def pack(
    df: DataFrame,
    column: str | Sequence[str],
    length: int,
    *,
    separator: int | None = None,
    end_token: int | None = None,
    too_long: Literal["split", "truncate", "drop", "error"] | None = None,
) -> DataFrame:
    """Packs documents into rows of one length, and adds `position_ids` and `segment_lengths`.

    Args:
        df: The documents, one in each row.
        column: The column of token ids, or a list of it and others with one value for each token.
            Of those, `labels` is -100 in the padding and at each segment's first token.
        length: The number of tokens in each row of the result.
        separator: With a token id, the documents lie end to end, with that token after each. By
            default, each document stays whole, and a row ends in zeros.
        end_token: A token id to put after each document, which still stays whole. None by default.
        too_long: What becomes of a document that is longer than a row. The default is "split" for
            one column, and "error" for several. If you give any but "error", a job counts such
            documents at once, and a warning tells how many there are.
    """
    spark = df.sparkSession
    names: list[Any] = list(column) if isinstance(column, list | tuple) else [column]
    if not names or not all(isinstance(name, str) for name in names):
        raise TensorError(f"column is {column!r}. Give the name of one column, or a list of names.")
    separator, end_token = _token("separator", separator), _token("end_token", end_token)
    length = _numbers.length("length", length, 1)
    if too_long is not None and too_long not in _CHOICES:
        raise TensorError(f"too_long is {too_long!r}. Use one of {_CHOICES}.")
    choice = too_long or ("split" if len(names) == 1 else "error")
    if separator is not None and (end_token is not None or choice != "split"):
        raise TensorError(
            "A separator splits documents at the end of every row. Give only end_token to keep them "
            'whole, or too_long="split" with no end_token.'
        )
    df = _writer.adopted(df)
    counted = too_long not in (None, "error") and not df.isStreaming
    if _session.in_jvm(spark):
        tokens = ["" if token is None else str(token) for token in (separator, end_token)]
        with refusals():
            java = _session.bridge(spark, "pack").packer(df._jdf, names, length, *tokens, choice)
            packed = DataFrame(java.plan(df._jdf), spark)
            warning = java.warning(df._jdf).orElse(None) if counted else None
    else:
        spelled = [_columns.spelled(name, _session.loose_names(df)) for name in names]
        joined = separator is not None
        packer = _Packer(spelled, length, separator if joined else end_token, joined, choice)
        packed = _in_arrow(df, packer)
        with refusals():
            warning = _warning(df, packer) if counted else None
    if warning:
        warnings.warn(warning, stacklevel=2)
    if _leaves_labels_out(df, names):
        warnings.warn(
            'The column "labels" is not packed, so a model would learn every token, prompts too. '
            "Pack it with the tokens, or drop it first.",
            stacklevel=2,
        )
    return packed


def _leaves_labels_out(df: DataFrame, names: list[str]) -> bool:
    return LABELS not in map(str.lower, names) and any(
        field.name.lower() == LABELS
        and (TensorSpec.of(field) is not None or isinstance(field.dataType, ArrayType))
        for field in df.schema
    )


def _token(name: str, given: int | None) -> int | None:
    return None if given is None else _numbers.at_least(name, given, -(2**63))


def _in_arrow(df: DataFrame, packer: _Packer) -> DataFrame:
    names, length = packer.columns, packer.length
    _columns.check_names(names, df.columns)
    results = [*(name.lower() for name in names), POSITIONS, SEGMENTS]
    for name in names:
        if df.columns.count(name) > 1 or results.count(name.lower()) > 1:
            raise TensorError(f'Two columns are named "{name}". Rename or drop one of them.')
        if len(names) > 1 and name.lower() == "attention_mask":
            raise TensorError(
                "With a packed attention_mask, tokens would attend across documents. Leave it out."
            )
    given = StructType([df.schema[name] for name in names])
    if length > _LONGEST:
        raise TensorError(f"The length is {length}. Give one from 1 to {_LONGEST}.")
    fields = [
        *(TensorSpec("fixed", _dtype(field), [length]).field(field.name) for field in given),
        TensorSpec("fixed", np.int32, [length]).field(POSITIONS),
        TensorSpec("ragged", np.int32, [None]).field(SEGMENTS),
    ]
    writer = _writer.CellWriter(StructType(fields), "earlier rows are")
    reader, specs = _reader.CellReader(given), [TensorSpec.of(field) for field in given]

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in _regrouped(batches, specs):
            if columns := packer.packed(_documents(table, names, reader)):
                yield writer.encode(writer.checked(columns))

    return writer.wrap(_cells(df, names).mapInArrow(run, writer.stored))


def _warning(df: DataFrame, packer: _Packer) -> str | None:
    """Runs a job that counts the long documents."""
    name, totals = packer.tokens, ["count", "documents", "longest"]
    reader = _reader.CellReader(StructType([df.schema[name]]))

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        tables = (pa.Table.from_batches([batch]) for batch in batches if batch.num_rows)
        found = _total(packer.counts(_documents(table, [name], reader)[name]) for table in tables)
        yield pa.record_batch([pa.array([each], pa.int64()) for each in found], totals)

    schema = ", ".join(f"{total} long" for total in totals)
    counts = _total(_cells(df, [name]).mapInArrow(run, schema).collect())
    return f"{packer.summary(*counts)}. Packing will {packer.too_long} them." if counts[0] else None


def _total(parts: Iterable[Sequence[int]]) -> tuple[int, int, int]:
    counts, documents, longest = zip((0, 0, 0), *parts, strict=True)
    return sum(counts), sum(documents), max(longest)


def _cells(df: DataFrame, names: list[str]) -> DataFrame:
    _session.require(df.sparkSession)
    return _writer.with_cells(_session.verified(df.select(*map(reference, names))))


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


def _regrouped(
    batches: Iterator[pa.RecordBatch], specs: list[TensorSpec | None]
) -> Iterator[pa.Table]:
    """Gives the most documents that the limits allow, counting their bytes as Java's blocks do."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        sizes = [_sizes(array, spec) for array, spec in zip(batch.columns, specs, strict=True)]
        ends, start = _ragged.offsets_of(np.sum(sizes, 0)), 0
        while start < len(batch):
            fitting = int(ends.searchsorted(ends[start] + _BATCH_BYTES - size, "right")) - 1
            end = min(max(fitting, start if rows else start + 1), start + _BATCH_ROWS - rows)
            held.append(batch[start:end])
            rows, size, start = rows + end - start, size + int(ends[end] - ends[start]), end
            if end < len(batch):
                yield pa.Table.from_batches(held)
                held, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(held)


def _sizes(array: pa.Array, spec: TensorSpec | None) -> Array:
    rows = np.arange(len(array))
    if spec is None:
        return np.broadcast_to(_blocks.sizes(array, rows, rows + 1), len(array))
    # A ragged row's offset is as large as the header of a cell with one axis.
    header = 8 if spec.kind == "fixed" else 0
    return np.asarray(np.maximum(np.diff(_blocks.offsets(array)) - header, 0))


def _documents(table: pa.Table, names: list[str], reader: _reader.CellReader) -> dict[str, Ragged]:
    def refuse(name: str, problem: str) -> NoReturn:
        raise TensorError(
            f'Column "{name}" has {problem}. Give each row one axis, and filter nulls out.'
        )

    for name, array in zip(names, table.columns, strict=True):
        if array.null_count:
            refuse(name, "a null")
    documents = {}
    for name, column in reader(table).items():
        with in_column(name):
            rows = documents[name] = column.rows() if isinstance(column, Plain) else column.rows
        if (wrong := (rows.shapes >= 0).sum(1) != 1).any():
            refuse(name, f"a row of the shape {list(rows[int(wrong.argmax())].shape)}")
    return documents


def _mark(separator: int | None, documents: Ragged) -> Array:
    try:
        return _arrays.scalar(separator or 0, documents.dtype)
    except TensorError:
        raise TensorError(
            f"{documents.dtype} cannot hold {separator}. Use a number that it can, or cast to a "
            "wider dtype."
        ) from None
