"""Saved models whose ONNX weights are in a second file. anywhere/test_predict.py has the executors."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import mlflow
import mlflow_models
import numpy as np
import onnx
import onnx_files
import pytest
import spark_tensor as st
from helpers import infer, refused, serving
from onnx import helper, numpy_helper
from s3_server import S3Server
from spark_tensor._serving import _inspect, _locations
from spark_tensor._serving._jvm_scorer import JvmScorer
from spark_tensor._serving._manifest import Manifest
from spark_tensor._serving._scorer import Scorer
from spark_tensor._tensor._columns import Stacked

DATA = "model.onnx.data"
X = np.arange(6, dtype="f4").reshape(3, 2)
W, B = np.float32([[1, 2], [3, 4]]), np.float32([5, 6])
Y = X @ W + B + 7


@pytest.fixture
def net(tmp_path):
    """It has a file for each weight, and one of those is a node's attribute."""
    (tmp_path / "own").mkdir()
    body = "p = MatMul(x, w) q = Add(p, b) c = Constant<value = float {0}>() y = Add(q, c)"
    path = onnx_files.write(
        tmp_path / "own/net", "(float[N, 2] x) => (float[N, 2] y)", body, w=W, b=B
    )
    graph = onnx.load(path)
    graph.graph.node[2].attribute[0].t.CopyFrom(numpy_helper.from_array(np.float32(7), "seven"))
    onnx.save(graph, path)
    return onnx_files.split(path, all_tensors_to_one_file=False, convert_attribute=True)


@pytest.fixture
def model(net, tmp_path):
    st.save_model(tmp_path / "m", net, {"x": X}, features=["x"])
    return tmp_path / "m"


def point(file, key, value):
    """Changes an entry of the first weight's external data."""
    graph = onnx.load(file, load_external_data=False)
    (entry,) = (each for each in graph.graph.initializer[0].external_data if each.key == key)
    entry.value = value
    file.write_bytes(graph.SerializeToString())


def rewrite(model, **fields):
    manifest = json.loads((model / "manifest.json").read_text()) | fields
    manifest["sha256"] = hashlib.sha256((model / "model.onnx").read_bytes()).hexdigest()
    kept = {name: value for name, value in manifest.items() if value is not None}
    (model / "manifest.json").write_text(json.dumps(kept))


def test_a_graph_s_files_are_joined_and_a_loaded_model_outlives_them(net, model):
    assert sorted(os.listdir(net.parent)) == ["b", "net", "seven", "w"]
    assert sorted(os.listdir(model)) == ["manifest.json", "model.onnx", DATA]
    manifest = json.loads((model / "manifest.json").read_text())
    assert manifest["version"] == 3
    assert manifest["dataSha256"] == hashlib.sha256((model / DATA).read_bytes()).hexdigest()
    assert np.array_equal(
        numpy_helper.to_array(onnx.load(model / "model.onnx").graph.initializer[0]), W
    )
    assert f"{DATA} matches" in list(_inspect.lines(str(model), verify=True))[-1]
    loaded = st.load_model(model)
    with (model / DATA).open("r+b") as file:
        file.write(bytes((model / DATA).stat().st_size))
    assert np.array_equal(loaded.predict(X)["y"], Y)
    with refused("not those that its manifest"):
        st.load_model(model)
    with refused(f"{DATA} has changed"):
        list(_inspect.lines(str(model), verify=True))
    with refused(f"{DATA} has changed"):
        mlflow_models.wrapped(model)
    (model / DATA).unlink()
    with refused("a file is missing", DATA):
        st.load_model(model)


def test_it_passes_through_a_store_and_through_mlflow(net, tmp_path):
    server, address = S3Server(lambda request: False), "s3://bucket/external-data"
    try:
        st.save_model(address, net, {"x": X}, features=["x"], storage_options=server.options)
        loaded = st.load_model(address, storage_options=server.options)
    finally:
        server.http.shutdown()
    assert np.array_equal(loaded.predict(X)["y"], Y)
    st.save_model(tmp_path / "m", net, {"x": X}, features=["x"])
    folder = mlflow_models.wrapped(tmp_path / "m")
    shutil.rmtree(tmp_path / "m")
    assert np.array_equal(mlflow.pyfunc.load_model(str(folder)).predict({"x": X}), Y)
    assert np.array_equal(st.load_model(folder).predict(X)["y"], Y)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="It reads Linux's list of maps.")
def test_workers_map_one_file_and_with_no_links_each_copies_it(tmp_path, monkeypatch):
    net = onnx_files.split(onnx_files.linear(tmp_path / "net", np.eye(2, 5000)))
    st.save_model(tmp_path / "m", net, {"x": X}, features=["x"])
    manifest = Manifest.read(tmp_path / "m", "it")
    files = manifest.files_in(tmp_path / "m")

    def is_mapped_in_place():
        scorer = Scorer(manifest, files, in_place=True)
        assert np.array_equal(scorer({"x": Stacked(X)})["y"].dense[:, :2], X)
        maps = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
        return any(int(each[4]) == files[DATA].stat().st_ino for each in maps)

    assert is_mapped_in_place()
    assert len(os.listdir(tmp_path / "m")) == 3
    with monkeypatch.context() as patch:
        patch.setattr(os, "link", lambda *_: os.stat(tmp_path / "absent"))
        assert not is_mapped_in_place()
    files[DATA].write_bytes(b"other")
    with refused("not those that its manifest"):
        is_mapped_in_place()


def test_a_file_with_weights_elsewhere_or_cut_short_is_not_saved(net, tmp_path):
    shutil.copyfile(net.with_name("w"), tmp_path / "outside")
    net.with_name("link").symlink_to(tmp_path / "outside")
    net.with_name("short").write_bytes(bytes(15))
    for location, words in [
        ("../outside", "outside its folder"),
        (str(tmp_path / "outside"), "outside its folder"),
        ("link", "outside its folder"),
        ("absent", '"absent", which is missing'),
        ("short", 'bytes 0 to 16 of "short", which has 15'),
    ]:
        point(net, "location", location)
        with refused(words):
            st.save_model(tmp_path / "m", net, {"x": X}, features=["x"])
    assert not (tmp_path / "m").exists()


def test_a_folder_of_links_into_one_other_is_saved(net, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for file in net.parent.iterdir():
        (tmp_path / "snapshot" / file.name).symlink_to(file)
    st.save_model(tmp_path / "m", tmp_path / "snapshot/net", {"x": X}, features=["x"])
    assert np.array_equal(st.load_model(tmp_path / "m").predict(X)["y"], Y)


def test_a_saved_graph_reads_no_file_that_its_manifest_lacks(model, tmp_path, monkeypatch):
    outside = shutil.copyfile(model / DATA, tmp_path / "outside")
    shutil.copyfile(outside, model / "beside")
    monkeypatch.chdir(model)
    for location in (str(outside), f"../..{outside}", "beside"):
        point(model / "model.onnx", "location", location)
        rewrite(model)
        with refused(f'"{location}", which is no file of that model'):
            st.load_model(model)
    point(model / "model.onnx", "location", DATA)
    rewrite(model, version=1, dataSha256=None)
    with refused(f'"{DATA}", which is no file of that model'):
        st.load_model(model)


def test_a_location_is_found_wherever_onnx_has_a_tensor(tmp_path):
    """The paths come from onnx's own schema, so a new field that holds tensors fails here."""

    def paths(kind, above):
        if kind.name == "TensorProto":
            yield []
        elif above.count(kind.name) < 2:
            for field in (each for each in kind.fields if each.message_type):
                for rest in paths(field.message_type, [*above, kind.name]):
                    yield [field.name, *rest]

    graph, expected = helper.make_model(helper.make_graph([], "location", [], [])), set()
    for path in paths(onnx.ModelProto.DESCRIPTOR, []):
        message = graph
        for name in path:
            message = getattr(message, name)
            message = message.add() if hasattr(message, "add") else message
        message.external_data.add(key="location", value=".".join(path))
        message.external_data.add(key="offset", value="0")
        expected.add(".".join(path))
    (file := tmp_path / "net").write_bytes(graph.SerializeToString())
    assert len(expected) > 50 and _locations.of(file) == expected
    file.write_bytes(graph.SerializeToString()[:-1])
    with pytest.raises(ValueError, match="cut short"):
        _locations.of(file)


@pytest.mark.jvm
def test_the_server_runs_it_and_a_jvm_reads_no_other_file(model, tmp_path):
    with serving(model) as (address, _):
        assert np.array_equal(infer(address, {"x": X})["y"], Y)
    point(
        model / "model.onnx", "location", str(shutil.copyfile(model / DATA, tmp_path / "outside"))
    )
    rewrite(model)
    with refused('outside", which is no file of that model'):
        JvmScorer(model, False, "cpu", [])
