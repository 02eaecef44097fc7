"""Trains on a snapshot under torchrun, and goes on from its checkpoint with any number of processes."""

import argparse
import os
import signal
from pathlib import Path

import spark_tensor as st

import torch
from torch import distributed

GLOBAL_BATCH = 96
CHECKPOINT_STEPS = 50

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("snapshot")
parser.add_argument("checkpoint", type=Path)
parser.add_argument("--kill-at", type=int, help="the step at which each process gets a SIGKILL")
given = parser.parse_args()

distributed.init_process_group("gloo")
rank, workers = distributed.get_rank(), distributed.get_world_size()
data = st.open(given.snapshot)
loader = data.loader(batch_size=GLOBAL_BATCH // workers, shuffle_seed=1, device="cpu")

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 10))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
# How often the model has learnt from each row. It is saved with the model, to show that resume is exact.
seen, step = torch.zeros(len(data), dtype=torch.int32), 0

if given.checkpoint.exists():
    saved = torch.load(given.checkpoint)
    model.load_state_dict(saved["model"])
    loader.load_state_dict(saved["loader"])
    step = saved["loader"]["step"]
    seen += saved["seen"] * (rank == 0)
if rank == 0:
    print(f"{workers} processes start after step {step} of {len(loader)}", flush=True)


def everyone_s(counts: torch.Tensor) -> torch.Tensor:
    total = counts.clone()
    distributed.all_reduce(total)
    return total


for batch in loader:
    loss = torch.nn.functional.cross_entropy(model(batch["x"]), batch["label"])
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
    seen[batch["id"]] += 1
    step += 1
    if step == given.kill_at:
        os.kill(os.getpid(), signal.SIGKILL)
    if step % CHECKPOINT_STEPS == 0:
        state = {
            "model": model.state_dict(),
            "loader": loader.state_dict(),
            "seen": everyone_s(seen),
        }
        if rank == 0:
            torch.save(state, given.checkpoint.with_suffix(".new"))
            given.checkpoint.with_suffix(".new").replace(given.checkpoint)

seen = everyone_s(seen)
distributed.destroy_process_group()
if not (seen == 1).all():
    raise SystemExit(f"{int((seen != 1).sum())} rows were not seen exactly once.")
if rank == 0:
    sample = data[:2000]
    right = model.module(torch.from_numpy(sample["x"])).argmax(1).numpy() == sample["label"]
    print(f"Each of {len(data):,} rows was seen once. Training accuracy: {right.mean():.1%}")
