"""The loader that a user holds, and the iterator over one of its epochs."""

import contextlib
import itertools
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from spark_tensor._load import _lightning, _options, _states, _stats, _worker_rank
from spark_tensor._load._batch_samplers import PlannedBatch, WorkerShard
from spark_tensor._load._closing import Closing
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._pipeline import EpochPipeline
from spark_tensor._load._states import State
from spark_tensor._load._stats import Stats, StatsCounter
from spark_tensor._load._threads import IdleThreads
from spark_tensor._load._transform_runner import TransformRunner
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._numbers import at_least


class EpochProgress:
    """How far the user has come in an epoch, and where the time went. It holds no rows."""

    def __init__(self, start: State) -> None:
        self._start = start
        self.step: PlannedBatch | None = None
        self.waited = self.busy = 0
        self._reported = (0, 0)

    def state(self) -> State:
        start, step = self._start, self.step
        if step is None:
            return start
        return _states.at(start, start["epoch"], step.number, step.consumed) | {"data": step.data}

    def report(self, counts: StatsCounter) -> None:
        (waited, busy), self._reported = self._reported, (self.waited, self.busy)
        counts.add("consumer waited (ns)", self._reported[0] - waited)
        counts.add("consumer busy (ns)", self._reported[1] - busy)


class LoaderCore:
    """The state that a loader keeps between epochs.

    It refers to neither `Data` nor `Batches`, so that their finalizers can close it.
    """

    def __init__(self, shard: WorkerShard, device: Any) -> None:
        self.shard, self.spec, self.device = shard, shard.spec, device
        self.progress: EpochProgress | None = None
        """That of the latest epoch."""
        self.current: EpochPipeline | None = None
        self._transforms: TransformRunner | None = None
        self._idle = IdleThreads()
        self._final: Stats | None = None
        self._process = os.getpid()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A loader cannot be pickled. Save its state_dict(), or send the dataset to the "
            "other process and make a loader there."
        )

    def start(self, epoch: int, resumed: State) -> tuple[EpochPipeline, EpochProgress]:
        if self._final is not None:
            raise TensorError(
                "This data is closed, and any spool deleted. Use it inside its worker function or its with block."
            )
        if self._process != os.getpid() and _is_in_data_loader():
            raise TensorError(
                "A loader is inside a DataLoader's worker, where each worker would give every row, "
                "and the same epoch each time. Loop over it with no DataLoader, or with num_workers=0."
            )
        self.end(self.current)
        if self.spec.needs_processes and self._transforms is None:
            self._transforms = TransformRunner(self.spec)
        if self._transforms is not None:
            self._transforms.refresh()
        epoch = at_least("The epoch", epoch, 0)
        sampler = self.shard.sampler(epoch, resumed)
        if self.progress is not None:
            self.progress.report(self.shard.counts)
        self.progress = EpochProgress(sampler.start)
        self.current = EpochPipeline(
            self.shard, sampler, epoch, self.device, self._transforms, self._idle
        )
        return self.current, self.progress

    def end(self, ending: EpochPipeline | None) -> None:
        if ending is not None and ending is self.current:
            self.current = None
            ending.close()
            self.shard.end_pass()

    def stats(self) -> Stats:
        if self._final is not None:
            return self._final
        if self.progress is not None:
            self.progress.report(self.shard.counts)
        return _stats.summary(self.shard.totals(), self.shard.route, self.shard.slow_reads)

    def close(self) -> None:
        self.end(self.current)
        self._idle.close()
        if self._transforms is not None:
            self._transforms.close()
            self._transforms = None
        if self._final is None:
            with contextlib.suppress(OSError):  # The JVM has ended.
                self._final = self.stats()
            with contextlib.suppress(OSError):
                self.shard.close()


def device_for(spec: LoaderSpec, gpu: Callable[[], int | None] = lambda: None) -> Any:
    """Returns the torch device of a loader's batches, if any. `gpu` gives this process's GPU."""
    if not spec.use_torch:
        return None
    from spark_tensor._load import _torch

    return _torch.resolve(spec.options.get("device", "auto"), gpu())


def _is_in_data_loader() -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


class Batches(Closing, Iterator[Any]):
    """An iterator over the batches of one epoch. A second loop over it is an error.

    Its batches are yours to keep. Closing it, or dropping the last reference to it, cancels its
    work and frees all that it holds.
    """

    def __init__(self, core: LoaderCore, epoch: int, resumed: State, owner: "Data | None") -> None:
        """With no `owner`, this is the only epoch of `core`, and closes that when it ends."""
        self._core, self._owner = core, owner
        self._pipeline, self._progress = core.start(epoch, resumed)
        self._bar = _bar(core, epoch)
        self._delivered = 0
        self._failure: BaseException | None = None
        self._ended = False
        self._finish = weakref.finalize(
            self, _finish, core, self._pipeline, self._bar, owner is None
        )

    def __iter__(self) -> Iterator[Any]:  # noqa: PYI034 - see below
        if self._ended and self._progress.step is not None:
            raise TensorError(
                "This epoch is used up, so a second loop over it would give nothing. Start another; "
                "or loop over st.spool(df) or data.loader(), of which each pass is the next epoch."
            )
        # A separate iterator, which `islice` may loop over again after the epoch's end.
        return map(next, itertools.repeat(self))

    def __next__(self) -> Any:
        if self._failure is not None:
            raise self._failure
        if self._ended:
            raise StopIteration
        if self._core.current is not self._pipeline:
            raise TensorError(
                "This epoch was closed before its end, or a later one has started. Start it again."
            )
        asked = time.perf_counter_ns()
        try:
            step, batch = self._pipeline.next()
        except BaseException as failure:
            self._failure = failure if isinstance(failure, Exception) else None
            self.close()
            raise
        now = time.perf_counter_ns()
        self._progress.busy += asked - (self._delivered or asked)
        self._progress.waited += now - asked
        self._delivered = now
        if step is None:
            self._ended = True
            self.close()
            raise StopIteration
        self._progress.step = step
        if self._bar is not None:
            self._bar.update()
        return batch

    def state(self) -> str:
        """Returns the state after the last batch handed out, as a line of JSON for `resume=`."""
        return _states.text(self._progress.state())

    def stats(self) -> Stats:
        """Returns the loader's statistics so far, which name its bottleneck."""
        return self._core.stats()


class Data(Closing):
    """A loader, from `Dataset.loader`, `Recipe.loader` or `spool`. Each loop over it is the next
    epoch.

    `len(loader)` is its `steps`. Use it in a `with` block, which frees its threads, processes and
    files. `Options` describes what it can be given.
    """

    # Lightning calls `set_epoch` on a loader's `sampler`, and then reads its `batch_sampler`.
    sampler = property(lambda self: self)
    batch_sampler = None

    def __init__(self, core: LoaderCore) -> None:
        self._core, self._shard = core, core.shard
        self._finish = weakref.finalize(self, core.close)
        self._loaded_state: State | None = None
        """If set, it replaces the state that the options gave."""
        self._next_epoch: int | None = None
        self._is_repositioned = True
        """Whether `_next_epoch` and `_loaded_state` are newer than the latest epoch."""
        self._lightning_epoch: _lightning.Epoch | None = None
        """Lightning's latest epoch, if that trains on this loader."""
        self._lightning_note: dict[str, int] | None = None
        """What Lightning's checkpoint has noted beside the state, until its first epoch starts."""
        self._is_from_lightning = False
        """Whether `_loaded_state` came from such a checkpoint, and so holds for one of its epochs alone."""
        self.rows: int = core.shard.rows
        """The number of rows in this rank's spool or, for a dataset, in an epoch of all ranks."""
        self.device: Any = core.device
        """The torch.device that the batches are on, and that the model belongs on; None for NumPy."""

    @property
    def steps(self) -> int:
        """The number of batches in a whole epoch, which is the same on every rank.

        For a recipe with an `element_budget` it differs a little between epochs, and is that of the
        epoch under way or else of the next.
        """
        if self._shard.has_steady_steps:
            return self._shard.steps() or 0
        epoch = self.first_epoch if self._next_epoch is None else self._next_epoch
        is_under_way = self._core.current is not None and not self._is_repositioned
        return self._shard.steps_in(epoch - is_under_way) or 0

    @property
    def first_epoch(self) -> int:
        """The epoch to start at: 0 or, when resuming, the first that has batches left."""
        resumed = self._resumed()
        return int(resumed["epoch"] + self._shard.has_ended(resumed))

    def epoch(self, epoch: int) -> Batches:
        """Starts epoch number `epoch`, counted from 0, and closes the one before.

        The same number always gives the same batches, less any that a resumed state has consumed.
        """
        batches = Batches(self._core, epoch, self._resumed(), self)
        self._next_epoch, self._is_repositioned = epoch + 1, False
        return batches

    def set_epoch(self, epoch: int) -> None:
        """Has the next loop run epoch number `epoch`.

        After a resume, the state's own epoch gives what was left of it, and an earlier one nothing.
        """
        progress = None if self._is_repositioned else self._core.progress
        # A trainer counts its steps, and so never runs a pass into its end.
        if progress and progress.step and self._shard.has_ended(progress.state()):
            self._loaded_state = self._shard.start_of(self._resumed(), 0)
        self._next_epoch, self._is_repositioned = at_least("The epoch", epoch, 0), True
        loop = _lightning.calling_loop()
        self._lightning_epoch = (
            None if loop is None else self._start_fitting(loop, self._next_epoch)
        )

    def _start_fitting(self, loop: Any, epoch: int) -> _lightning.Epoch:
        state, note, self._lightning_note = self._resumed(), self._lightning_note, None
        if loop.trainer._accelerator_connector.use_distributed_sampler:
            sampling = loop.trainer.distributed_sampler_kwargs or {}
            _worker_rank.require_sharded(state, sampling.get("num_replicas", 1))
        if not self._shard.has_steady_steps:
            _lightning.set_length(loop, self.steps)
        self._next_epoch = _lightning.first_pass(loop, epoch, self.steps)
        if note is not None and note["epoch"] == epoch:
            left = self._shard.steps_left(state)
            has_begun = (state["epoch"], state["step"]) != (self._next_epoch, 0)
            _lightning.resume_epoch(loop, note["steps"], self.steps, left, has_begun)
            self._next_epoch = state["epoch"]
        elif self._is_from_lightning:
            if note is not None:
                _lightning.resume_next_epoch(loop)
            self._loaded_state, self._is_from_lightning = self._shard.start_of(state, 0), False
        start = self._shard.before(self._resumed(), self._next_epoch)
        return _lightning.Epoch(loop, epoch, self.steps, start)

    def state_dict(self) -> dict[str, Any]:
        """Returns the state after the last batch handed out, for `load_state_dict` or `resume=`.

        It is a small dict that JSON can hold. The state of any one rank serves all ranks.
        """
        core = self._core
        if core.progress is None or (self._is_repositioned and core.current is None):
            state = self._shard.before(self._resumed(), self._next_epoch or 0)
        else:
            state = core.progress.state()
        fit, note = self._lightning_epoch, self._lightning_note
        if (fit or note) and _lightning.calling_loop() is not None:
            state = fit.trained(state) if fit else state
            state = state | {_states.LIGHTNING: fit.note if fit else note}
        return _states.parse(state)

    def load_state_dict(self, state: Mapping[str, Any] | str) -> None:
        """Has the next loop go on with the batch after `state`, from `state_dict()` or `state()`.

        Raises:
            TensorError: If the state was made on rows that cannot be read here, or with options that
                give another order.
        """
        parsed = _states.parse(state)
        note = parsed.pop(_states.LIGHTNING, None)
        self._shard.check(parsed)
        self._core.end(self._core.current)
        loop = _lightning.calling_loop()
        self._lightning_epoch, self._is_from_lightning = None, loop is not None
        self._lightning_note = loop and (note or _lightning.guessed_note(loop, parsed, self.steps))
        self._loaded_state, self._next_epoch, self._is_repositioned = parsed, None, True

    def state(self) -> str:
        """Returns `state_dict()` as one line of JSON."""
        return _states.text(self.state_dict())

    def stats(self) -> Stats:
        """Returns the statistics of any spooling, and of all epochs so far."""
        return self._core.stats()

    def __iter__(self) -> Iterator[Any]:
        """Starts the epoch only at the first `next`, since trainers make iterators that they never
        use.
        """
        epoch = self.first_epoch if self._next_epoch is None else self._next_epoch
        resumed = self._resumed()
        with self.epoch(epoch) as batches:
            while True:
                if self._lightning_epoch is not None:
                    self._lightning_epoch.before_batch(batches._progress.state())
                try:
                    yield next(batches)
                except StopIteration:
                    break
        # Only now, since a look at one batch must not cost the position.
        if epoch >= resumed["epoch"]:
            self._loaded_state = self._shard.start_of(resumed, 0)

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(
            "A loader has batches, and no rows by number. Loop over it, with no DataLoader around it. "
            "For Hugging Face's Trainer, call st.for_trainer(trainer) first."
        )

    def __bool__(self) -> bool:
        return True

    def _resumed(self) -> State:
        return self._loaded_state or self._shard.initial()


def options_of(data: Data) -> _options.Options:
    return data._core.spec.options


def shard_in(data: Data) -> WorkerShard:
    return data._shard


def _finish(core: LoaderCore, ending: EpochPipeline, bar: Any, closes_core: bool) -> None:
    if bar is not None:
        bar.close()
    core.end(ending)
    if closes_core:
        core.close()


def _bar(core: LoaderCore, epoch: int) -> Any:
    """Returns a progress bar, or None if the options ask for none or tqdm is missing."""
    asked = core.spec.options.get("progress")
    if asked is False or (asked is None and not core.shard.is_on_driver):
        return None
    try:
        from tqdm.auto import tqdm
    except ImportError:  # As where this package came with the jar, and not from pip.
        if asked:
            raise
        return None
    quiet: dict[str, Any] = {} if asked else {"delay": 2, "disable": None, "leave": False}
    return tqdm(desc=f"epoch {epoch}", total=core.shard.steps_in(epoch), unit="batch", **quiet)
