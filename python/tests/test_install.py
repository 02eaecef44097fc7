"""What pip makes of the package: its floors, a build with no Maven, and platforms' own packages."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
import tomllib
from conftest import ROOT
from helpers import python_blocks, run_python
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
# What we depend on, directly or not, of the lists in github.com/databricks/environments.
PLATFORMS = {
    "16.4 ML": "accelerate=1.5.2 botocore=1.34.69 cloudpickle=2.2.1 databricks-sdk=0.30.0 "
    "flatbuffers=25.2.10 ml-dtypes=0.4.1 mlflow-skinny=2.21.3 numpy=1.26.4 packaging=24.1 pandas=1.5.3 "
    "pillow=10.3.0 protobuf=4.24.1 pyarrow=15.0.2 sympy=1.13.1 torch=2.6.0+cpu tqdm=4.66.4 "
    "transformers=4.50.2 typing-extensions=4.11.0",
    "17.3 ML": "accelerate=1.5.2 botocore=1.36.3 cloudpickle=3.0.0 databricks-sdk=0.49.0 "
    "flatbuffers=25.2.10 ml-dtypes=0.5.3 mlflow-skinny=3.0.1 numpy=2.1.3 packaging=24.2 pandas=2.2.3 "
    "pillow=11.1.0 protobuf=5.29.4 pyarrow=19.0.1 sympy=1.13.3 torch=2.7.0+cpu tqdm=4.67.1 "
    "transformers=4.51.3 typing-extensions=4.12.2",
    "serverless 3": "botocore=1.34.69 cloudpickle=3.0.0 databricks-connect=16.4.2 databricks-sdk=0.49.0 "
    "mlflow-skinny=2.21.3 numpy=1.26.4 pandas=1.5.3 pillow=10.3.0 protobuf=6.31.1 pyarrow=15.0.2 "
    "typing-extensions=4.11.0",
    "serverless 4": "botocore=1.36.3 cloudpickle=3.0.0 databricks-sdk=0.49.0 mlflow-skinny=2.22.0 "
    "numpy=2.1.3 pandas=2.2.3 pillow=11.1.0 protobuf=5.29.4 pyarrow=19.0.1 typing-extensions=4.12.2",
}


def test_the_lowest_pins_are_the_declared_floors():
    project = tomllib.loads((ROOT / "python/pyproject.toml").read_text())["project"]
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    floors = set()
    for wanted in map(Requirement, project["dependencies"] + extras):
        (floor,) = (Version(each.version) for each in wanted.specifier if each.operator == ">=")
        if wanted.marker is None or wanted.marker.evaluate({"python_version": "3.11"}):
            floors.add((canonicalize_name(wanted.name).removesuffix("-gpu"), floor))
    lines = (ROOT / "requirements-lowest.txt").read_text().split("\n\n")[0].splitlines()[1:]
    pins = {(canonicalize_name(n), Version(v)) for n, v in (line.split("==") for line in lines)}
    # That pass takes PySpark from the cluster tests, which have the latest release of this line.
    assert pins | {("pyspark", Version("3.5"))} == floors


def test_an_older_pyarrow_is_refused_with_the_remedy():
    code = """
import pyarrow, spark_tensor as st
pyarrow.__version__ = "14.0.1"
try:
    st.open("table")
except st.TensorError as refusal:
    print(refusal)
"""
    assert 'has 14.0.1. Run pip install "pyarrow>=15"' in run_python(code)


def build(folder):
    """Builds the wheel in a folder, which is also all of the PATH."""
    command = [*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT / "python"]
    environment = os.environ | {"PATH": str(folder)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    done = build(folder)
    assert done.returncode == 0, done.stderr
    return next(folder.glob("*.whl"))


@pytest.mark.deployed
def test_a_maven_that_fails_fails_the_build(tmp_path):
    (tmp_path / "mvn").write_text("#!/bin/sh\necho it does not compile; exit 1\n")
    (tmp_path / "mvn").chmod(0o755)
    done = build(tmp_path)
    assert done.returncode and "it does not compile" in done.stderr
    assert not list(tmp_path.glob("*.whl"))


@pytest.mark.deployed
def test_the_readme_runs_from_a_build_with_no_maven_which_says_why_it_has_no_jar(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    asks = """
from spark_tensor._serving import _java
for ask in (st.jar_path, lambda: st.register(spark), lambda: _java.command("Serve")):
    try:
        ask()
    except st.TensorError as refusal:
        print(refusal)
"""
    done = subprocess.run(
        [sys.executable, "-c", python_blocks("README.md")[0] + asks],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("torch.Size([8, 4, 4])") == 2
    assert done.stdout.count("built with no Maven") == 3
    assert "goes on without the jar" in done.stderr


def resolved(folder, platform, *arguments):
    """Returns the packages of a platform, and those that pip would install beside or over them."""
    present = dict(each.split("=") for each in PLATFORMS[platform].split())
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (site,) = folder.glob("lib/python*/site-packages")
    for name, version in present.items():
        info = site / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (folder / "platform.txt").write_text("".join(f"{n}=={v}\n" for n, v in present.items()))
    pip = [*PIP, "--python", folder / "bin/python", "install", "--dry-run", "--report", "-"]
    report = json.loads(subprocess.check_output([*pip, *arguments], cwd=folder))
    return set(present), {canonicalize_name(each["metadata"]["name"]) for each in report["install"]}


@pytest.mark.deployed
@pytest.mark.parametrize("platform", PLATFORMS)
def test_pip_brings_what_a_platform_lacks_and_replaces_nothing(wheel, tmp_path, platform):
    extras = "databricks,mlflow" + ",torch,transformers" * ("ML" in platform)
    present, installed = resolved(tmp_path, platform, f"{wheel}[{extras}]")
    assert "obstore" in installed and not installed & {*present, "pyspark"}


@pytest.mark.deployed
def test_onnx_has_releases_that_fit_the_oldest_platform(wheel, tmp_path):
    present, installed = resolved(tmp_path, "16.4 ML", "-c", "platform.txt", f"{wheel}[onnx]")
    assert {"onnxscript", "onnxruntime"} <= installed and not installed & present
