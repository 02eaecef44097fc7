import os
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
from conftest import ROOT


@pytest.mark.deployed
@pytest.mark.parametrize("name", ["incremental-learning", "text-embeddings"])
def test_a_notebook_runs_and_its_own_checks_hold(name, tmp_path, monkeypatch):
    images = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    if name == "incremental-learning" and not images.is_dir() and "CI" not in os.environ:
        pytest.skip("Set FASHION_MNIST to a folder with its four .gz files.")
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
