"""Runs models in this process, with no Spark. Their graphs and manifests are written here."""

import hashlib
import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pyarrow as pa
import pytest
import spark_tensor as st
from helpers import as_lists, checkout_env, refused
from s3_server import S3Server
from spark_tensor._preprocess import _step
from spark_tensor._serving import _code, _inputs, _network, _types
from spark_tensor._serving._jvm_scorer import JvmScorer
from spark_tensor._serving._manifest import Manifest
from spark_tensor._serving._scorer import Scorer
from spark_tensor._tensor._columns import Plain
from spark_tensor._tensor._errors import BadRows

STORED = Path(__file__).with_name("stored")
JAVA_STORED = Path(__file__).parents[2] / "integration-tests/src/test/stored"
TWICE = "(float[n,2] x) => (float[n,2] y) {y = Add(x, x)}"
X = np.arange(6, dtype=np.float32).reshape(3, 2)


def port(name, dtype, *shape):
    return {"name": name, "dtype": dtype, "shape": list(shape)}


def saved(folder, graph=TWICE, **fields):
    """By default, the model doubles the float32[2] `x`."""
    folder.mkdir(exist_ok=True)
    if isinstance(graph, str):
        graph = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> net {graph}')
    weights = graph.SerializeToString()
    inputs = fields.get("inputs", [port("x", "float32", 2)])
    manifest = {"version": 2, "inputs": inputs, "steps": [], "features": inputs}
    manifest |= {"outputs": [port("y", "float32", 2)], "weights": "ONNX", "blockClass": ""}
    manifest |= {"sha256": hashlib.sha256(weights).hexdigest()}
    (folder / "model.onnx").write_bytes(weights)
    (folder / "manifest.json").write_text(json.dumps(manifest | fields))
    return folder


def function(source, takes=None, gives=None):
    """Returns the step of the function or the class `fn` in some source."""
    scope = {"__name__": "__main__"}
    exec(source, scope)  # noqa: S102 - as in a notebook, which has no module to pickle
    x = {"x": st.TensorSpec("fixed", "float32", [2])}
    types = {"takes": _types.written(takes or x), "gives": _types.written(gives or x)}
    return {"step": "python", "format": "numpy", **types, **_code.stored(scope["fn"])}


def pad(cuts=(), by_length=False, **options):
    column = {"column": "x", "fill": 0, "axes": [], "left": False, "length": -1, "multiple": 1}
    column |= {"mask": "", "maskDtype": "INT64"} | options
    keys = ("output", "outputAxis", "column", "axis")
    cuts = [dict(zip(keys, each, strict=True)) for each in cuts]
    return {"step": "pad", "columns": [column], "cuts": cuts, "byLength": by_length}


def test_a_model_needs_no_java_pyspark_or_torch_and_a_fork_loads_its_own(tmp_path):
    script = """if True:
        import os, sys
        import numpy as np
        import spark_tensor as st

        x = np.ones((1, 2), np.float32)
        model = st.load_model(sys.argv[1])
        assert model.predict(x)["y"].tolist() == [[2, 2]]
        assert not {"pyspark", "torch", "pandas", "PIL", "obstore"} & sys.modules.keys()
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
        if (child := os.fork()) == 0:
            try:
                model.predict(x)
            except st.TensorError as refusal:
                print(refusal)
            model.close()
            print(st.load_model(sys.argv[1]).predict(x)["y"])
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        print(model.predict(x + 1)["y"])
    """
    command = [sys.executable, "-c", script, saved(tmp_path)]
    env = checkout_env() | {"PATH": "", "JAVA_HOME": str(tmp_path)}
    env.pop("ORT_DISABLE_TELEMETRY", None)
    ran = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, check=False)
    assert ran.returncode == 0, ran.stderr
    refusal, *answers = ran.stdout.splitlines()
    assert "before a fork" in refusal and answers == ["[[2. 2.]]", "[[4. 4.]]"]


def test_every_stored_manifest_is_read_whole_and_its_steps_run():
    for file in STORED.glob("*/*/manifest.json"):
        manifest = Manifest.read(file.parent, "it")
        assert Manifest.parse(manifest.to_json(), "it") == manifest and not manifest.needs_jvm
    assert (
        Manifest.read(STORED / "0.2.0/code", "it").to_json()
        == (STORED / "0.2.0/code/manifest.json").read_text()
    )
    raw = {"word": ["b", "é", None], "id": [0, 1, 3], "picture": np.full((3, 1, 1, 1), 255, "u1")}
    for release in JAVA_STORED.iterdir():
        manifest = Manifest.read(release / "model", "it")
        features = _step.apply(manifest.steps, _inputs.columns_of(raw, manifest.inputs))["features"]
        expected = np.float32([[1, 0, 0, 1], [0, 1, 1 / 3, 1], [1, 0, 1, 1]])
        assert manifest.needs_jvm and np.array_equal(features.dense, expected)


@pytest.mark.jvm
def test_a_jvm_gives_the_same_answers_and_runs_a_model_with_a_java_mapper(tmp_path):
    folder = STORED / "0.2.0/steps"
    pictures = np.random.default_rng(0).integers(0, 256, (300, 4, 4, 3), np.uint8)
    batch = {"picture": pictures, "ids": [np.arange(n % 7) for n in range(300)]}
    with st.Model(Manifest.read(folder, "it"), JvmScorer(folder, False, "cpu", [])) as java:
        expected = java.predict(batch)
    found = st.load_model(folder).predict(batch)
    assert found["corner"].tobytes() == expected["corner"].tobytes()
    assert as_lists(found["sums"]) == as_lists(expected["sums"])
    with refused("java.util.Timer", "TensorFunction"):
        st.load_model(saved(tmp_path, steps=[{"step": "function", "class": "java.util.Timer"}]))


def test_a_damaged_or_later_model_is_refused(tmp_path):
    for fields, *words in [
        ({"sha256": "0"}, "not those that its manifest"),
        ({"version": 99}, '"99"', "Upgrade"),
        ({"quantized": True}, '"quantized"', "upgrade"),
        ({"inputs": [port("x", "float128", 2)]}, "float128"),
    ]:
        with refused(*words):
            st.load_model(saved(tmp_path, **fields)).predict(X)
    with refused("is a file"):
        st.load_model(tmp_path / "model.onnx")
    (saved(tmp_path) / "model.onnx").unlink()
    with refused("no saved model", "model.onnx"):
        st.load_model(tmp_path)
    (tmp_path / "manifest.json").write_text("{")
    with refused("cannot be read"):
        st.load_model(tmp_path)
    with refused("For 3 rows", "float32[3,2]", "y: float32[3]"):
        st.load_model(saved(tmp_path, outputs=[port("y", "float32", 3)])).predict(X)


def test_a_gpu_that_cannot_be_used_is_refused(tmp_path, monkeypatch):
    runtime, folder = _network._runtime(), saved(tmp_path)
    with refused('"tpu"', "cuda:1"):
        st.load_model(folder, device="tpu")
    monkeypatch.setattr(runtime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with refused("cuda:1", "onnxruntime-gpu"):
        st.load_model(folder, device="cuda:1")
    # A build for CUDA that finds no driver logs that, and makes a session on the CPU.
    session, asked = runtime.InferenceSession, []

    def on_the_cpu(file, options, providers, **others):
        asked.append(providers[0])
        return session(file, options, providers[1:])

    monkeypatch.setattr(
        runtime,
        "get_available_providers",
        lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"],
    )
    monkeypatch.setattr(runtime, "preload_dlls", list, raising=False)
    monkeypatch.setattr(runtime, "InferenceSession", on_the_cpu)
    with refused("cannot use cuda:0"):
        st.load_model(folder, device="cuda")
    assert asked == [("CUDAExecutionProvider", {"device_id": 0})]


def test_a_model_loads_from_a_store_and_outlives_its_folder(tmp_path):
    folder, server = saved(tmp_path / "a #1"), S3Server(lambda request: False)
    try:
        server.upload(folder, "models/1")
        remote = st.load_model("s3://bucket/models/1/", storage_options=server.options)
        with refused("s3://bucket/models/2 is no saved model"):
            st.load_model("s3://bucket/models/2", storage_options=server.options)
    finally:
        server.http.shutdown()
    local = [st.load_model(f"file:{slashes}{folder}") for slashes in ("", "//")]
    shutil.rmtree(folder)
    for model in (remote, *local):
        assert np.array_equal(model.predict(X)["y"], 2 * X)
    with refused("load_model there"):
        pickle.dumps(remote)


def test_an_index_past_the_end_fails_its_batch_alone(tmp_path):
    graph = (
        "(int64[n] x) => (float[n] y) {w = Constant<value = float[2] {5, 7}>() y = Gather(w, x)}"
    )
    ports = {"inputs": [port("x", "int64")], "outputs": [port("y", "float32")]}
    model = st.load_model(saved(tmp_path, graph, **ports))
    with refused("The model failed", "out of data bounds"):
        model.predict([0, 2])
    assert model.predict([1, 0])["y"].tolist() == [7, 5]


def test_a_ragged_feature_is_its_values_and_its_offsets(tmp_path):
    graph = """(int64[v] values, int64[o] offsets) => (int64[n] y) {
        zero = Constant<value = int64[1] {0}>() one = Constant<value = int64[1] {1}>()
        end = Constant<value = int64[1] {1000}>() starts = Slice(offsets, one, end)
        padded = Concat<axis = 0>(zero, values) sums = CumSum(padded, zero)
        y = Gather(sums, starts)}"""
    ports = {"inputs": [port("x", "int32", -1)], "features": [port("x", "int64", -1)]}
    model = st.load_model(saved(tmp_path, graph, **ports, outputs=[port("y", "int64")]))
    assert model.predict([[1, 2], [], [4]])["y"].tolist() == [3, 3, 7]
    assert model.predict([])["y"].shape == (0,)
    with refused("Row 299: The network takes x: int64[?], and a row is null"):
        model.predict([[1]] * 299 + [None])


@pytest.mark.parametrize("left", [False, True])
def test_outputs_are_cut_back_on_every_padded_axis(tmp_path, left):
    graph = "(int64[n,a,b] x) => (int64[n,b,a] y) {y = Transpose<perm = [0, 2, 1]>(x)}"
    steps = [pad([("y", 0, "x", 1), ("y", 1, "x", 0)], left=left, multiple=2, fill=-1)]
    ports = {"inputs": [port("x", "int64", -1, -1)], "outputs": [port("y", "int64", -1, -1)]}
    rows = [np.arange(a * b).reshape(a, b) for a, b in [(2, 3), (1, 1), (0, 2), (3, 1)]]
    answer = st.load_model(saved(tmp_path, graph, steps=steps, **ports)).predict(rows)["y"]
    assert [(row.shape, row.tolist()) for row in answer] == [
        (x.T.shape, x.T.tolist()) for x in rows
    ]


def test_only_rows_of_one_padded_length_run_together(tmp_path):
    graph = """(float[n,a] x) => (float[n] mean, float[n,a] y) {
        mean = ReduceMean<axes = [1], keepdims = 0>(x) y = Neg(x)}"""
    steps = [pad([("y", 0, "x", 0)], by_length=True, multiple=2)]
    outputs = [port("mean", "float32"), port("y", "float32", -1)]
    folder = saved(tmp_path, graph, inputs=[port("x", "float32", -1)], steps=steps, outputs=outputs)
    rows = [[4, 4, 4], [2], [8, 8, 8, 8], [1, 5], [6] * 6]
    answer = st.load_model(folder).predict(rows)
    assert answer["mean"].tolist() == [3, 1, 8, 3, 6]
    assert as_lists(-answer["y"]) == rows


def test_the_rows_on_which_a_function_raises_are_found_and_no_array_changes(tmp_path):
    source = """def fn(batch):
        batch["x"] += 1
        if (batch["x"] < 0).any():
            raise ValueError("negative.")
        return batch"""
    folder = saved(tmp_path, steps=[function(source)])
    with refused("[fn]", "trust_code=True"):
        st.load_model(folder, trust_code="no")
    model, x = st.load_model(folder, trust_code=True), X.copy()
    assert np.array_equal(model.predict(x)["y"], 2 * X + 2) and np.array_equal(x, X)
    x[1:] = -2
    with pytest.raises(
        st.TensorError, match=r"Row 1: .* fn raised ValueError: negative\.$"
    ) as raised:
        model.predict(x)
    assert isinstance(raised.value.__cause__, ValueError)
    manifest = Manifest.read(folder, "it")
    scorer = Scorer(manifest, {"model.onnx": (folder / "model.onnx").read_bytes()}, trust_code=True)
    with pytest.raises(BadRows) as bad:
        scorer({"x": Plain(pa.array(x.tolist(), pa.list_(pa.float32())))})
    assert list(bad.value.failures) == [1, 2]


def test_untrusted_code_is_never_unpickled_and_a_function_keeps_every_row(tmp_path):
    source = f"""class fn:
        def __init__(self):
            open({str(tmp_path / "ran")!r}, "w").close()
        def __call__(self, batch):
            return {{"x": batch["x"][1:]}}"""
    folder = saved(tmp_path, steps=[function(source)])
    with refused("trust_code=True"):
        Scorer(Manifest.read(folder, "it"), {"model.onnx": folder / "model.onnx"})
    assert not (tmp_path / "ran").exists()
    with refused("gave 2 rows for 3"):
        st.load_model(folder, trust_code=True).predict(X)
    assert (tmp_path / "ran").exists()


def test_no_row_is_blamed_for_a_function_s_other_columns(tmp_path):
    folder = saved(tmp_path, steps=[function("def fn(batch): return {'z': batch['x']}")])
    with pytest.raises(st.TensorError, match=r"^A function has the columns \['z'\]") as raised:
        st.load_model(folder, trust_code=True).predict(X)
    assert raised.type is st.TensorError


def test_a_time_with_no_zone_is_one_of_the_zone_in_training(tmp_path):
    source = "def fn(batch): return {'x': [[each.timestamp(), 0] for each in batch['at']]}"
    step = function(source, {"at": pa.timestamp("us", "Asia/Tokyo")})
    ports = {"inputs": [port("at", "string")], "features": [port("x", "float32", 2)]}
    model = st.load_model(saved(tmp_path, steps=[step], **ports), trust_code=True)
    for times in (np.array(["1970-01-01T09:01"], "M8[ns]"), ["1970-01-01 00:01:00Z"]):
        assert model.predict({"at": times})["y"].tolist() == [[120, 0]]


def test_threads_share_a_model_whose_function_keeps_a_buffer(tmp_path):
    source = """import time, numpy as np
class fn:
    def __init__(self):
        self.buffer = np.empty((3, 2), np.float32)
    def __call__(self, batch):
        self.buffer[:] = batch["x"]
        time.sleep(0)
        return {"x": self.buffer}"""
    model = st.load_model(saved(tmp_path, steps=[function(source)]), trust_code=True)
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda n: model.predict(X + n)["y"], range(200)))
    assert np.array_equal(answers, [2 * (X + n) for n in range(200)])
    model.close()
    with refused("closed"):
        model.predict(X)
