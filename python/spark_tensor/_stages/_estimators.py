"""The stages that are fitted to rows."""

import json
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from spark_tensor._spark import _session, _writer
from spark_tensor._stages import _fitting
from spark_tensor._stages._model import PreprocessorModel
from spark_tensor._stages._stage import Settings, Stage
from spark_tensor._tensor._errors import refusals

Names = Sequence[str] | None


class StepEstimator(Stage, Estimator[PreprocessorModel]):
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


class Concatenator(StepEstimator):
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


class _Scaler(StepEstimator):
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


class TensorImputer(StepEstimator):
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


class _Encoder(StepEstimator):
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


class TensorHashingEncoder(StepEstimator):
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
