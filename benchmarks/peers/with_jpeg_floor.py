"""The floor of the race in `crops.py`: the passes that no loader of JPEGs can drop, on every core.

- The Huffman codes down to the crop's last row. Each code's place follows from those before it.
- The inverse DCT and the colours of the crop's own pixels.
- The resize.

simplejpeg takes no crop. So this decodes as many whole rows as have the crop's area, and passes over
the rest of the rows above the crop's end as grey at an eighth of the size, which does little but
read their codes. The crops are drawn and the files are in memory beforehand, and there is no flip,
no change of layout and no batch. So a job reports the size and the checksum of the real batches.
"""

import functools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import contest
import crops
import cykooz_resizer as resizer
import numpy as np
import simplejpeg
import spark_tensor as st
from contest import CORES, Run
from spark_tensor import images
from spark_tensor._images import _containers, _geometry

FOLDER = contest.arguments()[1]
STEPS = [images.RandomResizedCrop(224)]
HEIGHT, WIDTH = 375, 500
# Rows are decoded so many at a time.
MCU = 16


class Job(NamedTuple):
    """A file twice, with the lower heights of the rows to decode and of those to pass over."""

    decoded: bytearray
    passed: bytearray | None
    options: resizer.ResizeOptions


def job(file: bytes, uniforms: list[float]) -> Job:
    at = _containers.read(memoryview(file)).height_at

    def shortened(rows: int) -> bytearray:
        assert at is not None
        own = bytearray(file)
        own[at : at + 2] = rows.to_bytes(2, "big")
        # A decoder would search all that it has left for the last marker.
        return own[: round(len(own) * (rows + MCU) / HEIGHT)] + b"\xff\xd9"

    top, left, height, width = _geometry.plan(STEPS, HEIGHT, WIDTH, uniforms).stages[0].cut
    decoded = max(1, round(height * width / WIDTH / MCU)) * MCU
    passed = -(-(top + height) // MCU) * MCU - decoded
    options = resizer.ResizeOptions(
        resizer.ResizeAlg.convolution(resizer.FilterType.bilinear),
        use_alpha=False,
        crop_box=resizer.CropBox(left, top, width, height),
    )
    return Job(shortened(decoded), shortened(passed) if passed > 0 else None, options)


@functools.cache
def jobs() -> list[Job]:
    files = sorted(FOLDER.glob("files/*"))
    drawn = np.random.default_rng(0).random((len(files), _geometry.random_count(STEPS))).tolist()
    return [job(file.read_bytes(), own) for file, own in zip(files, drawn, strict=True)]


@functools.cache
def real() -> tuple[int, float]:
    steps = {"x": images.without_random(STEPS)}
    with st.open(FOLDER / "table").loader(batch_size=crops.BATCH, images=steps) as loader:
        return crops.tally(loader, True)


def augment(_: Run) -> tuple[float, ...]:
    result, waiting = real(), iter(jobs())

    def work(_: int) -> None:
        pixels, own = np.empty(2 * HEIGHT * WIDTH * 3, np.uint8), resizer.Resizer()
        source = resizer.ImageData(WIDTH, HEIGHT, resizer.PixelType.U8x3)
        target = resizer.ImageData(224, 224, resizer.PixelType.U8x3)
        for decoded, passed, options in waiting:
            if passed is not None:
                simplejpeg.decode_jpeg(
                    passed, "GRAY", min_height=1, min_width=1, buffer=pixels, strict=False
                )
            simplejpeg.decode_jpeg(decoded, buffer=pixels, strict=False)
            own.resize(source, target, options)

    with ThreadPoolExecutor(CORES) as threads:
        start = time.perf_counter()
        list(threads.map(work, range(CORES)))
        return *result, time.perf_counter() - start


if __name__ == "__main__":
    contest.serve({"augment": augment})
