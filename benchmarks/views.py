"""The speed of an epoch of a view, beside that of the whole table.

python benchmarks/views.py [WORKLOAD …]

Each workload is a Delta table of about 250 MB. Its second version deletes 5% of the rows at random,
by deletion vectors. The views take turns, and the median of their rows per second counts.
"""

import json
import statistics
import struct
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap64

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
import spark_tensor as st

FILES, GROUPS, PASSES, DELETED = 8, 2, 7, 0.05
# The rows of each, and the least and most float32 in a row.
WORKLOADS = {
    "cifar": (20_000, 3072, 3072),
    "embeddings": (480_000, 128, 128),
    "bags": (2_400_000, 0, 40),
    "scalars": (8_000_000, 1, 1),
}
VECTOR_MAGIC = 1681511377


def write(folder: Path, rows: int, least: int, most: int) -> None:
    random, rows = np.random.default_rng(0), rows // FILES
    lists = {"type": "array", "elementType": "float", "containsNull": False}
    types = {"x": "float" if most == 1 else lists, "label": "long"}
    fields = [{"name": name, "type": kind, "metadata": {}} for name, kind in types.items()]
    schema = json.dumps({"type": "struct", "fields": fields})
    first: list[Any] = [
        {"protocol": {"minReaderVersion": 3, "readerFeatures": ["deletionVectors"]}},
        {
            "metaData": {
                "id": "1",
                "configuration": {},
                "partitionColumns": [],
                "schemaString": schema,
            }
        },
    ]
    second = []
    (folder / "_delta_log").mkdir(parents=True)
    for number in range(FILES):
        ends = np.append(0, random.integers(least, most + 1, rows).cumsum()).astype(np.int32)
        values, file = random.random(ends[-1], np.float32), folder / f"{number}.parquet"
        x = values if most == 1 else pa.ListArray.from_arrays(ends, values)
        table = pa.table({"x": x, "label": random.integers(0, 1000, rows)})
        pq.write_table(table, file, row_group_size=rows // GROUPS, use_dictionary=False)
        add = {"path": file.name, "size": file.stat().st_size, "partitionValues": {}}
        deleted = BitMap64(np.flatnonzero(random.random(rows) < DELETED).tolist())
        first.append({"add": add})
        second += [{"remove": add}, {"add": add | {"deletionVector": vector(file, deleted)}}]
    for version, actions in enumerate([first, second]):
        (folder / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def vector(beside: Path, deleted: BitMap64) -> dict[str, Any]:
    """Writes a deletion vector, and returns its entry in the log."""
    data, file = struct.pack("<I", VECTOR_MAGIC) + deleted.serialize(), beside.with_suffix(".bin")
    file.write_bytes(struct.pack(">BI", 1, len(data)) + data + struct.pack(">I", zlib.crc32(data)))
    place = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1}
    return place | {"sizeInBytes": len(data), "cardinality": len(deleted)}


def speed(data: st.Dataset, ragged: list[str], seed: int) -> float:
    start = time.perf_counter()
    with data.loader(shuffle_seed=seed, ragged=ragged, device="cpu") as loader:
        rows = sum(len(batch["label"]) for batch in loader)
    assert rows == len(data)
    return rows / (time.perf_counter() - start)


def race(name: str, folder: Path) -> None:
    write(folder / "table", *WORKLOADS[name])
    ragged = ["x"] if name == "bags" else []
    views: dict[str, Callable[[str], st.Dataset]] = {
        "plain": lambda cache: st.open(folder / "table", version=0, cache_dir=cache),
        "5% deleted": lambda cache: st.open(folder / "table", cache_dir=cache),
        "a 90% split": lambda cache: views["plain"](cache).split([0.9, 0.1])[0],
    }
    speeds = {(epoch, view): list[float]() for epoch in ("first", "later") for view in views}
    for seed in range(PASSES):
        for view, opened in views.items():
            with tempfile.TemporaryDirectory(dir=folder) as cache:
                data = opened(cache)
                for epoch in ("first", "later"):
                    speeds[epoch, view].append(speed(data, ragged, seed))
    for epoch in ("first", "later"):
        plain, *others = (statistics.median(speeds[epoch, view]) for view in views)
        ratios = ", ".join(
            f"{v} {s / plain:.2f}" for v, s in zip(list(views)[1:], others, strict=True)
        )
        print(f"{name}, {epoch} epoch: plain {plain:,.0f} rows/s, {ratios}", flush=True)


if __name__ == "__main__":
    for workload in sys.argv[1:] or WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            race(workload, Path(scratch))
