"""Trains ResNet-50 in bfloat16 from JPEGs and from GPU memory, and runs the loader alone."""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torchvision

import torch

sys.path += [str(Path(__file__).parent / folder) for folder in ("peers", "../python")]
import pipelines
import spark_tensor as st
from spark_tensor import images

STEPS = [
    images.RandomResizedCrop(224),
    images.RandomFlip(),
    images.Normalize(pipelines.MEAN, pipelines.STD),
    images.Output("bfloat16", "hwc"),
]


def rate(batches: Iterable[dict[str, Any]], use: Callable[[dict[str, Any]], object]) -> float:
    start, rows = time.perf_counter(), 0
    for batch in batches:
        use(batch)
        rows += len(batch["label"])
    batch["x"].sum().item()  # It waits for the device.
    return rows / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--batches", type=int, default=64)
    given = parser.parse_args()
    network = torchvision.models.resnet50().to(given.device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(network.parameters(), 0.01, 0.9)

    def train(batch: dict[str, Any]) -> None:
        with torch.autocast(given.device, torch.bfloat16):
            scores = network(batch["x"].permute(0, 3, 1, 2))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, batch["label"]).backward()
        optimizer.step()

    random, rows = np.random.default_rng(0), np.arange(given.batch_size * given.batches)
    photos = [pipelines.photo(random) for _ in range(given.batch_size)]
    table = pa.table(
        {"x": pa.array(photos * given.batches, pa.large_binary()), "label": rows % 1000}
    )
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(table, f"{folder}/0.parquet", 512, compression="none", use_dictionary=False)
        options: Any = {"batch_size": given.batch_size, "images": {"x": STEPS}, "shuffle_seed": 1}
        for decode in ("cpu", "gpu") if given.device == "cuda" else ("cpu",):
            with st.open(folder).loader(device=given.device, decode=decode, **options) as loader:
                rate(loader, train)
                resident = rate(itertools.repeat(next(iter(loader)), given.batches), train)
                fed, alone = rate(loader, train), rate(loader, len)
            print(
                f"decode={decode}: {fed:,.0f} images/s, {fed / resident:.0%} of {resident:,.0f} from "
                f"the device's memory; the loader alone, {alone:,.0f}"
            )


if __name__ == "__main__":
    main()
