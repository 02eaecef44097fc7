"""The steps that are a user's own code. Reading one runs none of it."""

from dataclasses import dataclass

from spark_tensor._preprocess._step import Columns, Step
from spark_tensor._tensor._columns import Column
from spark_tensor._tensor._errors import TensorError


@dataclass(frozen=True)
class PythonFunction(Step):
    """A Python function, which `_serving` stores and, if it is trusted, loads.

    Args:
        python: The version of Python that pickled it.
        takes: The Arrow schema of its columns in training, in base64; so is `gives`.
        code: Its pickle in base64, in pieces that any JSON parser takes.
    """

    NAME = "python"
    name: str
    format: str
    python: str
    packages: dict[str, str]
    takes: str
    gives: str
    code: tuple[str, ...]

    def apply(self, columns: Columns) -> dict[str, Column]:
        raise TensorError(
            f"The step {self.name} is Python code, which only a loaded model runs. "
            "Predict with the whole model."
        )


@dataclass(frozen=True)
class JavaFunction(Step):
    """A Java mapper, by the name of its class."""

    NAME = "function"
    class_: str

    def apply(self, columns: Columns) -> dict[str, Column]:
        raise TensorError(
            f"The step {self.class_} is a Java class, which only a JVM runs. Use a session with the "
            "jar, or load_model with that class among its jars."
        )
