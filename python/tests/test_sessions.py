"""The ways in which the package and the jar reach a session, each in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest
import spark_tensor as st
from anywhere.sessions import connect_server
from conftest import ROOT, onnx_engine_jars
from helpers import readme_program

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

def collect(address):
    spark = pyspark.sql.SparkSession.builder.remote(address).getOrCreate()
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


def test_a_running_session_works_without_the_jar_and_can_be_given_it(tmp_path):
    # Only the driver has the package.
    imports = f"import sys; sys.path.append('{ROOT / 'python'}')"
    start = """
spark = builder.getOrCreate()
early = st.range(spark, 3, num_partitions=1)
print(st.map_batches(early, lambda t: {"file": [st.__file__]}).first().file)
refusal(st.functions.tensor_shape, "x")
st.register(spark)
assert st.map_batches(early, abs).select(st.functions.tensor_sum("value")).tail(1)[0][0] == 2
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
    lines = run(tmp_path, imports + BUILDER + start + WORK + LOAD + mismatch, path="").splitlines()
    assert lines[0].endswith(".zip/spark_tensor/__init__.py")
    assert "needs spark-tensor's jar" in lines[1] and "register(spark)" in lines[1]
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


def test_the_jar_alone_brings_the_package_to_spark_submit(tmp_path, monkeypatch):
    # The verifier loads more classes, and none of them may be DJL's.
    options = f"{os.environ['SPARK_SUBMIT_OPTS']} -XX:+BytecodeVerificationRemote"
    monkeypatch.setenv("SPARK_SUBMIT_OPTS", options)
    submit = Path(pyspark.__file__).parent / "bin/spark-submit"
    command = (submit, "--jars", st.jar_path(), "--py-files", st.jar_path())
    start = "spark = st.configure(builder).getOrCreate()\nassert '.jar/' in st.__file__\n"
    assert run(tmp_path, BUILDER + start + WORK + LOAD, command, "").splitlines()[-2:] == [
        READ,
        "loaded: [6.0]",
    ]


def test_the_jar_does_not_hide_an_installed_package(tmp_path):
    code = "from spark_tensor._tensor import _errors; print(_errors.__file__)"
    installed = ROOT / "python"
    found = run(tmp_path, code, path=f"{st.jar_path()}{os.pathsep}{installed}")
    assert found.strip() == str(installed / "spark_tensor/_tensor/_errors.py")


def test_one_client_has_connect_servers_with_and_without_the_jar(tmp_path):
    with_jar, without, stale = (tmp_path / name for name in ("jar", "no-jar", "stale/spark_tensor"))
    for folder in (with_jar, without, stale):
        folder.mkdir(parents=True)
    (stale / "__init__.py").write_text('__version__ = "0.0.1"')
    code = """
spark, bare = (SparkSession.builder.remote(address).create() for address in ADDRESSES)
for each in (bare, spark):
    for active in (bare, spark):
        type(active)._active_session.session = active
        df = st.map_batches(st.from_numpy(each, np.eye(2)).coalesce(1), lambda t: t * 3)
        print(type(df.schema[0].dataType).__name__, df.first().value.sum())
"""
    more = """
table.write.format("tensor").save(FOLDER + "/out.npy")
print(st.to_numpy(spark.read.format("tensor").load(FOLDER + "/out.npy")).sum())
misshapen = spark.range(1).selectExpr("tensor(sequence(0, id), array(7)) AS x")
for call in (st.to_numpy, st.describe, st.show, st.writer, lambda df: st.snapshot(df, "bad")):
    try:
        raise SystemExit(f"{call} gave {call(misshapen)}")
    except st.TensorError:
        pass

lacking = SparkSession.builder.remote(ADDRESSES[1]).create()
lacking.addArtifacts = None
refusal(st.range, lacking, 1)
for each in (lacking, bare, spark):
    each.stop()
"""
    settings = {"spark.ui.enabled": "false"}
    with (
        connect_server(with_jar, True, settings=settings) as first,
        connect_server(without, False, settings=settings, worker_path=str(stale.parent)) as second,
    ):
        given = f"ADDRESSES, FOLDER = {[first, second]}, '{with_jar}'"
        lines = run(tmp_path, given + BUILDER + code + WORK + more).splitlines()
        older = os.pathsep.join(map(str, [ROOT / "python", ROOT / ".venv/spark/3.5.10"]))
        collected = run(tmp_path, f"{OLDER_CLIENT}collect('{first}')", path=older)
        assert " ERROR " not in (without / "server.log").read_text()
    assert lines[:6] == [*["PortableTensorUDT 3.0"] * 2, *["TensorUDT 3.0"] * 2, READ, "6.0"]
    assert "have spark-tensor 0.0.1, and Spark takes no copy. Install" in lines[6]
    assert collected.split() == ["3.5.10", "int32", "3"]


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
        "spark-tensor_3.5_",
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
