"""How likely each row of a dataset is to be drawn."""

from collections import Counter

import numpy as np
import pyarrow as pa

from spark_tensor._tensor import _lists, _number_coercion
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Plain
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._view._view import View, ViewBlock

_MOST_CLASSES = 1_000_000


class RowWeights:
    """Keeps each block's total weight, and each class's size. A row's is computed from its block."""

    def __init__(self, view: View, column: str, balanced: bool) -> None:
        """`view` has that column alone."""
        self._column = column
        self.name = f"{'balanced' if balanced else 'weighted'} {column}"
        self._classes: Counter[object] | None = None
        with in_column(column):
            if view.store.index.fields[0].spec is not None:
                raise TensorError(
                    "It holds tensors. Sample by a column with one value in each row."
                )
            if balanced:
                self._classes = self._counted(view)
            self.sums = np.array(list(view.scan(lambda block: self.of(block).cumsum()[-1])))
            if not 0 < self.sums.sum() < np.inf:
                raise TensorError(f"Its weights add up to {self.sums.sum()}. Give a sum above 0.")

    @property
    def definition(self) -> tuple[str, bool]:
        """The column, and whether its classes are balanced."""
        return self._column, self._classes is not None

    def _counted(self, view: View) -> Counter[object]:
        classes: Counter[object] = Counter()
        for values in view.scan(self._values):
            kind = values.type
            if not (
                pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.bool_())
            ):
                raise TensorError(
                    f"It holds {kind}. Give classes as integers, strings or booleans."
                )
            names, counts = values.value_counts().flatten()
            classes.update(dict(zip(names.to_pylist(), counts.to_pylist(), strict=True)))
            if len(classes) > _MOST_CLASSES:
                raise TensorError(f"It has over {_MOST_CLASSES} classes. Group them first.")
        return classes

    def of(self, block: ViewBlock) -> Array:
        values = self._values(block)
        if self._classes is not None:
            coded = values.dictionary_encode()
            sizes = np.array([self._classes[name] for name in coded.dictionary.to_pylist()])
            return np.asarray(1 / sizes[coded.indices.to_numpy()])
        if pa.types.is_decimal(values.type):
            values = _number_coercion.as_numbers(Plain(values), "float64").array  # type: ignore[union-attr]
        if not _lists.is_number(values.type):
            raise TensorError(f"It holds {values.type}. Give weights as numbers.")
        weights = _lists.numbers(values).astype(np.float64)
        wrong = weights[~(np.isfinite(weights) & (weights >= 0))]
        if len(wrong):
            raise TensorError(f"It has the weight {wrong[0]}. Give finite numbers from 0.")
        return weights

    def _values(self, block: ViewBlock) -> pa.Array:
        values = block.kept_rows().plain(self._column)
        if values.null_count:
            raise TensorError("It has a null, which has no weight. Fill it, or filter the row out.")
        return values
