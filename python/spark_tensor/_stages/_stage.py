"""What all stages share: their params, and how those are saved."""

import functools
import importlib
import inspect
import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pyspark.ml.param import Param, Params
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
    MLWriter,
)
from pyspark.sql import SparkSession

from spark_tensor._spark import _session
from spark_tensor._tensor import _arrays, _numbers
from spark_tensor._tensor._errors import TensorError


def _list_of(kind: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda given: [
        kind(each) for each in ([given] if isinstance(given, str | int | float) else given)
    ]


def _whole(name: str) -> Callable[[Any], int]:
    """Returns a converter to int32. The step checks the param's own range."""
    return functools.partial(_numbers.length, name, lowest=-(2**31))


def _dtype(given: Any) -> str:
    return _arrays.dtype_of(given).name


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["inputCols", "outputCols", "include", "exclude"], _list_of(str)),
    **dict.fromkeys(["mean", "std"], _list_of(float)),
    **{name: _list_of(_whole(name)) for name in ("resize", "crop")},
    **{name: _whole(name) for name in ("axis", "buckets", "maxLength")},
    "dtype": _dtype,
    **{
        name: functools.partial(_numbers.flag, name)
        for name in ("keepUnknown", "upright", "specialTokens", "truncateLeft")
    },
}


class Settings(dict[str, Any]):
    """The params that a stage has, by name. Indexing by one that it lacks is a refusal."""

    def __init__(self, stage: Params) -> None:
        super().__init__({param.name: value for param, value in stage.extractParamMap().items()})
        self._stage = type(stage).__name__

    def __missing__(self, name: str) -> Any:
        raise TensorError(f"This {self._stage} has no {name}. Set it.")

    def choice(self, name: str, default: str, choices: Sequence[str]) -> str:
        given: str = self.get(name, default)
        if (chosen := given.strip().lower()) not in choices:
            raise TensorError(f'The {name} is "{given}". Use one of [{", ".join(choices)}].')
        return chosen


class Stage(Params, DefaultParamsWritable, DefaultParamsReadable[Any]):
    def __init_subclass__(cls, params: Sequence[str] = ()) -> None:
        """Declares a Param for each argument of the class's constructor, or for each of `params`.

        A user's subclass declares its own.
        """
        if cls.__module__.startswith(f"{__package__}.") and "__init__" in vars(cls):
            for name in params or list(inspect.signature(cls.__init__).parameters)[1:]:
                setattr(cls, name, Param(Params._dummy(), name, name, _CONVERTERS.get(name, str)))

    def __init__(self, given: Mapping[str, Any]) -> None:
        """Sets the params that are not None in `given`, such as a constructor's `locals()`."""
        super().__init__()
        self._set(
            **{n: value for n, value in given.items() if self.hasParam(n) and value is not None}
        )

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> DefaultParamsReader[Any]:
        return _Reader(cls)


def _session_of(io: Any) -> SparkSession:
    """PySpark 3.5 would start a classic session beside one of Spark Connect."""
    return io._sparkSession or SparkSession.active()


class _Writer(DefaultParamsWriter):
    """PySpark's own writer needs the JVM to overwrite, and in 3.5 to write at all."""

    def save(self, path: str) -> None:
        spark, stage = _session_of(self), self.instance
        if not _session.is_connect(spark):
            super().save(path)
            return
        metadata = {
            "class": f"{type(stage).__module__}.{type(stage).__name__}",
            "timestamp": round(time.time() * 1000),
            "sparkVersion": spark.version,
            "uid": stage.uid,
            "paramMap": dict(Settings(stage)),
            "defaultParamMap": {},
        }
        line = spark.createDataFrame([(json.dumps(metadata),)], "value string").coalesce(1)
        line.write.mode("overwrite" if self.shouldOverwrite else "error").text(f"{path}/metadata")


class _Reader(DefaultParamsReader[Any]):
    """PySpark 3.5's own reader needs the JVM."""

    def load(self, path: str) -> Any:
        spark = _session_of(self)
        if not _session.is_connect(spark):
            return super().load(path)
        metadata = json.loads(spark.read.text(f"{path}/metadata").take(1)[0][0])
        module, _, name = metadata["class"].rpartition(".")
        stage = getattr(importlib.import_module(module), name)()
        stage._resetUid(metadata["uid"])
        self.getAndSetParams(stage, metadata)
        return stage
