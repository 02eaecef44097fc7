import numpy as np
import pytest
import spark_tensor as st
from pyspark.ml import PipelineModel
from spark_tensor import ml
from tiny_tokenizers import TEMPLATE, TEXTS, byte_level

import torch


@pytest.fixture
def texts(spark):
    return spark.createDataFrame(list(enumerate(TEXTS)), "id int, text string").coalesce(1)


def lists(df, name):
    return [None if row[name] is None else row[name].tolist() for row in df.collect()]


def test_texts_become_ragged_ids_also_by_a_saved_stage(texts, tmp_path):
    own = byte_level()
    expected = [None if text is None else own(text)["input_ids"] for text in TEXTS]
    found = st.tokenize(texts, "TEXT", own)
    assert st.TensorSpec.of(found.schema["input_ids"]) == st.TensorSpec("ragged", "int32", [None])
    assert found.columns == ["id", "text", "input_ids"] and lists(found, "input_ids") == expected
    ml.TextTokenizer("text", own, outputCol="ids").save(str(tmp_path / "stage"))
    stage = ml.TextTokenizer.load(str(tmp_path / "stage"))
    assert lists(PipelineModel([stage]).transform(texts), "ids") == expected


def test_a_chunk_has_its_source_s_columns_and_its_place(texts):
    found = st.tokenize(texts.limit(4), "text", byte_level(), chunk_length=6, overlap=1)
    rows = found.drop("input_ids").collect()
    assert [tuple(row) for row in rows[:6]] == [
        (0, "the cat s", 0, 0, 9),
        (0, "sat o", 1, 8, 13),
        (0, "on the ", 2, 12, 19),
        (0, " mat", 3, 18, 22),
        (1, None, None, None, None),
        (2, "", 0, 0, 0),
    ]
    assert all(row.text == TEXTS[3][row.chunk_start : row.chunk_end] for row in rows[6:])


def test_chats_get_labels(spark):
    own = byte_level(chat_template=TEMPLATE)
    chat = [{"role": "user", "content": "cat?"}, {"role": "assistant", "content": "the"}]
    df = spark.createDataFrame([(chat,), (None,)], "chat array<map<string,string>>").coalesce(1)
    labels, null = lists(st.tokenize(df, "chat", own), "labels")
    assert own.decode(labels[-3:]) == "the</s>\n" and set(labels[:-3]) == {-100} and null is None


def test_bad_arguments_are_refused_before_any_job(texts):
    for column, options, words in [
        ("id", {}, "takes text"),
        ("text", {"max_length": 2}, "adds 2 of its own"),
        ("text", {"max_length": 0}, "max_length"),
        ("text", {"overlap": 2}, "Give either"),
        ("text", {"chunk_length": 4, "overlap": 2}, "Give a smaller"),
        ("text", {"chunk_length": 4, "output": "chunk_end"}, "Rename or drop"),
        ("text", {"chat_template": TEMPLATE}, "Remove it"),
    ]:
        with pytest.raises(st.TensorError, match=words):
            st.tokenize(texts, column, byte_level(), **options)


class Total(torch.nn.Module):
    def forward(self, input_ids, attention_mask):
        return (input_ids * attention_mask).sum(1)


def test_a_saved_model_takes_text(texts, tmp_path):
    own, rows = byte_level(), texts.dropna()
    stage = ml.TextTokenizer("text", own)
    model = tmp_path / "m"
    st.save_model(
        model, Total(), rows, features=["input_ids"], preprocessor=stage, pad={"input_ids": 1}
    )
    real = [text for text in TEXTS if text is not None]
    expected = [sum(own(text)["input_ids"]) for text in real]
    assert np.ravel(st.load_model(model).predict({"text": real})["output"]).tolist() == expected
    assert [row.output for row in st.predict(rows, model).collect()] == expected
