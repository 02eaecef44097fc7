"""Writes a DataFrame as a snapshot."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame

from spark_tensor._load._opened import Address, Dataset
from spark_tensor._spark import _paths, _session
from spark_tensor._storage._snapshot import MANIFEST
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
    """Writes a DataFrame in the form that loads fastest, and returns it as a dataset.

    The snapshot appears whole or not at all.

    Args:
        df: The rows.
        path: The snapshot's folder, on any Hadoop file system.
        mode: What to do if there is a snapshot already: "error", "overwrite", "append" or "ignore".
        shuffle_seed: Shuffles all rows first, so that a loader needs few blocks to start. By
            default, rows keep their order.
        block_bytes: About the size of each block file; by default 32 MiB.
        storage_options: As in `open`, for reading the result. Spark writes with its own
            credentials.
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
    where = _paths.resolved(df.sparkSession, path)
    local = _paths.local(where)
    before = _manifest_version(local)
    with refusals(), _session.cancellable(df.sparkSession):
        writer.save(where)
    data = Dataset(Address(local or where, storage_options=storage_options))
    # Any other is opened at its first use, since only Spark may be able to reach it.
    if (after := _manifest_version(local)) is not None:
        if after == before and mode.lower() != "ignore" and _session.is_connect(df.sparkSession):
            raise TensorError(
                f"The rows were written to {local} on the Connect server, and this machine has "
                "another snapshot there. Use a path on storage that both share."
            )
        len(data)
    return data


def _manifest_version(folder: str | None) -> tuple[int, int] | None:
    """Returns what identifies a local manifest's file, which every commit replaces."""
    if folder is not None:
        with contextlib.suppress(OSError):
            status = os.stat(os.path.join(folder, MANIFEST))
            return status.st_ino, status.st_mtime_ns
    return None
