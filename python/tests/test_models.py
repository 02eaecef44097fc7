"""From a torch module to batch prediction and to the server, with the real tritonclient."""

import http.client
import json
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pandas as pd
import pytest
import spark_tensor as st
import tritonclient.http as triton
from helpers import collect_column, get, post, refused, serving, wait_until
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import SQLTransformer
from spark_tensor import ml
from spark_tensor._serving import _inspect

import torch

FORMATS = ["onnx", "torchscript"] if hasattr(torch.jit, "trace") else ["onnx"]


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.dropout = torch.nn.Linear(4, 6), torch.nn.Dropout()

    def forward(self, features, ticket):
        scores = self.dropout(self.linear(features))
        return {"scores": scores.reshape(-1, 2, 3), "echo": ticket + 2**53}


@pytest.fixture(scope="module")
def trained(session, tmp_path_factory):
    """Returns raw rows, the fitted pipeline, and a folder with the model in both formats."""
    folder = tmp_path_factory.mktemp("models")
    x = np.random.default_rng(0).normal(5, 3, (50, 2)).astype("f4")
    df = st.from_numpy(
        session, {"id": np.arange(50), "x": x, "word": ["a", "é"] * 25, "label": ["y"] * 50}
    )
    stages = [
        ml.TensorStandardScaler(["x"]),
        ml.TensorOneHotEncoder("word"),
        ml.TensorOrdinalEncoder("label"),
        ml.Concatenator(exclude=["id", "label"]),
        ml.TensorNormalizer("features", mean=0.5, std=2),
    ]
    Pipeline(stages=stages).save(str(folder / "pipeline"))
    Pipeline.load(str(folder / "pipeline")).fit(df).save(str(folder / "fitted"))
    fitted = PipelineModel.load(str(folder / "fitted"))
    expected = (
        np.column_stack([(x - x.mean(0)) / x.std(0), np.tile(np.eye(2), (25, 1))]) - 0.5
    ) / 2
    assert np.allclose(collect_column(fitted.transform(df), "features"), expected, atol=1e-6)
    for kind in FORMATS:
        st.save_model(
            folder / kind, Net(), df, features=["features", "id"], preprocessor=fitted, format=kind
        )
    with torch.no_grad():
        scores = Net().eval()(torch.as_tensor(expected).float(), 0)["scores"].numpy()
    return df, x, scores, folder


def request(ids, **changes):
    inputs = {
        "id": {"datatype": "INT64", "shape": [len(ids)], "data": ids},
        "x": {"data": [[1.5, 2]] * len(ids), "datatype": "FP32", "shape": [len(ids), 2]},
        "word": {"datatype": "BYTES", "shape": [len(ids), 1], "data": ["a"] * len(ids)},
    }
    return {
        "inputs": [{"name": name} | each | changes.get(name, {}) for name, each in inputs.items()]
    }


def test_batch_prediction_agrees_with_torch(spark, trained):
    df, _, scores, folder = trained
    scored = st.predict(df.drop("label"), folder / "onnx", keep=["id"], batch_size=7)
    assert scored.dtypes == [("id", "bigint"), ("scores", "tensor"), ("echo", "bigint")]
    assert np.allclose(collect_column(scored, "scores"), scores, atol=1e-5)
    assert collect_column(scored, "echo") == [2**53 + i for i in range(50)]
    plain = st.predict(
        df.toDF("id", "a", "b", "c"), folder / "onnx", features=["id", "a", "b"], as_arrays=True
    )
    assert np.allclose(collect_column(plain, "scores"), scores, atol=1e-5)
    assert plain.dtypes[4][1] == "array<array<float>>"


def test_preprocessing_never_runs_twice(spark, trained, tmp_path):
    df, _, _, folder = trained
    fitted = PipelineModel.load(str(folder / "fitted"))
    fitted.transform(df).write.parquet(str(tmp_path / "prepared"))
    stored = spark.read.parquet(str(tmp_path / "prepared"))
    with refused('"x"', "twice"):
        st.predict(stored, folder / "onnx")
    with refused('"x"', "twice"):
        st.predict(df, folder / "onnx", preprocessor=fitted)
    scaler = fitted.stages[0]
    with refused('"x"', "twice"):
        st.save_model(
            tmp_path / "m", torch.nn.Linear(2, 1), stored, features=["x"], preprocessor=scaler
        )


def test_wrong_types_are_refused_before_any_job(trained):
    df, _, _, folder = trained
    with refused("id: int64", "double"):
        st.predict(df.withColumn("id", df.id / 2), folder / "onnx")
    with refused('"word" holds numbers', "strings"):
        st.predict(df.withColumn("word", df.id), folder / "onnx")


class Both(torch.nn.Module):
    def forward(self, n):
        return {"more": n + 1, "less": n - 1}


def test_outputs_go_by_their_keys_and_an_example_may_start_with_nulls(spark, tmp_path):
    df = spark.range(0, 6, 1, 1).selectExpr("if(id < 5, NULL, id) AS n")
    options = {"features": ["n"], "preprocessor": ml.TensorImputer("n", fillValue=0).fit(df)}
    st.save_model(tmp_path / "m", Both(), df, outputs=["less", "more"], **options)
    assert st.predict(df, tmp_path / "m").first().asDict() == {"n": None, "less": -1, "more": 1}
    st.save_model(tmp_path / "raw", Both(), df.dropna(), features=["n"], outputs=["less", "more"])
    with refused("a row is null", "TensorImputer"):
        st.to_numpy(st.predict(df, tmp_path / "raw"))
    with refused("['more', 'less']", "keys"):
        st.save_model(tmp_path / "n", Both(), df, outputs=["less", "other"], **options)


def test_a_name_may_be_one_that_the_exporter_uses_inside(spark, tmp_path):
    df = st.from_numpy(spark, {"linear": np.ones((2, 2), "f4")})
    layers = torch.nn.Linear(2, 2), torch.nn.Tanh(), torch.nn.Linear(2, 2)
    net = torch.nn.Sequential(*layers)
    st.save_model(tmp_path / "m", net, df, features=["linear"], outputs=["tanh"])
    assert np.allclose(
        collect_column(st.predict(df, tmp_path / "m"), "tanh"),
        net(torch.ones(2, 2)).detach(),
        atol=1e-6,
    )


def test_a_model_that_would_not_load_is_not_saved(spark, tmp_path):
    df = st.from_numpy(spark, {"x": np.ones((4, 2))})
    with refused("do not load", "Erf"):
        st.save_model(tmp_path / "m", torch.nn.GELU(), df, features=["x"])
    assert not (tmp_path / "m").exists()


class Lookups(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.bag = torch.nn.Embedding(5, 2), torch.nn.EmbeddingBag(5, 2)

    def forward(self, embedded, bagged, selected, gathered, hot, bracketed):
        weight = self.table.weight
        found = self.table(embedded) + self.bag(bagged[:, None]) + weight[bracketed]
        found += weight.index_select(0, selected)
        found += torch.gather(weight, dim=0, index=gathered[:, None])
        return found + torch.nn.functional.one_hot(hot, 5).float() @ weight


def test_an_id_that_torch_refuses_is_refused(spark, tmp_path):
    names = ["embedded", "bagged", "selected", "gathered", "hot", "bracketed"]
    net, good = Lookups(), {name: np.array([0, 4, 2]) for name in names}
    st.save_model(tmp_path / "m", net, st.from_numpy(spark, good), features=names)
    good["bracketed"] = np.array([-1, 0, 1])
    with st.load_model(tmp_path / "m") as model:
        expected = net(*map(torch.as_tensor, good.values())).detach()
        assert np.allclose(model.predict(good)["output"], expected, atol=1e-6)
        for name in names[:-1]:
            for wrong in (-1, 5):
                with refused("The model failed"):
                    model.predict(good | {name: np.array([0, wrong, 2])})


def test_a_preprocessor_that_reaches_no_feature_is_refused(spark, tmp_path):
    df = st.from_numpy(spark, {"x": np.ones((2, 2), "f4"), "y": [1.0, 2.0]})
    for scaler in (ml.TensorStandardScaler("y"), ml.TensorStandardScaler("x", outputCols=["y2"])):
        with refused("[y", "[x]", "skip"):
            st.save_model(
                tmp_path / "m", torch.nn.ReLU(), df, features=["x"], preprocessor=scaler.fit(df)
            )


def test_features_go_to_the_arguments_of_their_names(spark, tmp_path):
    class Difference(torch.nn.Module):
        def forward(self, left, right):
            return left - right

    df = st.from_numpy(spark, {"left": np.array([5, 5]), "right": np.array([1, 1])})
    st.save_model(tmp_path / "m", Difference(), df, features=["right", "left"])
    assert st.predict(df, tmp_path / "m").first().output == 4


def test_class_names_travel_into_the_model(spark, tmp_path):
    def named(df, column, *names):
        return df.withMetadata(column, {"sparktensor.classes": names})

    rows = named(spark.range(2).selectExpr("id AS size", "id AS label"), "size", "s", "l")
    df = named(rows, "label", "dog", "cat")
    classes = {"label": ["dog", "cat"], "other": ["a"], "size": ["s", "l"]}
    st.save_model(tmp_path / "m", Both(), df, features=["size"], classes={"other": ["a"]})
    with st.load_model(tmp_path / "m") as model:
        assert model.classes == classes
    with serving(tmp_path / "m") as (address, _):
        metadata = get(address, "/v2/models/m")[1]
    assert json.loads(metadata)["classes"] == classes
    assert "classes of label: dog, cat" in _inspect.lines(str(tmp_path / "m"))
    assert st.predict(rows, tmp_path / "m").first().more == 1
    with refused('"size"', '0 stands for "l"'):
        st.predict(named(rows, "size", "l", "s"), tmp_path / "m")
    with refused('"label"', "differ"):
        st.save_model(tmp_path / "n", Both(), df, features=["size"], classes={"label": ["cat"]})
    with refused("list of names"):
        st.save_model(tmp_path / "n", Both(), df, features=["size"], classes=["dog", "cat"])


def test_arrays_of_ids_feed_an_embedding_bag(spark, tmp_path):
    df = spark.createDataFrame([([0, 1],), ([1, 2, 3],), ([1],)], "ids array<long>").coalesce(1)
    bag = torch.nn.EmbeddingBag(4, 2, include_last_offset=True)
    with refused('"ids"', "ragged"):
        st.save_model(tmp_path / "m", bag, df, features=["ids"])
    ragged = df.select(st.functions.tensor_as_ragged("ids").alias("ids"))
    with refused("'ids_offsets': 'int64[", "include_last_offset"):
        st.save_model(tmp_path / "m", torch.nn.Identity(), ragged, features=["ids"])
    st.save_model(tmp_path / "m", bag, ragged, features=["ids"])
    graph = onnx.load(tmp_path / "m/model.onnx").graph
    assert [each.name for each in graph.input] == ["ids_values", "ids_offsets"]
    expected = bag(torch.tensor([0, 1, 1, 2, 3, 1]), torch.tensor([0, 2, 5, 6])).detach()
    assert np.allclose(collect_column(st.predict(df, tmp_path / "m"), "output"), expected)
    with st.load_model(tmp_path / "m") as model:
        assert model.predict({"ids": [[]]})["output"].tolist() == [[0, 0]]


@pytest.mark.parametrize("imputed", [False, True])
def test_predict_s_remedies_name_no_option_of_a_loader(spark, tmp_path, imputed):
    def rows(*values):
        return spark.createDataFrame([(each,) for each in values], "x array<float>").coalesce(1)

    example = rows([1.0, 2.0], [3.0, 4.0], *([] if imputed else [None]))
    steps = ml.TensorImputer("x").fit(example) if imputed else None
    st.save_model(tmp_path / "m", torch.nn.ReLU(), example, features=["x"], preprocessor=steps)
    uneven = rows([1.0, 2.0], [3.0])
    marked = uneven.select(st.functions.tensor_as_ragged(st.functions.tensor("x")).alias("x"))
    cases = [(uneven, "every row the shape"), (marked, "shape" if imputed else "tensor_as_fixed")]
    for df, cause in cases + ([] if imputed else [(rows([1.0, None]), "TensorImputer")]):
        with pytest.raises(st.TensorError, match=cause) as raised:
            st.to_numpy(st.predict(df, tmp_path / "m"))
        assert not re.search("ragged=|as_ragged|fill|mask", str(raised.value))


@pytest.mark.deployed
def test_weights_of_268_mb_pass_through_the_default_heap(spark, tmp_path):
    assert spark._jvm.java.lang.Runtime.getRuntime().maxMemory() <= 1 << 30
    x = np.random.default_rng(0).normal(size=(3, 8192)).astype("f4")
    df, net = st.from_numpy(spark, {"id": np.arange(3), "x": x}), torch.nn.Linear(8192, 8192)
    st.save_model(tmp_path / "m", net, df, features=["x"])
    frames = [st.predict(df, tmp_path / "m") for _ in range(4)]
    shutil.rmtree(tmp_path / "m")
    spark._jvm.System.gc()
    assert np.allclose(
        collect_column(frames[0], "output"), net(torch.as_tensor(x)).detach(), atol=1e-4
    )


@pytest.mark.deployed
def test_a_pipeline_of_a_million_categories_is_saved_and_loaded(spark, tmp_path):
    df = spark.range(1_000_000).selectExpr("id", "printf('a rather long name %07d', id) AS word")
    Pipeline(stages=[ml.TensorOrdinalEncoder("word")]).fit(df).save(str(tmp_path / "p"))
    few = df.where("id % 400000 = 0")
    assert collect_column(
        PipelineModel.load(str(tmp_path / "p")).transform(few), "word"
    ) == collect_column(few, "id")


def test_a_stage_that_is_not_saved_can_be_given_to_predict(spark, trained, tmp_path):
    df, _, scores, folder = trained
    mapper = ml.BatchMapper(lambda batch: batch | {"x": batch["x"] * 1})
    assert np.allclose(
        collect_column(st.predict(df, folder / "onnx", preprocessor=mapper), "scores"),
        scores,
        atol=1e-5,
    )
    theirs = PipelineModel([SQLTransformer(statement="SELECT * FROM __THIS__")])
    with refused("could not run this SQLTransformer", "give it to predict"):
        st.save_model(tmp_path / "m", Net(), df, features=["x", "id"], preprocessor=theirs)
    with refused("top level of a module"):
        mapper.save(str(tmp_path / "mapper"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("kind", FORMATS)
def test_tritonclient_gets_torch_s_answers(trained, kind):
    _, x, scores, folder = trained
    columns = {
        "id": ("INT64", np.arange(50)),
        "x": ("FP32", x),
        "word": ("BYTES", np.array(["a", "é"] * 25, object)),
    }
    with serving(folder / kind) as (address, _), triton.InferenceServerClient(address) as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.is_model_ready("m", "1")
        assert not client.is_model_ready("other")
        assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
        metadata = client.get_model_metadata("m")
        assert [(each["name"], each["shape"]) for each in metadata["inputs"]] == [
            ("id", [-1]),
            ("x", [-1, 2]),
            ("word", [-1]),
        ]
        for binary in (True, False):
            inputs = [
                triton.InferInput(name, list(data.shape), datatype).set_data_from_numpy(
                    data, binary
                )
                for name, (datatype, data) in columns.items()
            ]
            outputs = (
                None
                if binary
                else [
                    triton.InferRequestedOutput("scores", False),
                    triton.InferRequestedOutput("echo"),
                ]
            )
            result = client.infer("m", inputs, outputs=outputs, request_id="<7>")
            assert np.allclose(result.as_numpy("scores"), scores, atol=1e-5)
            assert result.as_numpy("echo")[1] == 2**53 + 1 and result.get_response()["id"] == "<7>"


def test_10000_requests_from_32_clients_each_get_their_own_answer(trained):
    def client(first):
        connection = http.client.HTTPConnection(address)
        for number in range(first, 10_000, 32):
            ids = [10 * number + i for i in range(1 + number % 3)]
            bad = number % 100 == 0
            body = request(ids, word={"data": ["new"] * len(ids)}) if bad else request(ids)
            connection.request("POST", "/v2/models/m/infer", json.dumps(body).encode())
            response = connection.getresponse()
            answer = json.load(response)
            assert response.status == (400 if bad else 200)
            assert bad or answer["outputs"][1]["data"] == [2**53 + i for i in ids]
        connection.close()

    with serving(trained[-1] / "onnx") as (address, _), ThreadPoolExecutor(32) as clients:
        list(clients.map(client, range(32)))
        lines = get(address, "/metrics")[1].splitlines()
    metrics = {
        line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")
    }
    assert [metrics[f'spark_tensor_requests_total{{status="{code}"}}'] for code in (200, 400)] == [
        9900,
        100,
    ]
    assert (
        metrics['spark_tensor_batch_rows_bucket{le="4.0"}']
        < metrics["spark_tensor_batch_rows_count"]
    )


def test_bad_requests_are_answered_with_their_cause(trained):
    cases = [
        (request([1], x={"name": "z"}), 400, "[id, z, word]"),
        (request([1], x={"datatype": "FP64"}), 400, "Send FP32"),
        (request([1], x={"shape": [1, 3]}), 400, "[-1, 2], with the real length"),
        (request([1], x={"data": [1]}), 400, "needs 2"),
        (request([1, 2], x={"data": [[1], [2, 3, 4]]}), 400, "nested data"),
        (request([1], x={"shape": [2, 2], "data": [1] * 4}), 400, "2 rows"),
        (request([1], x={"shape": [2**30, 2]}), 413, "limit of 100000"),
        (request([1], x={"data": [1e300, 0]}), 400, "outside its range"),
        (request([1.5]), 400, "int64 cannot hold 1.5"),
        (request([None]), 400, "null"),
        (request([1]) | {"outputs": [{"name": "nope"}]}, 400, "nope"),
        (b"{", 400, "no valid request"),
        (b" " * 5000, 413, "limit of 4096"),
        (iter([b" " * 5000]), 413, "limit of 4096"),
        (request([]), 200, '"data":[]'),
    ]
    with serving(trained[-1] / "onnx", "--max-body-bytes", "4096") as (address, _):
        for body, status, cause in cases:
            answer = post(address, body)
            assert answer[0] == status and cause in answer[1], answer
        assert post(address, request([1]), {"Inference-Header-Content-Length": "9999"})[0] == 400
        assert post(address, None, method="GET")[0] == 405


def test_a_full_server_says_429_and_drains_on_sigterm(trained):
    def is_ready():
        try:
            return get(address, "/v2/health/ready")[0] == 200
        except OSError:
            return False

    with serving(trained[-1] / "onnx", "--max-requests", "1", "--max-wait-ms", "4000") as (
        address,
        process,
    ):
        with ThreadPoolExecutor(1) as thread:
            waiting = thread.submit(post, address, request([1]))
            wait_until(lambda: "under_way 1.0" in get(address, "/metrics")[1])
            assert post(address, request([2]))[0] == 429
            assert post(address, b" " * (30 << 20))[0] == 429
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: not is_ready())
            assert waiting.result()[0] == 200
        assert process.wait(60) == 128 + signal.SIGTERM


def test_a_plain_process_gets_the_same_answers_from_any_form_of_batch(trained):
    _, x, scores, folder = trained
    columns = {"id": np.arange(50), "x": x, "word": ["a", "é"] * 25}
    frame = pd.DataFrame(columns | {"x": list(x), "other": 1})
    with st.load_model(folder / "onnx") as model:
        assert model.inputs == {"id": "int64", "x": "float32[2]", "word": "string"}
        for batch in (columns, frame, columns | {"x": x.astype(float).tolist()}):
            assert np.allclose(model.predict(batch)["scores"], scores, atol=1e-5)
        assert model.predict(frame[:0])["scores"].shape == (0, 2, 3)
        assert (
            model.predict(pd.concat([frame] * 6))["echo"].tolist()
            == [2**53 + n for n in range(50)] * 6
        )
        for wrong, *words in [
            (x, "dict"),
            ({"x": x}, "['id', 'word']"),
            (columns | {"x": x / np.float64(3)}, '"x"', "float64[2]", "astype"),
            (columns | {"x": x[:, :1]}, '"x"', "float32[1]"),
            (columns | {"id": [0.5] * 50}, '"id"', "int64"),
            (columns | {"word": ["new"] * 50}, '"word"', "categories"),
        ]:
            with refused(*words):
                model.predict(wrong)
    with refused("closed"):
        model.predict(columns)
    with refused("no saved model"):
        st.load_model(folder / "absent")


def test_an_export_has_the_features_names_and_is_saved_again_as_a_file(spark, trained, tmp_path):
    file = trained[-1] / "onnx/model.onnx"
    graph = onnx.load(file).graph
    assert [each.name for each in (*graph.input, *graph.output)] == [
        "features",
        "id",
        "scores",
        "echo",
    ]
    assert b"test_models.py" not in file.read_bytes()
    features = np.arange(12, dtype="f4").reshape(3, 4)
    df = st.from_numpy(spark, {"id": np.arange(3), "features": features})
    st.save_model(tmp_path / "m", file, df, features=["id", "features"])
    expected = Net().eval()(torch.as_tensor(features), 0)["scores"].detach()
    assert np.allclose(
        collect_column(st.predict(df, tmp_path / "m"), "scores"), expected, atol=1e-5
    )
    assert json.loads((tmp_path / "m/manifest.json").read_text())["version"] == 1
    with refused("fails on", "int64[3]"):
        st.save_model(tmp_path / "n", file, df, features=["id"])
    with refused("no ONNX file"):
        st.save_model(tmp_path / "n", file.with_name("manifest.json"), df, features=["id"])
