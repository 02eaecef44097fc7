"""Writes a DataFrame as a snapshot."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame

from spark_tensor._load._opened import Address, Dataset
from spark_tensor._spark import _paths, _session, _snapshot_shuffle, _snapshot_tasks, _writer
from spark_tensor._storage._snapshot import MANIFEST
from spark_tensor._storage._snapshot_writing import _columns
from spark_tensor._storage._snapshot_writing._job import SnapshotJob
from spark_tensor._storage._snapshot_writing._manifest import Part
from spark_tensor._storage._snapshot_writing._task import SnapshotTask
from spark_tensor._tensor._errors import TensorError, refusals
from spark_tensor._tensor._numbers import at_least
from spark_tensor._tensor._spec import TensorSpec

_PROVIDER = "io.sparktensor.spark.internal.source.snapshot.SnapshotProvider"
_MODES = ("error", "errorifexists", "overwrite", "append", "ignore")
_BLOCK_BYTES, _LARGEST_BLOCK = 32 << 20, 1 << 30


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
        path: The snapshot's folder, which this machine and the executors share: on a mounted volume
            or an object store, or with the jar on any Hadoop file system.
        mode: What to do if there is a snapshot already: "error", "overwrite", "append" or "ignore".
        shuffle_seed: Shuffles all rows first, so that a loader needs few blocks to start. By
            default, rows keep their order.
        block_bytes: About the size of each block file; by default 32 MiB.
        storage_options: As in `open`. With no jar, they are sent to the executors, which write with
            them. With the jar, Spark writes with its own credentials.
    """
    if str(mode).lower() not in _MODES:
        raise TensorError(f"mode is {mode!r}. Use error, overwrite, append or ignore.")
    if df.isStreaming:
        raise TensorError("A stream makes no snapshot. Append each micro-batch in foreachBatch.")
    seed = None if shuffle_seed is None else at_least("shuffle_seed", shuffle_seed, -(2**63))
    size = _BLOCK_BYTES if block_bytes is None else at_least("block_bytes", block_bytes, 1)
    if size > _LARGEST_BLOCK:
        raise TensorError(f"The size of a block is {size}. Give 1 to {_LARGEST_BLOCK} bytes.")
    if not df.columns:
        raise TensorError("A snapshot needs at least one column. Select some.")
    df = _writer.adopted(df)
    write = _with_jar if _session.has_jar(df.sparkSession) else _in_python
    return write(df, path, mode.lower().removesuffix("ifexists"), seed, size, storage_options)


def _in_python(
    df: DataFrame,
    path: "str | os.PathLike[str]",
    mode: str,
    seed: int | None,
    block_bytes: int,
    storage_options: Mapping[str, Any] | None,
) -> Dataset:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text:
        raise TensorError(f"The path is {path!r}. Give that of a folder.")
    job, fields = SnapshotJob(text, storage_options, mode), df.schema.fields
    if seed is not None:
        _snapshot_shuffle.check_types(df.schema)
    cells = _writer.with_cells(_session.verified(df))

    def run_tasks(task: SnapshotTask) -> list[Part]:
        _session.require(df.sparkSession)
        with refusals(), _session.cancellable(df.sparkSession):
            if seed is None:
                return _snapshot_tasks.in_order(cells, task)
            return _snapshot_shuffle.shuffled(cells, task, seed)

    given = _columns.describe([f.jsonValue() for f in fields], [TensorSpec.of(f) for f in fields])
    is_there = job.run(given, block_bytes, seed is not None, run_tasks)
    data = Dataset(Address(job.where, storage_options=storage_options))
    if is_there:
        len(data)  # It stays these rows, whatever is written later.
    return data


def _with_jar(
    df: DataFrame,
    path: "str | os.PathLike[str]",
    mode: str,
    seed: int | None,
    block_bytes: int,
    storage_options: Mapping[str, Any] | None,
) -> Dataset:
    where = _paths.resolved(df.sparkSession, path)
    local = _paths.local(where)
    before = _manifest_version(local)
    with refusals(), _session.cancellable(df.sparkSession):
        _write_in_jvm(df, where, mode, seed, block_bytes)
    data = Dataset(Address(local or where, storage_options=storage_options))
    # Any other is opened at its first use, since only Spark may be able to reach it.
    if (after := _manifest_version(local)) is not None:
        if after == before and mode != "ignore" and _session.is_connect(df.sparkSession):
            raise TensorError(
                f"The rows were written to {local} on the Connect server, and this machine has "
                "another snapshot there. Use a path on storage that both share."
            )
        len(data)
    return data


def _write_in_jvm(df: DataFrame, where: str, mode: str, seed: int | None, block_bytes: int) -> None:
    spark = df.sparkSession
    # Spark 3.5 lets no data source write intervals.
    if spark.version < "4" and _session.in_jvm(spark):
        name = "ErrorIfExists" if mode == "error" else mode.title()
        text = "" if seed is None else str(seed)
        _session.bridge(spark, "snapshot").snapshot(df._jdf, where, name, text, block_bytes)
        return
    writer = df.write.format(_PROVIDER).mode(mode).option("blockBytes", block_bytes)
    if seed is not None:
        writer.option("shuffleSeed", seed)
    writer.save(where)


def _manifest_version(folder: str | None) -> tuple[int, int] | None:
    """Returns what identifies a local manifest's file, which every commit replaces."""
    if folder is not None:
        with contextlib.suppress(OSError):
            status = os.stat(os.path.join(folder, MANIFEST))
            return status.st_ino, status.st_mtime_ns
    return None
