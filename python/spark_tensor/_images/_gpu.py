"""The steps' work on a torch device: normalizing there, and decoding with nvJPEG."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import torch
from spark_tensor._images import _cpu, _files, _geometry
from spark_tensor._images._program import ImageProgram
from spark_tensor._tensor._errors import TensorError

# Cameras put a few bytes after the marker that ends a JPEG.
_START, _END, _TAIL = b"\xff\xd8", b"\xff\xd9", 64
# torchvision too decodes for one thread at a time.
_DECODING = threading.Lock()


@functools.cache
def _decode_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


@contextlib.contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """Runs a block alone on the stream for decoding, and waits for what it has queued there.

    torchvision takes memory for its outputs from the current stream, and writes them on a private
    stream without waiting. torch hands out memory that queued kernels of the same stream still
    read, so on the training step's stream a decoding would overwrite that step's tensors.
    """
    if device.type != "cuda":
        yield
        return
    with _DECODING, torch.cuda.device(device), torch.cuda.stream(stream := _decode_stream(device)):
        try:
            yield
        finally:
            stream.synchronize()


def finisher(program: ImageProgram, device: torch.device) -> Callable[[torch.Tensor], torch.Tensor]:
    """Returns what turns a batch of uint8 on the device into the program's floats."""
    scale, shift = (torch.from_numpy(each).to(device) for each in program.affine())
    dtype = getattr(torch, program.dtype.name)
    return lambda pixels: torch.addcmul(shift, pixels, scale).to(dtype)


def decoded(
    program: ImageProgram,
    rows: Sequence[Any],
    uniforms: Sequence[Sequence[float]],
    device: torch.device,
) -> dict[int, torch.Tensor]:
    """Returns some rows as uint8 of [height, width, channels]. The others are left to the CPU.

    Call it under `own_stream`.
    """
    if program.decode.mode != "rgb":
        return {}
    jobs = {}
    for i, row in enumerate(rows):
        # nvJPEG makes up the pixels of a file that is cut short.
        if isinstance(row, memoryview) and bytes(row[:2]) == _START and _END in bytes(row[-_TAIL:]):
            try:
                file = _files.ImageFile(row, program.decode)
                jobs[i] = file, _geometry.plan(program.geometry, *file.size, uniforms[i])
            except TensorError:
                continue
    chosen = [i for i, (file, _) in jobs.items() if file.is_jpeg]
    files = [torch.from_numpy(np.array(rows[i])) for i in chosen]
    return {
        i: _planned(image.permute(1, 2, 0), jobs[i][0].orientation, jobs[i][1])
        for i, image in zip(chosen, _decode(files, device), strict=True)
        if image is not None
    }


def _decode(files: list[torch.Tensor], device: torch.device) -> list[torch.Tensor | None]:
    """Decodes files, with None for a refused one. That fails its whole call, so the call is halved."""
    from torchvision.io import ImageReadMode, decode_jpeg

    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()
    try:
        return list(decode_jpeg(files, ImageReadMode.RGB, device)) if files else []
    except torch.OutOfMemoryError:
        raise
    except RuntimeError:
        half = len(files) // 2
        return _decode(files[:half], device) + _decode(files[half:], device) if half else [None]


def _planned(image: torch.Tensor, orientation: int, plan: _geometry.ImagePlan) -> torch.Tensor:
    image = image.transpose(0, 1) if orientation > 4 else image
    image = image.flip(_files.mirrored(orientation)) if orientation > 1 else image
    image = functools.reduce(_staged, plan.stages, image)
    return image.flip(1) if plan.flips else image


def _staged(image: torch.Tensor, stage: _geometry.Stage) -> Any:
    cut = stage.cut.of(image)
    if not stage.resizes:
        return stage.window.of(cut)
    if stage.method == "nearest":
        rows, columns = (torch.from_numpy(each).to(image.device) for each in _cpu.nearest(stage))
        return cut[rows][:, columns]
    planes = cut.permute(2, 0, 1)[None].float()
    resized = torch.nn.functional.interpolate(planes, stage.size, mode=stage.method, antialias=True)
    return stage.window.of(resized[0].permute(1, 2, 0)).round().clamp_(0, 255).to(torch.uint8)
