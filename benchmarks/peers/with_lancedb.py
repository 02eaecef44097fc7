"""LanceDB, on a table of its own: its streaming loader, and the permutation under that."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import contest
import lancedb
import numpy as np
import pyarrow as pa
import streams
from contest import BATCH, Rows, Run
from lancedb.permutation import Permutation, permutation_builder
from lancedb.streaming import StreamingDataset
from torch.utils.data import DataLoader

DTYPE, SHAPE = contest.CELLS[contest.arguments()[0]]
RAGGED = SHAPE == (-1,)
_EPOCHS = itertools.count()


def write(folder: Path) -> None:
    def batches() -> Iterator[pa.RecordBatch]:
        for x, label, ends in (each for file in streams.files() for each in streams.source(file)):
            lists = (
                pa.ListArray.from_arrays(ends.astype(np.int32), x)
                if RAGGED
                else pa.FixedSizeListArray.from_arrays(x.reshape(-1), x[0].size)
            )
            yield pa.record_batch([lists, label], ["x", "label"])

    reader = pa.RecordBatchReader.from_batches(next(batches()).schema, batches())
    lancedb.connect(folder).create_table("rows", reader)


@functools.cache
def table() -> Any:
    return lancedb.connect(streams.written("lancedb", write)).open_table("rows")


def rows(batch: pa.RecordBatch) -> Rows:
    x, label = batch["x"].flatten().to_numpy(), batch["label"].to_numpy()
    if not RAGGED:
        return Rows(x.reshape(-1, *SHAPE), label)
    ends = batch["x"].offsets.to_numpy()
    return Rows(x, label, ends - ends[0])


def samples(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """Gives each row as a view of bytes, where the default would make a list of Python's numbers."""
    x, labels, ends = rows(batch)
    data = x.reshape(-1).view(np.uint8)
    cells = np.split(data, ends[1:-1] * x.itemsize) if RAGGED else data.reshape(len(labels), -1)
    return [{"x": cell, "label": label} for cell, label in zip(cells, labels, strict=True)]


def streamed(run: Run) -> tuple[int, int]:
    """It reads on threads of its own, so it needs no workers."""
    data = StreamingDataset(
        table(), shuffle_seed=1, epoch=next(_EPOCHS), read_batch_size=4 * BATCH, transform=samples
    )
    return contest.tally(DataLoader(data, BATCH, collate_fn=streams.collate), run.check)


def permuted(run: Run) -> tuple[int, int]:
    order = permutation_builder(table()).shuffle(seed=next(_EPOCHS)).execute()
    batches = Permutation.from_tables(table(), order).with_format("arrow").iter(BATCH)
    return contest.tally((contest.to_torch(rows(each)) for each in batches), run.check)


if __name__ == "__main__":
    contest.serve({"streamed": streamed, "permuted": permuted})
