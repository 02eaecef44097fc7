"""What the Python systems share: the arguments, the checksum and the loop over jobs."""

import json
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

BATCH = 256
CORES = len(os.sched_getaffinity(0))

# Each row's dtype and shape; -1 where it varies.
CELLS = {
    "images": (np.uint8, (224, 224, 3)),
    "cifar": (np.float32, (3, 32, 32)),
    "tokens": (np.int32, (2048,)),
    "embeddings": (np.float32, (128,)),
    "bags": (np.int64, (-1,)),
    "sounds": (np.float32, (80, 400)),
    "features": (np.float32, (50,)),
}


class Rows(NamedTuple):
    """A batch, of NumPy arrays or torch tensors. Ragged rows are flat, with offsets."""

    x: Any
    label: Any
    offsets: Any = None


def tally(batches: Iterable[Rows], check: bool) -> tuple[int, int]:
    """Returns the bytes of x and, with `check`, the sum over rows of (CRC-32 + 1) * (label + 1)."""
    size = checksum = 0
    for batch in batches:
        size += batch.x.nbytes
        if check:
            x = np.asarray(batch.x)
            rows = x if batch.offsets is None else np.split(x, np.asarray(batch.offsets)[1:-1])
            checksum += sum(
                (zlib.crc32(row.tobytes()) + 1) * (label + 1)
                for row, label in zip(rows, batch.label.tolist(), strict=True)
            )
    return size, checksum


def total(parts: Iterable[tuple[int, int]]) -> tuple[int, int]:
    sizes, checksums = zip(*parts, strict=True)
    return sum(sizes), sum(checksums)


def repeated(epoch: Callable[[], tuple[int, int]]) -> tuple[int, int, float]:
    """Gives the mean of a second's epochs, for those that are too short to time alone."""
    start = time.perf_counter()
    epochs = [epoch()]
    while time.perf_counter() < start + 1:
        epochs.append(epoch())
    return *epochs[0], (time.perf_counter() - start) / len(epochs)


def payload(workload: str, cells: Any) -> int:
    """Returns the bytes of an Arrow array of cells, without their headers."""
    return int(cells.total_values_length) - (4 + 4 * len(CELLS[workload][1])) * len(cells)


def from_cells(workload: str, batch: Any) -> Rows:
    """Strips the headers off an Arrow batch of cells, as a user would who trusts them."""
    dtype, shape = CELLS[workload]
    cells = batch.column("x")
    _, offset_buffer, data_buffer = cells.buffers()
    ends = np.frombuffer(offset_buffer, np.int32, len(cells) + 1, 4 * cells.offset)
    data = np.frombuffer(data_buffer, np.uint8)[ends[0] : ends[-1]]
    label = batch.column("label").to_numpy()
    if shape != (-1,):
        x = data.reshape(len(cells), -1)[:, 4 + 4 * len(shape) :].copy()
        return Rows(x.view(dtype).reshape(-1, *shape), label)
    words = (ends - ends[0]) // 8
    is_value = np.ones(words[-1], bool)
    is_value[words[:-1]] = False
    return Rows(data.view(dtype)[is_value], label, words - np.arange(len(words)))


def from_ours(batch: dict[str, Any]) -> Rows:
    x, label = batch["x"], batch["label"]
    return Rows(x.values, label, x.offsets) if hasattr(x, "offsets") else Rows(x, label)


def to_torch(rows: Rows) -> Rows:
    import torch

    return Rows(*(None if each is None else torch.from_numpy(each) for each in rows))


def arguments() -> tuple[str, Path, float]:
    return sys.argv[1], Path(sys.argv[2]), float(sys.argv[3])


class Run(NamedTuple):
    """One pass of a job."""

    copies: int
    check: bool

    def path(self, name: str) -> Path:
        return Path(sys.argv[2], name if self.copies == 1 else f"{name}-{self.copies}")


def serve(jobs: Mapping[str, Callable[[Run], tuple[float, ...]]]) -> None:
    """A job gives its bytes and its checksum, and then its seconds if those are not the whole call's."""
    for line in sys.stdin:
        job, copies, mode = line.split()
        start = time.perf_counter()
        size, checksum, *own = jobs[job](Run(int(copies), mode == "check"))
        seconds = own[0] if own else time.perf_counter() - start
        print("\nRESULT", json.dumps([seconds, size, checksum]), flush=True)
