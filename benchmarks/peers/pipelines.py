"""Whole jobs of batch prediction, from files to Parquet: their data, networks and checks."""

import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


class Job(NamedTuple):
    """`shape` is that of a row as the peers hand it to the `Scorer`."""

    rows: int
    shape: tuple[int, ...]
    dtype: str
    batch: int


JOBS = {
    "table": Job(2_000_000, (128,), "float32", 1024),
    "photos": Job(400, (224, 224, 3), "uint8", 16),
}
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# The seed is the process's, and Daft makes networks on several threads.
_SEEDING = threading.Lock()


def network(name: str) -> Any:
    """The weights are random, which takes the same time."""
    import torch

    torch.manual_seed(0)
    if name == "table":
        return torch.nn.Sequential(
            torch.nn.Linear(128, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10)
        )
    import torchvision

    return torchvision.models.resnet18().eval()


class Scorer:
    """What a user of the peers writes: scaling in NumPy or torch, and the network in torch."""

    def __init__(self, name: str, folder: Path, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        with _SEEDING:
            self._name, self._network = name, network(name)
        if name == "table":
            self._mean, self._std = np.load(folder / "moments.npy")
        else:
            self._mean, self._std = np.array([MEAN, STD], np.float32) * 255
            self._network.to(memory_format=torch.channels_last)

    def __call__(self, rows: Any) -> Any:
        import torch

        scaled = torch.from_numpy((rows - self._mean) / self._std)
        with torch.inference_mode():
            return self._network(
                scaled if self._name == "table" else scaled.permute(0, 3, 1, 2)
            ).numpy()


def write(name: str, folder: Path, scale: float) -> None:
    """Writes what the peers read."""
    random, job = np.random.default_rng(0), JOBS[name]
    labels = np.arange(max(8, round(job.rows * scale)))
    if name == "photos":
        (folder / "files").mkdir()
        for label in labels:
            (folder / f"files/{label}.jpg").write_bytes(photo(random))
        return
    (folder / "arrays").mkdir()
    sums = np.zeros((2, *job.shape))
    for part, own in enumerate(np.array_split(labels, 8)):
        x = random.random((len(own), *job.shape), np.float32)
        sums += x.sum(0, float), np.square(x).sum(0, float)
        table = pa.table(
            {"x": pa.FixedSizeListArray.from_arrays(x.reshape(-1), x.shape[1]), "label": own}
        )
        pq.write_table(
            table,
            folder / f"arrays/{part}.parquet",
            65536,
            compression="none",
            use_dictionary=False,
        )
    mean, squares = sums / len(labels)
    np.save(folder / "moments.npy", np.array([mean, np.sqrt(squares - mean**2)], np.float32))


def photo(random: np.random.Generator) -> bytes:
    """Returns a JPEG of 500 by 375 and about 100 KB, with both shapes and grain."""
    import io

    from PIL import Image

    coarse = Image.fromarray(random.integers(0, 256, (24, 32, 3), np.uint8))
    smooth = np.asarray(coarse.resize((500, 375), Image.Resampling.BICUBIC))
    grainy = np.clip(smooth + random.normal(0, 10, (375, 500, 1)), 0, 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(grainy).save(file, "JPEG", quality=92)
    return file.getvalue()


def timed(name: str, folder: Path, work: Callable[[str], None]) -> tuple[int, float, float]:
    """Returns the bytes of the network's input, a weighted sum of the scores written, and the seconds."""
    out = folder / "scores"
    shutil.rmtree(out, ignore_errors=True)
    start = time.perf_counter()
    work(str(out))
    seconds = time.perf_counter() - start
    rows, checksum = 0, 0.0
    for file in out.glob("*.parquet"):
        table = pq.read_table(file).combine_chunks()
        for scores, labels in zip(table["scores"].chunks, table["label"].chunks, strict=True):
            if len(labels):
                values = _numbers(getattr(scores, "storage", scores)).reshape(len(labels), -1)
                checksum += float(np.abs(values).sum(1, float) @ (labels.to_numpy() % 7 + 1))
                rows += len(labels)
    job = JOBS[name]
    return rows * np.empty(job.shape, job.dtype).nbytes, checksum, seconds


def _numbers(scores: pa.Array) -> Any:
    if not pa.types.is_binary(scores.type):
        return scores.flatten().to_numpy()
    # Our cells of one axis have a header of two words.
    cells = np.frombuffer(
        scores.buffers()[2], np.float32, len(scores) * len(scores[0].as_py()) // 4
    )
    return cells.reshape(len(scores), -1)[:, 2:]
