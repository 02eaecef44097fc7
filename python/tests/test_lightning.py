"""Lightning's resumes, and its own launcher."""

import itertools
import json
import subprocess
import sys

import lightning
import pytest
import snapshots
import spark_tensor as st
import test_budget
from helpers import checkout_env, python_blocks, refused
from lightning.pytorch.callbacks import ModelCheckpoint, OnExceptionCheckpoint
from snapshots import sorted_ids

import torch

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return st.open(snapshots.write(tmp_path_factory.mktemp("lightning") / "data", [96]))


def loader(data, batch_size):
    return data.loader(batch_size=batch_size, shuffle_seed=1)


class Recorder(lightning.LightningModule):
    def __init__(self, fails_at=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.seen, self.validated, self.fails_at = [], [], fails_at

    def training_step(self, batch):
        if len(self.seen) == self.fails_at:
            raise MemoryError
        parts = batch if isinstance(batch, list) else [batch]
        self.seen.append([each for part in parts for each in part["id"].tolist()])
        return self.weight.sum()

    def validation_step(self, batch):
        self.validated.append(len(self.seen))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(module, loaders, callback=None, checkpoint=None, valid=None, **limit):
    lightning.Trainer(
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=callback is not None,
        num_sanity_val_steps=0,
        callbacks=callback,
        **(limit or {"max_epochs": 2}),
    ).fit(module, loaders, valid, ckpt_path=checkpoint)
    return module


def every_step(folder):
    return ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)


@pytest.mark.parametrize("size", [4, 16])
def test_a_resume_with_another_batch_size_trains_on_the_other_rows(data, tmp_path, size):
    whole = fit(Recorder(), loader(data, 8), every_step(tmp_path)).seen
    for step in (5, 12):
        checkpoint = tmp_path / f"step={step}.ckpt"
        resumed = fit(Recorder(), loader(data, size), None, checkpoint, loader(data, 96))
        rest = len(resumed.seen) - 96 // size
        assert sorted_ids(resumed.seen[:rest]) == sorted_ids(whole[step:12])
        assert sorted_ids(resumed.seen[rest:]) == list(range(96))
        assert resumed.validated == [rest] * (rest > 0) + [len(resumed.seen)]


@pytest.mark.parametrize("limit", [{"max_epochs": 2}, {"max_steps": 12}])
def test_two_loaders_of_which_one_cycles_resume_at_every_step(data, tmp_path, limit):
    def both(size=48):
        return [loader(data, size), loader(data, 16)]

    whole = fit(Recorder(), both(), every_step(tmp_path), **limit).seen
    assert len({tuple(batch[:48]) for batch in whole}) == len(whole) == 12
    for step in range(1, 12):
        resumed = fit(Recorder(), both(), None, tmp_path / f"step={step}.ckpt", **limit)
        assert resumed.seen == whole[step:], step
    with refused("had 2 batches", "now has 3"):
        fit(Recorder(), both(32), None, tmp_path / "step=3.ckpt", **limit)


@pytest.mark.parametrize("sizes", [[32], [48, 32]])
def test_the_batch_that_failed_is_trained_on_after_the_resume(data, tmp_path, sizes):
    def loaders():
        return [loader(data, size) for size in sizes]

    whole, checkpoint = fit(Recorder(), loaders()).seen, tmp_path / "on_exception.ckpt"
    for step in range(len(whole)):
        checkpoint.unlink(missing_ok=True)
        with pytest.raises(MemoryError):
            fit(Recorder(step), loaders(), OnExceptionCheckpoint(tmp_path))
        saves = tmp_path / str(step)
        assert fit(Recorder(), loaders(), every_step(saves), checkpoint).seen == whole[step:], step
        for later in range(step + 1, len(whole)):
            resumed = fit(Recorder(), loaders(), None, saves / f"step={later}.ckpt")
            assert resumed.seen == whole[later:], (step, later)


@pytest.mark.parametrize("limit", [{"max_epochs": 3}, {"max_steps": 9}])
@pytest.mark.parametrize("validates", [False, True])
def test_a_checkpoint_of_an_epoch_s_end_resumes_with_the_next(data, tmp_path, limit, validates):
    valid = loader(data, 96) if validates else None
    saves = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1)
    whole = fit(Recorder(), loader(data, 32), saves, None, valid, **limit).seen
    resumed = fit(Recorder(), loader(data, 32), None, tmp_path / "step=3.ckpt", valid, **limit)
    assert resumed.seen == whole[3:]


def test_a_checkpoint_with_a_bare_state_resumes(data, tmp_path):
    whole = fit(Recorder(), loader(data, 32), every_step(tmp_path)).seen
    for step in (2, 3, 4):
        checkpoint = torch.load(tmp_path / f"step={step}.ckpt")
        del checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"][0]["lightning"]
        torch.save(checkpoint, tmp_path / "bare.ckpt")
        assert fit(Recorder(), loader(data, 32), None, tmp_path / "bare.ckpt").seen == whole[step:]


def test_a_rank_on_a_later_machine_waits_for_its_process_group(data, monkeypatch):
    for name, value in {"WORLD_SIZE": "4", "NODE_RANK": "1", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    early = loader(data, 8)
    assert len(early) == 3
    with refused("no RANK", "process group"):
        next(iter(early))


@pytest.mark.deployed
def test_the_manual_s_program_gives_each_of_two_devices_its_half(tmp_path):
    program = python_blocks("docs/trainers.md")[0]
    record = "        print(batch.tolist(), file=open(f'{self.global_rank}.txt', 'a'))\n"
    step = "    def training_step(self, batch):\n"
    program = program.replace(step, step + record.replace("batch.", "batch['x'][:, 0]."))
    program = program.replace("Trainer(", "Trainer(accelerator='cpu', devices=2, ")
    (tmp_path / "train.py").write_text(program)
    subprocess.run([sys.executable, "train.py"], cwd=tmp_path, env=checkout_env(), check=True)
    halves = [json.loads((tmp_path / f"{n}.txt").read_text().split("\n")[0]) for n in range(2)]
    assert [len(half) for half in halves] == [32, 32] and sorted_ids(halves) == list(range(64))


@pytest.mark.parametrize("is_recipe", [False, True])
def test_it_trains_on_every_batch_of_an_element_budget_and_resumes(tmp_path, is_recipe):
    data = st.open(test_budget.table(tmp_path / "data", 120))
    data = st.mix([data], until=30) if is_recipe else data.split([0.25, 0.75])[0]

    def budgeted():
        return data.loader(shuffle_seed=1, **test_budget.BUDGET)

    with budgeted() as own:
        epochs = [[batch["id"].tolist() for batch in own] for _ in range(3)]
    ends = list(itertools.accumulate(map(len, epochs)))
    assert (len(set(map(len, epochs))) > 1) == is_recipe
    valid = data.loader(batch_size=120, pad={"tokens": 0})
    whole = fit(Recorder(), budgeted(), every_step(tmp_path), valid=valid, max_epochs=3)
    assert (whole.seen, whole.validated) == (list(itertools.chain(*epochs)), ends)
    for step in (2, ends[0], ends[0] + 1, ends[1]):
        resumed = fit(Recorder(), budgeted(), None, tmp_path / f"step={step}.ckpt", max_epochs=3)
        assert resumed.seen == whole.seen[step:], step
    if is_recipe:
        with refused("beside other loaders"):
            fit(Recorder(), [budgeted(), valid])
