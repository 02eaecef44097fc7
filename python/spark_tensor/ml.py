"""Preprocessors, as stages of a pyspark.ml Pipeline. The JVM fits and runs them: see docs/models.md.

A column's result replaces it, unless an output is named. Arguments are the Java stages' params.
"""

import decimal
import functools
import importlib
import json
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from pyspark.ml import Estimator, Model, PipelineModel, Transformer
from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession

from spark_tensor import images
from spark_tensor._images._program import ImageProgram
from spark_tensor._spark import _map, _session
from spark_tensor._tensor import _arrays, _formats, _numbers
from spark_tensor._tensor._errors import TensorError, refusals

__all__ = [
    "BatchMapper",
    "Concatenator",
    "ImagePreparer",
    "PreprocessorModel",
    "TensorHashingEncoder",
    "TensorImputer",
    "TensorMinMaxScaler",
    "TensorNormalizer",
    "TensorOneHotEncoder",
    "TensorOrdinalEncoder",
    "TensorStandardScaler",
    "chain",
]


def _list_of(kind: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda given: [
        kind(each) for each in ([given] if isinstance(given, str | int | float) else given)
    ]


def _whole(name: str) -> Callable[[Any], int]:
    """The JVM's stage has the narrower range."""
    return functools.partial(_numbers.length, name, lowest=-(2**31))


def _dtype(given: Any) -> str:
    return _arrays.dtype_of(given).name


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["inputCols", "outputCols", "include", "exclude"], _list_of(str)),
    **dict.fromkeys(["mean", "std"], _list_of(float)),
    **{name: _list_of(_whole(name)) for name in ("resize", "crop")},
    **{name: _whole(name) for name in ("axis", "buckets")},
    "dtype": _dtype,
    **{name: functools.partial(_numbers.flag, name) for name in ("keepUnknown", "upright")},
}
_CATEGORY: dict[str, Callable[[str], Any]] = {
    "STRINGS": str,
    "BOOLEANS": json.loads,
    "NUMBERS": lambda text: json.loads(text, parse_float=decimal.Decimal),
}
_INSTEAD = "Here, use Spark's own stages or st.map_batches"


class _Stage(Params, DefaultParamsWritable, DefaultParamsReadable[Any]):
    _names: ClassVar[Sequence[str]] = ()

    def __init_subclass__(cls) -> None:
        for name in cls._names:
            setattr(cls, name, Param(Params._dummy(), name, name, _CONVERTERS.get(name, str)))

    def _given(self, **params: Any) -> None:
        self._set(**{name: value for name, value in params.items() if value is not None})

    def _steps(self, spark: SparkSession, df: DataFrame | None = None) -> str:
        params = {param.name: value for param, value in self.extractParamMap().items()}
        with refusals(), _session.cancellable(spark):
            models = _session.bridge(spark, "A preprocessor", _INSTEAD).models()
            return str(
                models.steps(
                    type(self).__name__, json.dumps(params), None if df is None else df._jdf
                )
            )


class PreprocessorModel(_Stage, Model):
    """A fitted preprocessor, or a chain of them that runs in one pass."""

    _names = ("steps",)

    def __init__(self, steps: Sequence[str] = ()) -> None:
        super().__init__()
        self._given(steps=json.dumps(list(steps)))

    def categories(self, output: str) -> list[Any]:
        """Returns what the numbers in an encoder's output stand for."""
        step = self._encoder(output)
        if step["step"] == "hash":
            raise TensorError(
                f'Column "{output}" is hashed, so its categories are unknown. Ask for its cardinality.'
            )
        return list(map(_CATEGORY[step["kind"].upper()], step["categories"]))

    def cardinality(self, output: str) -> int:
        """Returns the rows that an embedding needs for an encoder's output; one-hot, its length."""
        step = self._encoder(output)
        known: int = step.get("buckets") or len(step["categories"])
        return known + bool(step["keepUnknown"] and not step.get("oneHot"))

    def _encoder(self, output: str) -> dict[str, Any]:
        steps = (s.get("coding", s) for each in self._chain() for s in json.loads(each)["steps"])
        found: dict[str, dict[str, Any]] = {
            step["output"]: step for step in steps if step["step"] in ("encode", "hash")
        }
        if output not in found:
            raise TensorError(f'No encoder writes "{output}". Use one of {list(found)}.')
        return found[output]

    def _chain(self) -> list[str]:
        return list(json.loads(self.getOrDefault("steps")))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        models = _session.bridge(dataset.sparkSession, "A preprocessor", _INSTEAD).models()
        with refusals():
            return DataFrame(models.transform(self._chain(), dataset._jdf), dataset.sparkSession)


class _Fitted(_Stage, Estimator[PreprocessorModel]):
    def _fit(self, dataset: DataFrame) -> PreprocessorModel:
        return PreprocessorModel([self._steps(dataset.sparkSession, dataset)])


class _Given(_Stage, Transformer):
    def _transform(self, dataset: DataFrame) -> DataFrame:
        return PreprocessorModel([self._steps(dataset.sparkSession)]).transform(dataset)


Names = Sequence[str] | None


class Concatenator(_Fitted):
    """Flattens numbers, vectors and tensors into one tensor, by default `features` of float32."""

    _names = ("include", "exclude", "outputCol", "dtype")

    def __init__(
        self,
        *,
        include: Names = None,
        exclude: Names = None,
        outputCol: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self._given(include=include, exclude=exclude, outputCol=outputCol, dtype=dtype)


class _Scaler(_Fitted):
    _names = ("inputCols", "outputCols", "axis", "dtype")

    def __init__(
        self,
        inputCols: Names = None,
        *,
        outputCols: Names = None,
        axis: int | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self._given(inputCols=inputCols, outputCols=outputCols, axis=axis, dtype=dtype)


class TensorStandardScaler(_Scaler):
    """Scales to a mean of 0 and a deviation of 1: each element, or each channel on `axis`."""


class TensorMinMaxScaler(_Scaler):
    """Scales so that the fitted rows lie from 0 to 1: each element, or each channel on `axis`."""


class TensorImputer(_Fitted):
    """Replaces nulls and NaNs by the `strategy`: mean, most_frequent, or constant with `fillValue`."""

    _names = ("inputCols", "outputCols", "strategy", "fillValue")

    def __init__(
        self,
        inputCols: Names = None,
        *,
        outputCols: Names = None,
        strategy: str | None = None,
        fillValue: float | str | None = None,
    ) -> None:
        super().__init__()
        self._given(
            inputCols=inputCols, outputCols=outputCols, strategy=strategy, fillValue=fillValue
        )


class _Encoder(_Fitted):
    _names = ("inputCols", "outputCols", "keepUnknown")

    def __init__(
        self, inputCols: Names = None, *, outputCols: Names = None, keepUnknown: bool | None = None
    ) -> None:
        super().__init__()
        self._given(inputCols=inputCols, outputCols=outputCols, keepUnknown=keepUnknown)


class TensorOneHotEncoder(_Encoder):
    """Turns categories into float32 tensors. With `keepUnknown`, a new one gives all zeros."""


class TensorOrdinalEncoder(_Encoder):
    """Turns categories into their numbers. With `keepUnknown`, a new one gives their count."""


class TensorHashingEncoder(_Encoder):
    """Turns any categories into ids below `buckets`. With `keepUnknown`, a null gives that number."""

    _names = ("buckets",)  # type: ignore[assignment]

    def __init__(
        self,
        inputCols: Names = None,
        *,
        buckets: int | None = None,
        outputCols: Names = None,
        keepUnknown: bool | None = None,
    ) -> None:
        super().__init__(inputCols, outputCols=outputCols, keepUnknown=keepUnknown)
        self._given(buckets=buckets)


class TensorNormalizer(_Given):
    """Computes (x - mean) / std, with one of each or one for each channel on `axis`."""

    _names = ("inputCol", "outputCol", "mean", "std", "axis", "dtype")

    def __init__(
        self,
        inputCol: str | None = None,
        *,
        outputCol: str | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        axis: int | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self._given(
            inputCol=inputCol, outputCol=outputCol, mean=mean, std=std, axis=axis, dtype=dtype
        )


class ImagePreparer(_Given):
    """Turns image files or uint8 tensors into tensors, by a loader's `steps` without the random ones.

    Or by its other arguments it resizes, crops the centre, divides by 255 and normalizes, to float32
    of [channels, height, width]. With `upright` false, the EXIF orientation is not applied.
    """

    _names = (
        "inputCol",
        "outputCol",
        "resize",
        "method",
        "crop",
        "mean",
        "std",
        "upright",
        "steps",
    )

    def __init__(
        self,
        inputCol: str | None = None,
        *,
        outputCol: str | None = None,
        resize: int | Sequence[int] | None = None,
        method: str | None = None,
        crop: int | Sequence[int] | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        upright: bool | None = None,
        steps: Sequence[images.Step] | None = None,
    ) -> None:
        super().__init__()
        size = (crop, crop) if isinstance(crop, int) else crop
        self._given(
            inputCol=inputCol,
            outputCol=outputCol,
            resize=resize,
            method=method,
            crop=size,
            mean=mean,
            std=std,
            upright=upright,
            steps=None if steps is None else json.dumps(ImageProgram.of(steps).stored()),
        )


class BatchMapper(_Stage, Transformer):
    """Applies a Python function, or an instance of a class, as `map_batches` does.

    It gets a dict of NumPy arrays, or the `batch_format`, and returns all columns that go on.
    `save_model` stores any function. A Pipeline's `save` stores only the name of one that a module
    defines at its top level.
    """

    _names = ("function", "batchFormat")

    def __init__(
        self,
        fn: Callable[..., Any] | None = None,
        *,
        batch_format: _formats.BatchFormat | None = None,
    ) -> None:
        super().__init__()
        _formats.check_format(batch_format or "numpy")
        self._given(batchFormat=batch_format)
        self._fn = fn

    def write(self) -> MLWriter:
        if self._fn is not None:
            module, name = self._fn.__module__, getattr(self._fn, "__qualname__", "<object>")
            if module == "__main__" or not name.isidentifier():
                raise TensorError(
                    f"Cannot save {name}: a function is stored by its name. Define it at the top level of a module."
                )
            self._given(function=f"{module}:{name}")
        return super().write()

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return _map.map_batches(dataset, self._function(), batch_format=self._format())

    def _format(self) -> Any:
        return self.getOrDefault("batchFormat") if self.isDefined("batchFormat") else "numpy"

    def _function(self) -> Any:
        if self._fn is None:
            if not self.isDefined("function"):
                raise TensorError("This BatchMapper has no function. Give it one.")
            module, _, name = self.getOrDefault("function").partition(":")
            self._fn = getattr(importlib.import_module(module), name)
        return self._fn


def chain(*stages: Transformer) -> PreprocessorModel:
    """Joins fitted stages and PipelineModels, and refuses one that the JVM does not run."""
    steps: list[str] = []
    for stage in stages:
        if isinstance(stage, PipelineModel):
            steps += chain(*stage.stages)._chain()
        elif isinstance(stage, PreprocessorModel):
            steps += stage._chain()
        elif isinstance(stage, _Given):
            steps.append(stage._steps(SparkSession.active()))
        elif isinstance(stage, BatchMapper):
            raise TensorError(
                "A chain runs in the JVM alone. Keep a BatchMapper in its PipelineModel."
            )
        else:
            remedy = (
                "Fit it first."
                if isinstance(stage, _Fitted)
                else (
                    "Use those of spark_tensor.ml; or save the model without it, and give it to predict as the preprocessor."
                )
            )
            raise TensorError(f"A server could not run this {type(stage).__name__}. {remedy}")
    return PreprocessorModel(steps)
