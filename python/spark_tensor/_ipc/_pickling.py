"""Functions and failures on their way to another process."""

import importlib.util
import pickle
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from spark_tensor._tensor._errors import RemoteError


def dumps(value: Any, out_of_band: Callable[[pickle.PickleBuffer], object] | None = None) -> bytes:
    """Pickles functions by value. PySpark's pickler is the one that its users register with."""
    alone = "pyspark" not in sys.modules and importlib.util.find_spec("cloudpickle")
    pickler = importlib.import_module("cloudpickle" if alone else "pyspark.cloudpickle")
    pickled: bytes = pickler.dumps(value, 5, out_of_band)
    return pickled


@dataclass(frozen=True)
class Failure:
    """An exception on its way to another process."""

    pickled: bytes
    trace: str

    @staticmethod
    def of(error: BaseException, where: str) -> "Failure":
        trace = f"{where} failed:\n{''.join(traceback.format_exception(error))}"
        try:
            pickled = dumps(error) if isinstance(error, Exception) else b""
        except Exception:  # It holds something that cannot travel, and its text must do.
            pickled = b""
        return Failure(pickled, trace)

    def exception(self) -> Exception:
        try:
            error: Exception = pickle.loads(self.pickled)
        except Exception:
            return RemoteError(self.trace)
        error.__cause__ = RemoteError(self.trace)
        return error
