"""Mosaic Streaming, on the shards that its `dataframe_to_mds` has written."""

import functools

import contest
import streams
from contest import BATCH, CORES, Run
from streaming import StreamingDataset
from streaming.base.util import clean_stale_shared_memory
from torch.utils.data import DataLoader

SHARDS = contest.arguments()[1] / "mds"


def loader(workers: int, local: str, remote: str | None = None) -> DataLoader[dict[str, object]]:
    rows = StreamingDataset(remote=remote, local=local, batch_size=BATCH, shuffle=True)
    return DataLoader(
        rows, BATCH, num_workers=workers, collate_fn=streams.collate, persistent_workers=workers > 0
    )


@functools.cache
def kept(workers: int) -> DataLoader[dict[str, object]]:
    return loader(workers, str(SHARDS))


def warm(workers: int, run: Run) -> tuple[int, int]:
    return contest.tally(kept(workers), run.check)


def first(workers: int, address: str, cache: str, run: Run) -> tuple[int, int]:
    return contest.tally(loader(workers, cache, address), run.check)


if __name__ == "__main__":
    clean_stale_shared_memory()
    contest.serve(
        {
            **{f"warm{min(n, 1)}": functools.partial(warm, n) for n in (0, CORES)},
            **{
                f"s3{min(n, 1)}": streams.cold(lambda: SHARDS, functools.partial(first, n))
                for n in (0, CORES)
            },
        }
    )
