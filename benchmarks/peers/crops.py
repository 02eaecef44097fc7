"""The race that decodes and augments JPEGs: its data, the peers' transform, and its check."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pipelines
import pyarrow as pa
import pyarrow.parquet as pq

BATCH = 64
_ROWS, _DISTINCT = 4096, 256


def write(folder: Path, scale: float) -> tuple[int, int]:
    random = np.random.default_rng(0)
    photos = [pipelines.photo(random) for _ in range(_DISTINCT)]
    files = [photos[n % _DISTINCT] for n in range(max(BATCH, round(_ROWS * scale)))]
    for name in ("files", "table"):
        (folder / name).mkdir()
    for label, file in enumerate(files):
        (folder / f"files/{label}.jpg").write_bytes(file)
    table = pa.table({"x": files, "label": range(len(files))})
    pq.write_table(table, folder / "table/0.parquet", 512, compression="none", use_dictionary=False)
    return 0, 0


class Augment:
    """Gives uint8, which is the peers' fastest. A checked pass takes the centre, as ours does."""

    def __init__(self, check: bool) -> None:
        from torchvision import transforms

        fixed = [transforms.Resize(256), transforms.CenterCrop(224)]
        drawn = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
        self._steps = transforms.Compose([*(fixed if check else drawn), transforms.PILToTensor()])

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        from PIL import Image

        return row | {"x": self._steps(Image.open(io.BytesIO(row["x"])).convert("RGB"))}


def tally(batches: Iterable[dict[str, Any]], check: bool) -> tuple[int, float]:
    """Returns the pixels' bytes and, with `check`, their distances from grey, weighted by label."""
    size, checksum = 0, 0.0
    for batch in batches:
        size += batch["x"].nbytes
        if check:
            distances = (batch["x"].int() - 128).abs().sum((1, 2, 3))
            checksum += float((distances * (batch["label"] % 7 + 1)).sum())
    return size, checksum
