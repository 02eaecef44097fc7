"""Preprocessors, as stages of a pyspark.ml Pipeline. They are fitted and run in Java: see docs/prepare.md.

Columns that a stage does not write pass through.
"""

import decimal
import functools
import importlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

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
    """Returns a converter to int32. The Java stage checks the param's own range."""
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
    def __init_subclass__(cls, params: Sequence[str] = ()) -> None:
        """Declares a Param for each argument of the class's constructor, or for each of `params`."""
        if cls.__module__ == __name__ and "__init__" in vars(cls):
            for name in params or list(inspect.signature(cls.__init__).parameters)[1:]:
                setattr(cls, name, Param(Params._dummy(), name, name, _CONVERTERS.get(name, str)))

    def __init__(self, given: Mapping[str, Any]) -> None:
        """Sets the params that are not None in `given`, such as a constructor's `locals()`.

        The Java stage has the defaults of the others.
        """
        super().__init__()
        self._set(
            **{n: value for n, value in given.items() if self.hasParam(n) and value is not None}
        )

    def _steps(self, spark: SparkSession, df: DataFrame | None = None) -> str:
        params = {param.name: value for param, value in self.extractParamMap().items()}
        with refusals(), _session.cancellable(spark):
            models = _session.bridge(spark, "A preprocessor", _INSTEAD).models()
            rows = None if df is None else df._jdf
            return str(models.steps(type(self).__name__, json.dumps(params), rows))


class PreprocessorModel(_Stage, Model):
    """A fitted preprocessor, or a chain of them that runs in one pass. `fit` and `chain` return one.

    Args:
        steps: The fitted steps, as the JSON in which they are stored.
    """

    def __init__(self, steps: Sequence[str] = ()) -> None:
        super().__init__({"steps": json.dumps(list(steps))})

    def categories(self, output: str) -> list[Any]:
        """Returns an encoder's categories. A category's position in the list is its number.

        Args:
            output: The column that the encoder writes.
        """
        step = self._encoder(output)
        if step["step"] == "hash":
            raise TensorError(
                f'Column "{output}" is hashed, so its categories are unknown. Ask for its cardinality.'
            )
        return list(map(_CATEGORY[step["kind"].upper()], step["categories"]))

    def cardinality(self, output: str) -> int:
        """Returns how many ids an encoder can give, which is the rows that an embedding needs.

        Args:
            output: The column that the encoder writes. If it is one-hot, the result is its length.
        """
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


class _Estimator(_Stage, Estimator[PreprocessorModel]):
    def _fit(self, dataset: DataFrame) -> PreprocessorModel:
        return PreprocessorModel([self._steps(dataset.sparkSession, dataset)])


class _Transformer(_Stage, Transformer):
    def _transform(self, dataset: DataFrame) -> DataFrame:
        return PreprocessorModel([self._steps(dataset.sparkSession)]).transform(dataset)


Names = Sequence[str] | None


class Concatenator(_Estimator):
    """Flattens numbers, arrays, vectors and tensors into one tensor with one axis.

    Fitting settles the columns and their widths, so an excluded label need not be there later.

    Args:
        include: The columns to join, in order. By default, all that are not excluded.
        exclude: The columns to leave out, such as the label.
        outputCol: The result's name, by default "features".
        dtype: The result's dtype. By default it is float32, and fitting then refuses an integer
            column with values beyond 2^24, which float32 would round.
    """

    def __init__(
        self,
        *,
        include: Names = None,
        exclude: Names = None,
        outputCol: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(locals())


class _Scaler(_Estimator):
    def __init__(
        self,
        inputCols: Names = None,
        *,
        outputCols: Names = None,
        axis: int | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(locals())


class TensorStandardScaler(_Scaler):
    """Scales numbers, vectors and tensors to a mean of 0 and a population deviation of 1.

    Fitting takes one pass, and ignores nulls and NaNs. A constant becomes 0.

    Args:
        inputCols: The columns to read. One may be a struct's field, such as "user.age".
        outputCols: A name for each result. By default, each replaces its input.
        axis: A row's axis of channels, such as -1, for one statistic per channel. That also suits
            ragged rows. By default, each element has its own.
        dtype: The result's floating dtype, by default float32.
    """


class TensorMinMaxScaler(_Scaler):
    """Scales numbers, vectors and tensors so that the fitted rows lie from 0 to 1.

    Fitting takes one pass, and ignores nulls and NaNs. A constant becomes 0.

    Args:
        inputCols: The columns to read. One may be a struct's field, such as "user.age".
        outputCols: A name for each result. By default, each replaces its input.
        axis: A row's axis of channels, such as -1, for one statistic per channel. That also suits
            ragged rows. By default, each element has its own.
        dtype: The result's floating dtype, by default float32.
    """


class TensorImputer(_Estimator):
    """Replaces nulls and NaNs in numbers, strings, vectors and fixed tensors.

    Args:
        inputCols: The columns to read. One may be a struct's field, such as "user.age".
        outputCols: A name for each result. By default, each replaces its input.
        strategy: "mean" (the default) for each element's mean, with which integers become float64;
            "most_frequent" for the commonest string or integer; or "constant".
        fillValue: The constant. Giving it makes "constant" the default strategy.
    """

    def __init__(
        self,
        inputCols: Names = None,
        *,
        outputCols: Names = None,
        strategy: str | None = None,
        fillValue: float | str | None = None,
    ) -> None:
        super().__init__(locals())


class _Encoder(_Estimator):
    def __init__(
        self, inputCols: Names = None, *, outputCols: Names = None, keepUnknown: bool | None = None
    ) -> None:
        super().__init__(locals())


class TensorOneHotEncoder(_Encoder):
    """Turns categories into float32 tensors with a 1 for the category, or for each in an array.

    It numbers up to 1,000,000 strings, integers, decimals or booleans in ascending order.

    Args:
        inputCols: The columns to read. One may be a struct's field, such as "user.age".
        outputCols: A name for each result. By default, each replaces its input.
        keepUnknown: Whether a null or a new value gives all zeros. By default it is an error.
    """


class TensorOrdinalEncoder(_Encoder):
    """Turns categories into int64 ids, and arrays of them into ragged ids.

    It numbers up to 1,000,000 strings, integers, decimals or booleans in ascending order.

    Args:
        inputCols: The columns to read. One may be a struct's field, such as "user.age".
        outputCols: A name for each result. By default, each replaces its input.
        keepUnknown: Whether a null or a new value gets the id after the last category's. By
            default it is an error.
    """


class TensorHashingEncoder(_Estimator):
    """Turns any number of categories into int64 ids, and arrays of them into ragged ids.

    An id is the CRC-32 of the value's text in UTF-8, modulo `buckets`. Fitting reads no rows.

    Args:
        inputCols: The columns to read. One may be a struct's field, such as "user.age".
        buckets: How many ids there are. It must be given.
        outputCols: A name for each result. By default, each replaces its input.
        keepUnknown: Whether a null gets the id `buckets`. By default it is an error.
    """

    def __init__(
        self,
        inputCols: Names = None,
        *,
        buckets: int | None = None,
        outputCols: Names = None,
        keepUnknown: bool | None = None,
    ) -> None:
        super().__init__(locals())


class TensorNormalizer(_Transformer):
    """Computes `(x - mean) / std` with the values that you give. It needs no fitting.

    Args:
        inputCol: The column to read.
        outputCol: The result's name. By default, it replaces the input.
        mean: One value, or one for each channel.
        std: As many values as `mean`.
        axis: A row's axis of channels, by default the last.
        dtype: The result's floating dtype, by default float32.
    """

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
        super().__init__(locals())


class ImagePreparer(_Transformer):
    """Turns image files, or uint8 tensors of `[height, width, channels]`, into a network's input.

    Give either `steps`, or the arguments from `resize` to `upright`. Those resize, crop the centre,
    divide by 255 and normalize, to float32 of `[channels, height, width]`. Either way, all results
    must have one size.

    Args:
        inputCol: The column to read.
        outputCol: The result's name. By default, it replaces the input.
        resize: The shorter side, or the height and width, in pixels.
        method: The interpolation for `resize`, by default "bilinear".
        crop: The side, or the height and width, of the centre to keep.
        mean: What to subtract from each channel after the division. Its length is the number of
            channels. By default, three zeros.
        std: What to divide each channel by. By default, ones.
        upright: Whether a file's EXIF orientation is applied. By default it is.
        steps: A loader's steps from `spark_tensor.images`. Random crops become centre crops, and
            random flips are left out.
    """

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
        crop = (crop, crop) if isinstance(crop, int) else crop
        stored = None if steps is None else json.dumps(ImageProgram.of(steps).stored())
        super().__init__(locals() | {"steps": stored})


class BatchMapper(_Stage, Transformer, params=("function", "batchFormat")):
    """Applies your own Python function to batches, as `map_batches` does.

    `save_model` stores any function, even a lambda. A Pipeline's `save` stores only its name, so
    there it must be defined at the top level of a module.

    Args:
        fn: A function, or a class whose instance is called. It gets a batch, and returns all
            columns that go on. In a saved model it must return one row for each, which depends on
            no other row and on nothing random.
        batch_format: The form of a batch, as for `map_batches`. By default, a dict of NumPy arrays.
    """

    def __init__(
        self,
        fn: Callable[..., Any] | None = None,
        *,
        batch_format: _formats.BatchFormat | None = None,
    ) -> None:
        _formats.check_format(batch_format or "numpy")
        super().__init__({"batchFormat": batch_format})
        self._fn = fn

    def write(self) -> MLWriter:
        if self._fn is not None:
            module, name = self._fn.__module__, getattr(self._fn, "__qualname__", "<object>")
            if module == "__main__" or not name.isidentifier():
                raise TensorError(
                    f"Cannot save {name}: a function is stored by its name. Define it at the top level of a module."
                )
            self._set(function=f"{module}:{name}")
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
    """Joins stages into one `PreprocessorModel`, which runs them in one pass over the data.

    Args:
        *stages: Fitted stages of this module, those that need no fitting, and `PipelineModel`s of
            those. A `BatchMapper` and Spark's own stages are refused.
    """
    steps: list[str] = []
    for stage in stages:
        if isinstance(stage, PipelineModel):
            steps += chain(*stage.stages)._chain()
        elif isinstance(stage, PreprocessorModel):
            steps += stage._chain()
        elif isinstance(stage, _Transformer):
            steps.append(stage._steps(SparkSession.active()))
        elif isinstance(stage, BatchMapper):
            raise TensorError(
                "A chain runs in the JVM alone. Keep a BatchMapper in its PipelineModel."
            )
        else:
            remedy = (
                "Fit it first."
                if isinstance(stage, _Estimator)
                else (
                    "Use those of spark_tensor.ml; or save the model without it, and give it to predict as the preprocessor."
                )
            )
            raise TensorError(f"A server could not run this {type(stage).__name__}. {remedy}")
    return PreprocessorModel(steps)
