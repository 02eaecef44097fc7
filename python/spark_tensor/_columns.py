"""One column of a batch, between Spark's form and the user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from pyspark.sql.types import StructField, StructType

from spark_tensor import _cells, _lists, _ragged
from spark_tensor._arrays import Array, signature
from spark_tensor._errors import TensorError, in_column
from spark_tensor._ragged import Ragged
from spark_tensor.types import Kind, TensorSpec

VALUE = "value"

# The one column of a result that stands for null rows of a pure dataset, whatever its columns are.
NULL_ROWS = "__spark_tensor_null_rows"


@dataclass(frozen=True)
class Tensors:
    """A tensor column. A fixed one has its shape, unless every row is null and it has no hint."""

    kind: Kind
    rows: Ragged
    shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Plain:
    array: pa.Array
    is_vector: bool = False

    @property
    def is_numeric(self) -> bool:
        return self.is_vector or _lists.depth(self.array.type) is not None

    def rows(self, fill: float | None = None) -> Ragged:
        if not self.is_vector:
            return _lists.from_lists(self.array, fill)
        return Ragged.from_rows(map(_dense, self.array.to_pylist()), np.float64)


Column: TypeAlias = Tensors | Plain


def length(column: Column) -> int:
    return len(column.rows if isinstance(column, Tensors) else column.array)


def part(column: Column, start: int, rows: int) -> Column:
    if isinstance(column, Plain):
        return Plain(column.array.slice(start, rows), column.is_vector)
    return Tensors(column.kind, column.rows[start : start + rows], column.shape)


def nulls_like(column: Column, rows: int) -> Column:
    if isinstance(column, Plain):
        return Plain(pa.nulls(rows, column.array.type), column.is_vector)
    return Tensors(column.kind, _ragged.nulls(rows, column.rows.dtype), column.shape)


def is_pure(schema: StructType) -> bool:
    return schema.names == [VALUE] and TensorSpec.of(schema[0]) is not None


def is_vector(field: StructField) -> bool:
    return type(field.dataType).__name__ == "VectorUDT"


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def check_names(wanted: Sequence[str], names: Sequence[str]) -> None:
    for name in wanted:
        if name not in names:
            raise TensorError(f'There is no column "{name}". Use one of {list(names)}.')


class Check:
    """Holds a column to one dtype and, if it is fixed, one shape. Its first row settles the rest."""

    def __init__(self, spec: TensorSpec, source: str, remedy: str) -> None:
        self.spec = spec
        self._source = source
        self._remedy = remedy

    def __call__(self, rows: Ragged) -> Tensors:
        shapes = rows.shapes[_ragged.present(rows)]
        spec = self.spec
        if len(shapes):
            shape = spec.shape
            if shape is None and spec.kind == "fixed":
                shape = _shape(shapes[0])
            if spec.dtype is None or shape != spec.shape:
                self.spec = spec = TensorSpec(
                    spec.kind, rows.dtype if spec.dtype is None else spec.dtype, shape
                )
                self._source = "earlier rows are"
            if rows.dtype != spec.dtype:
                raise self._refusal(
                    rows, shapes[0], "Give it one dtype, with astype or tensor_cast."
                )
            if shape is not None:
                wrong = (shapes >= 0).sum(1) != len(shape)
                for axis, wanted in enumerate(shape[: shapes.shape[1]]):
                    wrong |= wanted is not None and shapes[:, axis] != wanted
                if wrong.any():
                    raise self._refusal(rows, shapes[wrong.argmax()], self._remedy)
        known = spec.shape if spec.kind == "fixed" else None
        return Tensors(spec.kind, rows, None if known is None else tuple(n or 0 for n in known))

    def _refusal(self, rows: Ragged, shape: Array, remedy: str) -> TensorError:
        return TensorError(
            f"A row is {signature(rows.dtype, _shape(shape))}, but {self._source} "
            f"{signature(self.spec.dtype, self.spec.shape)}. {remedy}"
        )


class CellReader:
    """Reads the Arrow tables in which Spark sends a DataFrame's rows, with tensors as cells."""

    def __init__(self, schema: StructType) -> None:
        self._schema = schema
        remedy = "Resize it, or mark the column with tensor_as_ragged."
        specs = {field.name: TensorSpec.of(field) for field in schema}
        self._checks = {
            name: Check(spec, "the column is declared", remedy)
            for name, spec in specs.items()
            if spec
        }

    def __call__(self, table: pa.Table) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for field, chunks in zip(self._schema, table.columns, strict=False):
            array, check = one_array(chunks), self._checks.get(field.name)
            if check is None:
                columns[field.name] = Plain(array, is_vector(field))
                continue
            with in_column(field.name):
                shape = check.spec.shape
                rows = _cells.decode_column(
                    array, check.spec.dtype, 1 if shape is None else len(shape)
                )
                if rows is None:
                    raise TensorError(
                        "It has no hint and no row but nulls so far, so its dtype is unknown. "
                        "Declare it with tensor_cast."
                    )
                columns[field.name] = check(rows)
        return columns


def from_arrow(field: pa.Field, array: pa.Array | pa.ChunkedArray, vector: bool = False) -> Column:
    """Reads a column in which tensors have Arrow's canonical types."""
    array = one_array(array)
    found = _lists.from_canonical(field, array)
    if found is None:
        return Plain(array, vector)
    shape = (
        getattr(field.type, "shape", None) if not getattr(field.type, "permutation", None) else None
    )
    return Tensors(*found, None if shape is None else tuple(shape))


def _shape(axes: Array) -> tuple[int, ...]:
    return tuple(axes[axes >= 0].tolist())


def _dense(vector: dict[str, list[float]] | None) -> Array | None:
    if vector is None or vector["indices"] is None:
        return None if vector is None else np.array(vector["values"], np.float64)
    dense = np.zeros(np.array(vector["size"]))
    dense[np.array(vector["indices"], np.int64)] = vector["values"]
    return dense
