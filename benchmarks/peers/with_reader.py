"""Our loader of snapshots and tables, with no Spark, and a plain download of the same files."""

import functools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import contest
import crops
import spark_tensor as st
import streams
from contest import BATCH, Run
from spark_tensor import images

SNAPSHOT = contest.arguments()[1] / "snapshot"


def epoch(loader: st.Data, run: Run) -> tuple[int, int]:
    return contest.tally(map(contest.from_ours, loader), run.check)


@functools.cache
def kept() -> st.Data:
    return st.open(SNAPSHOT).loader(batch_size=BATCH, shuffle_seed=1)


def warm(run: Run) -> tuple[int, int, float]:
    loader = kept()
    return contest.repeated(lambda: epoch(loader, run))


def first(address: str | Path, cache: str | None, run: Run) -> tuple[int, int]:
    with st.open(address, cache_dir=cache).loader(batch_size=BATCH, shuffle_seed=1) as loader:
        return epoch(loader, run)


def in_place(run: Run) -> tuple[int, int, float]:
    """A first epoch of the Parquet files, from opening them to closing the loader."""
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        return *first(run.path("ours"), cache, run), time.perf_counter() - start


@functools.cache
def delivered() -> tuple[int, int]:
    return first(SNAPSHOT, None, Run(1, True))


def download(address: str, cache: str, run: Run) -> tuple[int, int]:
    store = streams.store(SNAPSHOT.name)

    def fetch(name: str) -> None:
        Path(cache, Path(name).name).write_bytes(store.get(name).bytes())

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(fetch, [each["path"] for each in store.list().collect()]))
    return delivered()


@functools.cache
def photos(check: bool) -> st.Data:
    steps = [images.RandomResizedCrop(224), images.RandomFlip()]
    chosen = {"x": images.without_random(steps) if check else steps}
    table = st.open(SNAPSHOT.with_name("table"))
    return table.loader(batch_size=crops.BATCH, shuffle_seed=1, images=chosen)


if __name__ == "__main__":
    contest.serve(
        {
            "augment": lambda run: crops.tally(photos(run.check), run.check),
            "warm": warm,
            "opened": lambda run: contest.repeated(lambda: first(SNAPSHOT, None, run)),
            "in-place": in_place,
            "s3": streams.cold(lambda: SNAPSHOT, first),
            "download": streams.cold(lambda: SNAPSHOT, download),
        }
    )
