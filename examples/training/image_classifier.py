"""Trains on skewed digits with Lightning and balanced classes, and goes on from its checkpoint.

The digits come with scikit-learn. They are "Optical Recognition of Handwritten Digits" by
E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository, under CC BY 4.0.
"""

import argparse
import os
import signal
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import sklearn.datasets
import spark_tensor as st

import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--kill-at", type=int, help="the step at which the process gets a SIGKILL")
given = parser.parse_args()

digits = sklearn.datasets.load_digits()
images, labels = (digits.images[:, None] / 16).astype(np.float32), digits.target
rows = np.arange(len(labels))
held_out = rows % 4 == 0
# The high digits are rare.
kept = ~held_out & ((labels < 5) | (rows % 7 == 0))
table = given.folder / "digits.parquet"
if not table.exists():
    given.folder.mkdir(exist_ok=True)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ascontiguousarray(images[kept]))
    pq.write_table(pa.table({"image": tensors, "label": labels[kept]}), table)


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        layers = torch.nn.Conv2d(1, 16, 3), torch.nn.ReLU(), torch.nn.Flatten()
        self.network = torch.nn.Sequential(*layers, torch.nn.Linear(576, 10))

    def on_train_start(self) -> None:
        print(f"Starting after step {self.global_step}", flush=True)

    def training_step(self, batch: dict[str, Any]) -> torch.Tensor:
        if self.global_step == given.kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        return torch.nn.functional.cross_entropy(self.network(batch["image"]), batch["label"])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.01)


torch.manual_seed(0)
model = Classifier()
loader = st.open(table).balanced("label").loader(batch_size=32, shuffle_seed=1)
saves = lightning.pytorch.callbacks.ModelCheckpoint(given.folder, every_n_train_steps=20)
trainer = lightning.Trainer(
    max_epochs=6, callbacks=[saves], logger=False, enable_progress_bar=False
)
trainer.fit(model, loader, ckpt_path=next(given.folder.glob("*.ckpt"), None))

right = model.network(torch.from_numpy(images[held_out])).argmax(1).numpy() == labels[held_out]
print(
    f"Held-out accuracy: {right.mean():.3f}; on rare digits, {right[labels[held_out] > 4].mean():.3f}"
)
