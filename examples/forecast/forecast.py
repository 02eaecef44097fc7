"""Forecasts next month's employment from the table of write_table.py, with no Spark: python forecast.py FOLDER"""

import datetime
import sys
from typing import Any

import pyarrow.compute as pc
import spark_tensor as st

import torch

HISTORY = 36

data = st.open(sys.argv[1], columns=["jobs"], filter=pc.field("month") >= datetime.date(1970, 1, 1))
# The model is scored on industries that it has never seen.
train, valid = (
    part.sequences(HISTORY + 1, by="series", sorted_by="month")
    for part in data.split([0.8, 0.2], by="series", seed=1)
)
print(f"{len(data):,} rows give {len(train):,} sequences to train on, and {len(valid):,} to score")


def growth(batch: dict[str, Any]) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the percent by which jobs grew in each month of the history, and in the next."""
    changes = 100 * batch["jobs"].log().diff().float()
    return changes[:, :-1], changes[:, -1]


torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Linear(HISTORY - 1, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1), torch.nn.Flatten(0)
)
optimizer = torch.optim.Adam(model.parameters(), 0.002)
with train.loader(shuffle_seed=1, device="cpu") as loader:
    for _ in range(5):
        for history, target in map(growth, loader):
            optimizer.zero_grad()
            torch.autograd.backward(torch.nn.functional.l1_loss(model(history), target))
            optimizer.step()

with valid.loader(batch_size=len(valid), device="cpu") as loader:
    ((history, target),) = map(growth, loader)
forecasts = {"the model": model(history).detach(), "as a year ago": history[:, -12], "no change": 0}
errors = {name: float((forecast - target).abs().mean()) for name, forecast in forecasts.items()}
print("Held-out mean error, in percent of the jobs:")
for name, error in errors.items():
    print(f"  {name}: {error:.3f}")
if errors.pop("the model") >= min(errors.values()):
    raise SystemExit("The model has not learnt.")
