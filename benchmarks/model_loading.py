"""The time that a new process takes to load a small model and predict a row, with no JVM."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import torch

PACKAGE = str(Path(__file__).resolve().parents[1] / "python")
sys.path.insert(0, PACKAGE)
import spark_tensor as st

PROGRAMS = {
    "spark-tensor": "import spark_tensor as st; st.load_model('model').predict({'x': x})",
    "ONNX Runtime alone": "import onnxruntime as ort; "
    "ort.InferenceSession('model/model.onnx').run(None, {'x': x})",
}


def seconds(program: str, folder: str) -> float:
    environment = os.environ | {"PYTHONPATH": PACKAGE, "ORT_DISABLE_TELEMETRY": "1"}
    code = f"import numpy; x = numpy.ones((1, 128), 'float32'); {program}"
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True, cwd=folder, env=environment)
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as folder:
    network = torch.nn.Sequential(torch.nn.Linear(128, 64), torch.nn.ReLU(), torch.nn.Linear(64, 9))
    example = {"x": np.ones((4, 128), np.float32)}
    st.save_model(Path(folder, "model"), network, example, features=["x"])
    passes = [[seconds(program, folder) for program in PROGRAMS.values()] for _ in range(5)]
    for name, times in zip(PROGRAMS, zip(*passes, strict=True), strict=True):
        print(f"{name}: {statistics.median(times):.2f} s")
