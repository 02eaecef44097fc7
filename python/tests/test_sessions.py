"""The ways in which the package and the jar reach a session, each in a process of its own."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest
import spark_tensor as st
from conftest import ROOT, onnx_engine_jars
from helpers import checkout_env, readme_program

pytestmark = pytest.mark.deployed
BUILDER = """
import numpy as np, spark_tensor as st
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")

def refusal(call, *arguments):
    try:
        call(*arguments)
    except st.TensorError as error:
        print("refused:", error)
"""
WORK = """
df = st.map_batches(st.from_numpy(spark, np.eye(2)), lambda t: t * 3)
df.write.parquet("table")
table = spark.read.parquet("table")
print("read:", st.describe(table), table.select(st.functions.tensor_sum("value")).first()[0])
"""
LOAD = """
print("loaded:", st.run_workers(table, lambda w: sum(b.sum().item() for b in w.epoch(0)), use_torch=False))
"""
OLDER_CLIENT = """
import pyspark, spark_tensor as st

def collect(port):
    spark = pyspark.sql.SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate()
    rows = st.to_numpy(spark.sql("SELECT tensor(array(1, 2)) AS value"))
    print(pyspark.__version__, rows.dtype, rows.sum())

"""
READ = "read: {'value': fixed float64[2]} 3.0"


def run(folder, code, command=(sys.executable,), path=ROOT / "python"):
    (folder / "job.py").write_text(code)
    environment = os.environ | {"PYTHONPATH": str(path)}
    if command == (sys.executable,):
        del environment["PYSPARK_PYTHON"]
    done = subprocess.run(
        [*command, "job.py"],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-5000:]
    return done.stdout


def test_a_running_session_is_refused_without_the_jar_and_can_be_given_it(tmp_path):
    start = """
spark = builder.getOrCreate()
refusal(st.range, spark, 1)
refusal(st.functions.tensor_shape, "x")
st.register(spark)
"""
    mismatch = """
table.write.format("tensor").save("out")
table.repartition(2).write.format("tensor").option("format", "snapshot").save("snapshot")
back = spark.read.format("tensor").load("snapshot")
assert (back.count(), len(st.open("snapshot"))) == (2, 2)
assert "Scan snapshot" in back._jdf.queryExecution().executedPlan().toString()
st.__version__ = "9.9"
refusal(st.range, spark.newSession(), 1)
"""
    lines = run(tmp_path, BUILDER + start + WORK + LOAD + mismatch).splitlines()
    assert all("lacks spark-tensor's jar" in line and "configure" in line for line in lines[:2])
    assert lines[2:4] == [READ, "loaded: [6.0]"]
    assert "this package 9.9" in lines[4]


def test_each_new_session_s_executors_get_the_jar_and_a_late_engine_is_refused(tmp_path):
    code = f"""
import os
os.environ |= {{"SPARK_HOME": "{Path(pyspark.__file__).parent}", "SPARK_SCALA_VERSION": "2.13"}}
builder.master("local-cluster[1,1,1024]")
for _ in range(2):
    spark = builder.getOrCreate()
    st.register(spark)
    print(st.range(spark, 2).collect()[1].value)
    refusal(lambda: st.configure(builder, engines="onnx"))
    spark.stop()
"""
    lines = run(tmp_path, BUILDER + code).splitlines()
    assert lines[::2] == ["[1]", "[1]"]
    assert all("onnxruntime-engine" in line for line in lines[1::2])


def test_the_jar_alone_brings_the_package_to_spark_submit(tmp_path):
    submit = Path(pyspark.__file__).parent / "bin/spark-submit"
    command = (submit, "--jars", st.jar_path(), "--py-files", st.jar_path())
    start = "spark = st.configure(builder).getOrCreate()\nassert '.jar/' in st.__file__\n"
    assert run(tmp_path, BUILDER + start + WORK + LOAD, command, "").splitlines()[-2:] == [
        READ,
        "loaded: [6.0]",
    ]


def test_spark_connect_has_types_functions_files_map_batches_and_the_driver_s_loaders(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = (
        *(Path(pyspark.__file__).parent / "bin/spark-submit", "--master", "local[2]"),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
        *("--jars", st.jar_path(), "--conf", "spark.ui.enabled=false"),
        *("--conf", "spark.connect.grpc.binding.address=127.0.0.1"),
        *("--conf", f"spark.connect.grpc.binding.port={port}", "spark-internal"),
    )
    start = f"""
spark = st.configure(SparkSession.builder.remote("sc://127.0.0.1:{port}")).getOrCreate()
"""
    more = """
table.write.format("tensor").save("out.npy")
files = spark.read.format("tensor").load("out.npy")
print(st.to_numpy(files).sum(), type(files.first().value).__name__, files.toPandas().value[0].shape)
open("a.jpg", "w").close()
assert st.read_images(spark, "a.jpg").first().label == 0
refusal(st.run_workers, table, print)
refusal(st.ml.TensorStandardScaler("value").fit, table)
refusal(st.predict, table, "model")
refusal(lambda: st.save_model("model", None, table, features=["value"]))

import os, pyarrow as pa, pyarrow.parquet as pq
os.mkdir("moved")
os.chdir("moved")
assert len(st.snapshot(table, "train")) == 2 and not os.path.exists("../train")
file, plain = os.path.abspath("a.parquet"), {"compression": "none", "write_page_checksum": True}
pq.write_table(pa.table({"word": ["needle"]}), file, write_statistics=False, **plain)
with open(file, "rb") as whole, open(file + "2", "wb") as flipped:
    flipped.write(whole.read().replace(b"needle", b"oeedle"))
for read in (st.to_numpy, lambda df: list(st.iter_batches(df))):
    try:
        raise SystemExit(read(spark.read.parquet(file + "2")))
    except Exception as error:
        assert "checksum" in str(error), error
misshapen = spark.range(1).selectExpr("tensor(sequence(0, id), array(7)) AS x")
for call in (st.to_numpy, st.describe, st.show, st.writer, lambda df: st.snapshot(df, "bad")):
    try:
        raise SystemExit(f"{call} gave {call(misshapen)}")
    except st.TensorError:
        pass
"""
    with subprocess.Popen(server, cwd=tmp_path, env=checkout_env()) as process:
        try:
            lines = run(tmp_path, BUILDER + start + WORK + more).splitlines()
            older = os.pathsep.join(map(str, [ROOT / "python", ROOT / ".venv/spark/3.5.10"]))
            collected = run(tmp_path, f"{OLDER_CLIENT}collect({port})", path=older)
            job = (ROOT / "python/tests/connect_job.py").read_text()
            outputs = [
                run(
                    tmp_path,
                    f"import sys; sys.argv[1:] = {remote!r}, '{tmp_path}/{len(remote)}'\n{job}",
                )
                for remote in (f"sc://127.0.0.1:{port}", "")
            ]
        finally:
            process.terminate()
    assert collected.split() == ["3.5.10", "int32", "3"]
    assert lines[:2] == [READ, "6.0 ndarray (2,)"]
    assert "run_workers" in lines[2] and "Spark Connect" in lines[2]
    for line, remedy in zip(
        lines[3:], ["own stages", "loads the network", "local one"], strict=True
    ):
        assert "Spark Connect" in line and remedy in line
    assert outputs[0].splitlines() == outputs[1].splitlines() and outputs[0].count("\nTrue") == 7


def test_the_readme_and_served_pipelines_run_from_a_wheel_built_from_a_git_url(
    tmp_path, monkeypatch
):
    source = tmp_path / "source"
    listed = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in listed.splitlines():
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    author = (
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    )
    for git in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Copy the tree"]):
        subprocess.run(["git", *git], cwd=source, check=True)
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    url = f"git+{source.as_uri()}#subdirectory=python"
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, url], check=True)
    shutil.rmtree(source)
    site = tmp_path / "site"
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    assert sorted(jar.name[:17] for jar in site.glob("spark_tensor/jars/*")) == [
        "spark-tensor-serv",
        "spark-tensor_2.12",
        "spark-tensor_2.13",
    ]
    shutil.copy(ROOT / "python/tests/helpers.py", tmp_path)
    # The README's session gets the engine from here, and not from a registry.
    monkeypatch.setenv(
        "PYSPARK_SUBMIT_ARGS",
        f"--driver-class-path {os.pathsep.join(onnx_engine_jars())} pyspark-shell",
    )
    job = (ROOT / "python/tests/wheel_job.py").read_text()
    output = run(tmp_path, f"{readme_program()}{job}main(spark)", path=site)
    assert output.count("torch.Size([8, 4, 4])") == 4
    assert output.splitlines()[-2:] == [
        f"with-{name} {[True] * 3}" for name in ("pandas", "torchvision")
    ]
    inspected = subprocess.check_output(
        [site / "bin/spark-tensor", "inspect", tmp_path / "train"],
        env={"PYTHONPATH": site},
        text=True,
    )
    assert "16 rows" in inspected and "  x: fixed float32[4,4]\n  y: int64\n" in inspected
