"""Runs spark-tensor and its peers in turn on the same rows, and prints a table."""

import argparse
import contextlib
import itertools
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import streams
from races import RACES, Entry, Target
from systems import System

# The system that makes a workload's rows, where that is not Java.
WRITERS = {"jpeg": "ray", "crops": "torch"} | dict.fromkeys(
    ["mlp", "resnet", "table", "photos"], "pyspark"
)
# The system and the job that copy a table's rows for a system, or for one job of it.
COPIERS = {
    "ray": ("ray", "write"),
    "java foreign": ("ray", "write"),
    "java delta": ("java", "write-delta"),
    "reader": ("pyspark", "snapshot"),
    "reader in-place": None,
    "mosaic": ("pyspark", "mds"),
    "daft": ("daft", "write"),
}
# Each system resizes a photo with a filter of its own, and SPDL has another decoder too.
TOLERANCES = {"photos": 0.02, "crops": 0.001, "spdl": 0.01}


def prepare(workload: str, folder: Path, entries: list[Entry], scale: float) -> None:
    """Writes what the entries read, unless an earlier run has."""
    jobs = [(WRITERS.get(workload, "java"), "write")]
    if workload not in WRITERS:
        copiers = (COPIERS.get(f"{e.system} {e.job}", COPIERS.get(e.system)) for e in entries)
        jobs += filter(None, copiers)
    for name, job in jobs:
        complete = folder / f"{name}-{job}.complete"
        if not complete.exists():
            if (name, job) == jobs[0]:
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
            with System(name, workload, folder, scale) as own:
                own.run(f"{job} 1", check=job == "mds")
            complete.touch()


def link_copies(folder: Path, copies: int) -> None:
    for source in (folder / "ours", folder / "ray", folder / "daft"):
        linked = source.with_name(f"{source.name}-{copies}")
        if copies > 1 and source.exists() and not linked.exists():
            linked.mkdir()
            for copy, file in itertools.product(range(copies), source.glob("*.parquet")):
                (linked / f"{copy}-{file.name}").hardlink_to(file)


def race(workload: str, targets: list[Target], options: argparse.Namespace) -> Iterator[str]:
    entries = list(
        dict.fromkeys(entry for target in targets for entry in (*target.peers, target.ours))
    )
    entries = [entry for entry in entries if entry.system in options.systems]
    folder = options.data / f"{workload}-{options.scale:g}"
    with contextlib.ExitStack() as stack:
        running: dict[str, System] = {}

        def system(name: str) -> System:
            if name not in running:
                running[name] = stack.enter_context(System(name, workload, folder, options.scale))
            return running[name]

        prepare(workload, folder, entries, options.scale)
        if any(entry.job.startswith("s3") for entry in entries):
            stack.enter_context(streams.server())
        checks, peaks = {}, {}
        for entry in entries:
            link_copies(folder, entry.copies)
            checks[entry], peaks[entry] = system(entry.system).warm_up(
                entry.command, options.warm_up
            )
        targets = [each for each in targets if each.ours in checks and checks.keys() & each.peers]
        for ours, peer in ((t.ours, peer) for t in targets for peer in checks.keys() & t.peers):
            tolerance = TOLERANCES.get(peer.system, TOLERANCES.get(workload, 1e-4))
            if not checks[ours].matches(checks[peer], ours.copies // peer.copies, tolerance):
                sys.exit(f"{workload}: {ours} delivered {checks[ours]}, and {peer} {checks[peer]}.")
        speeds: dict[Entry, list[float]] = {entry: [] for entry in entries}
        for _ in range(options.passes):
            for entry in entries:
                result = system(entry.system).run(entry.command)
                if result.size != checks[entry].size:
                    sys.exit(f"{workload}: {entry} delivered {result}, and first {checks[entry]}.")
                speeds[entry].append(result.size / 1e6 / result.seconds)
    medians = {entry: statistics.median(each) for entry, each in speeds.items()}
    for entry, each in speeds.items():
        ratios = [
            f"{medians[entry] / medians[best]:.2f} x {best.label.split(': ')[1]}"
            + (f" (target {target.least:.3g})" if target.least else "")
            for target in targets
            if target.ours == entry
            for best in [max(medians.keys() & target.peers, key=lambda peer: medians[peer])]
        ]
        yield (
            f"| {workload} | {entry.label} | {medians[entry]:,.1f} | {min(each):,.1f} to {max(each):,.1f} "
            f"| {checks[entry].size / 1e6 / medians[entry]:.2f} | {peaks[entry] / 1e6:,.0f} | {'; '.join(ratios)} |"
        )


def main() -> None:
    races = list(dict.fromkeys(name for each in RACES.values() for name in each))
    parser = argparse.ArgumentParser("bin/benchmark peers", description=__doc__)
    for option, names in (("workloads", list(RACES)), ("races", races), ("systems", System.NAMES)):
        parser.add_argument(f"--{option}", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--passes", type=int, default=3, help="timed passes, after a checked one and a warm-up"
    )
    parser.add_argument("--warm-up", type=float, default=20, help="its seconds, for each job")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    parser.add_argument("--data", type=Path, help="a folder that keeps the data for the next run")
    options = parser.parse_args()
    if options.passes < 1 or options.scale <= 0:
        parser.error("--passes and --scale must be above 0")
    print(
        "| workload | job | MB/s, median | slowest to fastest | seconds | peak MB | ratios |\n"
        + "|---" * 7
        + "|"
    )
    kept = options.data
    for workload in options.workloads:
        targets = [each for name in options.races for each in RACES[workload].get(name, [])]
        with tempfile.TemporaryDirectory(prefix="spark-tensor-peers") as scratch:
            options.data = Path(kept or scratch).resolve()
            for line in race(workload, targets, options) if targets else ():
                print(line, flush=True)


if __name__ == "__main__":
    main()
