"""Prints the pixels of a snapshot's second epoch under random steps, in hex."""

import sys

sys.path.insert(0, "../python")
import spark_tensor as st
from spark_tensor import images

steps = [
    images.Resize(18),
    images.RandomCrop((17, 20)),
    images.RandomResizedCrop((8, 9)),
    images.RandomFlip(),
]
options = {"batch_size": 64, "shuffle_seed": 3, "images": {"content": steps}}
with st.open(sys.argv[1]).loader(use_torch=False, **options) as loader:
    print(next(loader.epoch(1))["content"].tobytes().hex())
