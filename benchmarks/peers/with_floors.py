"""Floors: the passes of a job of ours, each as one bare call of NumPy or the system, on every core.

In a first pass, a core maps its share of the Parquet files, and takes their bytes for rows of the workload's width.
There is no Spark, and no Parquet is parsed. So the rows mean nothing, and a job reports the size
and the checksum of the real ones.
"""

import functools
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import contest
import numpy as np
import pyarrow as pa
import with_pyarrow
from contest import BATCH, CORES, Rows, Run
from spark_tensor._block._scattered import at_addresses
from spark_tensor._order._shuffle import Permutation
from spark_tensor._tensor._cells import all_start_with
from zlib_ng import zlib_ng

import torch

DTYPE, SHAPE = contest.CELLS[contest.arguments()[0]]
WIDTH = np.dtype(DTYPE).itemsize * abs(math.prod(SHAPE))
# The rows that are copied at once.
STEP = max(1, (8 << 20) // WIDTH)
# Those of about one page, which has a checksum of its own.
_PAGE_ROWS = max(1, (256 << 10) // WIDTH)


def mapped(path: Path) -> np.ndarray:
    with pa.memory_map(str(path)) as file:
        return np.ndarray((file.size() // WIDTH, WIDTH), np.uint8, file.read_buffer())


def checksummed(files: list[np.ndarray], step: int = STEP) -> Iterator[np.ndarray]:
    for rows in files:
        for at in range(0, len(rows), step):
            zlib_ng.crc32(rows[at : at + step].data)
            yield rows[at : at + step]


def as_one(files: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Returns an array that spans the files, and the places of their rows in it."""
    starts = np.array([each.ctypes.data for each in files])
    firsts = -((starts.min() - starts) // WIDTH)
    shape = int(firsts.max()) + len(files[starts.argmax()]), WIDTH
    memory = np.ndarray(shape, np.uint8, pa.foreign_buffer(int(starts.min()), math.prod(shape)))
    return memory, np.concatenate(
        [np.arange(first, first + len(each) - 1) for first, each in zip(firsts, files, strict=True)]
    )


def epoch(files: list[np.ndarray]) -> None:
    """Gathers rows and labels in the order that stored states replay."""
    memory, places = as_one(files)
    count = len(places)
    order, labels, out = Permutation(count, 1), np.arange(count), np.empty((STEP, WIDTH), np.uint8)
    for at in range(0, count, STEP):
        rows = order(np.arange(at, min(at + STEP, count)))
        memory.take(places.take(rows), 0, out[: len(rows)], "clip")
        labels.take(rows)


def in_place(files: list[np.ndarray], count: int, _: Path) -> None:
    """Checks the files and their cells' headers, and makes batches in the order of the stored windows.

    A page starts at any byte, so NumPy's `take` cannot copy its rows, and Arrow's is the next best.
    """
    for rows in checksummed(files, _PAGE_ROWS):
        all_start_with(rows, bytes(8 + 4 * len(SHAPE)))
    window = count // math.ceil(CORES * sum(each.nbytes for each in files) / 2**30)
    order, labels = Permutation(window, 1), np.arange(window)
    lowest, bits = min(each.ctypes.data for each in files), len(files).bit_length() - 1
    firsts, span = np.array([each.ctypes.data - lowest for each in files]), min(map(len, files))
    for at in range(0, count // CORES, STEP):
        size = min(STEP, count // CORES - at)
        rows = order(np.arange(size) + at % (window - size + 1))
        starts = firsts.take(rows & (1 << bits) - 1) + np.minimum(rows >> bits, span - 1) * WIDTH
        x = at_addresses(lowest, starts, WIDTH, None).view(DTYPE).reshape(-1, *SHAPE)
        contest.tally(batches_of(Rows(x, labels.take(rows))), False)


def batches_of(group: Rows) -> Iterator[Rows]:
    for at in range(0, len(group.label), BATCH):
        yield Rows(*(torch.from_numpy(each[at : at + BATCH]) for each in group[:2]))


def linked(files: list[np.ndarray], _: int, __: Path) -> None:
    """Checksums the files, and gathers their rows in the order of a spool."""
    sum(map(len, checksummed(files)))
    epoch(files)


def rewritten(files: list[np.ndarray], count: int, blocks: Path) -> None:
    """Checksums the files, gathers their rows in a random order, and checksums and writes those."""
    sum(map(len, checksummed(files)))
    (memory, places), out = as_one(files), np.empty((STEP, WIDTH), np.uint8)
    # As many bytes as the real rows and their labels have.
    places = places[: count // CORES * (WIDTH + 8) // WIDTH]
    np.random.default_rng().shuffle(places)
    with blocks.open("wb") as file:
        for rows in np.split(places, range(STEP, len(places), STEP)):
            part = memory.take(rows, 0, out[: len(rows)], "clip")
            zlib_ng.crc32(part.data)
            file.write(part.data)


def warm(run: Run) -> tuple[int, int, float]:
    """Gathers the real rows in the stored order, into memory that the consumer may keep."""
    table = with_pyarrow.bare(run.path("ours"))
    labels = table["label"].to_numpy()
    values = table["x"].values.to_numpy().reshape(-1, *SHAPE)
    step = max(1, STEP // BATCH) * BATCH

    def group(order: Permutation, start: int) -> Rows:
        rows = order(np.arange(start, min(start + step, len(labels))))
        out = np.frombuffer(pa.allocate_buffer(len(rows) * WIDTH), DTYPE).reshape(-1, *SHAPE)
        return Rows(values.take(rows, 0, out, "clip"), labels.take(rows))

    def batches() -> Iterator[Rows]:
        gather = functools.partial(group, Permutation(len(labels), 1))
        for each in threads.map(gather, range(0, len(labels), step)):
            yield from batches_of(each)

    with ThreadPoolExecutor(CORES) as threads:
        return contest.repeated(lambda: contest.tally(batches(), run.check))


@functools.cache
def real(copies: int) -> tuple[int, int]:
    return with_pyarrow.read(Run(copies, True))


def on_every_core(
    job: Callable[[list[np.ndarray], int, Path], None], run: Run
) -> tuple[float, ...]:
    """A job takes its core's files, the number of real rows in all files, and a path to write."""
    result, paths = real(run.copies), sorted(run.path("ours").glob("*.parquet"))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CORES) as threads:

        def share(core: int) -> None:
            job(
                [mapped(path) for path in paths[core::CORES]],
                result[0] // WIDTH,
                Path(folder, str(core)),
            )

        start = time.perf_counter()
        list(threads.map(share, range(CORES)))
        return *result, time.perf_counter() - start


if __name__ == "__main__":
    jobs = {"in-place": in_place, "linked": linked, "rewritten": rewritten}
    shared = {name: functools.partial(on_every_core, job) for name, job in jobs.items()}
    contest.serve({**shared, "warm": warm})
