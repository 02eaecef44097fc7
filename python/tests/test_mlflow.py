"""The MLflow flavour with no Spark. anywhere/test_mlflow_scoring.py has what needs a session."""

import base64
import contextlib
import importlib.metadata
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import mlflow
import mlflow_models as models
import numpy as np
import pandas as pd
import pytest
import spark_tensor as st
import yaml
from helpers import as_lists, checkout_env, get, identical, post, refused, wait_until
from mlflow.pyfunc import scoring_server
from mlflow_models import ANSWERS, ROWS
from packaging.requirements import Requirement
from s3_server import S3Server
from spark_tensor._serving import _inspect, _serve

pytestmark = pytest.mark.usefixtures("working_folder")
TRUST = "SPARK_TENSOR_TRUST_CODE"
JSON_ROWS = ROWS | {"photo": [base64.encodebytes(each).decode() for each in ROWS["photo"]]}
RECORDS = [dict(zip(JSON_ROWS, row, strict=True)) for row in zip(*JSON_ROWS.values(), strict=True)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return models.wrapped(models.of_every_kind(tmp_path_factory.mktemp("models") / "kinds"))


@pytest.fixture(scope="module")
def pyfunc(folder):
    return mlflow.pyfunc.load_model(str(folder))


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with models.local_registry(tmp_path_factory.mktemp("registry")) as client:
        yield client


def lone(tmp_path, dtype, shape):
    return mlflow.pyfunc.load_model(
        str(models.wrapped(models.echo(tmp_path / "m", {"x": (dtype, shape)})))
    )


def listed(frame):
    return {name: [np.asarray(each).tolist() for each in frame[name]] for name in frame}


def served(pyfunc, request):
    """Answers by the code of MLflow's server."""
    schema = pyfunc.metadata.get_input_schema()
    answer = scoring_server.invocations(json.dumps(request), "application/json", pyfunc, schema)
    return json.loads(answer.response)["predictions"]


def requirements_of(folder):
    return (folder / "requirements.txt").read_text().splitlines()


def test_pandas_and_dicts_of_every_kind_are_scored(pyfunc):
    arrays = ROWS | {"grid": np.uint8(ROWS["grid"]), "km": np.float32(ROWS["km"])}
    arrays["ids"] = [np.int32(each) for each in ROWS["ids"]]
    typed = pd.DataFrame(ROWS).astype({"city": "category", "count": "Int64", "km": "float32"})
    for batch in (ROWS, arrays, pd.DataFrame(ROWS), typed.assign(other=1)):
        assert listed(pyfunc.predict(batch)) == ANSWERS
    answer = pyfunc.predict(ROWS)
    assert [answer[name].dtype for name in ("count_out", "km_out")] == [np.int64, np.float32]
    assert len(pyfunc.predict(pd.DataFrame(ROWS)[:0])) == 0


def test_rows_with_a_shuffled_index_stay_whole_and_in_order(pyfunc):
    answer = pyfunc.predict(pd.DataFrame(ROWS).iloc[[2, 0, 1]])
    assert listed(answer) == {name: [v[2], v[0], v[1]] for name, v in ANSWERS.items()}


@pytest.mark.parametrize(
    "request_",
    [
        {"dataframe_records": RECORDS},
        {"dataframe_split": {"columns": list(ROWS), "data": [list(r.values()) for r in RECORDS]}},
        {"inputs": JSON_ROWS},
        {"inputs": RECORDS},
    ],
    ids=["records", "split", "columns", "rows"],
)
def test_json_of_every_kind_is_scored(pyfunc, request_):
    assert pd.DataFrame(served(pyfunc, request_)).to_dict("list") == ANSWERS


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"count": 1.5}, ['"count"', "int64"]),
        ({"count": "3"}, ['"count"', "string"]),
        ({"count": 2**53 + 1}, ['"count"', "exact"]),
        ({"city": 5}, ['"city"']),
        ({"km": 1e39}, ['"km"', "float32"]),
        ({"km": None}, ["km", "null"]),
        ({"grid": [[0, 1], [2, 256]]}, ['"grid"', "uint8"]),
        ({"grid": [0, 1, 2, 3]}, ['"grid"']),
        ({"ids": [0.5]}, ['"ids"', "int32"]),
        ({"ids": [2**31]}, ['"ids"', "int32"]),
        ({"photo": "a.png"}, ['"photo"', "base64"]),
    ],
)
def test_a_value_that_would_change_is_refused(pyfunc, change, words):
    records = [RECORDS[0], RECORDS[1] | change]
    with refused(*words):
        pyfunc.predict(pd.DataFrame(records))
    with pytest.raises(mlflow.MlflowException) as raised:
        served(pyfunc, {"dataframe_records": records})
    assert raised.value.get_http_status_code() == 400
    assert all(word in json.loads(raised.value.serialize_as_json())["message"] for word in words)


def test_an_array_is_converted_only_if_no_value_changes(tmp_path):
    model = lone(tmp_path, "float32", [2])
    assert model.predict(pd.DataFrame({"x": [np.array([0.5, 1])]})).tolist() == [[0.5, 1]]
    with refused("float64", "float32"):
        model.predict(pd.DataFrame({"x": [np.array([0.1, 1])]}))


def test_a_dict_of_nothing_but_text_is_columns(tmp_path):
    steps = [{"step": "encode", "input": "x", "output": "x", "kind": "STRINGS"}]
    steps[0] |= {"categories": ["a", "b"], "oneHot": False, "keepUnknown": False}
    saved = models.echo(tmp_path / "m", {"x": ("int64", [])}, {"x": ("string", [])}, steps)
    model = mlflow.pyfunc.load_model(str(models.wrapped(saved)))
    assert model.predict({"x": ["b", "a", "b"]}).tolist() == [1, 0, 1]
    assert model.predict({"x": "b"}).tolist() == [1]
    assert served(model, {"instances": [{"x": "a"}, {"x": "b"}]}) == [0, 1]


@pytest.mark.parametrize(
    ("dtype", "shape", "declared", "given"),
    [
        ("bool", [], "boolean", "bool"),
        ("uint32", [], "long", "int64"),
        ("float16", [2], "Array(float)", "float32"),
        ("int8", [2, 1], "Array(Array(integer))", "int32"),
    ],
)
def test_a_lone_output_is_an_array_of_the_declared_type(tmp_path, dtype, shape, declared, given):
    model, values = lone(tmp_path, dtype, shape), np.ones((3, *shape), dtype)
    assert str(model.metadata.get_output_schema()) == f"['x_out': {declared} (required)]"
    assert identical(model.predict({"x": values}), values.astype(given))


def test_an_output_that_mlflow_cannot_hold_is_refused(tmp_path):
    with refused('"x_out"', "too large"):
        lone(tmp_path, "uint64", [1]).predict(pd.DataFrame({"x": [np.uint64([2**63])]}))


def test_the_folder_describes_the_model(folder):
    described = mlflow.models.Model.load(str(folder))
    assert described.signature.inputs.input_names() == list(ROWS)
    assert described.signature.outputs.input_names() == list(ANSWERS)
    with st.load_model(folder) as model:
        assert described.flavors["spark_tensor"]["inputs"] == model.inputs
        assert as_lists(model.predict(ROWS)["ids_out"]) == ROWS["ids"]
    assert "  ids: int32[?]" in _inspect.lines(str(folder))
    names = {Requirement(line).name for line in requirements_of(folder)}
    assert "onnxruntime" in names and not names & {"pyspark", "torch", "spark-tensor"}
    assert f"numpy=={np.__version__}" in requirements_of(folder)


def test_a_function_s_python_and_packages_are_required(tmp_path):
    packages = {"NumPy": "1.0", "torch": "2.6.0+cu124"}
    saved = models.with_code(tmp_path / "m", python="3.9", packages=packages)
    folder = models.wrapped(saved, extra_pip_requirements=["tqdm"], metadata={"team": "fares"})
    lines = requirements_of(folder)
    assert {"numpy==1.0", "torch==2.6.0", "tqdm"} <= set(lines) and str(lines).count("numpy") == 1
    assert yaml.safe_load((folder / "python_env.yaml").read_text())["python"] == "3.9"
    assert "python=3.9" in yaml.safe_load((folder / "conda.yaml").read_text())["dependencies"]
    assert mlflow.models.Model.load(str(folder)).metadata == {"team": "fares"}


def test_mlflow_s_usual_arguments_replace_the_defaults(tmp_path):
    saved, own = models.echo(tmp_path / "m", {"x": ("float32", [2])}), tmp_path / "own.py"
    own.touch()
    rows = {"x": np.float32([[1, 2]])}
    signature = mlflow.models.infer_signature(rows)
    options = {"pip_requirements": ["tqdm"], "code_paths": [str(own)], "signature": signature}
    folder = models.wrapped(saved, **options)
    assert requirements_of(folder)[1:] == ["tqdm"] and (folder / "code/own.py").exists()
    model = mlflow.pyfunc.load_model(str(folder))
    assert model.metadata.signature == signature and identical(model.predict(rows), rows["x"])
    conda = {"dependencies": ["python=3.12", {"pip": ["mlflow", "tqdm"]}]}
    st.mlflow.save_model(folder, tmp_path / "again", conda_env=conda)
    assert yaml.safe_load((tmp_path / "again/conda.yaml").read_text()) == conda


def test_a_folder_in_an_object_store_loads(folder):
    server = S3Server(lambda request: False)
    try:
        server.upload(folder, "fares")
        model = st.load_model("s3://bucket/fares", storage_options=server.options)
    finally:
        server.http.shutdown()
    assert model.predict(ROWS)["count_out"].tolist() == ANSWERS["count_out"]


def test_what_cannot_be_saved_leaves_nothing(tmp_path, folder):
    saved = models.echo(tmp_path / "m", {"x": ("int64", [])})
    with refused("exists already"):
        st.mlflow.save_model(saved, folder)
    with refused("is a dict", "st.save_model"):
        st.mlflow.save_model({}, tmp_path / "out")
    with refused("is no saved model"):
        st.mlflow.save_model(tmp_path / "missing", tmp_path / "out")
    with pytest.raises(mlflow.MlflowException):
        st.mlflow.save_model(saved, tmp_path / "out", input_example={1})
    (saved / "model.onnx").write_bytes(b"damaged")
    with refused("checksum"):
        st.mlflow.save_model(saved, tmp_path / "out")
    assert os.listdir(tmp_path) == ["m"]


def test_another_flavour_is_named_as_such(tmp_path):
    (tmp_path / "MLmodel").write_text("flavors: {sklearn: {}}")
    with refused("not of the flavour spark_tensor"):
        st.load_model(tmp_path)


def test_runs_versions_and_aliases_load(tmp_path, registry, monkeypatch):
    with mlflow.start_run() as run:
        first = st.mlflow.log_model(
            models.echo(tmp_path / "a", {"x": ("int64", [])}),
            registered_model_name="echo",
            input_example=pd.DataFrame({"x": [1]}),
        )
        saved = models.echo(tmp_path / "b", {"y": ("int64", [])})
        second = st.mlflow.log_model(saved, artifact_path="other", registered_model_name="echo")
    assert [int(each.registered_model_version) for each in (first, second)] == [1, 2]
    registry.set_registered_model_alias("echo", "champion", "1")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    (tmp_path / "temp").mkdir()
    for uri, name in {
        first.model_uri: "x",
        f"runs:/{run.info.run_id}/model": "x",
        f"runs:/{run.info.run_id}/other": "y",
        "models:/echo/2": "y",
        "models:/echo/latest": "y",
        "models:/echo@champion": "x",
    }.items():
        with st.mlflow.load_model(uri) as model:
            assert model.predict({name: [5]})[f"{name}_out"].tolist() == [5], uri
    for uri in ("models:/echo/3", "models:/echo@none", f"runs:/{run.info.run_id}/none", "models:/"):
        with refused("MLflow cannot fetch", uri):
            st.load_model(uri)
    assert os.listdir(tmp_path / "temp") == []
    with pytest.raises(TypeError, match="registered_name"):
        st.mlflow.log_model(saved, registered_name="echo")


def test_the_server_s_copy_of_a_registered_model_is_private(registry, folder):
    st.mlflow.log_model(folder, registered_model_name="private")
    assert mlflow.active_run() is None
    copy, name = _serve._local("models:/private/1")
    assert (name, sorted(os.listdir(copy))) == ("private", ["manifest.json", "model.onnx"])
    assert os.stat(copy).st_mode & 0o077 == 0


def test_only_the_one_who_loads_can_trust_code(tmp_path, registry, monkeypatch):
    from spark_tensor._serving import _code

    loads, loaded = [], _code.loaded
    monkeypatch.setattr(_code, "loaded", lambda step: loads.append(1) or loaded(step))
    monkeypatch.setenv(TRUST, "true")
    example = pd.DataFrame({"ids": [[1, 2, 3], [4]]})
    with mlflow.start_run():
        uri = st.mlflow.log_model(models.with_code(tmp_path / "m"), input_example=example).model_uri
    folder = Path(mlflow.artifacts.download_artifacts(uri, dst_path=tmp_path / "copy"))
    for address in (uri, folder):  # The variable is for pyfuncs alone.
        with refused("trust_code=True"):
            st.load_model(address)
    monkeypatch.setenv(TRUST, "false")
    described = yaml.safe_load((folder / "MLmodel").read_text())
    described["flavors"]["spark_tensor"] |= {"functions": [], "trust_code": True}
    described["flavors"]["python_function"]["config"] |= {"trust_code": True, TRUST: "true"}
    (folder / "MLmodel").write_text(yaml.safe_dump(described))
    with refused("<lambda>", f"{TRUST}=true"):
        mlflow.pyfunc.load_model(str(folder))
    assert not loads

    monkeypatch.setenv(TRUST, "true")
    assert as_lists(list(mlflow.pyfunc.load_model(uri).predict(example)["ids_out"])) == [
        [2, 4, 6],
        [8],
    ]
    (folder / "code/spark_tensor_loader.py").write_text("raise SystemExit")
    before = list(sys.path)
    with st.mlflow.load_model(folder, trust_code=True) as model:
        assert as_lists(model.predict(example)["ids_out"]) == [[2, 4, 6], [8]]
    assert sys.path == before


def only_its_requirements(folder, site):
    """Links the model's requirements, and theirs, into a folder. Returns a container's environment."""
    site.mkdir()
    left, seen = list(map(Requirement, requirements_of(folder))), set()
    while left:
        wanted = left.pop()
        found = importlib.metadata.distribution(wanted.name)
        if found.name in seen:
            continue
        seen.add(found.name)
        for top in {file.parts[0] for file in found.files} - {"..", *os.listdir(site)}:
            (site / top).symlink_to(found.locate_file(top))
        needed = map(Requirement, found.requires or ())
        left += [each for each in needed if not each.marker or each.marker.evaluate({"extra": ""})]
    (site / "bin").mkdir(exist_ok=True)
    (site / "bin/bash").symlink_to(shutil.which("bash"))
    for name in ("mlflow", "uvicorn"):
        (site / "bin" / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -S -m {name} "$@"\n')
        (site / "bin" / name).chmod(0o755)
    kept = {name: value for name, value in os.environ.items() if not name.startswith("JAVA")}
    return kept | {"PATH": str(site / "bin"), "PYTHONPATH": str(site)}


@contextlib.contextmanager
def listening(command, health, **options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, command = f"127.0.0.1:{port}", [*command, "--host", "127.0.0.1", "--port", str(port)]

    def is_up():
        assert server.poll() is None
        with contextlib.suppress(ConnectionError):
            return get(address, health)[0] == 200

    with subprocess.Popen(command, start_new_session=True, **options) as server:
        try:
            wait_until(is_up, 120)
            yield address
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


@pytest.mark.deployed
def test_models_of_a_registry_on_loopback_are_served(tmp_path, folder):
    store = ["--backend-store-uri", f"sqlite:///{tmp_path}/mlflow.db", "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "server", *store]
    with (
        listening(command, "/health", cwd=tmp_path) as address,
        models.tracking(f"http://{address}") as client,
    ):
        for name, saved in {"kinds": folder, "doubler": models.with_code(tmp_path / "m")}.items():
            st.mlflow.log_model(saved, name, registered_model_name=name)
            client.set_registered_model_alias(name, "champion", "1")

        # With no Java, PySpark, torch or spark-tensor.
        bare = only_its_requirements(folder, tmp_path / "site") | {TRUST: "true"}
        for name, inputs, output, expected in [
            ("kinds", JSON_ROWS, "photo_out", ANSWERS["photo_out"]),
            ("doubler", {"ids": [[1, 2, 3], [4]]}, "ids_out", [[2, 4, 6], [8]]),
        ]:
            serve = [
                "mlflow",
                "models",
                "serve",
                "-m",
                f"models:/{name}@champion",
                "--env-manager=local",
            ]
            with listening(serve, "/ping", cwd=tmp_path, env=bare) as server:
                headers = {"Content-Type": "application/json"}
                status, text = post(server, {"inputs": inputs}, headers, "/invocations")
            assert status == 200, text
            assert [row[output] for row in json.loads(text)["predictions"]] == expected

        (tmp_path / "temp").mkdir()
        serve = [sys.executable, "-m", "spark_tensor", "serve", "--max-wait-ms", "1"]
        environment = checkout_env() | {"TMPDIR": str(tmp_path / "temp")}
        with listening(
            [*serve, "models:/kinds@champion"], "/v2/models/kinds/ready", env=environment
        ):
            assert list(tmp_path.glob("temp/*/manifest.json"))
        wait_until(lambda: not list(tmp_path.glob("temp/spark-tensor-*")))
        untrusted = subprocess.run(
            [*serve, "models:/doubler/1"],
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert untrusted.returncode == 1 and "--trust-code" in untrusted.stderr


@pytest.mark.jvm
def test_the_server_takes_a_local_folder_under_its_name(folder):
    command = [sys.executable, "-m", "spark_tensor", "serve", "--trust-code", folder]
    with listening(command, "/v2/health/ready", env=checkout_env()) as address:
        described = json.loads(get(address, "/v2/models/mlflow-kinds")[1])
    assert [each["name"] for each in described["inputs"]] == list(ROWS)
