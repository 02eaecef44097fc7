"""What a dataset costs by its columns, and by the size of a row group.

python benchmarks/tables.py columns|memory [FOLDER]

A folder keeps the files, for another run.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
import spark_tensor as st

BLOCKS, ROWS = 4, 256
GROUP_ROWS, WIDTH = 15_000, 100_000


def write_wide(folder: Path, columns: int) -> None:
    batch = pa.record_batch({f"c{i}": np.full(ROWS, i, np.float32) for i in range(columns)})
    for name in ("Parquet", "snapshot"):
        (folder / name).mkdir(parents=True)
    blocks = []
    for number in range(BLOCKS):
        pq.write_table(pa.table(batch), folder / f"Parquet/{number}.parquet")
        file = folder / f"snapshot/{number}.arrow"
        with pa.ipc.new_file(str(file), batch.schema) as writer:
            writer.write_batch(batch)
        size, checksum = file.stat().st_size, zlib.crc32(file.read_bytes())
        blocks.append({"file": file.name, "rows": ROWS, "bytes": size, "crc32": checksum})
    described = [
        {"name": n, "kind": "number", "signature": "float32[]"} for n in batch.schema.names
    ]
    manifest = {"version": 1, "columns": described, "blocks": blocks}
    (folder / "snapshot/snapshot.json").write_text(json.dumps(manifest))


def read(path: Path) -> float:
    """Returns the processor's seconds to open data and read an epoch, with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        start = time.process_time()
        with st.open(path, cache_dir=cache).loader(batch_size=ROWS, use_torch=False) as loader:
            for _ in loader:
                pass
        return time.process_time() - start


def columns(folder: Path) -> None:
    counts = (500, 5000)
    for count in counts:
        if not (folder / str(count)).exists():
            write_wide(folder / str(count), count)
    for kind in ("Parquet", "snapshot"):
        few, many = (min(read(folder / f"{n}/{kind}") for _ in range(2)) for n in counts)
        print(
            f"{kind}: {few:.2f} s for 500 columns, {many:.2f} s for 5,000: {many / few:.1f} times"
        )


def write_group(file: Path) -> None:
    values = np.random.default_rng(0).integers(0, 256, GROUP_ROWS * WIDTH, np.uint8)
    ends = np.arange(GROUP_ROWS + 1, dtype=np.int32) * WIDTH
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(values)]
    table = pa.table({"image": pa.Array.from_buffers(pa.binary(), GROUP_ROWS, buffers)})
    pq.write_table(table, file, use_dictionary=False, write_statistics=False, write_batch_size=16)


def memory(folder: Path) -> None:
    file = folder / "group.parquet"
    if not file.exists():
        subprocess.run([sys.executable, __file__, "write_group", file], check=True)
    with tempfile.TemporaryDirectory() as cache:
        assert len(st.open(file, cache_dir=cache)[GROUP_ROWS - 1]["image"]) == WIDTH
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"A row group of {GROUP_ROWS * WIDTH / 1e9:.1f} GB: a peak of {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        jobs = {"columns": columns, "memory": memory, "write_group": write_group}
        jobs[sys.argv[1]](Path(sys.argv[2] if len(sys.argv) > 2 else scratch))
