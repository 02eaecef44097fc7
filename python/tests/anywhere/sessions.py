"""Starts the sessions other than the classic one with the jar.

`python -m anywhere.sessions PORT [jar]`, in the folder of the tests, runs a server for `--remote`.
"""

import contextlib
import functools
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyspark
import spark_tensor as st
from conftest import ROOT, SETTINGS, onnx_engine_jars
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

# The settings that Databricks' serverless compute lets a notebook read and set.
SERVERLESS_SETTINGS = {
    "spark.databricks.execution.timeout",
    "spark.sql.ansi.enabled",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.session.timeZone",
    "spark.sql.shuffle.partitions",
}
NOT_ON_SERVERLESS = [
    *("cache", "persist", "unpersist", "checkpoint", "localCheckpoint"),
    *("createGlobalTempView", "createOrReplaceGlobalTempView"),
]
# Workers find the package as if pip had installed it.
WORKER_PATH = os.pathsep.join([str(ROOT / "python/tests/daemon"), str(ROOT / "python")])


def classic_with_no_jar(folder):
    builder = SparkSession.builder.master("local[4]")
    own = {"spark.executorEnv.PYTHONPATH": WORKER_PATH, "spark.local.dir": str(folder / "local")}
    own["spark.sql.warehouse.dir"] = str(folder / "warehouse")
    return builder.config(map=SETTINGS | own).getOrCreate()


@contextlib.contextmanager
def connect_server(folder, has_jar, port=0, settings=SETTINGS, worker_path=WORKER_PATH):
    """Gives the address of a new server, once it listens."""
    with socket.create_server(("127.0.0.1", port)) as free:
        port = free.getsockname()[1]
    settings = settings | {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.executorEnv.PYTHONPATH": worker_path,
    }
    command = [
        *(Path(pyspark.__file__).parent / "bin/spark-submit", "--master", "local[4]"),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
        *(["--jars", ",".join([st.jar_path(), *onnx_engine_jars()])] if has_jar else []),
        *(part for key, value in settings.items() for part in ("--conf", f"{key}={value}")),
        "spark-internal",
    ]
    environment = os.environ | {"PYTHONPATH": worker_path}
    with (
        open(folder / "server.log", "w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            while not _listens(port):
                assert server.poll() is None, (folder / "server.log").read_text()
                time.sleep(0.1)
            yield f"sc://127.0.0.1:{port}"
        finally:
            server.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def refuse_as_serverless(patch):
    """Refuses to the package what that platform does. Tests and PySpark itself may still do it."""
    from pyspark.sql.connect.conf import RuntimeConf
    from pyspark.sql.connect.dataframe import DataFrame
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    def guard(owner, name, refusal):
        original = getattr(owner, name)

        @functools.wraps(original)
        def guarded(self, *args, **kwargs):
            is_ours = sys._getframe(1).f_globals["__name__"].startswith("spark_tensor")
            if is_ours and (message := refusal(*args, *kwargs.values())):
                raise AnalysisException(message)
            return original(self, *args, **kwargs)

        patch.setattr(owner, name, guarded)

    def setting(key, *_):
        return key not in SERVERLESS_SETTINGS and f"[CONFIG_NOT_AVAILABLE] {key} is not available."

    for name in ("get", "set", "unset"):
        guard(RuntimeConf, name, setting)
    guard(ConnectSession, "sql", lambda text, *_: text.startswith("SET ") and setting(text[4:]))
    for name in filter(functools.partial(hasattr, DataFrame), NOT_ON_SERVERLESS):
        guard(DataFrame, name, lambda *_, name=name: f"[NOT_SUPPORTED_WITH_SERVERLESS] {name}")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as temporary,
        connect_server(Path(temporary), "jar" in sys.argv, int(sys.argv[1])) as address,
    ):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(address, flush=True)
        signal.pause()
