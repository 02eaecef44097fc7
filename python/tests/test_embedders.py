"""Exports of sentence-transformers' models, against that library."""

import json
import os
import re
import shutil

import numpy as np
import onnx_files
import pytest
import spark_tensor as st
import transformers
from helpers import refused
from huggingface_hub import constants
from sentence_transformers import SentenceTransformer, models
from spark_tensor._models import _sentence_models
from spark_tensor._serving import _inspect
from spark_tensor._serving._jvm_scorer import JvmScorer
from spark_tensor._serving._manifest import Manifest
from spark_tensor._stages import _pretrained
from test_manual import PAGES, check_prints, folder  # noqa: F401 - a fixture
from tiny_tokenizers import TEXTS, byte_level

import torch

PROMPTS = {"query": "the cat: ", "document": "at "}
SHARED_CACHE = constants.HF_ASSETS_CACHE
# Earlier releases of the library strip a text.
REAL = [text.strip() for text in TEXTS if text is not None] + [
    "the " * n + "mat" for n in range(40)
]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A model's folder, with each kind of module."""
    root = tmp_path_factory.mktemp("embedder")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=300, num_hidden_layers=1, initializer_range=0.5, **sizes
    )
    transformers.BertModel(config).save_pretrained(root / "bert")
    byte_level(pad_token="</s>").save_pretrained(root / "bert")
    modules = [
        models.Transformer(str(root / "bert"), max_seq_length=30),
        models.Pooling(16, "weightedmean"),
        models.Dense(16, 6),
        models.LayerNorm(6),
        models.Normalize(),
    ]
    own = SentenceTransformer(modules=modules, prompts=PROMPTS, default_prompt_name="document")
    own.save(str(root / "source"), create_model_card=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_ASSETS_CACHE", str(root / "cache"))
        patch.setattr(onnx_files.TORCH_THRESHOLD, 0)
        st.save_embedder(root / "saved", root / "source")
        yield root / "source"


def loaded(source):
    return SentenceTransformer(str(source), device="cpu")


def vectors(saved):
    return st.load_model(saved).predict({"text": REAL})["embedding"]


def test_the_vectors_are_the_library_s(source):
    saved = source.with_name("saved")
    np.testing.assert_allclose(vectors(saved), loaded(source).encode(REAL), rtol=0, atol=1e-4)
    manifest = json.loads((saved / "manifest.json").read_text())
    assert manifest["embedding"] == {"prompts": PROMPTS, "normalized": True}
    assert manifest["dataSha256"]
    assert manifest["steps"][-1]["byLength"] is False
    assert "after the prompt 'at '" in list(_inspect.lines(str(saved)))[-1]


def test_prompts_and_limits_need_no_second_export(source, tmp_path, monkeypatch):
    monkeypatch.delattr(_sentence_models, "export")
    own = loaded(source)
    moved = shutil.copytree(source, tmp_path / "moved")
    for at, (model, options) in enumerate(
        [(moved, {"prompt_name": "query"}), (source.with_name("saved"), {"prompt": ""})]
    ):
        st.save_embedder(tmp_path / str(at), model, max_length=9, **options)
        own.max_seq_length = 9
        expected = own.encode(REAL, **options)
        np.testing.assert_allclose(vectors(tmp_path / str(at)), expected, rtol=0, atol=1e-4)
    (moved / "1_Pooling/config.json").write_text(
        (moved / "1_Pooling/config.json").read_text() + " "
    )
    with pytest.raises(AttributeError, match="export"):
        st.save_embedder(tmp_path / "changed", moved)


def test_bad_arguments_are_refused(source, tmp_path):
    for model, options, *words in [
        (source, {"prompt_name": "title"}, '"title"', "'query'"),
        (source, {"prompt_name": "query", "prompt": "a"}, "at most one"),
        (source, {"max_length": 31}, "is 30", "max_seq_length"),
        (source, {"max_length": 2}, "adds 2 of its own"),
        (tmp_path / "absent", {}, f"has no folder {tmp_path}/absent. Give"),
        ("./a/b/c", {}, 'model "./a/b/c"', f"no folder {os.getcwd()}/a/b/c. Give"),
        (source / "modules.json", {}, "modules.json is a file"),
        (source / "1_Pooling", {}, "cannot load"),
        (torch.nn.Linear(1, 1), {}, "is a Linear"),
    ]:
        with refused(*words):
            st.save_embedder(tmp_path / "m", model, **options)
    assert not (tmp_path / "m").exists()


def test_a_path_that_looks_like_a_name_is_refused_as_both(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    words = f"no folder {tmp_path}/models/mini, and the Hugging Face Hub does not give it"
    with refused('the model "models/mini"', words):
        st.save_embedder("m", "models/mini")
    with refused('the tokenizer "models/mini"', words):
        _pretrained.fetch("models/mini")


def test_a_null_text_is_named_with_a_remedy_for_text(source):
    with refused('Row 1: The text in column "text" is null', "empty string"):
        st.load_model(source.with_name("saved")).predict({"text": ["a", None]})


@pytest.mark.jvm
def test_a_jvm_gives_the_same_vectors_and_names_a_null_text(source):
    saved = source.with_name("saved")
    with st.Model(Manifest.read(saved, "it"), JvmScorer(saved, False, "cpu", [])) as java:
        found = java.predict({"text": REAL})["embedding"]
        with refused('The text in column "text" is null', "empty string"):
            java.predict({"text": ["a", None]})
    np.testing.assert_allclose(found, vectors(saved), rtol=0, atol=1e-4)


def test_what_a_saved_model_cannot_hold_is_refused_by_name(source, tmp_path):
    class Pooling(models.Pooling):
        pass

    first = loaded(source)[0]
    for modules, words in [
        ([first, models.CNN(16), models.Pooling(768)], "the module CNN"),
        ([first, Pooling(16)], "the module Pooling"),
        ([first, models.Pooling(16, include_prompt=False)], "include_prompt"),
        ([first], "no Pooling"),
    ]:
        with refused(words):
            st.save_embedder(tmp_path / "m", SentenceTransformer(modules=modules, device="cpu"))


def test_an_export_that_differs_from_the_library_is_refused(source, tmp_path, monkeypatch):
    def as_before(path, *_, **__):
        shutil.copytree(source.with_name("saved"), path)
        manifest = json.loads((path / "manifest.json").read_text())
        manifest["steps"] = manifest["steps"][-1:]
        (path / "manifest.json").write_text(json.dumps(manifest))

    monkeypatch.setattr(_sentence_models._save, "save_model", as_before)
    own = loaded(source)
    own[2].linear.bias.data[0] += 0.01
    with refused("differs from sentence-transformers"):
        st.save_embedder(tmp_path / "m", own)


@pytest.mark.deployed
@pytest.mark.usefixtures("folder")
def test_the_guide_s_code_prints_what_it_says_and_minilm_equals_the_library(
    spark, capsys, monkeypatch
):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", SHARED_CACHE)
    code = "\n".join(re.findall("```python\n(.*?)```", PAGES["embeddings"], re.DOTALL))
    check_prints(code, capsys, spark=spark)
    expected = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(REAL)
    np.testing.assert_allclose(vectors("minilm"), expected, rtol=0, atol=1e-4)
