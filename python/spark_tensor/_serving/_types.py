"""Gives a function's input and results in serving the types that they had in training."""

import base64
from collections.abc import Mapping
from decimal import ROUND_HALF_UP, Context, Decimal

import pyarrow as pa
import pyarrow.compute as pc

from spark_tensor._tensor import _arrays, _lists
from spark_tensor._tensor._columns import Check, Column, Plain, Tensors
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._spec import TensorSpec, parse

_KIND, _HINT = b"sparktensor.kind", b"sparktensor.hint"


def written(types: Mapping[str, TensorSpec | pa.DataType]) -> str:
    fields = [
        pa.field(
            name,
            pa.null(),
            metadata={_KIND: own.kind, _HINT: _arrays.signature(own.dtype, own.shape)},
        )
        if isinstance(own, TensorSpec)
        else pa.field(name, own)
        for name, own in types.items()
    ]
    return base64.b64encode(pa.schema(fields).serialize()).decode()


class OtherColumns(TensorError):
    """A function has other columns than in training, which is no single row's fault."""


class Types:
    def __init__(self, text: str) -> None:
        self.plain: dict[str, pa.DataType] = {}
        self.specs: dict[str, TensorSpec] = {}
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
        self._names = schema.names
        for field in schema:
            if field.metadata and _KIND in field.metadata:
                kind, hint = (field.metadata[key].decode() for key in (_KIND, _HINT))
                self.specs[field.name] = parse(kind, hint)
            else:
                self.plain[field.name] = field.type

    def conformed(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """Converts the columns to the types of training, and returns them in that order."""
        if columns.keys() != set(self._names):
            raise OtherColumns(
                f"A function has the columns {list(columns)} here, and had {self._names} in the "
                "example. Return the same columns from every batch."
            )
        result = {}
        for name in self._names:
            with in_column(name):
                column = columns[name]
                result[name] = (
                    _tensors(column, self.specs[name])
                    if name in self.specs
                    else _plain(column, self.plain[name])
                )
        return result


def _tensors(column: Column, spec: TensorSpec) -> Column:
    rows = column.rows if isinstance(column, Tensors) else column.rows()
    if spec.dtype is not None and _arrays.holds(spec.dtype, rows.values):
        rows = rows.astype(spec.dtype)
    return Check(spec, "the example's are", "Give rows like those.")(rows)


def _plain(column: Column, kind: pa.DataType) -> Column:
    array = _lists.to_lists(column.rows) if isinstance(column, Tensors) else column.array
    if array.type == kind:
        return Plain(array)
    if pa.types.is_decimal(kind) and pa.types.is_floating(array.type):
        return Plain(_decimals(array, kind))
    try:
        if pa.types.is_decimal(kind):
            array = array.cast(pa.string())
        try:
            return Plain(array.cast(kind))
        except pa.ArrowInvalid:
            if not getattr(kind, "tz", None):
                raise
        # A time with no offset is one of the session that the model was saved in.
        return Plain(pa.concat_arrays([_time(array.slice(i, 1), kind) for i in range(len(array))]))
    except pa.ArrowException as failure:
        remedy = "Convert them"
        if not getattr(kind, "tz", None) and "expected no zone offset" in str(failure):
            remedy = (
                "The example's times had no zone, as those of toPandas. Leave the offset out, which in "
                "Spark is a cast to timestamp_ntz; or save the model with a Spark DataFrame as its example"
            )
        raise TensorError(
            f"Its values make no {kind}, as the example had: {str(failure).rstrip('.')}. {remedy}."
        ) from failure


def _decimals(floats: pa.Array, kind: pa.DataType) -> pa.Array:
    """Converts through the shortest text, so that 19.99 stays 19.99 and not 19.98999…."""
    unit, context = Decimal(1).scaleb(-kind.scale), Context(kind.precision, ROUND_HALF_UP)
    try:
        values = floats.to_pylist()
        return pa.array(
            [x if x is None else context.quantize(Decimal(repr(x)), unit) for x in values], kind
        )
    except (ArithmeticError, pa.ArrowException) as failure:
        raise TensorError(
            f"A value is outside {kind}, as the example had. Correct it."
        ) from failure


def _time(text: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        return pc.assume_timezone(text.cast(pa.timestamp(kind.unit)), kind.tz)
