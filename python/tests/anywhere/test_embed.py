"""`embed` with a saved model. test_embedders.py holds the export to sentence-transformers."""

import json
import shutil

import numpy as np
import onnx_files
import pytest
import spark_tensor as st
from helpers import refused
from spark_tensor import ml
from tiny_tokenizers import TEXTS, byte_level

TABLE = np.random.default_rng(0).integers(0, 9, (300, 3)).astype("f4")
ROWS = [*TEXTS, *("the cat " * n for n in range(30, 0, -4)), None]


@pytest.fixture
def texts(spark):
    return spark.createDataFrame(list(enumerate(ROWS)), "id int, text string").coalesce(1)


@pytest.fixture
def model(tmp_path):
    """It sums a vector for each token. An export would take seconds, so it is marked by hand."""
    net = onnx_files.write(
        tmp_path / "net",
        "(int32[N, L] input_ids, float[N, L] mask) => (float[N, 3] embedding)",
        'each = Gather(table, input_ids) embedding = Einsum<equation = "nld,nl->nd">(each, mask)',
        table=TABLE,
    )
    stage, folder = ml.TextTokenizer("text", byte_level(), maxLength=300), tmp_path / "m"
    options = {"features": ["input_ids"], "preprocessor": stage, "pad": {"input_ids": 1}}
    st.save_model(folder, onnx_files.split(net), {"text": ["the", "the cat sat"]}, **options)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["steps"].insert(0, {"step": "prefix", "input": "text", "output": "text", "text": "a"})
    manifest |= {"version": 3, "embedding": {"prompts": {"query": "q: "}, "normalized": False}}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def expected(prompt, limit):
    own = byte_level()
    return [
        None
        if text is None
        else TABLE[own(prompt + text, truncation=True, max_length=limit)["input_ids"]]
        .sum(0)
        .tolist()
        for text in ROWS
    ]


def test_texts_get_their_vectors_and_a_null_stays_null(texts, model):
    found = st.embed(texts, "TEXT", model)
    assert found.columns == ["id", "text", "embedding"]
    assert str(st.TensorSpec.of(found.schema["embedding"])) == "fixed float32[3]"
    options = {"prompt_name": "query", "max_length": 20, "as_arrays": True, "batch_size": 1}
    both = st.embed(found, "text", str(model), output="query", **options)
    shutil.rmtree(model)
    rows = both.collect()
    assert [row.query for row in rows] == expected("q: ", 20)
    vectors = [None if row.embedding is None else row.embedding.tolist() for row in rows]
    assert vectors == expected("a", 300)


def test_bad_arguments_are_refused_before_any_job(texts, model, tmp_path):
    plain = onnx_files.identity(tmp_path / "plain.onnx")
    st.save_model(tmp_path / "plain", plain, {"x": np.ones((2, 2), "f4")}, features=["x"])
    for column, given, options, words in [
        ("id", model, {}, "takes text"),
        ("body", model, {}, 'no column "body"'),
        ("text", model, {"output": "ID"}, '"id" already'),
        ("text", tmp_path / "plain", {}, "save_embedder did not make it"),
        ("text", tmp_path / "absent", {}, f"has no folder {tmp_path}/absent"),
    ]:
        with refused(words):
            st.embed(texts, column, given, **options)
