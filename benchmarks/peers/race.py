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
from typing import NamedTuple

import streams
from systems import System


class Entry(NamedTuple):
    system: str
    job: str
    label: str
    # The job reads so many links to each file, so that a pass of a fast one lasts some seconds.
    copies: int = 1

    @property
    def command(self) -> str:
        return f"{self.job} {self.copies}"


class Target(NamedTuple):
    """Our job, against a peer's or the fastest of some. The speeds' ratio should be at least `least`."""

    ours: Entry
    peer: Entry | tuple[Entry, ...]
    least: float

    @property
    def peers(self) -> tuple[Entry, ...]:
        return (self.peer,) if isinstance(self.peer, Entry) else self.peer


def _streamers(job: str, label: str) -> tuple[Entry, ...]:
    names = {
        "mosaic": "Mosaic Streaming",
        "litdata": "LitData",
        "datasets": "Hugging Face Datasets",
    }
    return tuple(
        Entry(system, f"{job}{number}", f"{label}: {name}, {how}")
        for system, name in names.items()
        for number, how in enumerate(["no workers", "a worker for each core"])
        # Mosaic 0.13 then hangs, or misses a sample in its shard.
        if (system, job, number) != ("mosaic", "s3", 1)
    )


RAY_LOAD = Entry("ray", "load", "load: Ray Data")
RAY_MAP = Entry("ray", "map", "map: Ray Data")
JAVA_MAP = Entry("java", "map", "map: Java", 4)
PYTHON_MAP = Entry("pyspark", "map", "map: Python", 4)
LOAD = Entry("java", "load", "load: Java")
TENFOLD = Entry("java", "load", "load: Java, 10 times the rows", 10)
PLAIN = Entry("pyarrow", "gather", "later epoch: the plain gather", 4)
RAY_SHUFFLE = Entry("ray", "shuffled", "first shuffled epoch: Ray Data", 4)

COPY = Entry("pyarrow", "copy", "spool: copying the files", 4)
WARM = _streamers("warm", "warm epoch")
FROM_S3 = Entry("reader", "s3", "from S3: snapshot")

TABLE_RACES = {
    "later": [
        Target(Entry("pyspark", "later", "later epoch: Python", 4), PLAIN, 0.7),
        Target(Entry("java", "later", "later epoch: Java", 4), PLAIN, 1),
    ],
    "stream": [Target(TENFOLD, Entry("pyarrow", "load", "load: PyArrow by hand", 10), 1)],
    "python": [
        Target(
            Entry("pyspark", "load", "load: Python workers", 4),
            Entry("ray", "load", "load: Ray Data, 4 times the rows", 4),
            10,
        )
    ],
    "shuffled": [
        Target(Entry("pyspark", "shuffled", "first shuffled epoch: Python", 4), RAY_SHUFFLE, 8),
        Target(Entry("java", "shuffled", "first shuffled epoch: Java", 4), RAY_SHUFFLE, 8),
    ],
    "floor": [
        Target(Entry("pyspark", "load", "load: Python workers", 4), COPY, 0),
        Target(Entry("pyspark", "shuffled", "first shuffled epoch: Python", 4), COPY, 0),
        Target(Entry("java", "shuffled", "first shuffled epoch: Java", 4), COPY, 0),
    ],
    "write": [
        Target(
            Entry("pyspark", "snapshot", "write: snapshot"),
            Entry("pyspark", "mds", "write: dataframe_to_mds"),
            5,
        )
    ],
    "warm": [
        Target(Entry("reader", "warm", "warm epoch: snapshot"), WARM, 15),
        Target(Entry("reader", "opened", "warm epoch: snapshot, opened anew"), WARM, 0),
    ],
    "s3": [
        Target(FROM_S3, _streamers("s3", "from S3"), 2),
        Target(FROM_S3, Entry("reader", "download", "from S3: a download"), 0.8),
    ],
    "load": [
        Target(LOAD, RAY_LOAD, 10),
        Target(Entry("java", "foreign", "load: Java, Ray's files"), RAY_LOAD, 3),
        Target(Entry("java", "delta", "load: Java, Delta"), RAY_LOAD, 5),
    ],
    "filter": [
        Target(
            Entry("java", "filter", "filter and load: Java"),
            Entry("ray", "filter", "filter and load: Ray Data"),
            5,
        ),
    ],
    "map": [
        Target(JAVA_MAP, RAY_MAP, 10),
        Target(Entry("java", "maps", "map: Java, three in a row", 4), JAVA_MAP, 1 / 1.5),
        Target(PYTHON_MAP, RAY_MAP, 4),
        Target(PYTHON_MAP, Entry("pyspark", "untouched", "map: mapInArrow, untouched"), 1.5),
        Target(PYTHON_MAP, Entry("daft", "map", "map: Daft"), 1),
    ],
    "cells": [
        Target(
            Entry("pyspark", "load", "load: Python workers"),
            Entry("pyspark", "cells", "load: mapInArrow, binary cells"),
            1.5,
        )
    ],
    "scale": [Target(TENFOLD, LOAD, 10 / 11)],
}


def _prediction(least: float) -> list[Target]:
    return [
        Target(
            Entry("pyspark", "predict", "predict: spark-tensor"),
            Entry("pyspark", "udf", "predict: predict_batch_udf"),
            least,
        )
    ]


def _pipeline(least: float) -> list[Target]:
    peers = (
        Entry("ray", "pipeline", "pipeline: Ray Data"),
        Entry("daft", "pipeline", "pipeline: Daft"),
    )
    return [Target(Entry("pyspark", "pipeline", "pipeline: spark-tensor"), peers, least)]


AUGMENTERS = tuple(
    Entry(system, f"augment{n}", f"augment: {name}, {n} workers for each core")
    for system, name in {"torch": "DataLoader", "litdata": "LitData"}.items()
    for n in (1, 2)
)

RACES: dict[str, dict[str, list[Target]]] = {
    **dict.fromkeys(["images", "cifar", "tokens", "embeddings", "bags"], TABLE_RACES),
    "images": TABLE_RACES
    | {"warm": [TABLE_RACES["warm"][0]._replace(least=5), TABLE_RACES["warm"][1]]},
    "crops": {
        "augment": [
            Target(Entry("reader", "augment", "augment: Python"), AUGMENTERS, 2),
            Target(Entry("java", "augment", "augment: Java"), AUGMENTERS, 2),
        ]
    },
    "jpeg": {
        "jpeg": [
            Target(
                Entry("java", "jpeg", "decode and crop: Java"),
                Entry("ray", "jpeg", "decode and crop: Ray Data"),
                1.5,
            )
        ]
    },
    "mlp": {"predict": _prediction(3)},
    "resnet": {"predict": _prediction(1)},
    "table": {"pipeline": _pipeline(3)},
    "photos": {"pipeline": _pipeline(1.2)},
}

# Each system's files are made from those of the one before.
WRITERS = {"jpeg": ["ray"], "crops": ["torch"]} | {
    name: ["pyspark"] for name in ("mlp", "resnet", "table", "photos")
}
# The system and the job that write what a system reads, and a file that they write last.
PREPARED = {
    "reader": ("pyspark", "snapshot", "snapshot/snapshot.json"),
    "mosaic": ("pyspark", "mds", "mds/index.json"),
    "daft": ("daft", "write", "daft.complete"),
}
# Each system resizes a photo with a filter of its own.
TOLERANCES = {"photos": 0.02, "crops": 0.001}


def link_copies(folder: Path, copies: int) -> None:
    for source in (folder / "ours", folder / "ray"):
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

        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            for writer in WRITERS.get(workload, ["java", "ray"]):
                with System(writer, workload, folder, options.scale) as own:
                    own.run("write 1")
            (folder / "complete").touch()
        readers = {entry.system for entry in entries if entry.job not in ("pipeline", "augment")}
        for reader, (writer, job, made) in PREPARED.items():
            if reader in readers and not (folder / made).exists():
                with System(writer, workload, folder, options.scale) as own:
                    own.run(f"{job} 1", check=True)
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
            if not checks[ours].matches(
                checks[peer], ours.copies // peer.copies, TOLERANCES.get(workload, 1e-4)
            ):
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
            f"| {checks[entry].size / 1e6 / medians[entry]:.1f} | {peaks[entry] / 1e6:,.0f} | {'; '.join(ratios)} |"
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
