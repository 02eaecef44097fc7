"""Loaders and batches in other libraries' hands."""

import copy
import json
import pickle
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import snapshots
import spark_tensor as st
import test_budget
from helpers import checkout_env, refused, run_python
from snapshots import ids_by_rank, sorted_ids
from torch.utils import _pytree as pytree

import torch

# Earlier releases of the Trainer report to each tracker that is installed.
QUIET = {"disable_tqdm": True, "report_to": []}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return st.open(snapshots.write(tmp_path_factory.mktemp("trainers") / "data", [40, 61]))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Gives each rank's batches of ids, by trainer and by the batches before the checkpoint."""
    out = tmp_path_factory.mktemp("runs")
    launch = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    job = [
        Path(__file__).with_name("trainers_job.py"),
        snapshots.write(out / "data", [40, 61]),
        out,
    ]
    subprocess.run([sys.executable, *launch.split(), *job], env=checkout_env(), check=True)
    return [json.loads((out / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("trainer", ["lightning", "accelerate", "transformers"])
def test_a_trainer_sees_each_epoch_once_and_resumes_on_the_next_batch(runs, data, trainer):
    for rank, run in enumerate(runs):
        loader = data.loader(rank=rank, world_size=2, batch_size=8, shuffle_seed=1)
        expected = [batch["id"].tolist() for _ in range(3) for batch in loader]
        for before, seen in run[trainer].items():
            assert seen == expected[int(before) :], before
    for epoch in range(3):
        batches = [each for run in runs for each in run[trainer]["0"][7 * epoch : 7 * epoch + 7]]
        assert sorted_ids(batches) == list(range(101))


def test_a_tensor_parallel_group_shares_its_batches(runs, data):
    assert runs[0]["shared"] == runs[1]["shared"]
    assert sorted_ids(runs[0]["shared"]) == list(range(101))
    first, second = ids_by_rank(data, 2, batch_size=8)
    assert ids_by_rank(data, 4, batch_size=8, tensor_parallel=2) == [first, first, second, second]
    with refused("3 workers", "groups of 2"):
        ids_by_rank(data, 3, tensor_parallel=2)


def test_a_loader_that_is_taken_for_a_dataset_names_the_remedy(data):
    with pytest.raises(TypeError, match="for_trainer"):
        next(iter(torch.utils.data.DataLoader(data.loader())))


def containers():
    rows = st.Ragged(torch.arange(5.0), [0, 2, 2, 5])
    return [rows, rows.padded(), st.Masked(rows, torch.tensor([True, False, True]))]


@pytest.mark.parametrize("form", containers())
def test_a_form_moves_whole_and_is_a_pytree_node(form, monkeypatch):
    leaves, tree = pytree.tree_flatten(form)
    assert len(leaves) >= 3 and all(isinstance(leaf, torch.Tensor) for leaf in leaves)
    moved = form.to("meta", torch.float16, non_blocking=True)
    assert type(moved) is type(form) and pytree.tree_structure(moved) == tree
    assert [(leaf.device.type, leaf.dtype) for leaf in pytree.tree_leaves(moved)] == [
        ("meta", torch.float16),
        *(("meta", leaf.dtype) for leaf in leaves[1:]),
    ]
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor.to("meta"))
    assert all(leaf.is_meta for leaf in pytree.tree_leaves(form.pin_memory()))
    for again in (pickle.loads(pickle.dumps(form)), copy.deepcopy(form)):
        assert type(again) is type(form)
        assert all(map(torch.equal, pytree.tree_leaves(again), leaves))


def test_forms_are_pytree_nodes_when_torch_comes_later():
    code = (
        "import numpy as np, spark_tensor as st; rows = st.Ragged(np.arange(3), [0, 1, 3]).to('cpu')\n"
        "from torch.utils._pytree import tree_leaves; assert len(tree_leaves(rows)) == 3"
    )
    run_python(code)


def test_trainers_rebuild_a_padded_from_its_two_parts():
    padded = st.Ragged.from_rows([np.ones((2, 1)), None, np.ones((3, 4))]).padded()
    for again in (st.Padded(*padded), st.Padded(part for part in padded)):
        assert again.lengths.tolist() == padded.lengths.tolist() == [2, 0, 3]


def test_padding_gives_plain_keys(tmp_path):
    rows = [[5, 6, 7], [8]]
    pq.write_table(pa.table({"input_ids": rows, "labels": rows}), tmp_path / "a.parquet")
    pad = {
        "input_ids": st.Padding(0, mask="attention_mask"),
        "labels": st.Padding(-100, mask=False),
    }
    data = st.open(tmp_path)
    for batch in [
        *data.loader(pad=pad),
        *data.loader(pad=pad, collate_fn=dict),
        data.take([0, 1], pad=pad),
    ]:
        assert {name: part.tolist() for name, part in batch.items()} == {
            "input_ids": [[5, 6, 7], [8, 0, 0]],
            "labels": [[5, 6, 7], [8, -100, -100]],
            "attention_mask": [[1, 1, 1], [1, 0, 0]],
        }
        assert str(batch["attention_mask"].dtype).endswith("int64")
    with refused('"labels" already'):
        data.take([0], pad=pad | {"input_ids": st.Padding(mask="labels")})


def test_a_ragged_becomes_a_nested_tensor_over_the_same_values():
    rows = [np.arange(6.0).reshape(3, 2), np.zeros((0, 2)), np.ones((1, 2))]
    ragged = st.Ragged.from_rows(rows).to("cpu")
    nested = ragged.to_nested()
    assert [row.tolist() for row in nested.unbind()] == [row.tolist() for row in rows]
    assert nested.values().data_ptr() == ragged.values.data_ptr()
    for wrong in ([np.ones((1, 2)), np.ones((1, 3))], [np.ones(2), None]):
        with refused("first axis", "padded()"):
            st.Ragged.from_rows(wrong).to_nested()


def test_ids_become_a_keyed_jagged_tensor(monkeypatch):
    """TorchRec's native library has no build for this torch."""
    monkeypatch.setitem(sys.modules, "torchrec", types.SimpleNamespace(KeyedJaggedTensor=dict))
    tags = st.Ragged(torch.tensor([4, 5, 6]), [0, 2, 2, 3])
    batch = {"tags": tags, "user": torch.tensor([7, 8, 9]), "w": tags * 0.5, "v": torch.ones(3)}
    both = st.keyed_jagged(batch, ["tags", "user"], weights=["w", "v"])
    assert {name: np.asarray(part).tolist() for name, part in both.items()} == {
        "keys": ["tags", "user"],
        "values": [4, 5, 6, 7, 8, 9],
        "weights": [2, 2.5, 3, 1, 1, 1],
        "lengths": [2, 0, 1, 1, 1, 1],
        "stride": 3,
        "length_per_key": [3, 3],
    }
    with refused('"w"', "integers"):
        st.keyed_jagged(batch, ["w"])
    with refused('"v" and "tags"'):
        st.keyed_jagged(batch, ["tags"], weights=["v"])


def test_the_trainer_s_batch_size_holds_unless_the_loader_has_another(data, tmp_path):
    import transformers

    class Sizes(torch.nn.Linear):
        def forward(self, id, labels):
            seen.append(len(id))
            return {"loss": self.weight.sum()}

    def trainer(loader, **sizes):
        seen.clear()
        arguments = transformers.TrainingArguments(
            tmp_path, use_cpu=True, max_steps=2, save_strategy="no", **QUIET, **sizes
        )
        return st.for_trainer(transformers.Trainer(Sizes(1, 1), arguments, train_dataset=loader))

    def loader(**options):
        return data.loader(collate_fn=lambda batch: batch | {"labels": batch["id"]}, **options)

    seen, unsized = [], loader()
    for rows, given, size in [
        (unsized, {"per_device_train_batch_size": 2}, 2),
        (unsized, {"per_device_train_batch_size": 8}, 8),
        (loader(batch_size=3), {}, 3),
        (loader(batch_size=3), {"per_device_train_batch_size": 3}, 3),
    ]:
        trainer(rows, **given).train()
        assert seen == [size, size]
    trainer(None, per_device_eval_batch_size=60).evaluate(loader())
    assert seen == [60, 41]
    with refused("per_device_train_batch_size is 2", "batch_size=3"):
        trainer(loader(batch_size=3), per_device_train_batch_size=2).train()
    with refused("per_device_eval_batch_size is 2", "batch_size=3"):
        trainer(None, per_device_eval_batch_size=2).evaluate(loader(batch_size=3))
    with refused("dataloader_drop_last", "drop_last=True"):
        trainer(loader(), dataloader_drop_last=True).train()


@pytest.mark.parametrize("accumulated,by", [(1, "epochs"), (3, "epochs"), (4, "steps")])
def test_a_resumed_trainer_makes_the_same_updates(data, tmp_path, accumulated, by):
    """101 rows make 7 batches, so an epoch's last update may be a short one."""
    import transformers

    class Noisy(torch.nn.Linear):
        def forward(self, id):
            pending.append(id.tolist())
            scores = super().forward(torch.nn.functional.dropout(id[:, None] / 100))
            return {"loss": (scores - 1).square().mean()}

    class Updates(transformers.TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            if "loss" in logs:
                updates.append((list(pending), pytest.approx(state.epoch)))
                pending.clear()

    def train(checkpoint=None):
        updates.clear()
        arguments = transformers.TrainingArguments(
            tmp_path,
            use_cpu=True,
            learning_rate=0.1,
            gradient_accumulation_steps=accumulated,
            logging_steps=1,
            save_steps=1,
            save_strategy="no" if checkpoint else "steps",
            **QUIET,
            **({"num_train_epochs": 2} if by == "epochs" else {"max_steps": len(expected)}),
        )
        model, loader = Noisy(1, 1), data.loader(batch_size=16, shuffle_seed=1)
        trainer = transformers.Trainer(model, arguments, train_dataset=loader, callbacks=[Updates])
        st.for_trainer(trainer).train(checkpoint and str(tmp_path / f"checkpoint-{checkpoint}"))
        return model.weight.item(), model.bias.item()

    pending, updates, expected = [], [], []
    with data.loader(batch_size=16, shuffle_seed=1) as own:
        for epoch in range(2):
            ids = [batch["id"].tolist() for batch in own]
            expected += [
                (ids[at : at + accumulated], epoch + min(at + accumulated, 7) / 7)
                for at in range(0, 7, accumulated)
            ]
    weights = train()
    assert updates == expected
    for step in (1, len(expected) // 2, len(expected) - 1):
        assert train(step) == weights
        assert updates == expected[step:]


def test_a_trainer_that_is_too_old_is_refused_at_once(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", old := types.ModuleType("transformers"))
    old.__version__ = "4.41.2"
    with refused("transformers 4.50", "4.41.2", "pip install"):
        st.for_trainer(None)


@pytest.mark.parametrize("is_recipe", [False, True])
def test_the_trainer_takes_the_batches_of_an_element_budget_in_order(tmp_path, is_recipe):
    import transformers

    class Recorder(torch.nn.Linear):
        def forward(self, id):
            seen.append(id.tolist())
            return {"loss": self.weight.sum()}

    def loader():
        return data.loader(shuffle_seed=1, element_budget=("tokens", 48), ragged=["tokens"])

    def train(checkpoint=None, **more):
        seen.clear()
        arguments = transformers.TrainingArguments(
            tmp_path, use_cpu=True, num_train_epochs=3, **QUIET, **more
        )
        trainer = transformers.Trainer(Recorder(1, 1), arguments, train_dataset=loader())
        st.for_trainer(trainer).train(checkpoint and str(tmp_path / f"checkpoint-{checkpoint}"))
        return seen

    seen, data = [], st.open(test_budget.table(tmp_path / "data", 120))
    data = st.mix([data], until=30) if is_recipe else data.split([0.25, 0.75])[0]
    with loader() as own:
        steps = len(own)
        batches = [batch["id"].tolist() for _ in range(4) for batch in own][: 3 * steps]
    assert train(save_steps=steps // 2 + 1) == batches
    for step in (steps // 2 + 1, 3 * (steps // 2 + 1)):
        assert train(step, save_strategy="no") == batches[step:]
    with refused("per_device_train_batch_size is 2", "an element_budget"):
        train(per_device_train_batch_size=2)
