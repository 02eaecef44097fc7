"""The steps that give each category a number.

A batch's distinct values are found by Arrow, and only those are looked up or hashed in Python.
"""

import abc
import functools
import zlib
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from spark_tensor._preprocess import _numeric, _step
from spark_tensor._preprocess._numeric import FLOAT32, INT64
from spark_tensor._preprocess._step import ColumnType, Declared, OneInput
from spark_tensor._tensor import _arrays, _lists, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Column, Numbers, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import TensorSpec

Kind: TypeAlias = Literal["STRINGS", "NUMBERS", "BOOLEANS"]
_MAX_BUCKETS = 2**31 - 2


class CategoryEncoder(OneInput):
    @property
    @abc.abstractmethod
    def cardinality(self) -> int:
        """How many different numbers it can give; for one-hot output, the length of a row."""

    @abc.abstractmethod
    def codes(self, values: pa.Array) -> Array:
        """Returns the int64 of each value."""

    def result(self, *types: ColumnType) -> ColumnType:
        return pa.int64()

    def compute(self, *columns: Column) -> Column:
        if isinstance(columns[0], Tensors) or columns[0].is_vector:
            raise _no_category(self.input, _step.type_of(columns[0]))
        return Numbers(self.codes(columns[0].array))


@dataclass(frozen=True)
class Encode(CategoryEncoder):
    """Replaces strings, integers or booleans by their position among the categories.

    Args:
        kind: That of the fitted values. Any other would match no category, and is refused.
        keep_unknown: Whether a null or a new value gives all zeros, or the number of categories.
    """

    NAME = "encode"
    kind: Kind
    categories: tuple[str, ...]
    one_hot: bool
    keep_unknown: bool

    @property
    def cardinality(self) -> int:
        return len(self.categories) + (self.keep_unknown and not self.one_hot)

    def result(self, *types: ColumnType) -> ColumnType:
        if not isinstance(types[0], TensorSpec) and (
            is_text(types[0]) or _lists.is_number(types[0]) or pa.types.is_decimal(types[0])
        ):
            self._require(types[0])
        return TensorSpec("fixed", FLOAT32, [len(self.categories)]) if self.one_hot else pa.int64()

    def compute(self, *columns: Column) -> Column:
        column = super().compute(*columns)
        if not self.one_hot:
            return column
        assert isinstance(column, Numbers)
        return self.hot(len(column.dense), np.arange(len(column.dense)), column.dense)

    def hot(self, count: int, rows: Array, codes: Array) -> Column:
        """Returns `count` rows, with a 1 for each of the codes in its row."""
        out, known = np.zeros((count, len(self.categories)), FLOAT32), codes < len(self.categories)
        out[rows[known], codes[known]] = 1
        return Stacked(out)

    def codes(self, values: pa.Array) -> Array:
        values, unknown = decoded(values), len(self.categories)
        if values.null_count < len(values):
            self._require(values.type)
        keys, places = _distinct(values)
        find = self._positions.get
        codes = np.array([*(find(each, unknown) for each in keys), unknown], INT64)[places]
        if not self.keep_unknown and (new := codes == unknown).any():
            what = "a null" if places[new.argmax()] == len(keys) else "a value"
            raise TensorError(
                f'Column "{self.input}" has {what}, which is none of the {unknown} categories that '
                "it was fitted on. Correct it, or fit with keepUnknown."
            )
        return codes

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.categories)}

    def _require(self, kind: pa.DataType) -> None:
        if (found := kind_of(self.input, kind)) != self.kind:
            raise TensorError(
                f'Column "{self.input}" holds {found.lower()}, and its encoder was fitted on '
                f"{self.kind.lower()}. Cast it to the type that it had then."
            )


@dataclass(frozen=True)
class Hash(CategoryEncoder):
    """Replaces a category by the CRC-32 of its text, modulo the buckets.

    Args:
        keep_unknown: Whether a null gives the number of buckets.
    """

    NAME = "hash"
    buckets: int
    keep_unknown: bool

    def __post_init__(self) -> None:
        if not 1 <= self.buckets <= _MAX_BUCKETS:
            raise TensorError(
                f'Cannot hash column "{self.input}" into {self.buckets} buckets. '
                f"Give from 1 to {_MAX_BUCKETS}."
            )

    @property
    def cardinality(self) -> int:
        return self.buckets + self.keep_unknown

    def codes(self, values: pa.Array) -> Array:
        values = decoded(values)
        if values.null_count < len(values):
            kind_of(self.input, values.type)
        if values.null_count and not self.keep_unknown:
            raise TensorError(
                f'Column "{self.input}" has a null. Impute it, or fit with keepUnknown.'
            )
        keys, places = _distinct(values)
        sums = np.fromiter(map(zlib.crc32, map(str.encode, keys)), INT64, len(keys))
        return np.append(sums % self.buckets, self.buckets)[places]


@dataclass(frozen=True)
class EncodeEach(Declared):
    """Encodes an array column: as ragged ids or, one-hot, as a 1 for each category in a row."""

    NAME = "each"
    coding: CategoryEncoder

    @property
    def reads(self) -> tuple[str, ...]:
        return self.coding.reads

    @property
    def output(self) -> str:  # type: ignore[override]
        return self.coding.output

    def result(self, *types: ColumnType) -> ColumnType:
        if isinstance(self.coding, Encode) and self.coding.one_hot:
            return TensorSpec("fixed", FLOAT32, [self.coding.cardinality])
        return TensorSpec("ragged", INT64, [None])

    def compute(self, *columns: Column) -> Column:
        values, sizes, real = items(self.coding.input, columns[0])
        codes = self.coding.codes(values)
        if isinstance(self.coding, Encode) and self.coding.one_hot:
            if not real.all():  # A null row counts as one null, which may be refused.
                self.coding.codes(pa.nulls(1))
            return self.coding.hot(len(real), np.arange(len(real)).repeat(sizes), codes)
        shapes = np.where(real, sizes, -1)[:, None]
        return Tensors("ragged", _ragged.trusted(codes, _ragged.offsets_of(sizes), shapes))


def encoder_in(step: _step.Step) -> CategoryEncoder | None:
    """Returns the encoder that a step is or wraps."""
    own = step.coding if isinstance(step, EncodeEach) else step
    return own if isinstance(own, CategoryEncoder) else None


def items(name: str, column: Column) -> tuple[pa.Array, Array, Array]:
    """Returns the elements of arrays or tensors, each row's number of them, and which rows are not null."""
    if isinstance(column, Tensors):
        rows = column.rows
        real = _ragged.present(rows)
        wrong = real & (
            (rows.shapes >= 0).sum(1) != 1 if _numeric.fits_in(rows.dtype, INT64) else real
        )
        if not wrong.any():
            return _lists.flat(rows.values), np.diff(rows.offsets), real
        held = _arrays.signature(rows.dtype, rows[int(wrong.argmax())].shape)
    else:
        array, real = column.array, _lists.valid(column.array)
        if not real.any():
            return pa.nulls(0), np.zeros(len(real), INT64), real
        if _lists.is_list(array.type):
            lists = array.cast(pa.large_list(array.type.value_field))
            return lists.flatten(), np.diff(lists.offsets.to_numpy()) * real, real
        held = str(_step.type_of(column))
    raise TensorError(
        f'Column "{name}" holds {held}, and its encoder takes arrays of categories. Give an array, '
        "or integers on one axis."
    )


def kind_of(name: str, kind: pa.DataType) -> Kind:
    if is_text(kind):
        return "STRINGS"
    if pa.types.is_boolean(kind):
        return "BOOLEANS"
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return "NUMBERS"
    raise _no_category(name, kind)


def key(value: Any) -> str:
    """Returns a value as the text by which it is compared."""
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return str(value).lower() if isinstance(value, bool) else str(value)


def is_text(kind: pa.DataType) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def decoded(values: pa.Array) -> pa.Array:
    """Returns the values of a pandas category, and any others as they are."""
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _distinct(values: pa.Array) -> tuple[list[str], Array]:
    """Returns the keys of the distinct values, and each value's place among them. A null's is the next."""
    if values.null_count == len(values):
        return [], np.zeros(len(values), np.intp)
    encoded = values.dictionary_encode()
    found = encoded.dictionary
    if pa.types.is_decimal(found.type):
        keys = list(map(key, found.to_pylist()))
    else:
        keys = found.cast(pa.large_string()).to_numpy(zero_copy_only=False).tolist()
    places = encoded.indices.fill_null(len(keys)) if values.null_count else encoded.indices
    return keys, places.to_numpy()


def _no_category(name: str, kind: ColumnType) -> TensorError:
    held = {"double": "a Double", "float": "a Float"}.get(str(kind), kind)
    return TensorError(
        f'Column "{name}" holds {held}, which is no category. Cast it to a string or an integer.'
    )
