"""Makes up for what earlier releases of Hugging Face's Trainer lack, or count wrongly."""

import importlib
import math
from collections.abc import Callable
from typing import Any

from spark_tensor._tensor import _releases


def is_before(release: str) -> bool:
    return _releases.is_before(importlib.import_module("transformers"), release)


def rounds_updates_down() -> bool:
    """Whether the Trainer miscounts an epoch whose last update has fewer batches than the others.

    It plans without that update and still makes it, so it stops early and resumes at another place.
    It also sizes that update by the rows of the dataset, and can leave batches out.
    """
    return is_before("4.52")


def restarts_count_on_resume() -> bool:
    """Whether the Trainer counts a resumed epoch's batches from zero.

    It sees the epoch's end, and makes its last update, only if the length is that of what is left.
    """
    return is_before("4.57")


def with_updates(planned: tuple[Any, ...], args: Any, updates: int) -> tuple[Any, ...]:
    """Corrects the result of `set_initial_training_values` to this many updates in an epoch."""
    epochs, _, rows, samples, is_by_epochs, batches, steps = planned
    if is_by_epochs:
        steps = math.ceil(args.num_train_epochs * updates)
    else:
        epochs = math.ceil(steps / updates)
    return epochs, updates, rows, samples, is_by_epochs, batches, steps


def exempt_from_skipping(kind: type) -> None:
    """Has a Trainer with no `get_resumed_dataloader` keep loaders of this class when it resumes.

    It calls a function of its module, which would rebuild them as DataLoaders. Others still go there.
    """
    module: Any = importlib.import_module("transformers.trainer")
    if not isinstance(module.skip_first_batches, _Exempting):
        module.skip_first_batches = _Exempting(module.skip_first_batches, kind)


class _Exempting:
    def __init__(self, skip: Callable[..., Any], kind: type) -> None:
        self._skip, self._kind = skip, kind

    def __call__(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dataloader, self._kind):
            return dataloader
        return self._skip(dataloader, *args, **kwargs)
