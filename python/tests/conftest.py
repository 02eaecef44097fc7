import gc
import os
import re
import sys
import threading
import time
from pathlib import Path

import pytest
import spark_tensor as st
from pyspark.sql import SparkSession

ROOT = Path(__file__).parents[2]
os.environ |= {
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_LOCAL_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}
# No test uses the cloud accounts of whoever runs it, or asks for the machine's role.
for name in list(os.environ):
    if re.match("(AWS|AZURE|DATABRICKS|MLFLOW|UC)_", name):
        del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "DATABRICKS_CONFIG_FILE"):
    os.environ[name] = os.devnull
# MLflow would otherwise report to its makers, and fetch their catalog of models.
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
# Short tests spend more on the optimizing compiler than it saves.
os.environ["JAVA_OPTS"] = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
QUICK_START = re.findall("(?m)^-.*", (ROOT / "bin/quick-start.options").read_text())
os.environ["SPARK_SUBMIT_OPTS"] = " ".join(QUICK_START)
for name in ("SPARK_SUBMIT_OPTS", "JAVA_OPTS"):
    # Fewer page faults.
    os.environ[name] += " -XX:+UseTransparentHugePages" if sys.platform == "linux" else ""
# Idle threads of torch and NumPy would otherwise spin, on cores that other tests need.
os.environ |= {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}
# The imports make millions of objects, which the collector would visit again and again.
gc.set_threshold(100_000)
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "FATAL",
    "spark.sql.shuffle.partitions": "3",
    "spark.python.daemon.module": "preloaded_daemon",
    "spark.python.task.killTimeout": "100ms",
}


def pytest_addoption(parser):
    # One kind in each process, since PySpark's functions ask a global which API they are for.
    kinds = ["jar", "no-jar", "connect-jar", "connect-no-jar"]
    parser.addoption("--session", choices=kinds, default="jar", help="for tests/anywhere")
    parser.addoption("--remote", help="a running Connect server of that kind, as sc://host:port")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"session", "spark"} & set(item.fixturenames):
            item.add_marker("jvm")


def pytest_sessionfinish():
    gc.unfreeze()  # Native libraries report what is still alive at exit as leaked.


@pytest.fixture(scope="module", autouse=True)
def frozen_imports():
    """Hides what has been imported so far from the collector, which the leak check runs."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module")
def working_folder(tmp_path_factory):
    """For MLflow 2, which makes its default store there even when nothing is tracked."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("working"))
        yield


def onnx_engine_jars():
    """Returns the jars of the ONNX engine, which Maven has fetched for the server."""
    jars = (ROOT / "serving/target/spark-4/classpath").read_text().split(os.pathsep)
    return [jar for jar in jars if re.search("onnx|djl/api|/jna/", jar)]


@pytest.fixture(scope="session")
def session(tmp_path_factory):
    builder = (
        SparkSession.builder.master("local[4]")
        .config(map=SETTINGS)
        .config("spark.executorEnv.PYTHONPATH", str(ROOT / "python/tests/daemon"))
        .config("spark.local.dir", str(tmp_path_factory.mktemp("local")))
    )
    builder.config("spark.jars", ",".join(onnx_engine_jars()))
    with pytest.MonkeyPatch.context() as patch:
        # What fits into the default heap depends on the collector, so this JVM has the default one.
        options = os.environ["SPARK_SUBMIT_OPTS"].replace("-XX:+UseSerialGC", "")
        patch.setenv("SPARK_SUBMIT_OPTS", options)
        spark = st.configure(builder).getOrCreate()
    yield spark
    spark.stop()


@pytest.fixture
def spark(session):
    """Every test is also a leak test."""
    yield session
    deadline = time.monotonic() + 60
    while left := leaked_resources(session):
        assert time.monotonic() < deadline, left
        gc.collect()
        time.sleep(0.05)


@pytest.fixture
def open_table(tmp_path):
    """Returns `st.open`, with a cache that no other test uses."""
    return lambda path, **options: st.open(path, **{"cache_dir": tmp_path / ".cache"} | options)


def leaked_resources(spark):
    """Returns the jobs, threads, native memory and files that are still there."""
    jvm = spark._jvm
    threads = jvm.java.lang.Thread.getAllStackTraces().keySet().toString()
    local = Path(spark.conf.get("spark.local.dir"))
    found = {
        "jobs": spark.sparkContext.statusTracker().getActiveJobsIds(),
        "JVM threads": "spark-tensor" in threads and threads,
        "threads": [each.name for each in threading.enumerate() if "spark-tensor" in each.name],
        "bytes": jvm.io.sparktensor.spark.Tensors.nativeMemoryBytes(),
        "spools": list(local.glob("blockmgr*/*/temp_local*")),
    }
    return {name: value for name, value in found.items() if value}
