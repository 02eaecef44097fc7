"""The stage that runs a function of the user's."""

import importlib
from collections.abc import Callable
from typing import Any

from pyspark.ml import Transformer
from pyspark.ml.util import MLWriter
from pyspark.sql import DataFrame

from spark_tensor._spark import _map
from spark_tensor._stages._stage import Stage
from spark_tensor._tensor import _formats
from spark_tensor._tensor._errors import TensorError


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
