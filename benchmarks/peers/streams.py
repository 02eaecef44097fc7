"""What the loaders of prepared data share: the rows to write, the S3 server, and cold passes."""

import contextlib
import functools
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import contest
import numpy as np
import obstore
import pyarrow.parquet as pq
from contest import Rows, Run
from obstore.store import S3Store

BUCKET = "race"
_PORTS = ("master.port", "volume.port", "filer.port", "s3.port")


def source(file: Path) -> Iterator[Rows]:
    workload = contest.arguments()[0]
    return (contest.from_cells(workload, each) for each in pq.ParquetFile(file).iter_batches(1024))


def files() -> list[Path]:
    return sorted(contest.arguments()[1].glob("ours/*.parquet"))


def collate(samples: list[dict[str, Any]]) -> Rows:
    """Bare bytes are the encoding that Mosaic Streaming and LitData read fastest."""
    dtype, shape = contest.CELLS[contest.arguments()[0]]
    x = np.frombuffer(bytearray().join(sample["x"] for sample in samples), dtype)
    label = np.array([sample["label"] for sample in samples])
    if shape != (-1,):
        return contest.to_torch(Rows(x.reshape(-1, *shape), label))
    ends = np.cumsum([0, *(len(sample["x"]) for sample in samples)]) // x.itemsize
    return contest.to_torch(Rows(x, label, ends))


def store(prefix: str | None = None) -> S3Store:
    return S3Store(BUCKET, prefix=prefix, client_options={"allow_http": True})


@functools.cache
def uploaded(folder: Path) -> str:
    for file in filter(Path.is_file, folder.rglob("*")):
        obstore.put(store(), file.relative_to(folder.parent).as_posix(), file)
    return f"s3://{BUCKET}/{folder.name}"


def cold(
    folder: Callable[[], Path], epoch: Callable[[str, str, Run], tuple[int, int]]
) -> Callable[[Run], tuple[int, int, float]]:
    """Times a first epoch from its address in S3, with an empty cache."""

    def job(run: Run) -> tuple[int, int, float]:
        address = uploaded(folder())
        with tempfile.TemporaryDirectory() as cache:
            start = time.perf_counter()
            return *epoch(address, cache, run), time.perf_counter() - start

    return job


def written(name: str, write: Callable[[Path], object]) -> Path:
    """Returns a system's own copy of the rows, which it makes once."""
    folder = contest.arguments()[1] / name
    if not folder.with_suffix(".complete").exists():
        write(folder)
        folder.with_suffix(".complete").touch()
    return folder


@contextlib.contextmanager
def server() -> Iterator[None]:
    """Runs SeaweedFS on loopback, and points the S3 clients of later processes at it."""
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
        ports = [each.getsockname()[1] for each in listeners]
    names = [*_PORTS, *(f"{name}.grpc" for name in _PORTS)]
    endpoint = f"http://127.0.0.1:{ports[_PORTS.index('s3.port')]}"
    os.environ |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    os.environ |= {"AWS_ENDPOINT_URL": endpoint, "S3_ENDPOINT_URL": endpoint}
    os.environ |= {"AWS_ALLOW_HTTP": "true"}
    with tempfile.TemporaryDirectory() as folder:
        command = ["weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-volume.max=100", "-master.volumeSizeLimitMB=1024", "-s3.port.iceberg=0"]
        command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
        try:
            process = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        except FileNotFoundError:
            sys.exit("The race s3 needs SeaweedFS: put weed, as from conda-forge, on the PATH.")
        with process:
            try:
                _make_bucket()
                yield
            finally:
                process.kill()


def _make_bucket() -> None:
    """The client tries again until the server is up."""
    import boto3
    from botocore.config import Config

    boto3.client("s3", config=Config(retries={"max_attempts": 12})).create_bucket(Bucket=BUCKET)
