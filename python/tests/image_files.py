"""Encoded images for tests."""

import io

import numpy as np
from PIL import Image


def photo(seed, size=(100, 75), kind="JPEG", orientation=None):
    random = np.random.default_rng(seed)
    smooth = Image.fromarray(random.integers(0, 256, (5, 7, 3), np.uint8)).resize(size)
    grainy = np.clip(smooth + random.normal(0, 10, (*size[::-1], 1)), 0, 255).astype(np.uint8)
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x112] = orientation or 1
    Image.fromarray(grainy).save(file, kind, exif=exif, quality=92)
    return file.getvalue()


def truncated(file):
    return file[: len(file) * 3 // 4]


FILES = [photo(n, size) for n, size in enumerate([(100, 75), (75, 100), (41, 43), (300, 50)])]


def fail_on_id_5(row):
    """A transform. Its process imports this module, which is much lighter than one of tests."""
    return {"more": np.ones(2) * {n: n for n in range(99) if n != 5}[row["id"]]}
