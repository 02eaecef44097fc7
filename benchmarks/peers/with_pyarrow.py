"""A loader written by hand over our files, with a process for each core."""

import functools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import contest
import pyarrow.parquet as pq

WORKLOAD, FOLDER, _ = contest.arguments()


def load_file(check: bool, path: Path) -> tuple[int, int]:
    batches = pq.ParquetFile(path, memory_map=True).iter_batches(contest.BATCH, use_threads=False)
    return contest.tally(
        (contest.to_torch(contest.from_cells(WORKLOAD, each)) for each in batches), check
    )


if __name__ == "__main__":
    with ProcessPoolExecutor(contest.CORES) as pool:

        def load(check: bool) -> tuple[int, int]:
            files = (FOLDER / "ours").glob("*.parquet")
            return contest.total(pool.map(functools.partial(load_file, check), files))

        contest.serve({"load": load})
