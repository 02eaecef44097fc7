"""A torch DataLoader over JPEG files, with Pillow and torchvision."""

import functools
from typing import Any

import contest
import crops
from contest import CORES, Run

import torch

_, FOLDER, SCALE = contest.arguments()


class Files(torch.utils.data.Dataset[dict[str, Any]]):
    def __init__(self, check: bool) -> None:
        self._augment, self._count = crops.Augment(check), len(list(FOLDER.glob("files/*")))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, label: int) -> dict[str, Any]:
        return self._augment({"x": (FOLDER / f"files/{label}.jpg").read_bytes(), "label": label})


@functools.cache
def kept(workers: int, check: bool) -> Any:
    return torch.utils.data.DataLoader(
        Files(check), crops.BATCH, True, num_workers=workers, persistent_workers=not check
    )


def augment(workers: int, run: Run) -> tuple[int, float]:
    return crops.tally(kept(workers, run.check), run.check)


if __name__ == "__main__":
    contest.serve(
        {"write": lambda _: crops.write(FOLDER, SCALE)}
        | {f"augment{n}": functools.partial(augment, n * CORES) for n in (1, 2)}
    )
