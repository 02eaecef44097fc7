"""Preprocessors, as stages of a pyspark.ml Pipeline: see docs/prepare.md.

Columns that a stage does not write pass through.
"""

import decimal
import importlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pyspark.ml import Estimator, Model, PipelineModel, Transformer
from pyspark.ml.util import MLWriter
from pyspark.sql import DataFrame

from spark_tensor import images
from spark_tensor._images._program import ImageProgram
from spark_tensor._preprocess import _encode, _stored
from spark_tensor._preprocess._step import Declared, Step
from spark_tensor._preprocess._tokenize import Tokenize
from spark_tensor._spark import _map, _session, _writer
from spark_tensor._stages import _fitting, _inverse, _pretrained, _transform
from spark_tensor._stages._stage import Settings, Stage
from spark_tensor._tensor import _arrays, _formats
from spark_tensor._tensor._errors import TensorError, refusals

__all__ = [
    "BatchMapper",
    "Concatenator",
    "ImagePreparer",
    "PreprocessorModel",
    "ScalerStatistics",
    "TensorHashingEncoder",
    "TensorImputer",
    "TensorMinMaxScaler",
    "TensorNormalizer",
    "TensorOneHotEncoder",
    "TensorOrdinalEncoder",
    "TensorStandardScaler",
    "TextTokenizer",
    "chain",
]


_SHOWN_VALUES = 4
_CATEGORY: dict[str, Callable[[str], Any]] = {
    "STRINGS": str,
    "BOOLEANS": json.loads,
    "NUMBERS": lambda text: json.loads(text, parse_float=decimal.Decimal),
}


class ScalerStatistics(NamedTuple):
    """What a scaler found in a column.

    Each is a float64 array with the shape of a row or, if the scaler had an `axis`, with one value
    for each channel.
    """

    mean: _arrays.Array
    """The mean."""
    std: _arrays.Array
    """The population's standard deviation."""
    min: _arrays.Array
    """The least value."""
    max: _arrays.Array
    """The greatest value."""


class PreprocessorModel(Stage, Model):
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
        if not isinstance(step, _encode.Encode):
            raise TensorError(
                f'Column "{output}" is hashed, so its categories are unknown. Ask for its cardinality.'
            )
        return list(map(_CATEGORY[step.kind], step.categories))

    def cardinality(self, output: str) -> int:
        """Returns how many ids an encoder can give, which is the rows that an embedding needs.

        Args:
            output: The column that the encoder writes. If it is one-hot, the result is its length.
        """
        return self._encoder(output).cardinality

    def statistics(self, output: str) -> ScalerStatistics:
        """Returns the mean, the deviation and the range that a scaler found.

        Args:
            output: The column that the scaler writes.
        """
        found = self._statistics()
        if output not in found:
            raise TensorError(
                f'No scaler has statistics for "{output}". Use one of {list(found)}, or fit it '
                "again if an earlier release did."
            )
        return found[output]

    def inverse_transform(self, data: Any, targets: str | Mapping[str, str]) -> Any:
        """Maps predictions back: to the raw unit of a scaled column, or to a label's class name.

        It undoes each scaler and normalizer that led to the column, also through a `Concatenator`.
        A label's predictions are integer ids, or a score for each class.

        Args:
            data: A DataFrame; or an array, a torch tensor or a `Ragged`, whose first axis is the rows.
            targets: The column that the predictions stand for, as this model writes it. For a
                DataFrame, a dict has that for each column of predictions.

        Returns:
            For an array, float64 or the names. In a DataFrame, float64 replaces the predictions, or
            the names are added as `predicted_COLUMN`.
        """
        if not hasattr(data, "sparkSession"):
            return _inverse.of_array(data, self._steps(), targets)
        steps = _inverse.steps_for(data, self._steps(), targets)
        return PreprocessorModel([_stored.to_json(steps)]).transform(data)

    def __repr__(self) -> str:
        written = [f"{s.NAME} {s.output}" for s in self._steps() if isinstance(s, Declared)]
        lines = [f"{self.uid}: {', '.join(written) or 'no steps'}"]
        for name, found in self._statistics().items():
            parts = (f"{key} {_brief(values)}" for key, values in found._asdict().items())
            lines.append(f"  {name}: {', '.join(parts)}")
        return "\n".join(lines)

    def _encoder(self, output: str) -> _encode.CategoryEncoder:
        found = {each.output: each for each in map(_encode.encoder_in, self._steps()) if each}
        if output not in found:
            raise TensorError(f'No encoder writes "{output}". Use one of {list(found)}.')
        return found[output]

    def _statistics(self) -> dict[str, ScalerStatistics]:
        return {
            name: ScalerStatistics(
                *(np.reshape(each, own.shape) for each in (own.mean, own.std, own.min, own.max))
            )
            for text in self._chain()
            for name, own in _stored.statistics(text).items()
        }

    def _chain(self) -> list[str]:
        return list(json.loads(self.getOrDefault("steps")))

    def _steps(self) -> list[Step]:
        return [step for text in self._chain() for step in _stored.parse(text)]

    def _tokenizes(self) -> bool:
        return any(f'"step":"{Tokenize.NAME}"' in text for text in self._chain())

    def _transform(self, dataset: DataFrame) -> DataFrame:
        dataset = _writer.adopted(dataset)
        spark = dataset.sparkSession
        with refusals():
            # The JVM's binding of the tokenizers is a jar that few sessions have.
            if not _session.in_jvm(spark) or self._tokenizes():
                return _transform.transform(dataset, self._steps())
            models = _session.bridge(spark, "A preprocessor").models()
            return DataFrame(models.transform(self._chain(), dataset._jdf), spark)


def _brief(values: _arrays.Array) -> str:
    """Returns the first few values, on one line."""
    shown = [f"{value:.6g}" for value in values.flat[:_SHOWN_VALUES]]
    return f"[{' '.join(shown)}{' …' * (values.size > len(shown))}]" if values.ndim else shown[0]


class _Estimator(Stage, Estimator[PreprocessorModel]):
    _fit_steps: ClassVar[Callable[[Settings, DataFrame], str]]
    """Gives the stored steps where the Java stage of the same name cannot be reached."""

    def _fit(self, dataset: DataFrame) -> PreprocessorModel:
        dataset = _writer.adopted(dataset)
        spark, given = dataset.sparkSession, Settings(self)
        with refusals(), _session.cancellable(spark):
            if not _session.in_jvm(spark):
                return PreprocessorModel([type(self)._fit_steps(given, dataset)])
            models = _session.bridge(spark, "A preprocessor").models()
            text = models.steps(type(self).__name__, json.dumps(given), dataset._jdf)
            return PreprocessorModel([str(text)])


class _Transformer(Stage, Transformer):
    _build_steps: ClassVar[Callable[[Settings], str]]

    def _text(self) -> str:
        return type(self)._build_steps(Settings(self))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return PreprocessorModel([self._text()]).transform(dataset)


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

    _fit_steps = _fitting.concatenator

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

    _fit_steps = _fitting.standard_scaler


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

    _fit_steps = _fitting.min_max_scaler


class TensorImputer(_Estimator):
    """Replaces nulls and NaNs in numbers, strings, vectors and fixed tensors.

    Args:
        inputCols: The columns to read. One may be a struct's field, such as "user.age".
        outputCols: A name for each result. By default, each replaces its input.
        strategy: "mean" (the default) for each element's mean, with which integers become float64;
            "most_frequent" for the commonest string or integer; or "constant".
        fillValue: The constant. Giving it makes "constant" the default strategy.
    """

    _fit_steps = _fitting.imputer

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

    _fit_steps = _fitting.one_hot_encoder


class TensorOrdinalEncoder(_Encoder):
    """Turns categories into int64 ids, and arrays of them into ragged ids.

    It numbers up to 1,000,000 strings, integers, decimals or booleans in ascending order.

    Args:
        inputCols: The columns to read. One may be a struct's field, such as "user.age".
        outputCols: A name for each result. By default, each replaces its input.
        keepUnknown: Whether a null or a new value gets the id after the last category's. By
            default it is an error.
    """

    _fit_steps = _fitting.ordinal_encoder


class TensorHashingEncoder(_Estimator):
    """Turns any number of categories into int64 ids, and arrays of them into ragged ids.

    An id is the CRC-32 of the value's text in UTF-8, modulo `buckets`. Fitting reads no rows.

    Args:
        inputCols: The columns to read. One may be a struct's field, such as "user.age".
        buckets: How many ids there are. It must be given.
        outputCols: A name for each result. By default, each replaces its input.
        keepUnknown: Whether a null gets the id `buckets`. By default it is an error.
    """

    _fit_steps = _fitting.hashing_encoder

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

    _build_steps = _fitting.normalizer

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
            random flips and functions are left out. A function that is not random is refused.
    """

    _build_steps = _fitting.image_preparer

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
        steps: Sequence[images.Step | Callable[[Any], Any]] | None = None,
    ) -> None:
        crop = (crop, crop) if isinstance(crop, int) else crop
        stored = None if steps is None else json.dumps(ImageProgram.of(steps).stored())
        super().__init__(locals() | {"steps": stored})


class TextTokenizer(
    _Transformer,
    params=("inputCol", "tokenizer", "outputCol", "maxLength", "specialTokens", "truncateLeft"),
):
    """Turns strings into ragged int32 token ids, as `tokenize` does. It needs no fitting.

    The stage fetches its tokenizer when it is made. A saved pipeline or model holds all of it.

    Args:
        inputCol: The column to read.
        tokenizer: A name on the Hugging Face Hub, a folder, or a tokenizer of `transformers`.
        outputCol: The result's name, by default "input_ids".
        maxLength: Truncates a row to this many ids, special tokens included. By default nothing is
            truncated.
        specialTokens: Whether the tokenizer adds its own tokens around a text. By default it does.
    """

    _build_steps = _fitting.text_tokenizer

    def __init__(
        self,
        inputCol: str | None = None,
        tokenizer: Any = None,
        *,
        outputCol: str | None = None,
        maxLength: int | None = None,
        specialTokens: bool | None = None,
    ) -> None:
        given = dict(locals())
        if tokenizer is not None:
            found = _pretrained.fetch(tokenizer)
            given |= {"tokenizer": found.definition, "truncateLeft": found.truncate_left}
        super().__init__(given)


class BatchMapper(Stage, Transformer, params=("function", "batchFormat")):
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
            steps.append(stage._text())
        elif isinstance(stage, BatchMapper):
            raise TensorError("A chain holds no code. Keep a BatchMapper in its PipelineModel.")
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
