"""Writes a table of JPEG files, and prints its second epoch's pixels under random steps, in hex."""

import io
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

sys.path.insert(0, "../python")
import spark_tensor as st
from spark_tensor import images


def photo(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (20 + seed % 7, 40, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=90)
    return file.getvalue()


pq.write_table(pa.table({"content": [photo(seed) for seed in range(64)]}), sys.argv[1])
steps = [
    images.Resize(18),
    images.RandomCrop((17, 20)),
    images.RandomResizedCrop((8, 9)),
    images.RandomFlip(),
]
options = {"batch_size": 64, "shuffle_seed": 3, "images": {"content": steps}}
with st.open(sys.argv[1], cache_dir=sys.argv[2]).loader(use_torch=False, **options) as loader:
    print(next(loader.epoch(1))["content"].tobytes().hex())
