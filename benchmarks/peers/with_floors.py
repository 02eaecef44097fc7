"""Floors: the passes of a job of ours, each as one bare call of NumPy or the system, on every core.

A core maps its share of the Parquet files, and takes their bytes for rows of the workload's width.
There is no Spark, no Parquet is parsed, and no batch is made. So the rows mean nothing, and a job
reports the size and the checksum of the real ones.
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
from contest import CORES, Run
from spark_tensor._order._shuffle import Permutation
from zlib_ng import zlib_ng

DTYPE, SHAPE = contest.CELLS[contest.arguments()[0]]
WIDTH = np.dtype(DTYPE).itemsize * abs(math.prod(SHAPE))
# The rows that are copied at once.
STEP = max(1, (8 << 20) // WIDTH)


def mapped(path: Path) -> np.ndarray:
    with pa.memory_map(str(path)) as file:
        return np.ndarray((file.size() // WIDTH, WIDTH), np.uint8, file.read_buffer())


def checksummed(files: list[np.ndarray]) -> Iterator[np.ndarray]:
    for rows in files:
        for at in range(0, len(rows), STEP):
            zlib_ng.crc32(rows[at : at + STEP].data)
            yield rows[at : at + STEP]


def epoch(files: list[np.ndarray]) -> None:
    """Gathers rows and labels in the order that stored states replay. The files are one array."""
    starts = np.array([each.ctypes.data for each in files])
    firsts, count = -((starts.min() - starts) // WIDTH), sum(len(each) - 1 for each in files)
    shape = int(firsts.max()) + len(files[starts.argmax()]), WIDTH
    memory = np.ndarray(shape, np.uint8, pa.foreign_buffer(int(starts.min()), math.prod(shape)))
    places = np.concatenate(
        [np.arange(first, first + len(each) - 1) for first, each in zip(firsts, files, strict=True)]
    )
    order, labels, out = Permutation(count, 1), np.arange(count), np.empty((STEP, WIDTH), np.uint8)
    for at in range(0, count, STEP):
        rows = order(np.arange(at, min(at + STEP, count)))
        memory.take(places.take(rows), 0, out[: len(rows)], "clip")
        labels.take(rows)


def in_place(files: list[np.ndarray], _: Path) -> None:
    """Checksums the files, and gathers their rows."""
    sum(map(len, checksummed(files)))
    epoch(files)


def spooled(files: list[np.ndarray], spool: Path) -> None:
    """Checksums the rows, writes them to a spool, gathers them from that, and deletes it."""
    with spool.open("wb") as file:
        file.writelines(part.data for part in checksummed(files))
    epoch([mapped(spool)])
    spool.unlink()


def rewritten(files: list[np.ndarray], runs: Path) -> None:
    """Shuffles more than memory holds: writes sorted runs, and merges those into blocks."""
    random, out = np.random.default_rng(), np.empty((STEP, WIDTH), np.uint8)

    def write(path: Path, parts: Iterator[tuple[np.ndarray, np.ndarray]]) -> None:
        with path.open("wb") as file:
            for source, rows in parts:
                part = source.take(random.permutation(rows), 0, out[: len(rows)], "clip")
                zlib_ng.crc32(part.data)
                file.write(part.data)

    write(runs, ((part, np.arange(len(part))) for part in checksummed(files)))
    stored = mapped(runs)
    count = len(list(checksummed([stored])))
    turns = (np.arange(at, min(at + STEP, len(stored))) for at in range(0, len(stored), STEP))
    # A block has the next rows of every run.
    write(runs.with_suffix(".out"), ((stored, n % count * STEP + n // count) for n in turns))
    runs.unlink()


@functools.cache
def real(copies: int) -> tuple[int, int]:
    return with_pyarrow.read(Run(copies, True))


def on_every_core(job: Callable[[list[np.ndarray], Path], None], run: Run) -> tuple[float, ...]:
    result, paths = real(run.copies), sorted(run.path("ours").glob("*.parquet"))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CORES) as threads:

        def share(core: int) -> None:
            job([mapped(path) for path in paths[core::CORES]], Path(folder, str(core)))

        start = time.perf_counter()
        list(threads.map(share, range(CORES)))
        return *result, time.perf_counter() - start


if __name__ == "__main__":
    jobs = {"in-place": in_place, "spooled": spooled, "rewritten": rewritten}
    contest.serve({name: functools.partial(on_every_core, job) for name, job in jobs.items()})
