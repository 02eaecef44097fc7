"""The yardsticks: a loader written by hand, the plain gather, and bare reads and writes."""

import functools
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import contest
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from contest import BATCH, Rows, Run

WORKLOAD = contest.arguments()[0]


def load_file(check: bool, path: Path) -> tuple[int, int]:
    batches = pq.ParquetFile(path, memory_map=True).iter_batches(contest.BATCH, use_threads=False)
    return contest.tally(
        (contest.to_torch(contest.from_cells(WORKLOAD, each)) for each in batches), check
    )


@functools.cache
def bare(files: Path) -> pa.RecordBatch:
    """Returns the values with no headers, as one list array in one mapped file."""
    path = files.with_name(f"{files.name}.arrow")
    if not path.exists():
        parts = [
            contest.from_cells(WORKLOAD, batch)
            for file in sorted(files.glob("*.parquet"))
            for batch in pq.ParquetFile(file).iter_batches(16 * BATCH)
        ]
        lengths = [
            np.full(len(x), x[0].size) if offsets is None else np.diff(offsets)
            for x, _, offsets in parts
        ]
        lists = pa.LargeListArray.from_arrays(
            np.cumsum(np.concatenate([[0], *lengths])),
            np.concatenate([part.x.reshape(-1) for part in parts]),
        )
        labels = np.concatenate([part.label for part in parts])
        batch = pa.record_batch([lists, labels], ["x", "label"])
        options = pa.ipc.IpcWriteOptions(allow_64bit=True)
        with pa.ipc.new_file(str(path), batch.schema, options=options) as writer:
            writer.write_batch(batch)
    return pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)


def gathered(lists: pa.Array, labels: np.ndarray) -> Iterator[Rows]:
    """One thread, a permutation, and one take for each batch, into one buffer if rows are fixed."""
    _, shape = contest.CELLS[WORKLOAD]
    order = np.random.default_rng().permutation(len(labels))
    batches = (order[at : at + BATCH] for at in range(0, len(order), BATCH))
    if shape == (-1,):
        for rows in batches:
            taken = lists.take(rows)
            yield Rows(taken.values.to_numpy(), labels.take(rows), taken.offsets.to_numpy())
    else:
        values = lists.values.to_numpy().reshape(-1, *shape)
        out = np.empty((BATCH, *shape), values.dtype)
        for rows in batches:
            yield Rows(np.take(values, rows, 0, out[: len(rows)], "clip"), labels.take(rows))


def gather(run: Run) -> tuple[int, int, float]:
    table = bare(run.path("ours"))
    x, labels = table["x"], table["label"].to_numpy()
    return contest.repeated(
        lambda: contest.tally(map(contest.to_torch, gathered(x, labels)), run.check)
    )


def tally(table: pa.Table, check: bool) -> tuple[int, int]:
    if not check:
        return sum(contest.payload(WORKLOAD, each) for each in table["x"].chunks), 0
    return contest.tally((contest.from_cells(WORKLOAD, each) for each in table.to_batches()), True)


def read(run: Run) -> tuple[int, int]:
    files = sorted(run.path("ours").glob("*.parquet"))
    return contest.total(tally(pq.read_table(file), run.check) for file in files)


def convert(run: Run) -> tuple[int, int, float]:
    """Makes an Arrow file of each Parquet file, with no shuffle and no checksum."""

    def one(file: Path) -> tuple[int, int]:
        table = pq.read_table(file, use_threads=False)
        with pa.ipc.new_file(f"{folder}/{file.name}.arrow", table.schema) as writer:
            writer.write_table(table)
        return tally(table, run.check)

    files = run.path("ours").glob("*.parquet")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(contest.CORES) as threads:
        start = time.perf_counter()
        return *contest.total(threads.map(one, files)), time.perf_counter() - start


if __name__ == "__main__":
    with ProcessPoolExecutor(contest.CORES) as pool:

        def load(run: Run) -> tuple[int, int]:
            files = run.path("ours").glob("*.parquet")
            return contest.total(pool.map(functools.partial(load_file, run.check), files))

        contest.serve({"load": load, "gather": gather, "read": read, "convert": convert})
