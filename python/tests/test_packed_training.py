"""Packed rows train a language model as their examples do one by one."""

import copy

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
import transformers
from helpers import refused
from language_models import LENGTH, examples, one_by_one, tiny
from packaging.version import Version
from spark_tensor._tensor import _packing, _ragged

import torch

RELEASE = Version(transformers.__version__).release
MODELS = [(family, attention) for family in ("gpt2", "llama") for attention in ("eager", "sdpa")]
APART = "does not keep packed documents apart"
pytestmark = pytest.mark.filterwarnings(f"ignore:GPT2.*{APART} in transformers 4")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Its labels are aligned and no more, as a user's own may be."""
    ids, labels = zip(*examples(), strict=True)
    layout = _packing.best_fit(
        _ragged.offsets_of(np.array([*map(len, ids)])), LENGTH, False, "split"
    )
    rows = {
        "input_ids": layout.fill(np.concatenate(ids)),
        "labels": layout.fill(np.concatenate(labels)),
        "position_ids": layout.position_ids(),
        "segment_lengths": layout.segment_lengths(),
    }
    path = tmp_path_factory.mktemp("packed") / "rows.parquet"
    lists = pa.list_(pa.int32())
    table = {name: pa.array([row.tolist() for row in rows[name]], lists) for name in rows}
    pq.write_table(pa.table(table), path)
    return st.open(path)


def loader(data, **options):
    return data.loader(ragged="segment_lengths", **options)


@pytest.fixture(scope="module")
def batch(data):
    (whole,) = loader(data)
    return whole


def trainer(model, folder, train=None, **more):
    arguments = transformers.TrainingArguments(
        str(folder),
        use_cpu=True,
        max_steps=1,
        optim="sgd",
        learning_rate=1,
        max_grad_norm=0,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        **more,
    )
    return st.for_trainer(transformers.Trainer(model, arguments, train_dataset=train))


@pytest.mark.parametrize(("family", "attention"), MODELS)
def test_a_plain_loop_has_the_loss_of_the_examples(batch, family, attention):
    model = tiny(family, attention)
    inputs = st.packed_inputs(batch, model)
    stays_packed = inputs["input_ids"].shape == batch["input_ids"].shape
    assert stays_packed or (family == "gpt2" and RELEASE < (4, 52))
    expected = one_by_one(model, examples()).item()
    assert model(**inputs).loss.item() == pytest.approx(expected, rel=1e-5)
    plain = {name: batch[name].long() for name in ("input_ids", "position_ids", "labels")}
    plain["labels"] = plain["labels"].masked_fill(plain["position_ids"] == 0, -100)
    across = model(**plain, attention_mask=torch.ones_like(plain["labels"])).loss.item()
    assert across != pytest.approx(expected, rel=1e-3)
    unlabelled = {name: batch[name].numpy() for name in ("input_ids", "position_ids")}
    expected = one_by_one(model, [(ids, ids) for ids, _ in examples()]).item()
    assert model(**st.packed_inputs(unlabelled, model)).loss.item() == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(("family", "attention"), MODELS)
@pytest.mark.parametrize("rows", [2, 64])
def test_the_trainer_makes_the_update_of_the_examples(data, tmp_path, family, attention, rows):
    model = tiny(family, attention)
    twin = copy.deepcopy(model)
    expected = one_by_one(twin, examples())
    expected.backward()
    train = loader(data, batch_size=rows)
    own = trainer(
        model,
        tmp_path,
        train,
        gradient_accumulation_steps=len(train),
        remove_unused_columns=rows == 2,
    )
    assert own.evaluate(loader(data, batch_size=64))["eval_loss"] == pytest.approx(
        expected.item(), 1e-5
    )
    assert own.train().training_loss == pytest.approx(expected.item(), 1e-5)
    for trained, start in zip(model.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(trained, start - start.grad)


def test_the_trainer_knows_packed_rows_with_no_segment_lengths(data, tmp_path):
    def collate(batch):
        ids, positions = batch["input_ids"], batch["position_ids"]
        return {
            "input_ids": ids,
            "position_ids": positions,
            "labels": np.where(positions, ids, -100),
        }

    model = tiny("llama")
    found = trainer(model, tmp_path).evaluate(loader(data, batch_size=64, collate_fn=collate))
    expected = one_by_one(model, [(ids, ids) for ids, _ in examples()]).item()
    assert found["eval_loss"] == pytest.approx(expected, 1e-5)


def test_trying_a_model_changes_neither_its_modes_nor_the_generator(batch):
    model = tiny("llama", attention_dropout=0.5)
    model.lm_head.eval()
    state = torch.get_rng_state()
    st.packed_inputs(batch, model)
    assert model.training and not model.lm_head.training
    assert torch.equal(torch.get_rng_state(), state)


def test_a_sliding_window_holds_or_is_refused(batch):
    model = tiny("mistral", sliding_window=4)
    if RELEASE < (4, 54):
        with refused("sliding_window of 4"):
            st.packed_inputs(batch, model)
    else:
        loss = model(**st.packed_inputs(batch, model)).loss.item()
        assert loss == pytest.approx(one_by_one(model, examples()).item(), 1e-5)


@pytest.mark.parametrize("family", ["bloom", "mamba"])
def test_a_model_that_cannot_keep_documents_apart_gets_a_row_for_each(
    data, batch, tmp_path, family
):
    model = tiny(family, "eager")
    expected = pytest.approx(one_by_one(model, examples()).item(), 1e-5)
    with pytest.warns(UserWarning, match=f"{family.title()}.*{APART}"):
        inputs = st.packed_inputs(batch, model)
    lengths = sorted(len(ids) for ids, _ in examples() if len(ids) > 1)
    assert sorted(inputs["attention_mask"].sum(1).tolist()) == lengths
    assert model(**inputs).loss.item() == expected
    assert trainer(model, tmp_path).evaluate(loader(data, batch_size=64))["eval_loss"] == expected


def test_labels_under_another_name_are_refused(data, batch, tmp_path):
    def renamed(rows):
        return {name.replace("labels", "Labels"): part for name, part in rows.items()}

    with refused('"Labels"', "every token"):
        st.packed_inputs(renamed(batch), tiny("llama"))
    with refused('"Labels"', "every token"):
        trainer(tiny("llama"), tmp_path, loader(data, collate_fn=renamed)).train()


def test_what_would_attend_across_documents_is_refused(data, batch, tmp_path):
    with refused("not a causal language model"):
        st.packed_inputs(batch, tiny("llama").model)
    with refused("position_ids"):
        st.packed_inputs({"input_ids": batch["input_ids"]}, tiny("llama"))
    masked = loader(data, collate_fn=lambda rows: rows | {"attention_mask": rows["input_ids"] > 0})
    with refused("attention_mask", "across"):
        trainer(tiny("llama"), tmp_path, masked).train()


@pytest.mark.skipif(
    RELEASE < (5, 27), reason="It stands in for a private function of this release."
)
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_flash_attention_is_given_the_edges_of_all_rows(batch, monkeypatch, family):
    def dense(*parts):
        heads_first = (part.transpose(1, 2) for part in parts)
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(*heads_first, is_causal=True).transpose(1, 2)

    def varlen(*parts, cu_seqlens_q, cu_seqlens_k):
        documents = zip(
            *(part[None].split(cu_seqlens_q.diff().tolist(), 1) for part in parts), strict=True
        )
        return torch.cat([dense(*document) for document in documents], 1)[0]

    kernels = (dense, varlen, None, None, None), (lambda **_: {}, None)
    loader = "transformers.modeling_flash_attention_utils.lazy_import_flash_attention"
    monkeypatch.setattr(loader, lambda *_, **__: kernels)
    model = tiny(family).double()  # It would cast float32 to a dtype that the real kernel takes.
    expected = one_by_one(model, examples()).item()
    model.config._attn_implementation = "flash_attention_2"
    inputs = st.packed_inputs(batch, model)
    assert len(inputs["input_ids"]) == 1
    assert model(**inputs).loss.item() == pytest.approx(expected, 1e-5)
