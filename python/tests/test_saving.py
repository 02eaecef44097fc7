"""Saving a model with no session."""

import json

import numpy as np
import onnx_files
import pandas as pd
import pyarrow as pa
import pytest
import spark_tensor as st
import transformers
from helpers import refused, run_python
from s3_server import S3Server
from spark_tensor import ml
from spark_tensor._models import _fusable
from spark_tensor._storage._files import _writing
from werkzeug.wrappers import Response

import torch

X = np.arange(12, dtype="f4").reshape(6, 2)


@pytest.fixture
def net(tmp_path_factory):
    return onnx_files.identity(tmp_path_factory.mktemp("net") / "net.onnx")


def ports(folder, part):
    manifest = json.loads((folder / "manifest.json").read_text())
    return {each["name"]: (each["dtype"], each["shape"]) for each in manifest[part]}


def test_a_module_is_saved_and_run_with_no_pyspark(tmp_path):
    code = f"""
import sys, numpy as np, torch, spark_tensor as st
net, x = torch.nn.Linear(2, 1), np.ones((5, 2), "f4")
st.save_model("{tmp_path}/m", net, {{"x": x[:4]}}, features=["x"], outputs=["y"])
y = st.load_model("{tmp_path}/m").predict(x)["y"]
print(np.allclose(y, net(torch.as_tensor(x)).detach(), atol=1e-6), "pyspark" in sys.modules)
"""
    assert run_python(code).splitlines()[-1] == "True False"


def test_each_form_of_example_gives_the_same_model(tmp_path, net):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    examples = [
        {"x": X, "junk": object()},
        {"x": [None] * 5 + list(X)},
        pd.DataFrame({"x": list(X), "label": list("abcdef")}),
        pa.table({"x": tensors}),
        pa.table({"x": pa.array(X.tolist(), pa.list_(pa.float32()))}),
    ]
    for number, example in enumerate(examples):
        st.save_model(tmp_path / str(number), net, example, features=["x"])
    assert len({file.read_text() for file in tmp_path.glob("*/manifest.json")}) == 1
    assert ports(tmp_path / "0", "inputs") == {"x": ("float32", [2])}


def test_a_bad_example_is_refused_and_leaves_nothing(tmp_path, net):
    for example, *words in [
        ({"x": X[:0]}, "no rows"),
        ({"z": X}, '"x"', "['z']"),
        ({"x": [None, None]}, '"x"', "only nulls"),
        ({"x": ["a"]}, "x: string", "encode"),
        ({"x": X.astype("i2")}, "int16", "Convert"),
        ({"x": [[1.0], [1.0, 2.0]]}, "differ in length", "Ragged"),
        ({"x": X.astype("f8")}, "fails on [float64[4,2]]"),
    ]:
        with refused(*words):
            st.save_model(tmp_path / "m", net, example, features=["x"])
    with refused("[float32[4,2]]", "[a, b]"):
        st.save_model(tmp_path / "m", net, {"x": X}, features=["x"], outputs=["a", "b"])
    assert not list(tmp_path.iterdir())


def weighted(batch):
    x = batch["x"]
    if x.max() > 100:
        x = np.where(x > 100, x * batch.get("weight", 1), x)
    return batch | {"x": x}


def test_a_function_s_model_takes_what_any_branch_reads_and_no_more(tmp_path, net):
    example = {"x": X, "weight": X, "label": list("abcdef")}
    st.save_model(
        tmp_path / "m", net, example, features=["x"], preprocessor=ml.BatchMapper(weighted)
    )
    with st.load_model(tmp_path / "m", trust_code=True) as model:
        assert list(model.inputs) == ["x", "weight"]
        answer = model.predict({"x": [[1, 200]], "weight": [[3, 3]]})
    assert answer["y"].tolist() == [[1, 600]]
    every = ml.BatchMapper(lambda batch: {name: batch[name] for name in batch})
    st.save_model(tmp_path / "n", net, example, features=["x"], preprocessor=every)
    assert list(ports(tmp_path / "n", "inputs")) == list(example)


def test_pandas_types_become_those_of_requests(tmp_path):
    def derive(df):
        return df.assign(x=df.when.dt.hour + df.word.str.len() + df.kind.str.len() + 0.5)

    df = pd.DataFrame({"when": pd.to_datetime(["2024-01-01 07:00"]), "word": ["abc"], "label": [1]})
    df["kind"] = pd.Categorical(["k"])
    net, mapper = (
        onnx_files.identity(tmp_path / "net", "double[N]"),
        ml.BatchMapper(derive, batch_format="pandas"),
    )
    st.save_model(tmp_path / "m", net, df, features=["x"], preprocessor=mapper)
    with st.load_model(tmp_path / "m", trust_code=True) as model:
        assert model.inputs == dict.fromkeys(["when", "word", "kind"], "string")
        assert model.predict(df)["y"].tolist() == [11.5]


@pytest.mark.parametrize("is_mounted", [False, True])
def test_a_folder_appears_whole_or_not_at_all(tmp_path, net, monkeypatch, is_mounted):
    def fill_the_disk(self, name, parts, durable=False):
        if name == "manifest.json":
            raise OSError(28, "No space left on device")
        write(self, name, parts, durable)

    write, folder = _writing.FolderWriter.write, tmp_path / "models/m"
    monkeypatch.setattr(_writing, "_is_mounted_store", lambda path: is_mounted)
    with monkeypatch.context() as patch, refused("Cannot write the model", "No space"):
        patch.setattr(_writing.FolderWriter, "write", fill_the_disk)
        st.save_model(folder, net, {"x": X}, features=["x"])
    assert not list(folder.parent.iterdir())
    st.save_model(folder, net, {"x": X}, features=["x"])
    with refused("exists"):
        st.save_model(folder, net, {"x": X[:, :1]}, features=["x"])
    assert sorted(each.name for each in folder.parent.rglob("*")) == [
        "m",
        "manifest.json",
        "model.onnx",
    ]
    assert ports(folder, "inputs") == {"x": ("float32", [2])}


def test_of_two_savers_to_a_store_one_wins_whole(tmp_path):
    def save(factor, name="m"):
        net = onnx_files.linear(tmp_path / f"{factor}.onnx", factor * np.eye(2))
        try:
            st.save_model(
                f"s3://bucket/{name}", net, {"x": X}, features=["x"], storage_options=s3.options
            )
        except st.TensorError as refusal:
            return str(refusal)
        return factor

    def files(name):
        return sorted(_writing.writer_at(f"s3://bucket/{name}", s3.options).folder.entries())

    def overtake(request, response):
        if request.path.endswith("model.onnx"):
            s3.hook = None
            others.append(save(3))

    s3, others = S3Server(lambda request: request.method == "PUT"), []
    try:
        s3.hook = overtake
        assert save(2) == 2 and "exists" in others[0] and "exists" in save(4)
        assert files("m") == ["manifest.json", "model.onnx"]
        with st.load_model("s3://bucket/m", storage_options=s3.options) as model:
            assert np.array_equal(model.predict(X)["y"], 2 * X)
        s3.hook = lambda request, response: request.path.endswith(".json") and Response("", 403)
        assert "Cannot write the model" in save(2, "denied") and files("denied") == []
    finally:
        s3.http.shutdown()


def test_an_embedder_s_attention_takes_other_lengths_than_the_example_s(tmp_path):
    class Bert(transformers.BertModel):
        def forward(self, input_ids, attention_mask):
            with _fusable.spelled():
                return super().forward(input_ids, attention_mask).pooler_output

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    net = Bert(transformers.BertConfig(vocab_size=9, num_hidden_layers=1, **sizes)).eval()
    rows = [np.arange(n) for n in (3, 5, 4, 8, 2)]
    options = {"features": ["input_ids"], "outputs": ["y"], "pad": {"input_ids": 0}}
    st.save_model(tmp_path / "m", net, {"input_ids": rows[:3]}, **options)
    found = st.load_model(tmp_path / "m").predict({"input_ids": rows})["y"]
    alone = [net(torch.as_tensor(row)[None], torch.ones(1, len(row))) for row in rows]
    np.testing.assert_allclose(found, torch.cat(alone).detach(), atol=1e-5)
