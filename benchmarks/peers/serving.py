"""Races our server and Ray Serve on one small model, with a Python step and without."""

import argparse
import asyncio
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pipelines
import systems

import torch

_OURS, _RAYS = 8001, 8000
_REQUESTS = 1024
_TARGETS = {"plain": 5, "python": 1.5}


def derive(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(x=rows.x * np.log1p(rows.weight).astype(np.float32))


def features(rows: pd.DataFrame, step: str) -> Any:
    return np.stack((derive(rows) if step == "python" else rows).x.tolist())


def examples() -> pd.DataFrame:
    random = np.random.default_rng(0)
    x = random.random((_REQUESTS, 128), np.float32)
    return pd.DataFrame({"x": list(x), "weight": random.random(_REQUESTS) + 1})


def save(folder: Path) -> None:
    import spark_tensor as st
    from pyspark.sql import SparkSession
    from spark_tensor import ml

    with st.configure(
        SparkSession.builder.config("spark.ui.enabled", "false")
    ).getOrCreate() as spark:
        rows, network = st.from_numpy(spark, examples()[:4]), pipelines.network("table")
        st.save_model(folder / "plain", network, rows, features=["x"])
        mapper = ml.BatchMapper(derive, batch_format="pandas")
        st.save_model(folder / "python", network, rows, features=["x"], preprocessor=mapper)


def serve_with_ray(step: str, replicas: int) -> None:
    """What its users write, for the same requests and the same batching."""
    import ray
    from ray import serve
    from starlette.responses import JSONResponse

    @serve.deployment(
        num_replicas=replicas, max_ongoing_requests=256, ray_actor_options={"num_cpus": 0}
    )
    class Model:
        def __init__(self) -> None:
            torch.set_num_threads(1)
            self._network = pipelines.network("table")

        @serve.batch(max_batch_size=64, batch_wait_timeout_s=0.002)  # type: ignore[untyped-decorator,unused-ignore]
        async def predict(self, rows: list[dict[str, Any]]) -> list[list[float]]:
            x = np.array([row["x"] for row in rows], np.float32)
            if step == "python":
                x = features(
                    pd.DataFrame({"x": list(x), "weight": [row["weight"][0] for row in rows]}), step
                )
            with torch.inference_mode():
                return list(self._network(torch.from_numpy(x)).tolist())

        async def __call__(self, request: Any) -> Any:
            row = {each["name"]: each["data"] for each in (await request.json())["inputs"]}
            return JSONResponse({"outputs": [{"data": await self.predict(row)}]})

    ray.init(include_dashboard=False, log_to_driver=False)
    quiet = {"enable_access_log": False}
    serve.start(http_options={"host": "127.0.0.1", "port": _RAYS}, logging_config=quiet)
    deployment: Any = Model
    serve.run(deployment.bind(), logging_config=quiet)
    print("Serving", flush=True)
    sys.stdin.read()
    ray.shutdown()


@contextlib.contextmanager
def running(*command: str) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        if not any(line.startswith("Serving") for line in process.stdout or ()):
            sys.exit(f"{command} did not start.")
        try:
            yield
        finally:
            if "serve" in command:
                process.terminate()


def requests(step: str) -> list[bytes]:
    found = []
    for x, weight in examples().itertuples(index=False):
        inputs = [
            {"name": "x", "datatype": "FP32", "shape": [1, 128], "data": x.tolist()},
            {"name": "weight", "datatype": "FP64", "shape": [1], "data": [weight]},
        ]
        body = json.dumps({"inputs": inputs[: 1 + (step == "python")]}).encode()
        head = f"POST /v2/models/m/infer HTTP/1.1\r\nHost: m\r\nContent-Length: {len(body)}\r\n\r\n"
        found.append(head.encode() + body)
    return found


async def load(
    port: int, asked: list[bytes], clients: int, seconds: float
) -> list[tuple[int, float, bytes]]:
    """Each client sends its next request once it has an answer. Those are checked afterwards."""
    answers, end = [], time.perf_counter() + seconds

    async def client(number: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (start := time.perf_counter()) < end:
            writer.write(asked[number])
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            if not head.startswith(b"http/1.1 200"):
                sys.exit(f"The answer on port {port} is {head!r}.")
            body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            answers.append((number, time.perf_counter() - start, body))
            number = (number + clients) % len(asked)
        writer.close()

    await asyncio.gather(*map(client, range(clients)))
    return answers


def measure(
    port: int, step: str, options: argparse.Namespace, seconds: float
) -> tuple[float, float]:
    """Returns the requests a second, and the 99th percentile in milliseconds."""
    asked = requests(step)
    start = time.perf_counter()
    numbers, waits, bodies = zip(
        *asyncio.run(load(port, asked, options.clients, seconds)), strict=True
    )
    rate = len(numbers) / (time.perf_counter() - start)
    with torch.inference_mode():
        expected = pipelines.network("table")(torch.from_numpy(features(examples(), step))).numpy()
    given = [json.loads(body)["outputs"][0]["data"] for body in bodies]
    np.testing.assert_allclose(given, expected[list(numbers)], atol=1e-5)
    return rate, 1000 * float(np.percentile(waits, 99))


def race(folder: Path, options: argparse.Namespace) -> None:
    print("| step | server | requests/s | 99th percentile, ms | ratio |\n" + "|---" * 5 + "|")
    for step, target in _TARGETS.items():
        ours = (
            "-m",
            "spark_tensor",
            "serve",
            str(folder / step),
            "--name=m",
            f"--port={_OURS}",
            "--trust-code",
        )
        ports = {"Ray Serve": _RAYS, "spark-tensor": _OURS}
        with running(*ours), running(__file__, "--ray", step, f"--replicas={options.replicas}"):
            for port in ports.values():
                measure(port, step, options, options.warm_up)
            passes = [
                [measure(port, step, options, options.seconds) for port in ports.values()]
                for _ in range(options.passes)
            ]
        medians = [
            list(map(statistics.median, zip(*each, strict=True)))
            for each in zip(*passes, strict=True)
        ]
        for name, (rate, slowest) in zip(ports, medians, strict=True):
            ratio = f"{rate / medians[0][0]:.1f} (target {target})" if ports[name] == _OURS else ""
            print(f"| {step} | {name} | {rate:,.0f} | {slowest:.1f} | {ratio} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("bin/benchmark serving", description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--replicas", type=int, default=1, help="Ray Serve's")
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=8, help="of each pass")
    parser.add_argument("--warm-up", type=float, default=25, help="its seconds, for each server")
    parser.add_argument("--ray", help=argparse.SUPPRESS)
    parser.add_argument("--models", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.ray:
        serve_with_ray(options.ray, options.replicas)
    elif options.models:
        save(options.models)
        race(options.models, options)
    else:
        with tempfile.TemporaryDirectory() as home:
            command = [
                *systems.NO_NETWORK,
                sys.executable,
                __file__,
                f"--models={home}",
                *sys.argv[1:],
            ]
            settings = systems.SETTINGS | systems.ray_settings(home)
            settings |= {"RAY_SERVE_THROUGHPUT_OPTIMIZED": "1"}
            sys.exit(
                subprocess.run(command, env=os.environ | settings, cwd=home, check=False).returncode
            )


if __name__ == "__main__":
    main()
