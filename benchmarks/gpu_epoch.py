"""Rows to the GPU: a later shuffled epoch of images, beside a plain copy from pinned memory.

It writes a block of its own, so it needs torch, NumPy and PyArrow, and neither Java nor PySpark.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from spark_tensor import transfer
from spark_tensor._block._blocks import Block
from spark_tensor._block._gather import Blocks
from spark_tensor._load._batch_samplers import Spool, SpoolSampler, WorkerShard
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._pipeline import EpochPipeline
from spark_tensor._load._threads import IdleThreads
from spark_tensor._tensor._columns import Field
from spark_tensor._tensor._spec import TensorSpec

SHAPE = (224, 224, 3)
ROW_BYTES = 224 * 224 * 3
BLOCK_ROWS = (1 << 30) // ROW_BYTES


def write(folder: Path, rows: int, batch_size: int) -> Spool:
    """Row i has the label i, and starts with i's low byte."""
    metadata = {"sparktensor.dtype": "uint8", "sparktensor.shape": json.dumps(SHAPE)}
    schema = pa.schema(
        [pa.field("x", pa.binary(ROW_BYTES), metadata=metadata), ("label", pa.int64())]
    )
    paths = []
    for first in range(0, rows, BLOCK_ROWS):
        labels = np.arange(first, min(first + BLOCK_ROWS, rows))
        pixels = np.random.default_rng(first).integers(0, 256, (len(labels), ROW_BYTES), np.uint8)
        pixels[:, 0] = labels % 256
        x = pa.Array.from_buffers(schema[0].type, len(labels), [None, pa.py_buffer(pixels)])
        paths.append(str(folder / f"{first}.arrow"))
        with pa.ipc.new_file(paths[-1], schema) as writer:
            writer.write_batch(pa.record_batch([x, labels], schema))
    steps = -(-rows // batch_size)
    files = [pa.memory_map(path) for path in paths]
    return Spool(Blocks.of([Block(file) for file in files]), None, rows, steps, steps, 0)


def epoch(spool: Spool, batch_size: int, number: int) -> Iterator[dict[str, Any]]:
    fields = [Field("x", TensorSpec("fixed")), Field("label", None, holds_numbers=True)]
    shard = WorkerShard(LoaderSpec.of(fields, {"batch_size": batch_size, "shuffle_seed": 1}, True))
    sampler = SpoolSampler(shard, spool, number, {"epoch": 0, "step": 0, "data": ""})
    running = EpochPipeline(shard, sampler, number, torch.device("cuda", 0), None, IdleThreads())
    try:
        while (batch := running.next()[1]) is not None:
            yield batch
    finally:
        running.close()


def race(rows: int, batch_size: int, passes: int, synchronize: Callable[[], None]) -> str:
    cuda = transfer._Cuda(torch.device("cuda", 0))
    pinned = cuda.pinned(batch_size * ROW_BYTES)
    with tempfile.TemporaryDirectory() as folder:
        spool = write(Path(folder), rows, batch_size)
        labels = []
        for batch in epoch(spool, batch_size, 0):
            labels += batch["label"].tolist()
            if not torch.equal(batch["x"][:, 0, 0, 0].long(), batch["label"] % 256):
                raise SystemExit("A batch on the GPU has other pixels than its labels'.")
        if sorted(labels) != list(range(rows)):
            raise SystemExit("An epoch lost or repeated rows.")

        def plain(_: int) -> int:
            return sum(cuda.copy([pinned])[0][0].nbytes for _ in range(spool.steps))

        def ours(number: int) -> int:
            return sum(batch["x"].nbytes for batch in epoch(spool, batch_size, number))

        rates: dict[Callable[[int], int], list[float]] = {plain: [], ours: []}
        for number in range(1, passes + 1):
            for path, measured in rates.items():
                start = time.perf_counter()
                size = path(number)
                synchronize()
                measured.append(size / (time.perf_counter() - start) / 1e9)
    copy, loader = map(statistics.median, rates.values())
    return (
        f"pinned copy {copy:.1f} GB/s, shuffled epoch {loader:.1f} GB/s, ratio {loader / copy:.2f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=64_000)
    parser.add_argument("--passes", type=int, default=5)
    given = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This needs a GPU, and torch sees none.")
    print(
        f"{torch.cuda.get_device_name()}: {race(given.rows, 256, given.passes, torch.cuda.synchronize)}"
    )
