"""Java builds a tokenizer from a model's files as `transformers` does, or refuses it."""

import json
import re
import string
from pathlib import Path

import pytest
import tokenizers
import transformers
from py4j.protocol import Py4JJavaError
from spark_tensor._preprocess import _tokenize
from tokenizers import models, normalizers, pre_tokenizers, processors

SOURCE = Path(__file__).parents[2] / "core/src/main/java/io/sparktensor/internal/preprocess"
# Java's own table: each class's names, and its model types.
CLASSES = {
    kind: (names.split("|"), types.split("|"))
    for kind, names, types in re.findall(
        r'^  (\w+)\(\s*"(.*)",\s*"(.*)",',
        (SOURCE / "TokenizerClass.java").read_text(),
        re.MULTILINE,
    )
}
WORD_PIECE, UNIGRAM = ("BERT", "MPNET"), ("XLM_ROBERTA", "T5")
TEXTS = [
    *("", " ", "The cat  12 sat.\n\n  at 1212", "  the the\tcat's  ", "é e\u0301 ﬁ 你好 🙂🙂 Ü"),
    "a <mask> [MASK] <s>the</s> the <pad> <|endoftext|> <bos> <|padding|> <extra_id_3> <unk>",
    "the <file> <Listed> <listed> <old> <image> <more> <map> the",
]
FLAGS = {"single_word": False, "lstrip": True, "rstrip": False, "normalized": True}
SETTINGS = {
    "add_prefix_space": True,
    "do_lower_case": False,
    "strip_accents": True,
    "tokenize_chinese_chars": False,
    "legacy": True,
    "add_bos_token": True,
    "eos_token": "<listed>",
    "image_token": "<image>",
    "additional_special_tokens": ["<more>"],
    "added_tokens_decoder": {"900": {"content": "<listed>", "special": True, **FLAGS}},
}


def model_of(kind):
    letters = [*string.ascii_letters, *string.digits, *"é你.'"]
    if kind in WORD_PIECE:
        pieces = ["[UNK]", "?", *letters, *("##" + each for each in letters), "the", "12"]
        return models.WordPiece({t: n for n, t in enumerate(pieces)}, unk_token="?")
    if kind in UNIGRAM:
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *letters, "▁the", "12", "▁▁"]
        return models.Unigram([(t, -1 - n / 7) for n, t in enumerate(pieces)], 0, False)
    merges = [("t", "h"), ("th", "e"), ("1", "2"), ("Ġ", "Ġ"), ("Ġ", "the"), ("▁", "the")]
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "▁", "<unk>", "<0x0A>", "cat"]
    pieces += map("".join, merges)
    return models.BPE({t: n for n, t in enumerate(pieces)}, merges, ignore_merges=True)


def write(folder, kind, config, model_type=None, first=None):
    """Writes a tokenizer whose file has rules that no class has."""
    own = tokenizers.Tokenizer(model_of(kind))
    own.normalizer = normalizers.NFKD()
    own.pre_tokenizer = first or pre_tokenizers.Digits(individual_digits=True)
    own.post_processor = processors.TemplateProcessing("$A x", special_tokens=[("x", 7)])
    own.add_tokens(["<file>"])
    folder.mkdir()
    own.save(str(folder / "tokenizer.json"))
    files = {
        "tokenizer_config": config,
        "special_tokens_map": {"pad_token": "<map>"} if "legacy" in config else {},
        "added_tokens": {"<old>": 901},
        **({"config": {"model_type": model_type}} if model_type else {}),
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def java_ids(spark, folder):
    fetch = spark._jvm.io.sparktensor.internal.preprocess.PretrainedTokenizer.fetch
    own = tokenizers.Tokenizer.from_str(_tokenize.unpacked(fetch(str(folder)).definition()))
    return [own.encode(text).ids for text in TEXTS]


def python_ids(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)(TEXTS)["input_ids"]


def test_every_class_and_model_type_gives_the_ids_of_transformers(spark, tmp_path):
    assert len(CLASSES) == 11
    unlisted = {key: value for key, value in SETTINGS.items() if key != "added_tokens_decoder"}
    cases = [
        ("LLAMA", {"tokenizer_class": "LlamaTokenizer"}, "llama", pre_tokenizers.ByteLevel()),
        ("LLAMA", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}),
        ("LLAMA", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": None}),
        ("T5", {"tokenizer_class": "XLMRobertaTokenizer", "add_prefix_space": False}, "bert"),
    ]
    for kind, (names, types) in CLASSES.items():
        for name in names:
            name += "Fast" if name == "PreTrainedTokenizer" else ""
            cases += [(kind, {"tokenizer_class": name} | each) for each in ({}, SETTINGS, unlisted)]
        for model_type in types:
            cases.append((kind, {}, model_type))
            for name in ("GPT2TokenizerFast", "PreTrainedTokenizerFast"):
                cases.append(("GPT2", {"tokenizer_class": name}, model_type))
    folders = [write(tmp_path / str(n), *case) for n, case in enumerate(cases)]
    assert [
        case
        for case, folder in zip(cases, folders, strict=True)
        if java_ids(spark, folder) != python_ids(folder)
    ] == []


def test_unknown_rules_are_refused_until_transformers_has_saved_them(spark, tmp_path):
    config = {"tokenizer_class": "AlbertTokenizer", "cls_token": "<s>", "sep_token": "</s>"}
    albert = write(tmp_path / "albert", "T5", config)
    for folder in (
        albert,
        write(tmp_path / "type", "GPT2", {"tokenizer_class": "GPT2Tokenizer"}, "olmo3"),
        write(tmp_path / "pieces", "GPT2", {"tokenizer_class": "BertTokenizer"}),
        write(tmp_path / "code", "GPT2", {"auto_map": {"AutoTokenizer": ["own.Own", None]}}),
    ):
        with pytest.raises(Py4JJavaError, match="does not know which rules"):
            java_ids(spark, folder)
    transformers.AutoTokenizer.from_pretrained(albert).save_pretrained(tmp_path / "saved")
    assert java_ids(spark, tmp_path / "saved") == python_ids(albert)
