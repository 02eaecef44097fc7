"""Our errors, and how they are recovered from the stack traces of the JVM and other processes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_LONGEST = 1200


class TensorError(ValueError):
    """Raised for input that spark-tensor refuses. The message gives the problem and the remedy."""

    __module__ = "spark_tensor"

    def __str__(self) -> str:
        """Cuts the middle out of a message that quotes a long input."""
        text, half = ValueError.__str__(self), _LONGEST // 2
        return text if len(text) <= _LONGEST else f"{text[: half - 3]} … {text[-half:]}"


class UnknownOption(TensorError, TypeError):
    """It is a TypeError too, since that is what Python raises for an unknown keyword."""


class BadRows(Exception):
    """Carries the failures of some rows of a batch, by row. It never reaches a user."""

    def __init__(self, failures: dict[int, Any]) -> None:
        super().__init__(failures)
        self.failures = failures


class RemoteError(Exception):
    """Raised when a process that works for you dies, or fails with an error that cannot be pickled.

    That may be a worker, a transform's process or a model's JVM. It is also the `__cause__` of an
    exception that has come from another process, and then holds the traceback from there.
    """

    __module__ = "spark_tensor"


_REFUSAL = re.compile(
    r"(?:io\.sparktensor\.TensorException|spark_tensor\.(?:TensorError|_tensor\._errors\.Unknown\w+))"
    # Spark Connect puts the class of a driver's exception in brackets.
    r"[:)] (?=([^\n]*))"
)
# What the JVM has only carried across a thread starts with its own class.
_CARRIED = re.compile(r"(\w+\.)+[\w$]*(Exception|Error)\b")

# The remedies of the Java API, as Python spells them.
_SPELLINGS = {
    r'Tensors\.asRagged\(df, (".*?")\)': r"tensor_as_ragged(\1)",
    r"Tensors\.asRagged": "tensor_as_ragged",
    r"Tensors\.asFixed": "tensor_as_fixed",
    r"( or )Tensors\.cast": "",
    r"Tensors\.cast": "tensor_cast",
    r"Tensors\.toTensor(\(df, column, spec\))?": "tensor(column, shape, dtype)",
    r"Tensors\.register": "spark_tensor.register",
    r"Snapshots\.write": "spark_tensor.snapshot",
    r'(?<!\w)ragged\((".*?")\)': r"ragged=[\1]",
    r', and then mask\(".*?"\) tells which rows are real': "",
    r' Read it with values\(".*?", type\)\.': " Cast it to a number.",
    r"LoaderState\.toString\(\)": "state()",
    r"shuffle\(seed\)": "shuffle_seed",
    r"shufflePartitions\(\)": "shuffle_partitions",
    r"dropUneven(\(\))?": "drop_uneven",
    r"fillUneven(\(column\))?": "fill_uneven",
    r"\bdropLast\b": "drop_last",
    r"\bbatchSize\b": "batch_size",
    r"\bmaxBatchBytes\b": "max_batch_bytes",
    r"\belementBudget\b": "element_budget",
    r"\bwindowBytes\b": "window_bytes",
    r"\bfromPlain\b": "from_plain",
    r"\btoPlain\b": "to_plain",
    r"; without Spark, -Xmx": "",
}


def refusal_in(trace: str) -> TensorError | None:
    """Finds our own message in the stack trace of a failed job. Any other failure keeps that trace."""
    found = _REFUSAL.findall(trace)
    if not found:
        return None
    own = next((message for message in found if not _CARRIED.match(message)), None)
    if own is None:
        failure = TensorError(found[0])
        failure.__cause__ = RemoteError(trace)
        return failure
    for java, python in _SPELLINGS.items():
        own = re.sub(java, python, own)
    # Spark 3.5 can put these words on the message's line.
    return TensorError(own.removesuffix(" Driver stacktrace:"))


@contextmanager
def refusals() -> Iterator[None]:
    """Unwraps a TensorError, or Java's TensorException, that Spark has wrapped in its own error."""
    try:
        yield
    except TensorError:
        raise
    except Exception as failure:
        refusal = refusal_in(str(failure))
        if refusal is None:
            raise
        raise refusal from refusal.__cause__


class in_column:
    """Puts a column's name before the message of any TensorError.

    It is entered several times for each column of a batch, and a generator would take longer.
    """

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, failure: BaseException | None, trace: object) -> None:
        if isinstance(failure, TensorError):
            raise TensorError(f'Column "{self._name}": {failure}') from failure.__cause__
