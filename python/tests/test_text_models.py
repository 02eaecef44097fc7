"""Text through the server, and the guide with its real tokenizers."""

import json
import re

import pytest
import spark_tensor as st
from anywhere.test_text import Total
from helpers import post, serving
from spark_tensor import ml
from test_manual import PAGES, check_prints, folder  # noqa: F401 - a fixture
from tiny_tokenizers import TEXTS, byte_level


@pytest.mark.jvm
def test_the_server_takes_text_with_no_trusted_code(tmp_path):
    own, texts = byte_level(truncation_side="left"), [text for text in TEXTS if text is not None]
    stage, model = ml.TextTokenizer("text", own, maxLength=600), tmp_path / "m"
    options = {"features": ["input_ids"], "preprocessor": stage, "pad": {"input_ids": 1}}
    st.save_model(model, Total(), {"text": texts}, **options)

    def ask(address, data):
        column = {"name": "text", "datatype": "BYTES", "shape": [len(data)], "data": data}
        return post(address, {"inputs": [column]})

    with serving(model) as (address, _):
        status, answer = ask(address, texts)
        assert status == 200, answer
        expected = own(texts, truncation=True, max_length=600)["input_ids"]
        assert json.loads(answer)["outputs"][0]["data"] == list(map(sum, expected))
        assert ask(address, ["half \ud83d"])[0] == 400


@pytest.mark.deployed
@pytest.mark.usefixtures("folder")
def test_the_guide_s_code_prints_what_it_says(spark, capsys):
    code = "\n".join(re.findall("```python\n(.*?)```", PAGES["text"], re.DOTALL))
    check_prints(code, capsys, spark=spark)
