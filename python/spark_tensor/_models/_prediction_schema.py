"""Checks a DataFrame's schema against a model, and gives its outputs their Spark types."""

from collections.abc import Mapping, Sequence

import numpy as np
from pyspark.sql.types import ArrayType, NumericType, StringType, StructField, StructType

from spark_tensor._preprocess import _numeric
from spark_tensor._preprocess._step import Declared
from spark_tensor._serving._manifest import Manifest, Port
from spark_tensor._spark import _applied, _step_schemas, _writer
from spark_tensor._storage import _classes
from spark_tensor._tensor import _arrays, _columns, _lists
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import TensorSpec


def check(schema: StructType, sources: Mapping[str, str], model: Manifest) -> None:
    """Refuses what the schema shows to be wrong. `sources` has the column of each input."""
    raw = []
    for port in model.inputs:
        name = sources[port.name]
        if model.functions and name not in schema.names:
            raise TensorError(
                f'There is no column "{name}". The model or one of its Python functions may read it: '
                "add it, or save the model with an example that lacks it."
            )
        _columns.check_names([name], schema.names)
        field = schema[name]
        _applied.require_raw(field, model.steps)
        _require_classes(field, model.classes.get(port.name, ()))
        if model.functions:
            _require_kind(field, port)
        raw.append(StructField(port.name, field.dataType, True, field.metadata))
    # A function hides the types after it.
    if all(isinstance(step, Declared) for step in model.steps):
        prepared = _step_schemas.transform_schema(StructType(raw), model.steps)
        for feature in model.features:
            _require_fit(prepared[feature.name], feature)


def field_of(output: Port, as_arrays: bool) -> StructField:
    spec = output.spec
    if spec is None:
        return StructField(output.name, StringType())
    if not (as_arrays or is_plain(output)):
        return spec.field(output.name)
    number = _writer.field_of(output.name, _columns.Plain(_lists.flat(np.empty(0, spec.dtype))))
    assert number is not None
    kind = number.dataType
    for _ in () if is_plain(output) else output.shape:
        kind = ArrayType(kind)
    return StructField(output.name, kind)


def is_plain(output: Port) -> bool:
    return all(length == 1 for length in output.shape)


def _require_classes(field: StructField, trained: Sequence[str]) -> None:
    """Refuses an input column whose class names are numbered differently than in training."""
    own = field.metadata.get(_classes.SPARK_KEY, ())
    for number, (given, wanted) in enumerate(zip(own, trained, strict=False)):
        if given != wanted:
            raise TensorError(
                f'In column "{field.name}", {number} stands for "{given}", and in the model for '
                f'"{wanted}". Number the classes as the model\'s classes do.'
            )


def _require_kind(field: StructField, port: Port) -> None:
    """Refuses text for numbers, or the reverse. Every row would fail alone, and might get nulls."""
    if isinstance(field.dataType, NumericType if port.spec is None else StringType):
        raise TensorError(
            f'The model takes {port}, and the column "{field.name}" is '
            f"{field.dataType.simpleString()}. Cast it."
        )


def _require_fit(field: StructField, feature: Port) -> None:
    kind, wanted = _step_schemas.type_of(field), _arrays.dtype_of(feature.dtype)
    if isinstance(kind, TensorSpec):
        fits = kind.dtype is None or _numeric.fits_in(kind.dtype, wanted)
    else:
        fits = _lists.depth(kind) is not None and _numeric.fits_in(_lists.dtype(kind), wanted)
    if not fits:
        shown = kind if isinstance(kind, TensorSpec) else field.dataType.simpleString()
        raise TensorError(f"The network takes {feature}, and the column is {shown}. Cast it.")
