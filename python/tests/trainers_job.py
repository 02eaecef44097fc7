"""Runs under torchrun: each trainer trains whole, and again from its own checkpoints."""

import json
import os
import sys
from pathlib import Path

import accelerate
import lightning
import spark_tensor as st
import transformers
from spark_tensor._load import _worker_rank

import torch

FOLDER, OUT = sys.argv[1], Path(sys.argv[2])
EPOCHS = 3
SEEN = []
# On CPUs, the Trainer loads its optimizer to "cpu:0", a name that earlier releases of torch lack.
torch.serialization.register_package(
    11, lambda _: None, lambda storage, place: storage if place == "cpu:0" else None
)


def loader(**options):
    options = {"batch_size": 8, "shuffle_seed": 1, "pad": {"x": 0}} | options
    return st.open(FOLDER).loader(device="cpu", **options)


def taken():
    seen, SEEN[:] = list(SEEN), []
    return seen


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(64, 1)

    def forward(self, x, labels):
        assert isinstance(x, st.Padded) and x.lengths.tolist() == [64] * len(labels)
        if self.training:
            SEEN.append(labels.tolist())
        loss = labels.float().mean() + 0 * self.linear(x.values.float()).sum()
        return {"loss": loss, "logits": labels[:, None] * 2}


class Lit(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = Model()

    def training_step(self, batch):
        return self.model(batch["x"], batch["id"])["loss"]

    def validation_step(self, batch):
        self.model(batch["x"], batch["id"])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def with_lightning():
    def fit(data, step=None):
        saves = lightning.pytorch.callbacks.ModelCheckpoint(
            OUT / "lightning", "{step}", every_n_train_steps=1, save_top_k=-1
        )
        lightning.Trainer(
            accelerator="cpu",
            devices=2,
            strategy="ddp",
            max_epochs=EPOCHS,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            enable_checkpointing=step is None,
            callbacks=[saves] * (step is None),
        ).fit(Lit(), data, loader(), ckpt_path=step and OUT / f"lightning/step={step}.ckpt")
        return taken()

    data = loader()
    found = {0: fit(data)} | {step: fit(data, step) for step in (3, 7, 9, 14)}
    assert fit(data) == found[0]
    return found


def with_accelerate():
    def train(step=None):
        accelerator = accelerate.Accelerator(cpu=True)
        model = Model()
        model, optimizer, data = accelerator.prepare(
            model, torch.optim.SGD(model.parameters(), 0.1), loader()
        )
        accelerator.register_for_checkpointing(data)
        if step:
            accelerator.load_state(OUT / f"accelerate/{step}")
        epochs = range(data.first_epoch, EPOCHS)
        next(iter(data))
        for epoch in epochs:
            data.set_epoch(epoch)
            for batch in data:
                batch = accelerate.utils.send_to_device(batch, accelerator.device)
                accelerator.backward(model(batch["x"], batch["id"])["loss"])
                optimizer.step()
                if not step:
                    accelerator.save_state(OUT / f"accelerate/{len(SEEN)}")
        accelerator.wait_for_everyone()
        return taken()

    return {0: train()} | {step: train(step) for step in (3, 7, 9)}


def with_transformers():
    def labelled(batch):
        return {"x": batch["x"], "label": batch["id"], "unused": batch["id"]}

    def trainer(**options):
        arguments = transformers.TrainingArguments(
            OUT / "transformers",
            use_cpu=True,
            ddp_backend="gloo",
            num_train_epochs=EPOCHS,
            gradient_accumulation_steps=2,
            save_steps=1,
            save_strategy="no" if (OUT / "transformers/checkpoint-12").exists() else "steps",
            disable_tqdm=True,
            report_to=[],
        )
        data = loader(collate_fn=labelled, **options)
        return st.for_trainer(transformers.Trainer(Model(), arguments, train_dataset=data))

    def train(update=None, **options):
        checkpoint = update and str(OUT / f"transformers/checkpoint-{update}")
        trainer(**options).train(checkpoint)
        torch.distributed.barrier()
        return taken()

    # An epoch's 7 batches make 4 updates.
    found = {0: train(), 4: train(2), 7: train(4), 9: train(5)}
    for options, words in [({"batch_size": 4}, "had 4 updates"), ({"shuffle_seed": 2}, "seed")]:
        try:
            train(2, **options)
        except st.TensorError as refusal:
            assert words in str(refusal), refusal
        else:
            raise AssertionError(options)
    for group in (1, 2):
        rows = loader(collate_fn=labelled, shuffle_seed=None, tensor_parallel=group)
        scored = trainer().predict(rows)
        assert scored.label_ids.tolist() == list(range(101))
        assert scored.predictions[:, 0].tolist() == list(range(0, 202, 2))
        assert abs(scored.metrics["test_loss"] - 50) < 1e-4, scored.metrics
    return found


def check_spools():
    """A spool's state tells its rows, and those must differ between the ranks."""
    state = {"version": 2, "options": {"workers": "1"}, "data": "the same"}
    _worker_rank.require_sharded(state | {"data": os.environ["RANK"]}, 2)
    try:
        _worker_rank.require_sharded(state, 2)
    except st.TensorError as refusal:
        assert "same rows" in str(refusal), refusal
    else:
        raise AssertionError("Both ranks would have trained on every row.")


runs = {"accelerate": with_accelerate(), "transformers": with_transformers()}
runs["lightning"] = with_lightning()
check_spools()
runs["shared"] = [batch["id"].tolist() for batch in loader(tensor_parallel=2)]
(OUT / f"{os.environ['RANK']}.json").write_text(json.dumps(runs))
