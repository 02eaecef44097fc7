"""The races: which job of ours runs beside which of a peer, on which workloads."""

from typing import NamedTuple

from contest import CELLS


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

CONVERT = Entry("pyarrow", "convert", "shuffled write: PyArrow, unshuffled")
READ = Entry("pyarrow", "read", "first epoch in place: pq.read_table")
COUNT = Entry("pyspark", "cells", "workers: mapInArrow, counting")
MDS = Entry("no_jar", "mds", "no jar: dataframe_to_mds")
WARM = (
    *_streamers("warm", "warm epoch"),
    Entry("lancedb", "streamed", "warm epoch: LanceDB, StreamingDataset"),
    Entry("lancedb", "permuted", "warm epoch: LanceDB, Permutation"),
)
KEPT = Entry("reader", "warm", "warm epoch: snapshot")
OPENED = Entry("reader", "opened", "warm epoch: snapshot, opened anew")
GATHER = Entry("pyarrow", "gather", "warm epoch: the plain gather")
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
        Target(Entry("floors", "linked", "first shuffled epoch: the floor", 4), RAY_SHUFFLE, 0),
    ],
    "write": [
        Target(
            Entry("pyspark", "snapshot", "write: snapshot"),
            Entry("pyspark", "mds", "write: dataframe_to_mds"),
            5,
        )
    ],
    "shuffled-write": [
        Target(Entry("pyspark", "shuffled-snapshot", "shuffled write: snapshot"), CONVERT, 0.5),
        Target(Entry("floors", "rewritten", "shuffled write: the floor"), CONVERT, 0),
    ],
    "in-place": [
        Target(Entry("reader", "in-place", "first epoch in place: Parquet"), READ, 0.5),
        Target(Entry("floors", "in-place", "first epoch in place: the floor"), READ, 0),
    ],
    "warm": [Target(KEPT, WARM, 15), Target(OPENED, WARM, 0)],
    "gather": [
        Target(KEPT, GATHER, 0.7),
        Target(OPENED, GATHER, 0),
        Target(Entry("floors", "warm", "warm epoch: the floor"), GATHER, 0),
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
        Target(PYTHON_MAP, Entry("pyspark", "untouched", "map: mapInArrow, untouched", 4), 1.5),
        Target(PYTHON_MAP, Entry("daft", "map", "map: Daft", 4), 1.5),
    ],
    "workers": [
        Target(Entry("pyspark", "workers", "workers: run_workers"), COUNT, 1.5),
        Target(Entry("pyspark", "workers-floor", "workers: the floor"), COUNT, 0),
    ],
    "no-jar": [
        Target(
            Entry("no_jar", "map", "no jar: map_batches"),
            Entry("no_jar", "untouched", "no jar: mapInArrow, untouched"),
            0.8,
        ),
        Target(Entry("no_jar", "snapshot", "no jar: snapshot"), MDS, 2),
        Target(Entry("no_jar", "cells", "no jar: mapInArrow, counting"), MDS, 0),
    ],
    "scale": [Target(TENFOLD, LOAD, 10 / 11)],
}


def _prediction(least: float, system: str = "pyspark", label: str = "predict") -> list[Target]:
    return [
        Target(
            Entry(system, "predict", f"{label}: st.predict"),
            Entry(system, "udf", f"{label}: predict_batch_udf"),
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
    for system, name in {"torch": "DataLoader", "litdata": "LitData", "spdl": "SPDL"}.items()
    for n in (1, 2)
)

RACES: dict[str, dict[str, list[Target]]] = {
    **dict.fromkeys(CELLS, TABLE_RACES),
    # The floor of a warm epoch gathers rows of one width.
    "bags": TABLE_RACES | {"gather": TABLE_RACES["gather"][:2]},
    "images": TABLE_RACES
    | {"warm": [TABLE_RACES["warm"][0]._replace(least=5), TABLE_RACES["warm"][1]]},
    "crops": {
        "augment": [
            Target(Entry("reader", "augment", "augment: Python"), AUGMENTERS, 2),
            Target(Entry("java", "augment", "augment: Java"), AUGMENTERS, 2),
            Target(Entry("jpeg_floor", "augment", "augment: the floor"), AUGMENTERS, 0),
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
    "mlp": {"predict": _prediction(3), "no-jar": _prediction(1.5, "no_jar", "no jar")},
    "resnet": {"predict": _prediction(1)},
    "table": {"pipeline": _pipeline(2)},
    "photos": {"pipeline": _pipeline(1.2)},
}
