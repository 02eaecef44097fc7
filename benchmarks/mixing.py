"""How well the batches of a snapshot mix, when its rows were sorted by label."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from pyspark.sql import SparkSession

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
import spark_tensor as st

ROWS, LABELS, BATCH = 2_000_000, 1000, 256
# As many blocks as 32 GiB have by default, so that the windows below are as 1, 4 and 32 GiB would be.
BLOCK_BYTES = 8 * ROWS // 1000

spark = st.configure(SparkSession.builder.config("spark.ui.enabled", "false")).getOrCreate()
table = spark.range(0, ROWS, 1, 8).selectExpr(f"id DIV {ROWS // LABELS} AS label")
print(f"Labels in a batch, of {LABELS * (1 - (1 - 1 / LABELS) ** BATCH):.0f} in a perfect shuffle")
for seed in (None, 1):
    with tempfile.TemporaryDirectory() as folder:
        data = st.snapshot(table, folder, shuffle_seed=seed, block_bytes=BLOCK_BYTES)
        size = max(file.stat().st_size for file in Path(folder).glob("_blocks/*/*"))
        for blocks in (32, 128, 1000):
            loader = data.loader(shuffle_seed=1, window_bytes=blocks * size, use_torch=False)
            labels = np.mean([len(np.unique(batch["label"])) for batch in loader])
            print(f"shuffle_seed={seed} at writing, windows of {blocks} blocks: {labels:.0f}")
