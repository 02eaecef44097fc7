"""A system under test, as a process that runs one pass of a job for each line that it is sent."""

import contextlib
import json
import math
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from subprocess import PIPE, Popen
from typing import NamedTuple

import psutil

_HERE = Path(__file__).resolve().parent
_ROOT = _HERE.parents[1]

# Ray probes cloud metadata addresses as it starts, so it gets a network of nothing but loopback.
NO_NETWORK = [
    "unshare",
    "--net",
    "--map-root-user",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]
SETTINGS = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "DO_NOT_TRACK": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "DAFT_PROGRESS_BAR": "0",
    "PYTHONPATH": f"{_HERE}:{_ROOT / 'python'}",
}


def ray_settings(home: str) -> dict[str, str]:
    Path(home, "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    return {"HOME": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": "0"}


class Result(NamedTuple):
    """`size` counts bytes of tensors. A model's scores have a weighted sum for their `checksum`."""

    seconds: float
    size: int
    checksum: int | float

    def matches(self, other: "Result", times: int, tolerance: float) -> bool:
        if isinstance(other.checksum, float):
            same = math.isclose(self.checksum, other.checksum, rel_tol=tolerance)
        else:
            same = (self.checksum - other.checksum * times) % 2**64 == 0
        return same and self.checksum != 0 and self.size == other.size * times


class System(contextlib.AbstractContextManager["System"]):
    NAMES = (
        "java",
        "pyspark",
        "ray",
        "pyarrow",
        "reader",
        "mosaic",
        "litdata",
        "datasets",
        "daft",
        "torch",
        "lancedb",
        "spdl",
        "floors",
        "jpeg_floor",
        "no_jar",
    )

    def __init__(self, name: str, workload: str, folder: Path, scale: float) -> None:
        self._name = name
        self._home = tempfile.TemporaryDirectory()
        self._log = folder / f"{name}.log"
        environment = os.environ | SETTINGS
        command = [sys.executable, str(_HERE / f"with_{name}.py")]
        if name == "java":
            built = _ROOT / "benchmarks/target/spark-4"
            command = [
                "java",
                f"@{_ROOT / 'bin/jvm.options'}",
                "-Xmx2g",
                *os.environ.get("JAVA_OPTS", "").split(),
                f"-Dlog4j2.configurationFile={_ROOT / 'bin/log4j2.properties'}",
                "-cp",
                f"{built / 'classes'}:{(built / 'classpath').read_text()}",
                "io.sparktensor.benchmarks.Contestant",
            ]
        elif name == "ray":
            command = NO_NETWORK + command
            environment |= ray_settings(self._home.name)
        with self._log.open("w") as log:
            self._process = Popen(
                [*command, workload, str(folder), str(scale)],
                stdin=PIPE,
                stdout=PIPE,
                stderr=log,
                text=True,
                env=environment,
                cwd=self._home.name,
            )

    def run(self, job: str, check: bool = False) -> Result:
        print(job, "check" if check else "time", file=self._process.stdin, flush=True)
        for line in self._process.stdout or ():
            if line.startswith("RESULT "):
                return Result(*json.loads(line.removeprefix("RESULT ")))
        sys.exit(f"{self._name} failed on {job}:\n{self._log.read_text()[-6000:]}")

    def warm_up(self, job: str, seconds: float) -> tuple[Result, int]:
        """Returns a checked pass, and the peak of its processes' anonymous and shared memory."""
        peak = 0
        results: list[Result] = []
        end = math.inf
        with ThreadPoolExecutor(1) as thread:
            while time.monotonic() < end:
                running = thread.submit(self.run, job, not results)
                while not wait([running], 0.1).done:
                    peak = max(peak, self._memory())
                results.append(running.result())
                # The checked pass waits for the process to start, so the clock runs from its end.
                end = min(end, time.monotonic() + seconds)
        return results[0], peak

    def _memory(self) -> int:
        total = 0
        for process in self._processes():
            with contextlib.suppress(OSError):
                lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
                total += sum(
                    1024 * int(line.split()[1])
                    for line in lines
                    if line.startswith(("Pss_Anon", "Pss_Shmem"))
                )
        return total

    def _processes(self) -> list[psutil.Process]:
        own = psutil.Process(self._process.pid)
        return [own, *own.children(recursive=True)]

    def __exit__(self, *failure: object) -> None:
        processes = self._processes() if self._process.poll() is None else []
        self._process.communicate()
        for process in psutil.wait_procs(processes, timeout=10)[1]:
            process.kill()
        self._home.cleanup()
