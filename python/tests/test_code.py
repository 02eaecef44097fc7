"""Models with Python functions: saved, scored, loaded and served."""

import datetime
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import spark_tensor as st
from helpers import (
    checkout_env,
    collect_column,
    get,
    infer,
    post,
    refused,
    run_python,
    serving,
    wait_until,
)
from image_files import FILES, truncated
from pyspark.ml import Pipeline, PipelineModel
from spark_tensor import ml
from spark_tensor._serving import _code, _messages, _types
from spark_tensor._tensor._columns import Plain

import torch

ZONE = "spark.sql.session.timeZone"


def make_feature_function():
    """Returns a closure, which only its own code can stand for."""
    rate = 2

    def derive(df):
        for word in df.word:
            if word == "raise":
                raise ValueError("no such word")
            if word == "hang":
                time.sleep(600)
            if word == "crash":
                os._exit(7)
        print("It may print.")
        return df.assign(
            hour=df.when.dt.hour,
            cost=df.price.astype(float) * rate,
            tags=df.tags.map(len),
            word=df.word.str.upper(),
        )

    return derive


@pytest.fixture(scope="module")
def saved(session, tmp_path_factory):
    """Returns raw rows, their features in training, and a model that gives those."""
    before, folder = session.conf.get(ZONE), tmp_path_factory.mktemp("code") / "m"
    session.conf.set(ZONE, "Asia/Tokyo")
    start = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    rows = [
        (
            n,
            "ab"[n % 2],
            start + datetime.timedelta(hours=n),
            Decimal(n) / 4,
            ["t"] * (n + 1),
            n or None,
            "y",
        )
        for n in range(6)
    ]
    schema = "id long, word string, when timestamp, price decimal(5,2), tags array<string>, n int, label string"
    df = session.createDataFrame(rows, schema).coalesce(1)
    stages = [
        ml.TensorOrdinalEncoder("label"),
        ml.BatchMapper(make_feature_function(), batch_format="pandas"),
        ml.TensorOneHotEncoder("word"),
        ml.TensorImputer("n", fillValue=-1),
        ml.Concatenator(include=["hour", "cost", "tags", "word", "n"]),
        ml.BatchMapper(lambda batch: {"id": batch["id"], "features": batch["features"] + 0.5}),
    ]
    fitted = Pipeline(stages=stages).fit(df)
    features, raw = np.stack(collect_column(fitted.transform(df), "features")), df.drop("label")
    st.save_model(folder, torch.nn.Identity(), raw, features=["features"], preprocessor=fitted)
    assert features[0].tolist() == [9.5, 0.5, 1.5, 1.5, 0.5, -0.5]
    yield raw, features, folder
    session.conf.set(ZONE, before)


def request(*words):
    columns = {
        "id": ("INT64", 1),
        "when": ("BYTES", "2024-01-01T01:00:00Z"),
        "price": ("FP64", 0.25),
        "n": ("INT32", 1),
    }
    inputs = [
        {"name": name, "datatype": kind, "shape": [len(words)], "data": [value] * len(words)}
        for name, (kind, value) in columns.items()
    ]
    inputs += [
        {"name": "word", "datatype": "BYTES", "shape": [len(words)], "data": words},
        {
            "name": "tags",
            "datatype": "BYTES",
            "shape": [len(words), -1],
            "data": [["t"] * 2] * len(words),
        },
    ]
    return {"inputs": inputs}


def test_code_runs_only_where_it_is_trusted(spark, saved):
    df, _, folder = saved
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest["version"] == 2
    assert manifest["steps"][0]["packages"].keys() >= {
        "numpy",
        "pandas",
    }
    with refused("[derive, <lambda>]", "trust_code=True"):
        st.predict(df, folder)
    with refused("Python code", "trust_code=True"):
        st.load_model(folder)
    command = [sys.executable, "-m", "spark_tensor"]
    served, inspected = (
        subprocess.run(
            [*command, each, folder],
            env=checkout_env(),
            capture_output=True,
            text=True,
            check=False,
        )
        for each in ("serve", "inspect")
    )
    assert served.returncode == 1 and "--trust-code" in served.stderr
    assert "python: derive, which needs Python 3." in inspected.stdout
    assert "  tags: string[?]\n" in inspected.stdout
    assert "  output: float32[6]\n" in inspected.stdout


def test_prediction_and_a_plain_process_give_training_s_features(spark, saved):
    df, features, folder = saved
    assert np.array_equal(
        collect_column(st.predict(df, folder, trust_code=True), "output"), features
    )
    with refused('"id"', "example"):
        st.predict(df.drop("id"), folder, trust_code=True)
    with st.load_model(folder, trust_code=True) as model:
        rows = df.toArrow()
        assert np.array_equal(model.predict(rows)["output"], features)
        # Its times have no zone, and its null is a NaN.
        assert np.array_equal(model.predict(df.toPandas())["output"], features)
        with refused("Row 1: The function derive raised ValueError: no such word"):
            model.predict(rows.slice(0, 2).to_pydict() | {"word": ["a", "raise"]})


def test_a_row_on_which_a_function_raises_is_named_or_gets_nulls(spark, saved):
    df, features, folder = saved
    bad = df.replace("b", "raise")
    with refused("no such word", "with id 1"):
        st.to_numpy(st.predict(bad, folder, trust_code=True, keep=[], key="id"))
    outputs = collect_column(st.predict(bad, folder, trust_code=True, on_error="null"), "output")
    assert outputs[1::2] == [None] * 3 and np.array_equal(outputs[::2], features[::2])
    with refused('"id" is string', "Cast it"):
        st.predict(df.withColumn("id", df.word), folder, trust_code=True, on_error="null")


@pytest.mark.parametrize("width", [1, 2])
def test_numbers_and_arrays_are_null_where_a_feature_is(spark, tmp_path, width):
    rows = [([1.0] * width,), (None,), ([3.0] * width,), (None,)]
    df = spark.createDataFrame(rows, "x array<float>").coalesce(1)
    st.save_model(tmp_path / "m", torch.nn.ReLU(), df.limit(1), features=["x"])
    # The second batch has no good row.
    scored = st.predict(df, tmp_path / "m", on_error="null", as_arrays=True, batch_size=3)
    expected = [1.0, None, 3.0, None] if width == 1 else [x for (x,) in rows]
    assert [row.output for row in scored.collect()] == expected


def test_no_row_is_blamed_for_a_function_s_other_columns(spark, tmp_path):
    df = st.from_numpy(spark, {"x": np.ones((2, 1))})
    fickle = ml.BatchMapper(lambda batch: {"x" if batch["x"].max() < 2 else "y": batch["x"]})
    st.save_model(tmp_path / "m", torch.nn.Identity(), df, features=["x"], preprocessor=fickle)
    other = st.from_numpy(spark, {"x": np.full((2, 1), 2.0)})
    with refused("['y']", "same columns"):
        st.to_numpy(st.predict(other, tmp_path / "m", trust_code=True, on_error="null"))


def test_a_function_that_raises_hangs_or_crashes_fails_only_its_own_request(saved):
    _, features, folder = saved
    options = ("--trust-code", "--python-timeout-ms", "4000", "--max-wait-ms", "200")
    with serving(folder, *options) as (address, server), ThreadPoolExecutor(5) as clients:
        asked = [["b"], ["b", "raise"], ["hang"], ["crash"], ["b", "b"]]
        answers = list(clients.map(lambda words: post(address, request(*words)), asked))
        assert [status for status, _ in answers] == [200, 500, 504, 500, 200]
        for (_, text), cause in zip(
            answers[1:], ["Row 1: The function derive raised", "over 4.0", "code 7"], strict=False
        ):
            assert cause in text
        for _, text in (answers[0], post(address, request("b"))):
            assert json.loads(text)["outputs"][0]["data"] == features[1].tolist()
        late = request("b")
        late["inputs"][1]["data"] = ["noon"]
        assert post(address, late)[0] == 400
        workers = subprocess.check_output(["pgrep", "-P", str(server.pid)], text=True).split()
        server.terminate()
        server.wait()
    assert len(workers) == 2 and not any(os.path.exists(f"/proc/{each}") for each in workers)


def test_functions_that_hang_do_not_hold_up_the_stop(saved, monkeypatch):
    monkeypatch.setenv("JAVA_OPTS", f"{os.environ['JAVA_OPTS']} -Dspark.tensor.drainMillis=500")
    options = ("--trust-code", "--python-timeout-ms", "500000", "--max-batch-rows", "1")
    with serving(saved[-1], *options) as (address, server), ThreadPoolExecutor(4) as clients:
        answers = [clients.submit(post, address, request("hang")) for _ in range(4)]
        wait_until(lambda: "under_way 4.0" in get(address, "/metrics")[1])
        workers = subprocess.check_output(["pgrep", "-P", str(server.pid)], text=True).split()
        server.terminate()
        assert [each.result()[0] for each in answers] == [503] * 4
        server.wait(60)
    assert len(workers) == 2 and not any(os.path.exists(f"/proc/{each}") for each in workers)


def test_a_function_whose_answer_depends_on_other_rows_is_not_saved(spark, tmp_path):
    df = st.from_numpy(spark, {"x": np.arange(8.0).reshape(4, 2)})
    centred = ml.BatchMapper(lambda batch: {"x": batch["x"] - batch["x"].mean(0)})
    with refused('"x"', "alone", "fit statistics"):
        st.save_model(tmp_path / "m", torch.nn.Identity(), df, features=["x"], preprocessor=centred)
    with refused("chain", "PipelineModel"):
        ml.chain(PipelineModel([centred]))


def test_a_script_s_own_modules_go_into_the_model_and_packages_are_named(tmp_path, monkeypatch):
    (tmp_path / "own_rates.py").write_text(
        "import numpy\nRATE = 3\ndef rate(x): return numpy.multiply(x, RATE)"
    )
    (tmp_path / "own_steps.py").write_text(
        "import own_rates\ndef step(x):\n import PIL\n return own_rates.rate(x)\ndef late(x):\n import own_rates"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import own_steps

    stored = _code.stored(own_steps.step)
    with refused("late", "['own_rates']", "top of the file"):
        _code.stored(own_steps.late)
    shutil.rmtree(tmp_path)
    del sys.modules["own_steps"], sys.modules["own_rates"]
    assert stored["packages"].keys() == {"cloudpickle", "numpy", "pillow"}
    assert _code.loaded(stored)(2) == 6
    with pytest.warns(match="numpy==0.1"):
        _code.loaded(stored | {"packages": {"numpy": "0.1"}})
    with refused("pip install absent==1"):
        _code.loaded(stored | {"packages": {"absent": "1"}})
    with refused("Python 2.7"):
        _code.loaded(stored | {"python": "2.7"})
    with refused("Cannot save", "open file"), open(os.devnull, "w") as file:
        file.close()
        _code.stored(lambda x: file)


def test_a_module_with_a_package_s_name_is_the_user_s_own(tmp_path, monkeypatch):
    (tmp_path / "tqdm.py").write_text("def clean(x): return x + 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "tqdm", None)
    del sys.modules["tqdm"]
    stored = _code.stored(__import__("tqdm").clean)
    shutil.rmtree(tmp_path)
    del sys.modules["tqdm"]
    assert "tqdm" not in stored["packages"] and _code.loaded(stored)(1) == 2


def test_a_cached_helper_in_a_folder_with_no_init_loads_elsewhere(tmp_path, monkeypatch):
    (tmp_path / "own_folder").mkdir()
    (tmp_path / "own_folder/helper.py").write_text(
        "import functools\n@functools.cache\ndef rate(): return 3"
    )
    (tmp_path / "own_main.py").write_text(
        "import own_folder.helper\ndef step(x): return x * own_folder.helper.rate()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import own_main

    code = f"from spark_tensor._serving import _code; print(_code.loaded({_code.stored(own_main.step)})(2))"
    assert run_python(code) == "6\n"


def test_a_request_s_number_is_the_decimal_that_it_was_written_as():
    for text, kind in [
        ("19.99", pa.decimal128(38, 18)),
        ("19.99", pa.decimal128(4, 2)),
        ("7", pa.decimal128(10)),
    ]:
        exact = pa.array([Decimal(text), None], kind)
        sent = _messages.as_numbers(exact)
        assert sent.to_pylist() == [float(text), None]
        assert (
            _types.Types(_types.written({"x": kind})).conformed({"x": Plain(sent)})["x"].array
            == exact
        )


def test_an_image_that_cannot_be_decoded_is_named_or_gets_nulls(spark, tmp_path):
    files = [FILES[0], truncated(FILES[1]), FILES[2], None]
    df = spark.createDataFrame(
        [(n, f"{n}.jpg", f) for n, f in enumerate(files)], "id long, path string, x binary"
    )
    steps = ml.ImagePreparer("x", resize=(1, 2))
    st.save_model(
        tmp_path / "m", torch.nn.Flatten(), df.where("id = 0"), features=["x"], preprocessor=steps
    )
    for failing in (
        st.predict(df.coalesce(1), tmp_path / "m", keep=[]),
        steps.transform(df.coalesce(1)),
    ):
        with refused('"x"', "Cannot decode", 'with path "1.jpg"'):
            failing.collect()
    outputs = collect_column(st.predict(df, tmp_path / "m", on_error="null"), "output")
    assert [None if each is None else each.shape for each in outputs] == [(6,), None, (6,), None]
    with (
        serving(tmp_path / "m", "--max-batch-rows", "2") as (address, _),
        pytest.raises(Exception, match="Row 3: Column"),
    ):
        infer(address, {"x": np.array([*FILES[:3], files[1]], object)})
