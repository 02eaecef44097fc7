"""One column of a batch, between Spark's form and the user's."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from spark_tensor._tensor import _foreign, _lists, _ragged, _releases
from spark_tensor._tensor._arrays import Array, signature
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._nested import Nesting
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import Kind, TensorSpec

# Whatever reads rows imports this module, in the user's process and on executors.
_releases.require(pa, "15")

VALUE = "value"

# The one column of a result that stands for null rows of a pure dataset, whatever its columns are.
NULL_ROWS = "__spark_tensor_null_rows"
UNKNOWN_DTYPE = (
    "It has no hint and no row but nulls so far, so its dtype is unknown. Declare it with "
    "df.withMetadata(name, spec.field(name).metadata), or with the jar, tensor_cast."
)


@dataclass(frozen=True)
class Tensors:
    """A tensor column. A fixed one has its shape, unless every row is null and it has no hint."""

    kind: Kind
    rows: Ragged
    shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Plain:
    """A column that holds no tensors, other than inside arrays, structs or maps."""

    array: pa.Array
    is_vector: bool = False
    nesting: Nesting | None = None

    @property
    def is_numeric(self) -> bool:
        return self.is_vector or _lists.depth(self.array.type) is not None

    def values(self) -> list[Any]:
        """Returns each row as Python's objects, with any tensors inside it as arrays."""
        values = list(self.array.to_pylist())
        return values if self.nesting is None else [self.nesting.decoded(each) for each in values]

    def rows(self, fill: float | None = None, dtype: str | None = None) -> Ragged:
        """Returns numbers, arrays or vectors as rows. Nulls inside them get `fill`, in `dtype`."""
        if not self.is_vector:
            return _lists.from_lists(self.array, fill, dtype)
        _, _, indices, values = self.array.flatten()
        if indices.null_count == len(indices):
            return _lists.from_lists(values)
        return Ragged.from_rows(map(_dense, self.array.to_pylist()), np.float64)


class Stacked(Tensors):
    """A fixed column with no nulls, as one contiguous array.

    Offsets and shapes for each row cost more than a small batch's bytes do, so `rows` is made
    only if it is asked for. The same holds for the Arrow array of `Numbers`.
    """

    dense: Array

    def __init__(self, dense: Array) -> None:
        self.__dict__.update(kind="fixed", shape=dense.shape[1:], dense=dense)

    @functools.cached_property
    def rows(self) -> Ragged:
        return _ragged.of_stacked(self.dense)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stacked, (self.dense,)


class Numbers(Plain):
    """A plain column of numbers with no nulls, as a NumPy array in a dtype that Arrow has."""

    dense: Array

    def __init__(self, dense: Array) -> None:
        self.__dict__["dense"] = dense

    @functools.cached_property
    def array(self) -> pa.Array:
        return pa.array(self.dense)

    def __reduce__(self) -> tuple[Any, ...]:
        return Numbers, (self.dense,)


Column: TypeAlias = Tensors | Plain
DENSE = (Stacked, Numbers)


def length(column: Column) -> int:
    if isinstance(column, DENSE):
        return len(column.dense)
    return len(column.rows if isinstance(column, Tensors) else column.array)


def batches(columns: Mapping[str, Column], bounds: Sequence[int]) -> Iterator[dict[str, Column]]:
    """Gives views of the rows between each two neighbouring `bounds`."""
    columns = {name: densified(column) for name, column in columns.items()}
    for start, end in itertools.pairwise(bounds):
        yield {name: part(column, start, end - start) for name, column in columns.items()}


def densified(column: Column) -> Column:
    """Returns a column as `Stacked` or `Numbers`, if it can be either."""
    if isinstance(column, DENSE):
        return column
    if isinstance(column, Plain):
        is_dense = _lists.is_number(column.array.type) and not column.array.null_count
        return Numbers(column.array.to_numpy(zero_copy_only=False)) if is_dense else column
    if column.kind == "fixed" and column.shape is not None and _ragged.present(column.rows).all():
        return Stacked(column.rows.values.reshape(len(column.rows), *column.shape))
    return column


def part(column: Column, start: int, rows: int) -> Column:
    if isinstance(column, DENSE):
        return type(column)(column.dense[start : start + rows])
    if isinstance(column, Plain):
        return Plain(column.array.slice(start, rows), column.is_vector, column.nesting)
    return Tensors(column.kind, column.rows[start : start + rows], column.shape)


def nulls_like(column: Column, rows: int) -> Column:
    if isinstance(column, Plain):
        return Plain(pa.nulls(rows, column.array.type), column.is_vector, column.nesting)
    return Tensors(column.kind, _ragged.nulls(rows, column.rows.dtype), column.shape)


class Field(NamedTuple):
    """A column, as far as a schema tells of it. Only tensors have a spec."""

    name: str
    spec: TensorSpec | None
    is_vector: bool = False
    holds_numbers: bool = False
    nesting: Nesting | None = None

    @property
    def is_numeric(self) -> bool:
        return self.spec is not None or self.is_vector or self.holds_numbers


def is_pure(fields: Sequence[Field]) -> bool:
    """Tells whether these are the columns of a pure tensor dataset: one tensor, named "value"."""
    return [field.name for field in fields] == [VALUE] and fields[0].spec is not None


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def spelled(name: str, names: Sequence[str]) -> str:
    """Returns the one of `names` that equals `name` but for case, or else `name` itself."""
    if name in names or not isinstance(name, str):
        return name
    alike = [each for each in names if each.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else name


def check_names(wanted: Sequence[str], names: Sequence[str]) -> None:
    known = set(names)
    for name in wanted:
        if not isinstance(name, str) or name not in known:
            raise TensorError(f'There is no column "{name}". Use one of {list(names)}.')


class Check:
    """Checks that a column keeps one dtype and, if it is fixed, one shape.

    Its first row settles what the spec leaves open. `source` and `remedy` are words for the error.
    """

    def __init__(self, spec: TensorSpec, source: str, remedy: str) -> None:
        self.spec = spec
        self._source = source
        self._remedy = remedy

    def column(self, column: Tensors) -> Tensors:
        """Checks a column. One that is stacked stays so, if the spec is fixed."""
        spec = self.spec
        if isinstance(column, Stacked) and spec.kind == "fixed" and len(column.dense):
            if spec.dtype is None or (spec.dtype, spec.shape) != (column.dense.dtype, column.shape):
                self(_ragged.of_stacked(column.dense[:1]))
            return column
        return self(column.rows)

    def __call__(self, rows: Ragged) -> Tensors:
        if self._plainly_fits(rows):
            return Tensors("ragged", rows)
        real = _ragged.present(rows)
        shapes = rows.shapes if real.all() else rows.shapes[real]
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
                    rows, shapes[0], "Give it one dtype, with astype, or with the jar, tensor_cast."
                )
            if shape is not None:
                wrong = (shapes >= 0).sum(1) != len(shape)
                for axis, wanted in enumerate(shape[: shapes.shape[1]]):
                    wrong |= wanted is not None and shapes[:, axis] != wanted
                if wrong.any():
                    raise self._refusal(rows, shapes[wrong.argmax()], self._remedy)
        known = spec.shape if spec.kind == "fixed" else None
        return Tensors(spec.kind, rows, None if known is None else tuple(n or 0 for n in known))

    def _plainly_fits(self, rows: Ragged) -> bool:
        """Accepts the usual ragged rows in few calls of NumPy. Others may fit as well."""
        spec, shapes = self.spec, rows.shapes
        if spec.kind == "fixed" or spec.dtype is None or rows.dtype != spec.dtype:
            return False
        return spec.shape is None or (
            shapes.shape[1] == len(spec.shape)
            and shapes.min(initial=0) >= 0
            and all(n is None or (shapes[:, axis] == n).all() for axis, n in enumerate(spec.shape))
        )

    def _refusal(self, rows: Ragged, shape: Array, remedy: str) -> TensorError:
        return TensorError(
            f"A row is {signature(rows.dtype, _shape(shape))}, but {self._source} "
            f"{signature(self.spec.dtype, self.spec.shape)}. {remedy}"
        )


def from_arrow(field: pa.Field, array: pa.Array | pa.ChunkedArray, vector: bool = False) -> Column:
    """Reads a column in which tensors have Arrow's canonical types, or Hugging Face's or Ray's."""
    array = one_array(array)
    if (spec := _foreign.spec_of(field)) is not None:
        lengths = tuple(n or 0 for n in spec.shape or ()) if spec.kind == "fixed" else None
        return Tensors(spec.kind, _foreign.rows_of(array, spec), lengths)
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
