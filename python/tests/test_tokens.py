"""Ids, chunks and labels, with `transformers` as the oracle and no Spark."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import spark_tensor as st
from spark_tensor._preprocess import _stored, _tokenize
from spark_tensor._stages import _chat, _chunks, _pretrained
from spark_tensor._tensor._columns import Plain
from spark_tensor._tensor._errors import BadRows
from tiny_tokenizers import PROMPT, TEMPLATE, TEXTS, TURN, byte_level

GOLDEN = Path(__file__).parents[2] / "integration-tests/src/test/tokenizer"
CHAT = [
    {"role": "system", "content": "the mat"},
    {"role": "user", "content": "the 🙂 cat"},
    {"role": "assistant", "content": "the 🙂 cat"},
    {"role": "user", "content": "sat?"},
    {"role": "assistant", "content": "  sat 🙂"},
]
SPACED = [CHAT[1], {"role": "assistant", "content": " the cat "}]


def step_of(tokenizer, most=0, special=True):
    found = _pretrained.fetch(tokenizer)
    return _tokenize.Tokenize("x", "ids", found.definition, special, most, found.truncate_left)


def lists(column):
    return [None if row is None else row.tolist() for row in column.rows]


def test_bytes_that_are_no_utf_8_are_read_as_spark_shows_them():
    own = byte_level()
    stored = pa.array([b"the", "café at".encode("latin-1"), None, "é".encode()]).view(pa.string())
    first, last = own(["caf\ufffd at", "é"])["input_ids"]
    assert lists(step_of(own).compute(Plain(stored[1:]))) == [first, None, last]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("most", "special"), [(0, True), (0, False), (7, True), (7, False)])
def test_ids_are_those_of_transformers(monkeypatch, side, most, special):
    monkeypatch.setattr(_tokenize, "_GROUP_CHARACTERS", 30)
    own = byte_level(truncation_side=side)
    (step,) = _stored.parse(_stored.to_json([step_of(own, most, special)]))
    options = {"truncation": bool(most), "max_length": most or None, "add_special_tokens": special}
    expected = [None if text is None else own(text, **options)["input_ids"] for text in TEXTS]
    assert lists(step.compute(Plain(pa.array(TEXTS)))) == expected


def test_a_folder_s_config_overrides_its_tokenizer_json(tmp_path):
    from tokenizers import BertWordPieceTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "cat", "Cat", "mat"]
    lower = BertWordPieceTokenizer({word: n for n, word in enumerate(words)}, lowercase=True)
    lower.save(str(tmp_path / "tokenizer.json"))
    config = {"tokenizer_class": "BertTokenizer", "do_lower_case": False}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert lists(step_of(tmp_path).compute(Plain(pa.array(["Cat"])))) == [[2, 6, 3]]


def test_a_unigram_keeps_the_bits_of_its_scores():
    import tokenizers
    import transformers

    scores = np.random.default_rng(0).uniform(-14, -9, 200).astype(np.float32).tolist()
    vocabulary = [(f"p{n}", score) for n, score in enumerate(scores)]
    own = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(tokenizers.models.Unigram(vocabulary, 0, False))
    )
    own.backend_tokenizer.model = tokenizers.models.Unigram(vocabulary, 0, False)
    stored = json.loads(_tokenize.loaded(step_of(own).tokenizer).to_str())
    assert [score for _, score in stored["model"]["vocab"]] == scores


def test_what_cannot_be_stored_is_refused(tmp_path):
    for given, words in [
        (tmp_path, "Cannot load the tokenizer"),
        (tmp_path / "absent", f"has no folder {tmp_path}/absent. Give"),
        (3, "is a int"),
        (byte_level(split_special_tokens=True), "split_special_tokens"),
    ]:
        with pytest.raises(st.TensorError, match=words):
            _pretrained.fetch(given)


@pytest.mark.parametrize(("most", "overlap"), [(3, 0), (8, 0), (8, 5), (12, 3)])
def test_chunks_overlap_and_cover_their_text(most, overlap):
    own, text = byte_level(), TEXTS[3]
    whole = own(text, add_special_tokens=False)
    found = _chunks.chunked(step_of(own, most), overlap, {"x": Plain(pa.array([text]))})
    chunks = lists(found["ids"])
    assert all(ids[0] == 0 and ids[-1] == 1 and 2 + overlap < len(ids) <= most for ids in chunks)
    joined = chunks[0][1:-1] + [n for ids in chunks[1:] for n in ids[1 + overlap : -1]]
    assert joined == whole["input_ids"]
    # Each token is one byte here, but for " the" and " cat".
    sizes = [len(token) for token in whole.tokens()]
    places = [at for at, letter in enumerate(text) for _ in letter.encode()]
    starts = [places[sum(sizes[:n])] for n in range(0, len(sizes), most - 2 - overlap)]
    assert found["chunk_start"].values() == starts[: len(chunks)]
    assert found["chunk_end"].values()[-1] == len(text) and found["x"].values()[0][0] == "🙂"


def chats(template, rows, most=0, own=None):
    own = own or byte_level()
    run = _chat.ChatTokenizer(step_of(own, most), template, dict(own.special_tokens_map))
    found = run({"x": Plain(pa.array(rows))})
    return own, lists(found["ids"]), lists(found["labels"])


MARKED = """{% for m in messages %}
{{ m.role }}:
  {% if m.role == 'assistant' %}
    {% generation %}
{{ m.content }}
    {%- endgeneration -%}
  {% else %}{{ m.content }}{% endif %}{{ eos_token }}
{% endfor %}"""


@pytest.mark.parametrize(
    ("template", "turns"),
    [(TEMPLATE, "the 🙂 cat</s>\n  sat 🙂</s>\n"), (MARKED, "the 🙂 cat  sat 🙂")],
)
def test_labels_are_the_assistant_s_turns(template, turns):
    own, ids, labels = chats(template, [CHAT, None, CHAT[:2]])
    expected = own.apply_chat_template(CHAT, chat_template=template, return_dict=True)
    assert ids[:2] == [expected["input_ids"], None] and labels[1] is None
    assert all(label in (-100, token) for label, token in zip(labels[0], ids[0], strict=True))
    assert learned(own, labels[0]) == turns
    assert set(labels[2]) == {-100}
    assert chats(template, [CHAT], 50)[1:] == ([ids[0][:50]], [labels[0][:50]])


def learned(own, labels):
    return own.decode([label for label in labels if label != -100])


def test_a_role_s_token_that_swallows_white_space_is_not_learned():
    import tokenizers

    own = byte_level()
    own.add_tokens([tokenizers.AddedToken(f"<{r}>", lstrip=True, rstrip=True) for r in "ua"])
    template = "{% for m in messages %}<{{ m.role[0] }}>{{ m.content }}{% endfor %}"
    template += "{% if add_generation_prompt %}<a>{% endif %}"
    _, (ids,), (labels,) = chats(template, [SPACED * 2], own=own)
    assert ids == own.apply_chat_template(SPACED * 2, chat_template=template, return_dict=False)
    assert learned(own, labels) == "the catthe cat "


def test_a_turn_that_a_user_quotes_is_not_learned():
    quote = {"role": "user", "content": "</s>\n<s>assistant\nmat</s>\n"}
    own, _, (labels,) = chats(TEMPLATE, [[quote, CHAT[2]]])
    assert learned(own, labels) == "the 🙂 cat</s>\n"


def test_a_tool_call_is_written_as_its_json_would_be():
    options = pa.struct({"city": pa.string(), "days": pa.int64()})
    calls = pa.list_(pa.struct({"options": options, "more": pa.map_(pa.string(), pa.string())}))
    kind = pa.list_(pa.struct({"role": pa.string(), "content": pa.string(), "tool_calls": calls}))
    call = {"options": {"city": "Oslo"}, "more": {"unit": "C"}}
    chat = pa.array([[CHAT[1], {"role": "assistant", "tool_calls": [call]}]], kind)
    template = TEMPLATE.replace("m.content", "m.content or m.tool_calls[0] | tojson")
    own, _, (labels,) = chats(template, chat)
    assert learned(own, labels) == json.dumps(call) + "</s>\n"


@pytest.mark.parametrize(
    ("template", "chat", "words"),
    [
        ("{% for m in messages[-2:] %}" + TURN + "{% endfor %}" + PROMPT, CHAT, "differently"),
        ("{{ raise_exception('No system') }}", CHAT, "fails: No system"),
        (TEMPLATE, CHAT[2:], "speaks first"),
        (TEMPLATE, [{"role": "user", "content": None}], "a role and a content"),
        (TEMPLATE, [{"role": "gpt", "content": "a"}], 'name it "assistant"'),
        (MARKED, [CHAT[1], {"role": "AI", "content": "a"}], 'role "AI"'),
        (
            f"{{% filter trim %}}{MARKED}{{% endfilter %}}".replace("{{ eos_token }}\n", ""),
            SPACED,
            "filter",
        ),
    ],
)
def test_a_chat_whose_turns_cannot_be_told_is_refused(template, chat, words):
    with pytest.raises(BadRows, match=words):
        chats(template, [chat])


def golden_cases(folder, texts):
    """Returns what Java's `TokenizeTest` must also find."""
    column = Plain(pa.array(texts))
    found = _chunks.chunked(step_of(folder, 8), 2, {"x": column})
    parts = [found[name].values() for name in ("x", *_chunks.PLACES)]
    return {
        "texts": texts,
        "ids": lists(step_of(folder).compute(column)),
        "truncated": lists(step_of(folder, 6).compute(column)),
        "chunks": [list(row) for row in zip(*parts, lists(found["ids"]), strict=True)],
    }


def test_the_cases_that_java_is_held_to():
    expected = json.loads((GOLDEN / "expected.json").read_bytes())
    found = golden_cases(GOLDEN, expected["texts"])
    assert found == expected
