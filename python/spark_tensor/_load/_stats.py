"""Counts a loader's work, and says where its time went."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

_STAGES = ("scan", "spool", "read", "transform", "collate", "transfer")
# A consumer that waits for less than this share of its time is not held up by the loader.
_NEGLIGIBLE = 0.1


class StatsCounter:
    """Adds up rows, bytes and times from any thread, under the names that Java's StatsCounter uses."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lock = threading.RLock()

    def add(self, name: str, amount: int) -> None:
        with self._lock:
            self._counts[name] += amount

    def worked(self, stage: str, rows: int, size: int, since: int) -> int:
        """Counts work that ends now, and returns the time."""
        now = time.perf_counter_ns()
        with self._lock:
            self._counts[f"{stage} rows"] += rows
            self._counts[f"{stage} bytes"] += size
            self._counts[f"{stage} busy (ns)"] += now - since
        return now

    def totals(self) -> Counter[str]:
        with self._lock:
            return self._counts.copy()

    def take(self) -> Counter[str]:
        """Returns the counts and starts again from zero, for a caller that adds them up elsewhere."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return counts


class Stage(NamedTuple):
    """One stage's work, and how long whatever comes after it waited for it, in seconds."""

    rows: int
    bytes: int
    busy: float
    waited: float


@dataclass(frozen=True)
class Stats:
    """Where a loader's time went, from `stats()`. Print it for a summary.

    Attributes:
        stages: For each stage that has run (scan, spool, read, transform, collate, transfer), a
            named tuple of its `rows`, its `bytes`, the seconds that it was `busy`, and the seconds
            that the next stage `waited` for it.
        waited: The seconds that your loop waited for batches.
        consuming: The seconds that your loop spent between batches.
        dropped_rows: The rows left out by `drop_last` or `drop_uneven`.
        skipped_rows: The rows left out by `on_error="skip"`.
        route: How the rows reached the loader.
        verdict: A sentence that names the bottleneck, and what to do about it.
    """

    stages: dict[str, Stage]
    waited: float
    consuming: float
    dropped_rows: int
    route: str
    verdict: str
    text: str = field(repr=False)
    skipped_rows: int = 0

    def __str__(self) -> str:
        return self.text


def summary(counts: Counter[str], route: str, slow_reads: str) -> Stats:
    """Words the counts as Java's LoaderStats does. `slow_reads` is the advice if reading is slow."""
    every = {
        name: Stage(
            counts[f"{name} rows"],
            counts[f"{name} bytes"],
            counts[f"{name} busy (ns)"] / 1e9,
            counts[f"{name} waited for (ns)"] / 1e9,
        )
        for name in _STAGES
    }
    stages = {name: stage for name, stage in every.items() if stage.busy}
    waited, consuming = counts["consumer waited (ns)"] / 1e9, counts["consumer busy (ns)"] / 1e9
    verdict, dropped = _verdict(every, waited, consuming, slow_reads), counts["dropped rows"]
    skipped = counts["skipped rows"]
    lines = [
        f"route: {route};",
        *(
            f"{name}: {each.rows:,} rows, {each.bytes / 1e6:,.1f} MB, busy {each.busy:.2f} s, "
            f"waited for {each.waited:.2f} s;"
            for name, each in stages.items()
        ),
        *([f"dropped: {dropped:,} rows;"] if dropped else []),
        *([f"skipped: {skipped:,} rows;"] if skipped else []),
        verdict,
    ]
    return Stats(stages, waited, consuming, dropped, route, verdict, "\n".join(lines), skipped)


def _verdict(stages: dict[str, Stage], waited: float, consuming: float, slow_reads: str) -> str:
    if waited + consuming < 1:
        return "The batches took under a second, which is too short to name a bottleneck."
    share, read = waited / (waited + consuming), stages["read"]
    # Blocks are waited for on the threads that collate.
    fetching = read.busy > stages["collate"].busy + stages["transform"].busy
    if share < _NEGLIGIBLE:
        cause = "the consumer itself; the loader keeps up"
    elif 2 * stages["transfer"].waited > waited:
        cause = "the transfer; send a narrower dtype, and cast on the device"
    elif read.waited > stages["collate"].waited or fetching:
        cause = f"reading; {slow_reads}"
    elif stages["transform"].busy > stages["collate"].busy:
        cause = "the transform; give it more threads, or do less in it"
    else:
        cause = "collation; give it more threads, or do less in it"
    return f"The consumer waited {share:.0%} of its time. The bottleneck is {cause}."
