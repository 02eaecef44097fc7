"""What runs in the Python worker of a batch UDF, whichever way its rows come.

Every loop between the socket and the function drops its batch before it asks for the next. That one
then gets the same memory, which is still in the processor's cache.
"""

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql.types import BinaryType, BooleanType, StructField, StructType

from spark_tensor._spark import _arrow_batches, _writer
from spark_tensor._spark._writer import CellWriter, CheckedColumns
from spark_tensor._tensor import _columns, _functions, _lists, _results
from spark_tensor._tensor._columns import Column, Plain, Tensors
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._functions import Columns
from spark_tensor._tensor._spec import TensorSpec

SAMPLE = StructType([StructField("schema", BinaryType()), StructField("sure", BooleanType())])
_SAMPLE_BATCHES = 16


@dataclass(frozen=True)
class Mapper:
    """Runs a function over batches. The `kept` columns go around it, here or else in the JVM."""

    schema: StructType
    function: _functions.ColumnsFunction
    kept: list[str]
    as_arrays: list[str]

    def run(
        self,
        writer: CellWriter,
        batches: Iterator[Columns],
        least: int = _arrow_batches.RESULT_BYTES,
    ) -> Iterator[CheckedColumns]:
        """Joins results that have fewer bytes than `least`."""
        return _arrow_batches.grouped(self._whole(batches, writer), writer, least)

    def _whole(self, batches: Iterator[Columns], writer: CellWriter) -> Iterator[Columns]:
        plain = {f.name: writer.arrow_types[f.name] for f in writer.schema if not TensorSpec.of(f)}
        for given, result in self._results(batches, plain):
            if _columns.NULL_ROWS in result:
                result = dict.fromkeys(writer.schema.names, result.pop(_columns.NULL_ROWS)) | result
            yield result
            del given, result

    def sample(self, batches: Iterator[Columns]) -> Iterator[CheckedColumns]:
        """Gives the result's schema. It looks at more than one batch only while a type is unknown."""
        known: dict[str, StructField | None] = {}
        guessed: dict[str, StructField | None] = {}
        looks = _SAMPLE_BATCHES
        for given, result in self._results(batches, {}):
            if _columns.NULL_ROWS in result:
                continue
            _columns.check_names(self.as_arrays if result else [], list(result))
            doubted = not _results.same_length(result) and any(map(_is_default, result.values()))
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
            yield [Plain(pa.array([schema])), Plain(pa.array([fields is known]))]
            break

    def _field(self, name: str, column: Column, given: Column | None) -> StructField | None:
        if isinstance(column, Tensors) and name in self.as_arrays:
            column = Plain(_lists.to_lists(column.rows))
        elif (
            isinstance(column, Plain)
            and isinstance(given, Plain)
            and column.array.type == given.array.type
        ):
            return StructField(name, self.schema[name].dataType, True, self.schema[name].metadata)
        return _writer.field_of(name, column)

    def _results(
        self, batches: Iterator[Columns], expected: Mapping[str, pa.DataType]
    ) -> Iterator[tuple[Columns, Columns]]:
        for given in batches:
            start, around = 0, [name for name in self.kept if name in given]
            seen = {n: each for n, each in given.items() if n not in around} if around else given
            for count, result in self.function(seen, expected):
                if self.kept and (
                    _results.same_length(result) != count or set(self.kept) & set(result)
                ):
                    raise TensorError(
                        f"The function returned {_results.same_length(result)} rows of {list(result)} for "
                        f"{count}. With passthrough, return a row for each, and no column of {self.kept}."
                    )
                if around:
                    result = result | {n: _columns.part(given[n], start, count) for n in around}
                yield given, result
                start += count
                del result
            del given, seen


def _is_whole(fields: Mapping[str, StructField | None]) -> bool:
    return bool(fields) and None not in fields.values()


def _is_default(column: Column) -> bool:
    """Tells whether a column has the type that NumPy, torch or pandas gives any empty list."""
    if isinstance(column, Tensors):
        return column.kind == "ragged" and column.rows.dtype.kind == "f"
    return bool(pa.types.is_floating(column.array.type) or pa.types.is_null(column.array.type))
