"""Hugging Face Datasets, on a folder from `save_to_disk`, in Arrow batches that it need not format."""

import functools
import itertools
from pathlib import Path
from typing import Any

import contest
import datasets
import numpy as np
import pyarrow as pa
import streams
from contest import BATCH, CORES, Rows, Run
from torch.utils.data import DataLoader

DTYPE, SHAPE = contest.CELLS[contest.arguments()[0]]
_SEEDS = itertools.count()


def write(folder: Path) -> None:
    batches = []
    for x, label, ends in (batch for file in streams.files() for batch in streams.source(file)):
        starts = np.arange(len(x) + 1) * x[0].size if ends is None else ends
        lists = pa.ListArray.from_arrays(starts.astype(np.int32), x.reshape(-1))
        batches.append(pa.record_batch([lists, label], ["x", "label"]))
    datasets.Dataset(pa.Table.from_batches(batches), fingerprint="race").save_to_disk(folder)


def saved() -> Path:
    return streams.written("datasets", write)


class Batches:
    """Has a DataLoader fetch each batch by one call."""

    def __init__(self, rows: Any) -> None:
        self._rows = rows.with_format("arrow")

    def __getitem__(self, numbers: np.ndarray) -> Rows:
        table = self._rows[numbers.tolist()]
        lists, label = table["x"].combine_chunks(), table["label"].to_numpy()
        x = lists.flatten().to_numpy()
        if SHAPE == (-1,):
            return contest.to_torch(Rows(x, label, lists.offsets.to_numpy()))
        return contest.to_torch(Rows(x.reshape(-1, *SHAPE), label))


def epoch(rows: Any, workers: int, run: Run) -> tuple[int, int]:
    order = np.random.default_rng(next(_SEEDS)).permutation(len(rows))
    numbers = np.split(order, range(BATCH, len(order), BATCH))
    source: Any = Batches(rows)
    return contest.tally(DataLoader(source, None, sampler=numbers, num_workers=workers), run.check)


@functools.cache
def kept() -> Any:
    return datasets.load_from_disk(saved())


def warm(workers: int, run: Run) -> tuple[int, int]:
    return epoch(kept(), workers, run)


def first(workers: int, address: str, cache: str, run: Run) -> tuple[int, int]:
    import s3fs

    # What load_from_disk does with such an address, but into a folder that is then deleted.
    s3fs.S3FileSystem().download(address, f"{cache}/rows", recursive=True)
    return epoch(datasets.load_from_disk(f"{cache}/rows"), workers, run)


if __name__ == "__main__":
    datasets.disable_progress_bars()
    contest.serve(
        {
            **{f"warm{min(n, 1)}": functools.partial(warm, n) for n in (0, CORES)},
            **{
                f"s3{min(n, 1)}": streams.cold(saved, functools.partial(first, n))
                for n in (0, CORES)
            },
        }
    )
