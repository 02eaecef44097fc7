"""A fitted preprocessor: what it has found, and how it is applied."""

import decimal
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pyspark.ml import Model
from pyspark.sql import DataFrame

from spark_tensor._preprocess import _encode, _stored
from spark_tensor._preprocess._step import Declared, Step
from spark_tensor._preprocess._tokenize import Tokenize
from spark_tensor._spark import _session, _writer
from spark_tensor._stages import _inverse, _transform
from spark_tensor._stages._stage import Stage
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._errors import TensorError, refusals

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
