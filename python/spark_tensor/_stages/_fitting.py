"""Turns a stage's params, and for an estimator a DataFrame, into stored steps, with no jar.

Each function gives the steps and the refusals of the Java stage of the same name.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as sql

from spark_tensor._preprocess import _image_steps, _json, _numeric, _stored
from spark_tensor._preprocess._concatenate import Concatenate
from spark_tensor._preprocess._encode import CategoryEncoder, Encode, EncodeEach, Hash
from spark_tensor._preprocess._impute import Impute
from spark_tensor._preprocess._layout import SCALAR, StatisticLayout
from spark_tensor._preprocess._moments import Moments
from spark_tensor._preprocess._scale import Scale
from spark_tensor._preprocess._step import Step
from spark_tensor._preprocess._tokenize import Tokenize
from spark_tensor._spark import _fields, _session, _step_schemas
from spark_tensor._spark._frames import reference
from spark_tensor._stages import _tally
from spark_tensor._stages._stage import Settings
from spark_tensor._tensor import _arrays, _columns, _numbers
from spark_tensor._tensor._arrays import DType
from spark_tensor._tensor._errors import TensorError, in_column

# Every integer up to this one is a float32.
_EXACT = 1 << 24
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def standard_scaler(given: Settings, df: DataFrame) -> str:
    return _scaler(given, df, Moments.standardizing)


def min_max_scaler(given: Settings, df: DataFrame) -> str:
    return _scaler(given, df, Moments.to_unit_range)


def _scaler(given: Settings, df: DataFrame, scaling: Callable[[Moments, str, DType], Scale]) -> str:
    df, inputs, outputs = _columns_of(given, df)
    found = dict(zip(outputs, _tally.moments(df, inputs, given.get("axis")), strict=True))
    steps = [scaling(moments, output, _dtype(given)) for output, moments in found.items()]
    return _stored.to_json(steps, {output: found[output].summary() for output in sorted(found)})


def imputer(given: Settings, df: DataFrame) -> str:
    df, inputs, outputs = _columns_of(given, df)
    default = "constant" if "fillValue" in given else "mean"
    strategy = given.choice("strategy", default, ("mean", "most_frequent", "constant"))
    if "fillValue" in given and strategy != "constant":
        raise TensorError(f"The strategy {strategy} takes no fillValue. Leave one of the two out.")
    if strategy == "mean":
        found = _tally.moments(df, inputs, None)
        return _stored.to_json(list(map(Moments.imputing, found, outputs)))
    if strategy == "constant":
        fills = [given["fillValue"]] * len(inputs)
    else:
        # A tie goes to the category that sorts first.
        counted = _tally.frequencies(df, inputs, in_arrays=False)
        fills = [max(counts, key=counts.__getitem__) for _, counts in counted]
    return _stored.to_json(
        [_constant(df, *each) for each in zip(inputs, outputs, fills, strict=True)]
    )


def _constant(df: DataFrame, name: str, output: str, fill: str) -> Impute:
    field = df.schema[name]
    if isinstance(field.dataType, types.StringType):
        return Impute(name, output, SCALAR, (fill,), False)
    number = fill
    if isinstance(field.dataType, types.BooleanType):
        number = fill.lower().replace("true", "1").replace("false", "0")
    if not _NUMBER.fullmatch(number):
        raise TensorError(
            f'Column "{name}" holds no strings, and the fill is "{fill}". Give a number.'
        )
    dtype = _numeric.spec_of(name, _step_schemas.type_of(field)).dtype
    step = Impute(name, output, StatisticLayout(None, _tally.row_shape(df, name)), (number,), False)
    with in_column(name):
        if dtype is not None and _numeric.is_floating(dtype):
            _numeric.cast(np.array([float(number)]), dtype)
        elif dtype is not None:
            step.whole_fill(dtype)
    return step


def one_hot_encoder(given: Settings, df: DataFrame) -> str:
    return _encoder(given, df, one_hot=True)


def ordinal_encoder(given: Settings, df: DataFrame) -> str:
    return _encoder(given, df, one_hot=False)


def _encoder(given: Settings, df: DataFrame, *, one_hot: bool) -> str:
    df, inputs, outputs = _columns_of(given, df)
    counted, keep = _tally.frequencies(df, inputs, in_arrays=True), given.get("keepUnknown", False)
    encoders = [
        Encode(name, output, kind, tuple(counts), one_hot, keep)
        for name, output, (kind, counts) in zip(inputs, outputs, counted, strict=True)
    ]
    return _encoding(df, encoders)


def hashing_encoder(given: Settings, df: DataFrame) -> str:
    df, inputs, outputs = _columns_of(given, df)
    buckets, keep = given["buckets"], given.get("keepUnknown", False)
    return _encoding(df, [Hash(*each, buckets, keep) for each in zip(inputs, outputs, strict=True)])


def _encoding(df: DataFrame, encoders: Sequence[CategoryEncoder]) -> str:
    steps: list[Step] = [
        EncodeEach(each) if _tally.holds_arrays(df.schema[each.input]) else each
        for each in encoders
    ]
    return _stored.to_json(steps)


def concatenator(given: Settings, df: DataFrame) -> str:
    df = _fields.added(df, given.get("include", ()))
    excluded = _spelled(df, given.get("exclude", ()))
    included = _spelled(df, given.get("include", df.columns))
    _columns.check_names([*excluded, *included], df.columns)
    inputs = tuple(name for name in included if name not in excluded)
    if not inputs:
        raise TensorError("No column is left to concatenate. Include some, or exclude fewer.")
    widths = tuple(math.prod(_tally.row_shape(df, name)) for name in inputs)
    if "dtype" not in given:
        _refuse_rounding(df, inputs)
    output = given.get("outputCol", "features")
    return _stored.to_json([Concatenate(inputs, widths, output, _dtype(given))])


def _refuse_rounding(df: DataFrame, inputs: Sequence[str]) -> None:
    """Refuses a column of integers that the default dtype cannot all tell apart, such as ids."""
    schema, wide = df.schema, (types.IntegerType, types.LongType)
    names = [name for name in inputs if isinstance(schema[name].dataType, wide)]
    if not names:
        return
    columns = [sql.col(reference(name)) for name in names]
    largest = [
        sql.max(sql.when(~each.between(-_EXACT, _EXACT), each)).alias(f"c{i}")
        for i, each in enumerate(columns)
    ]
    for name, value in zip(names, df.select(*largest).collect()[0], strict=True):
        if value is not None:
            raise TensorError(
                f'Column "{name}" has {value}, and float32 rounds integers beyond {_EXACT}. Exclude, '
                "encode or scale it, or set the dtype: float64 is exact for longer, and float32 "
                "accepts the rounding."
            )


def normalizer(given: Settings) -> str:
    name, mean = given["inputCol"], tuple(given["mean"])
    layout = SCALAR if len(mean) == 1 else StatisticLayout(given.get("axis", -1), (len(mean),))
    output = given.get("outputCol", name)
    return _stored.to_json([Scale(name, output, _dtype(given), layout, mean, tuple(given["std"]))])


def image_preparer(given: Settings) -> str:
    name = given["inputCol"]
    output = given.get("outputCol", name)
    if "steps" in given:
        for other in ("resize", "method", "crop", "mean", "std", "upright"):
            if other in given:
                raise TensorError(
                    f"This ImagePreparer has both steps and {other}. Put that into the steps."
                )
        with _json.reading("The steps"):
            program = _image_steps.program_of(json.loads(given["steps"]))
        return _stored.to_json([_image_steps.RunImageSteps(name, output, program)])
    mean = tuple(given.get("mean", (0.0, 0.0, 0.0)))
    method: Any = given.choice("method", "bilinear", ("nearest", "bilinear", "bicubic")).upper()
    resize, crop = tuple(given.get("resize", ())), tuple(given.get("crop", ()))
    std = tuple(given.get("std", [1.0] * len(mean)))
    params = _image_steps.ImageParams(name, output, resize, method, crop, mean, std)
    return _stored.to_json([params.to_step(given.get("upright", True))])


def text_tokenizer(given: Settings) -> str:
    step = Tokenize(
        given["inputCol"],
        given.get("outputCol", "input_ids"),
        given["tokenizer"],
        given.get("specialTokens", True),
        _numbers.length("maxLength", given["maxLength"], 1) if "maxLength" in given else 0,
        given.get("truncateLeft", False),
    )
    return _stored.to_json([step])


def _columns_of(given: Settings, df: DataFrame) -> tuple[DataFrame, list[str], list[str]]:
    """Returns the rows with any struct's fields as columns, and the inputs' and outputs' names."""
    inputs = given["inputCols"]
    outputs = given.get("outputCols", inputs)
    overwrites = any(name in inputs[at + 1 :] for at, name in enumerate(outputs))
    if not outputs or not len(set(outputs)) == len(outputs) == len(inputs) or overwrites:
        raise TensorError(
            f"The input columns are {inputs}, and the output columns {outputs}. Give each input a "
            "name of its own, and not that of another input."
        )
    df = _fields.added(df, inputs)
    inputs, outputs = _spelled(df, inputs), _spelled(df, outputs)
    _columns.check_names(inputs, df.columns)
    return df, inputs, outputs


def _spelled(df: DataFrame, names: Sequence[str]) -> list[str]:
    loose = _session.loose_names(df)
    return [_columns.spelled(name, loose) for name in names]


def _dtype(given: Settings) -> DType:
    return _arrays.dtype_of(given.get("dtype", "float32"))
