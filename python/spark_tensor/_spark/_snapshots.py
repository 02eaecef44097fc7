"""Writes a DataFrame as a snapshot."""

import os
from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame

from spark_tensor._load import _opened
from spark_tensor._load._opened import Address, Dataset
from spark_tensor._spark import _session
from spark_tensor._tensor._errors import TensorError, refusals
from spark_tensor._tensor._numbers import at_least

_PROVIDER = "io.sparktensor.spark.internal.source.snapshot.SnapshotProvider"
_MODES = ("error", "errorifexists", "overwrite", "append", "ignore")


def snapshot(
    df: DataFrame,
    path: "str | os.PathLike[str]",
    *,
    mode: str = "error",
    shuffle_seed: int | None = None,
    block_bytes: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Writes the rows as blocks, in one job, and returns `st.open(path)`. It appears whole or not at all.

    With a `shuffle_seed`, all rows are shuffled first, which sorted data needs for its batches to mix.
    Spark writes with its own credentials; `storage_options` are for the result.
    """
    _session.require(df.sparkSession)
    if str(mode).lower() not in _MODES:
        raise TensorError(f"mode is {mode!r}. Use error, overwrite, append or ignore.")
    if df.isStreaming:
        raise TensorError("A stream makes no snapshot. Append each micro-batch in foreachBatch.")
    writer = df.write.format(_PROVIDER).mode(mode)
    if shuffle_seed is not None:
        writer.option("shuffleSeed", at_least("shuffle_seed", shuffle_seed, -(2**63)))
    if block_bytes is not None:
        writer.option("blockBytes", at_least("block_bytes", block_bytes, 1))
    where = os.path.expanduser(path)
    with refusals(), _session.cancellable(df.sparkSession):
        writer.save(where)
    data = Dataset(Address(_opened.absolute(where), storage_options=storage_options))
    # Any other is opened at its first use, since only Spark may be able to reach it.
    if os.path.exists(os.path.join(where, "snapshot.json")):
        len(data)
    return data
