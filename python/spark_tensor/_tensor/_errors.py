"""Refusals, and how failures cross from the JVM and from other processes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class TensorError(ValueError):
    """A refusal by spark-tensor. The message gives the problem, the values and the remedy."""

    __module__ = "spark_tensor"


class RemoteError(Exception):
    """Holds the traceback of a failure in another process."""


_REFUSAL = re.compile(r"(?:io\.sparktensor\.TensorException|spark_tensor\.TensorError): ([^\n]*)")

# The remedies of the Java API, as Python spells them.
_SPELLINGS = {
    r'Tensors\.asRagged\(df, (".*?")\)': r"tensor_as_ragged(\1)",
    r"Tensors\.asFixed": "tensor_as_fixed",
    r"Tensors\.cast": "tensor_cast",
    r"Tensors\.toTensor\(df, column, spec\)": "tensor(column, shape, dtype)",
    r'(?<!\w)ragged\((".*?")\)': r"ragged=[\1]",
    r"dropUneven\(\)": "drop_uneven",
    r"fillUneven(\(column\))?": "fill_uneven",
    r"\bdropLast\b": "drop_last",
    r"\bbatchSize\b": "batch_size",
    r"\bmaxBatchBytes\b": "max_batch_bytes",
    r"\belementBudget\b": "element_budget",
    r"\bfromPlain\b": "from_plain",
    r"\btoPlain\b": "to_plain",
}


def refusal_in(trace: str) -> TensorError | None:
    """Finds our own message in the stack trace of a failed job."""
    found = _REFUSAL.search(trace)
    if found is None:
        return None
    message = found[1]
    for java, python in _SPELLINGS.items():
        message = re.sub(java, python, message)
    return TensorError(message)


@contextmanager
def refusals() -> Iterator[None]:
    """Raises a refusal that Spark has wrapped as the TensorError that it is."""
    try:
        yield
    except TensorError:
        raise
    except Exception as failure:
        refusal = refusal_in(str(failure))
        if refusal is None:
            raise
        raise refusal from failure


@contextmanager
def in_column(name: str) -> Iterator[None]:
    try:
        yield
    except TensorError as refusal:
        raise TensorError(f'Column "{name}": {refusal}') from refusal.__cause__
