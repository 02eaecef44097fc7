"""LitData, on chunks of its own."""

import functools
from pathlib import Path
from typing import Any

import contest
import crops
import numpy as np
import streams
from contest import BATCH, CORES, Run
from litdata import StreamingDataLoader, StreamingDataset
from litdata.streaming import Cache, downloader

# It has no setting for a server without TLS.
downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True


def write(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    chunks, number = Cache(str(folder), chunk_bytes="64MB"), 0
    for x, labels, ends in (batch for file in streams.files() for batch in streams.source(file)):
        for row, label in zip(x if ends is None else np.split(x, ends[1:-1]), labels, strict=True):
            chunks[number] = {"x": row.tobytes(), "label": int(label)}
            number += 1
    chunks.done()
    chunks.merge()


def chunks() -> Path:
    return streams.written("litdata", write)


def loader(workers: int, address: str, cache: str | None = None) -> Any:
    rows = StreamingDataset(address, cache_dir=cache, shuffle=True, drop_last=False)
    return StreamingDataLoader(
        rows, batch_size=BATCH, num_workers=workers, collate_fn=streams.collate
    )


@functools.cache
def kept(workers: int) -> Any:
    return loader(workers, str(chunks()))


def warm(workers: int, run: Run) -> tuple[int, int]:
    return contest.tally(kept(workers), run.check)


def first(workers: int, address: str, cache: str, run: Run) -> tuple[int, int]:
    return contest.tally(loader(workers, address, cache), run.check)


def write_photos(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    chunks = Cache(str(folder), chunk_bytes="32MB")
    for label in range(len(list(folder.parent.glob("files/*")))):
        chunks[label] = {"x": (folder.parent / f"files/{label}.jpg").read_bytes(), "label": label}
    chunks.done()
    chunks.merge()


@functools.cache
def photos(workers: int, check: bool) -> Any:
    folder, steps = str(streams.written("litdata", write_photos)), crops.Augment(check)
    rows = StreamingDataset(folder, shuffle=True, drop_last=False, transform=steps)
    return StreamingDataLoader(rows, batch_size=crops.BATCH, num_workers=workers)


def augment(workers: int, run: Run) -> tuple[int, float]:
    return crops.tally(photos(workers, run.check), run.check)


if __name__ == "__main__":
    contest.serve(
        {
            **{f"augment{n}": functools.partial(augment, n * CORES) for n in (1, 2)},
            **{f"warm{min(n, 1)}": functools.partial(warm, n) for n in (0, CORES)},
            **{
                f"s3{min(n, 1)}": streams.cold(chunks, functools.partial(first, n))
                for n in (0, CORES)
            },
        }
    )
