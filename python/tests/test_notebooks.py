import os
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
from anywhere import sessions
from conftest import ROOT


@pytest.mark.deployed
@pytest.mark.parametrize("name", ["incremental-learning", "text-embeddings"])
def test_a_notebook_runs_and_its_own_checks_hold(name, tmp_path, monkeypatch):
    images = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    if name == "incremental-learning" and not images.is_dir() and "CI" not in os.environ:
        pytest.skip("Set FASHION_MNIST to a folder with its four .gz files.")
    run(name, tmp_path, monkeypatch)


@pytest.mark.deployed
def test_a_notebook_goes_from_delta_to_mlflow_on_a_server_with_no_jar(tmp_path, monkeypatch):
    jars = sorted(map(str, ROOT.glob(".venv/delta/*.jar")))
    if not jars and "CI" not in os.environ:
        pytest.skip("bin/test --prepare downloads Delta's jars.")
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.extraClassPath": os.pathsep.join(jars),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.shuffle.partitions": "2",
    }
    # Nor do its workers have the package.
    with sessions.connect_server(tmp_path, False, settings=settings, worker_path="") as address:
        monkeypatch.setenv("SPARK_REMOTE", address)
        monkeypatch.setenv("TMPDIR", str(tmp_path))
        run("delta-to-mlflow", tmp_path, monkeypatch)


def run(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    path = ROOT / f"examples/notebooks/{name}.ipynb"
    notebook = nbformat.read(path, 4)
    nbclient.execute(notebook, cwd=tmp_path, record_timing=False)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert any(
        "<table" in out.get("data", {}).get("text/html", "")
        for cell in cells
        for out in cell.outputs
    )
    if os.environ.get("UPDATE_NOTEBOOKS"):
        for cell in cells:  # Logs and warnings name this machine's paths.
            cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
        nbformat.write(notebook, path)
