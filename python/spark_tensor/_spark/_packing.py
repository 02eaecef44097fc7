"""Packs documents into rows of one length. The JVM does the work."""

from pyspark.sql import DataFrame

from spark_tensor._spark import _session
from spark_tensor._tensor import _numbers
from spark_tensor._tensor._errors import TensorError, refusals


def pack(df: DataFrame, column: str, length: int, *, separator: int | None = None) -> DataFrame:
    """Packs documents into rows of one length, and adds `position_ids` and `segment_lengths`.

    A document that is longer than a row is split over several rows, so no token is lost.

    Args:
        df: The documents, one in each row.
        column: The column of token ids.
        length: The number of tokens in each row of the result.
        separator: With a token id, the documents lie end to end, with that token after each. By
            default, each document stays whole, and a row ends in zeros.
    """
    bridge = _session.bridge(df.sparkSession, "pack")
    if not isinstance(column, str):
        raise TensorError(f"column is {column!r}. Give the name of one column.")
    token = "" if separator is None else str(_numbers.at_least("separator", separator, -(2**63)))
    with refusals():
        packed = bridge.pack(df._jdf, column, _numbers.length("length", length, 1), token)
    return DataFrame(packed, df.sparkSession)
