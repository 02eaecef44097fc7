"""The time and memory that it takes to open 100,000 blocks, and to resume in the middle of them."""

import json
import resource
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
import spark_tensor as st

BLOCKS = 100_000
rows = int(sys.argv[1]) // BLOCKS if len(sys.argv) > 1 else 100_000

with tempfile.TemporaryDirectory() as folder:
    # Every entry names the same file, of one byte for each row.
    batch = pa.record_batch([np.zeros(rows, np.int8)], ["x"])
    with pa.ipc.new_file(f"{folder}/block.arrow", batch.schema) as writer:
        writer.write_batch(batch)
    contents = Path(folder, "block.arrow").read_bytes()
    entry = {"file": "block.arrow", "rows": rows, "bytes": len(contents)}
    manifest = {
        "version": 1,
        "columns": [{"name": "x", "kind": "number", "signature": "int8[]"}],
        "blocks": [entry | {"crc32": zlib.crc32(contents)}] * BLOCKS,
    }
    Path(folder, "snapshot.json").write_text(json.dumps(manifest))
    opener, start = st.open, time.perf_counter()
    data = opener(folder)
    with data.loader(shuffle_seed=1, window_bytes=32 * len(contents), use_torch=False) as loader:
        loader.load_state_dict(loader.state_dict() | {"rows": len(data) // 2})
        next(iter(loader))
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{len(data):,} rows: the first batch after {seconds:.2f} s, with a peak of {peak >> 10} MiB"
    )
