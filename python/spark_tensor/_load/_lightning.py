"""Keeps a training loader's position and Lightning's count of batches in agreement.

Lightning tells a loader only the epoch, and ends an epoch by its own count. So a loader finds the
fit loop among its callers, and reads that count there.
"""

import inspect
from typing import Any

from spark_tensor._load._states import State
from spark_tensor._tensor._errors import TensorError

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
# The fit loop calls a loader by way of a helper or two.
_MOST_FRAMES = 5


def calling_loop() -> Any:
    """Returns Lightning's fit loop if that has called the loader, and else None."""
    frame = inspect.currentframe()
    for depth in range(_MOST_FRAMES + 1):
        if frame is None:
            break
        module = frame.f_globals.get("__name__", "")
        if depth > 1 and not module.startswith(("lightning.", "pytorch_lightning.")):
            break
        if module in [f"{package}.loops.fit_loop" for package in _PACKAGES]:
            return frame.f_locals.get("self")
        frame = frame.f_back
    return None


class Epoch:
    """One epoch of a fit loop, as one of its loaders sees it."""

    def __init__(self, loop: Any, number: int, steps: int, start: State) -> None:
        self.note = {"epoch": number, "steps": steps}
        self._count = loop.epoch_loop.batch_progress.total
        self._mark = (self._count.processed, start)

    def before_batch(self, state: State) -> None:
        """Notes the loader's state before it hands out a batch."""
        if self._mark[0] != self._count.processed:
            self._mark = (self._count.processed, state)

    def trained(self, handed_out: State) -> State:
        """Returns the state without any batch whose training step has not ended."""
        processed, state = self._mark
        return state if processed == self._count.processed else handed_out


def guessed_note(loop: Any, state: State, steps: int) -> dict[str, int]:
    """Makes up the note that a checkpoint lacks. A loader that cycles may be epochs ahead."""
    return {"epoch": min(state["epoch"], loop.epoch_progress.current.started - 1), "steps": steps}


def first_pass(loop: Any, epoch: int, steps: int) -> int:
    """Returns the loader's epoch for Lightning's. One that cycles has several in each of those."""
    batches = loop.max_batches
    return epoch * (-(-batches // steps) if steps and isinstance(batches, int) and batches else 1)


def set_length(loop: Any, steps: int) -> None:
    """Tells the loop the length of this epoch. By itself, it reads a loader's length only once."""
    trainer, combined = loop.trainer, loop._combined_loader
    if len(combined.flattened) > 1:
        raise TensorError(
            "The epochs of a recipe with an element_budget differ in their number of batches, which "
            "Lightning cannot follow beside other loaders. Mix all into one recipe, or use batch_size."
        )
    limit = trainer.limit_train_batches
    steps = min(steps, limit if isinstance(limit, int) else max(1, int(steps * limit)))
    combined.limits[0] = loop.max_batches = loop._data_fetcher.length = steps
    if isinstance(trainer.val_check_interval, float) and trainer.val_check_batch is not None:
        trainer.val_check_batch = max(1, int(steps * trainer.val_check_interval))


def resume_epoch(loop: Any, saved_steps: int, steps: int, left: int, has_begun: bool) -> None:
    """Has the epoch of a checkpoint end after the batches that are `left`.

    The count in a checkpoint is of the batch size and the workers that it was made with.
    """
    # A batch that failed stays counted as started, and Lightning would misread later checkpoints.
    total = loop.epoch_loop.batch_progress.total
    total.ready = total.started = total.processed
    done = loop.epoch_loop.batch_progress.current.processed if has_begun else 0
    if len(loop._combined_loader.flattened) == 1:
        if loop.max_batches == steps:
            done = steps - left
    elif saved_steps != steps:
        raise TensorError(
            f"A loader had {saved_steps} batches in an epoch, and now has {steps}. Beside other "
            "loaders, it resumes only with world_size and batch_size as they were. Restore "
            "those, or resume from the end of an epoch."
        )
    _set_count(loop, done)


def resume_next_epoch(loop: Any) -> None:
    """Has the epoch after a checkpoint start at 0, and not at the count of the one before."""
    if isinstance(loop.max_batches, int):
        # After the last batch's own checkpoint, Lightning starts anew if it finds a full count.
        _set_count(loop, loop.max_batches if loop.epoch_loop.restarted_on_train_batch_end else 0)


def _set_count(loop: Any, done: int) -> None:
    progress = loop.epoch_loop.batch_progress
    progress.is_last_batch = done == loop.max_batches
    count = progress.current
    count.ready = count.started = count.processed = done
    # Lightning itself completes the batch at whose end the checkpoint was made.
    count.completed = done - loop.epoch_loop.restarted_on_train_batch_end
