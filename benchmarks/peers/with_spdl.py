"""SPDL over JPEG files: a pipeline of threads, in which FFmpeg decodes, crops and resizes."""

import functools
import math
import random
from typing import Any

import contest
import crops
import spdl.io
from contest import CORES, Run
from spdl.pipeline import PipelineBuilder

import torch

FOLDER = contest.arguments()[1]
_CENTRE = "format=rgb24,scale=341:256:flags=bilinear,crop=224:224"


def drawn(width: int, height: int) -> str:
    """Returns the filters of a random resized crop and a flip, with torchvision's defaults."""
    across, down = width, height
    for _ in range(10):
        area = width * height * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        tried = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if tried[0] <= width and tried[1] <= height:
            across, down = tried
            break
    left, top = random.randint(0, width - across), random.randint(0, height - down)
    flip = random.choice(["", "hflip,"])
    return f"crop={across}:{down}:{left}:{top},{flip}scale=224:224:flags=bilinear,format=rgb24"


def decode(check: bool, label: int) -> tuple[Any, int]:
    packets = spdl.io.demux_image((FOLDER / f"files/{label}.jpg").read_bytes())
    filters = _CENTRE if check else drawn(packets.width, packets.height)
    return spdl.io.decode_packets(packets, filters), label


def collate(decoded: list[tuple[Any, int]]) -> dict[str, Any]:
    frames, labels = zip(*decoded, strict=True)
    pixels = spdl.io.to_torch(spdl.io.convert_frames(list(frames)))
    return {"x": pixels.permute(0, 3, 1, 2), "label": torch.tensor(labels)}


def augment(threads: int, run: Run) -> tuple[int, float]:
    count = len(list(FOLDER.glob("files/*")))
    pipeline = (
        PipelineBuilder()
        .add_source(random.sample(range(count), count))
        .pipe(functools.partial(decode, run.check), concurrency=threads)
        .aggregate(crops.BATCH)
        .pipe(collate)
        .add_sink(3)
        .build(num_threads=threads + 1)
    )
    with pipeline.auto_stop():
        return crops.tally(pipeline, run.check)


if __name__ == "__main__":
    contest.serve({f"augment{n}": functools.partial(augment, n * CORES) for n in (1, 2)})
