"""The server's /v1/embeddings, through OpenAI's own client."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx_files
import openai
import pytest
import spark_tensor as st
from helpers import get, infer, post, serving
from spark_tensor import ml
from test_manual import PAGES, check_prints
from tiny_tokenizers import byte_level

pytestmark = pytest.mark.jvm
TEXTS = ["the cat sat on the mat", "", "🙂 é\0 cat", "the cat " * 4000]
PROMPTS = {"query": "the query: ", "document": "a passage: ", "a b/c": ""}
DEFAULT, LIMIT = PROMPTS["document"], 40
TABLE = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float32)
TOKENIZER = byte_level()


def ids_of(texts, prompt):
    prompted = [prompt + text for text in texts]
    return TOKENIZER(prompted, truncation=True, max_length=LIMIT)["input_ids"]


def expected(texts, prompt=DEFAULT, dimensions=None):
    sums = np.stack([TABLE[ids].sum(0) for ids in ids_of(texts, prompt)])[:, :dimensions]
    return pytest.approx(sums / np.linalg.norm(sums, axis=1, keepdims=True), abs=1e-5)


def vectors(answer):
    assert [each.index for each in answer.data] == list(range(len(answer.data)))
    return np.array([each.embedding for each in answer.data])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Saves a small model with the manifest that `save_embedder` would give it."""
    folder = tmp_path_factory.mktemp("embedder")
    network = onnx_files.write(
        folder / "sums.onnx",
        "(int32[N, L] input_ids, int64[N, L] attention_mask) => (float[N, 8] embedding)",
        """rows = Gather(table, input_ids) mask = Cast<to = 1>(attention_mask)
        sums = Einsum<equation = "nld,nl->nd">(rows, mask) embedding = LpNormalization(sums)""",
        table=TABLE,
    )
    stage = ml.TextTokenizer("text", TOKENIZER, maxLength=LIMIT)
    options = {"features": ["input_ids"], "preprocessor": stage, "pad": {"input_ids": 1}}
    st.save_model(folder / "m", network, {"text": TEXTS[:3]}, **options)
    manifest = json.loads((file := folder / "m/manifest.json").read_text())
    prefix = {"step": "prefix", "input": "text", "output": "text", "text": DEFAULT}
    manifest["steps"].insert(0, prefix)
    manifest |= {"version": 3, "embedding": {"prompts": PROMPTS, "normalized": True}}
    file.write_text(json.dumps(manifest))
    return folder / "m"


@pytest.fixture(scope="module")
def address(model):
    with serving(model, "--max-body-bytes=4000000", "--max-wait-ms=20") as (address, _):
        yield address


@pytest.fixture(scope="module")
def client(address):
    # A proxy of the environment's would take the requests off this machine.
    http = openai.DefaultHttpxClient(trust_env=False)
    options = {"api_key": "test", "max_retries": 0, "http_client": http}
    with openai.OpenAI(base_url=f"http://{address}/v1", **options) as client:
        yield client


def test_texts_get_their_vectors_in_both_encodings(client, address):
    answer = client.embeddings.create(model="m", input=TEXTS, user="someone")
    assert vectors(answer) == expected(TEXTS)
    tokens = sum(map(len, ids_of(TEXTS, DEFAULT)))
    assert (answer.usage.prompt_tokens, answer.usage.total_tokens) == (tokens, tokens)
    raw = client.embeddings.with_raw_response.create(
        model="m", input=TEXTS, encoding_format="float"
    )
    floats = openai.types.CreateEmbeddingResponse.model_validate_json(raw.text)
    assert np.array_equal(vectors(floats).astype(np.float32), vectors(answer))
    assert vectors(client.embeddings.create(model="m", input=TEXTS[0])) == expected(TEXTS[:1])
    status, text = post(address, {"model": "m", "input": "", "user": None}, path="/v1/embeddings")
    assert status == 200 and np.array([json.loads(text)["data"][0]["embedding"]]) == expected([""])
    assert infer(address, {"text": np.array(TEXTS, object)})["embedding"] == expected(TEXTS)


def test_fewer_dimensions_are_normalized_again(client):
    answer = client.embeddings.create(model="m", input=TEXTS, dimensions=3)
    assert vectors(answer) == expected(TEXTS, dimensions=3)


def test_the_longest_list_keeps_its_order(client):
    texts = list(map(str, range(2048)))
    assert vectors(client.embeddings.create(model="m", input=texts)) == expected(texts)


def test_each_prompt_is_a_model_also_in_a_shared_batch(client, address):
    prompts = {"m": DEFAULT} | {f"m:{name}": text for name, text in PROMPTS.items()}
    assert {each.id for each in client.models.list()} == set(prompts)
    assert client.models.retrieve("m:query").id == "m:query"
    with ThreadPoolExecutor(8) as pool:
        asked = [*prompts] * 4
        answers = pool.map(lambda name: client.embeddings.create(model=name, input=TEXTS), asked)
        for name, answer in zip(asked, answers, strict=True):
            assert answer.model == name and vectors(answer) == expected(TEXTS, prompts[name])
    assert 'spark_tensor_requests_total{status="200"}' in get(address, "/metrics")[1]


@pytest.mark.parametrize(
    ("options", "field", "words"),
    [
        ({"input": [1, 2]}, "input", "token ids"),
        ({"input": [[1, 2], [3]]}, "input", "token ids"),
        ({"input": [["a"]]}, "input", "Input 0 is no string"),
        ({"input": ["a", None]}, "input", "Input 1 is no string"),
        ({"input": []}, "input", "no text"),
        ({"input": [""] * 2049}, "input", "2048 texts"),
        ({"input": ["a" * 1_000_001] * 2}, "input", "2000000 characters"),
        ({"model": None}, "model", "/v1/models"),
        ({"dimensions": 9}, "dimensions", "from 1 to 8"),
        ({"dimensions": 1.5}, "dimensions", "whole number"),
        ({"encoding_format": "int8"}, "encoding_format", "base64"),
        ({"extra_body": {"input_type": "query"}}, "input_type", "choose a prompt"),
    ],
)
def test_a_bad_field_is_named(client, options, field, words):
    with pytest.raises(openai.BadRequestError, match=words) as refusal:
        client.embeddings.create(**{"model": "m", "input": "cat"} | options)
    assert (refusal.value.param, refusal.value.type) == (field, "invalid_request_error")


def test_every_error_has_the_shape_of_the_api(client, address):
    for call in (
        lambda: client.embeddings.create(model="m:other", input="cat"),
        lambda: client.models.retrieve("text-embedding-3-small"),
    ):
        with pytest.raises(openai.NotFoundError, match="m:query") as refusal:
            call()
        assert refusal.value.code == "model_not_found"
    path = "/v1/embeddings"
    for wanted, (status, text) in [
        (400, post(address, '{"model": "m", "input": ["a"', path=path)),
        (400, post(address, {"model": "m", "input": "half \ud83d"}, path=path)),
        (404, post(address, {}, path="/v1/chat/completions")),
        (405, get(address, path)),
        (413, post(address, "", {"Content-Length": "4000001"}, path=path)),
    ]:
        assert status == wanted
        assert json.loads(text)["error"].keys() == {"message", "type", "param", "code"}


def test_the_guide_s_client_prints_what_it_says(address, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    code = re.search("```python\n(from openai .*?)```", PAGES["serve"], re.DOTALL)[1]
    check_prints(code.replace("localhost:8000", address).replace("minilm", "m"), capsys)


def test_prompts_that_are_all_empty_cannot_be_chosen(model, tmp_path):
    file = shutil.copytree(model, tmp_path / "m") / "manifest.json"
    manifest = json.loads(file.read_text())
    manifest["embedding"]["prompts"] = {"query": "", "document": ""}
    file.write_text(json.dumps(manifest))
    with serving(file.parent) as (address, _):
        assert [each["id"] for each in json.loads(get(address, "/v1/models")[1])["data"]] == ["m"]
        assert post(address, {"model": "m:query", "input": "a"}, path="/v1/embeddings")[0] == 404
