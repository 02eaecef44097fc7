"""The time of an epoch under an element budget, beside that with as many batches of a fixed size.

python benchmarks/budget.py

Each workload is a Parquet file of about 200 MB. The loaders take turns, and the median of the
process's processor time counts.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
import spark_tensor as st

BUDGET, GROUPS, PASSES = ("x", 8192), 32, 3


def write(file: Path, lengths: Any) -> None:
    ends = np.append(0, lengths.cumsum()).astype(np.int32)
    values = np.random.default_rng(0).integers(0, 50_000, ends[-1], np.int32)
    table = pa.table(
        {"label": np.arange(len(lengths)), "x": pa.ListArray.from_arrays(ends, values)}
    )
    pq.write_table(table, file, row_group_size=len(lengths) // GROUPS, use_dictionary=False)


def race(name: str, data: st.Dataset) -> None:
    for cache in ("an empty", "a warm"):
        start = time.process_time()
        steps = len(data.loader(element_budget=BUDGET, use_torch=False))
        print(f"{name}: the loader opens in {time.process_time() - start:.2f} s with {cache} cache")
    sizes: dict[str, Any] = {
        "fixed": {"batch_size": round(len(data) / steps)},
        "budget": {"element_budget": BUDGET},
    }
    for form, rule in {"padded": {"pad": {"x": 0}}, "ragged": {"ragged": ["x"]}}.items():
        seconds: dict[str, list[float]] = {how: [] for how in sizes}
        elements = {}
        for seed in range(PASSES):
            for how, size in sizes.items():
                options: Any = rule | size
                with data.loader(shuffle_seed=seed, use_torch=False, **options) as loader:
                    start = time.process_time()
                    elements[how] = sum(batch["x"].values.size for batch in loader)
                    seconds[how].append(time.process_time() - start)
        for how, own in seconds.items():
            print(
                f"{name}, {form}, {how}: {statistics.median(own):.2f} s, {elements[how]:,} elements"
            )


if __name__ == "__main__":
    random = np.random.default_rng(0)
    workloads = {
        "text": random.lognormal(5.2, 0.8, 200_000).astype(int).clip(1, 2048),
        "bags": random.integers(0, 41, 2_000_000),
    }
    for workload, row_lengths in workloads.items():
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch, "rows.parquet"), row_lengths)
            race(workload, st.open(Path(scratch, "rows.parquet"), cache_dir=scratch))
