"""Has Hugging Face's Trainer take loaders as they are: batched, shuffled and sharded."""

import importlib
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from spark_tensor._load import _states, _worker_rank
from spark_tensor._load._data import Data, options_of, shard_in
from spark_tensor._tensor import _releases
from spark_tensor._tensor._errors import TensorError
from spark_tensor._trainers import _packed_inputs, _trainer_releases

Trainer = TypeVar("Trainer")
_STORED = "SparkTensorLoader"
# The loaders that named no batch size, and so have taken that of a Trainer.
_RESIZED: "weakref.WeakSet[Data]" = weakref.WeakSet()


def for_trainer(trainer: Trainer) -> Trainer:
    """Lets `trainer`, a `transformers.Trainer`, have loaders as its datasets, and returns it.

    Its checkpoints then hold the loader's state. Datasets of other kinds work as before.
    """
    _releases.require(importlib.import_module("transformers"), "4.50")
    _Adapter(trainer)
    return trainer


class _Adapter:
    """Replaces the methods by which a Trainer makes its DataLoaders, and adds a callback."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._scored: _Batches | None = None
        self._loss_is_next = False
        for name in ("train", "eval", "test", "resumed"):
            self._wrap(f"get_{name}_dataloader", getattr(self, f"_{name}"))
        self._wrap("prediction_step", self._predict)
        if _trainer_releases.rounds_updates_down():
            self._wrap("set_initial_training_values", self._plan)
            self._wrap("get_batch_samples", self._batches_of_update)
        callback = type(
            _STORED,
            (importlib.import_module("transformers").TrainerCallback,),
            {"on_train_begin": self._begin, "on_step_end": self._store},
        )
        trainer.add_callback(callback)

    def _wrap(self, name: str, ours: Callable[..., Any]) -> None:
        theirs = getattr(self._trainer, name, None)
        if theirs is not None:
            setattr(self._trainer, name, lambda *args, **kwargs: ours(theirs, *args, **kwargs))

    def _train(self, theirs: Callable[..., Any]) -> Any:
        data = self._trainer.train_dataset
        if not isinstance(data, Data):
            return theirs()
        args = self._trainer.args
        if args.dataloader_drop_last and not options_of(data).get("drop_last"):
            raise TensorError(
                "dataloader_drop_last is for a DataLoader. Give the loader drop_last=True."
            )
        _worker_rank.require_sharded(data.state_dict(), args.world_size)
        _size(data, args, "per_device_train_batch_size", self._trainer._train_batch_size)
        return (_Batches if shard_in(data).has_steady_steps else _JoinedEpochs)(data, self._trainer)

    def _resumed(self, theirs: Callable[..., Any], dataloader: Any, num_batches: int) -> Any:
        return dataloader if isinstance(dataloader, _Batches) else theirs(dataloader, num_batches)

    def _plan(self, theirs: Callable[..., Any], args: Any, dataloader: Any, rows: int) -> Any:
        planned = theirs(args, dataloader, rows)
        if not isinstance(dataloader, _Batches):
            return planned
        return _trainer_releases.with_updates(planned, args, max(self._updates(args), 1))

    def _batches_of_update(
        self, theirs: Callable[..., Any], batches: Any, count: int, *more: Any
    ) -> Any:
        if isinstance(self._trainer.train_dataset, Data):
            count = self._trainer.args.gradient_accumulation_steps  # Or as many as are left.
        return theirs(batches, count, *more)

    def _eval(self, theirs: Callable[..., Any], eval_dataset: Any = None) -> Any:
        own = self._trainer.eval_dataset
        data = own[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        return self._to_score(own if data is None else data) or theirs(eval_dataset)

    def _test(self, theirs: Callable[..., Any], test_dataset: Any) -> Any:
        return self._to_score(test_dataset) or theirs(test_dataset)

    def _to_score(self, data: Any) -> "_Batches | None":
        self._scored = _Batches(data, self._trainer) if isinstance(data, Data) else None
        if self._scored is not None:
            if self._trainer.args.batch_eval_metrics:
                raise TensorError("batch_eval_metrics needs Accelerate's loader. Turn it off.")
            if "fill_uneven" in options_of(data):
                raise TensorError("The Trainer would score the filler too. Remove fill_uneven.")
            args = self._trainer.args
            _worker_rank.require_sharded(data.state_dict(), args.world_size)
            _size(data, args, "per_device_eval_batch_size", args.eval_batch_size)
            data.set_epoch(0)
            self._trainer.gather_function = self._gather  # It puts its own back at the end.
        return self._scored

    def _predict(self, theirs: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = theirs(*args, **kwargs)
        self._loss_is_next = result[0] is not None
        return result

    def _gather(self, tensors: Any) -> Any:
        """Gathers batches that may differ in rows between ranks. Accelerate would repeat some rows."""
        assert self._scored is not None
        if self._loss_is_next:  # It comes repeated by the Trainer's own batch size.
            tensors, self._loss_is_next = tensors[:1].repeat(self._scored.rows), False
        accelerator, group = self._trainer.accelerator, self._scored.group
        torch = importlib.import_module("torch")

        def gather(own: Any) -> Any:
            if not isinstance(own, torch.Tensor) or own.ndim == 0:
                return accelerator.gather(own)
            counts = accelerator.gather(torch.tensor([len(own)], device=own.device)).tolist()
            every = accelerator.gather(accelerator.pad_across_processes(own.contiguous()))
            parts = list(zip(every.split(max(counts)), counts, strict=True))[::group]
            return torch.cat([part[:count] for part, count in parts])

        return importlib.import_module("accelerate.utils").recursively_apply(gather, tensors)

    def _updates(self, args: Any) -> int:
        steps = _first_length(self._trainer.train_dataset)
        return len(range(0, steps, args.gradient_accumulation_steps))

    def _store(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Saves the state after an update, when the Trainer has used all batches handed out."""
        data = self._trainer.train_dataset
        if isinstance(data, Data):
            own = {"state": data.state_dict(), "updates": self._updates(args)}
            state.stateful_callbacks[_STORED + "State"] = own
            if _trainer_releases.restarts_count_on_resume() and not args.ignore_data_skip:
                # The Trainer has divided by the length, which after a resume is not the epoch's.
                epoch, done = self._position(args, state)
                state.epoch = epoch + done / _first_length(data)

    def _position(self, args: Any, state: Any) -> tuple[int, int]:
        """Returns the Trainer's epoch, and how many of its batches are done."""
        epoch, updates = divmod(state.global_step, self._updates(args))
        return epoch, updates * args.gradient_accumulation_steps

    def _begin(self, args: Any, state: Any, control: Any, train_dataloader: Any, **_: Any) -> None:
        data = self._trainer.train_dataset
        if not isinstance(data, Data):
            return
        if not state.global_step or args.ignore_data_skip:
            data.load_state_dict(_states.at(data.state_dict(), 0))
            return
        saved = state.stateful_callbacks.get(_STORED + "State")
        anew = "or set ignore_data_skip=True to start the epoch anew."
        if saved is None:
            raise TensorError(f"This checkpoint was made with no loader. Use its dataset, {anew}")
        if saved["updates"] != self._updates(args):
            raise TensorError(
                f"An epoch had {saved['updates']} updates, and now has {self._updates(args)}, and the "
                f"Trainer counts those. Keep the rows of an update as they were, {anew}"
            )
        data.load_state_dict(saved["state"])
        train_dataloader.done = self._position(args, state)[1]
        if not hasattr(self._trainer, "get_resumed_dataloader"):
            _trainer_releases.exempt_from_skipping(_Batches)


def _size(data: Data, args: Any, argument: str, rows: int) -> None:
    """Gives a loader the `rows` that a Trainer's argument asks for in this process."""
    options, asked = options_of(data), getattr(args, argument)
    own = None if data in _RESIZED else options.get("batch_size")
    is_unsized = own is None and "element_budget" not in options
    if is_unsized and data.state_dict()["version"] == _states.DATASET_VERSION:
        options["batch_size"] = rows
        _RESIZED.add(data)
        return
    # The arguments keep no record of which were given, so the default counts as not given.
    is_given = asked != getattr(type(args), argument)
    if is_unsized:
        raise TensorError(
            f"{argument} is {asked}, and a spool is batched when it is made. Give it batch_size={rows}."
        )
    if is_given and own != rows:
        raise TensorError(
            f"{argument} is {asked}, and the loader has "
            f"{'an element_budget' if own is None else f'batch_size={own}'}. Give only one of them."
        )


def _first_length(data: Data) -> int:
    return shard_in(data).steps() or 0


class _Batches:
    """Stands in for a DataLoader, with the members that the Trainer uses."""

    def __init__(self, data: Data, trainer: Any) -> None:
        transformers = importlib.import_module("transformers")
        collator = trainer.data_collator
        if collator is not transformers.default_data_collator and (
            type(collator) is not transformers.DataCollatorWithPadding
        ):
            raise TensorError(
                f"A loader's batches are collated already, so {collator!r} would not run. "
                "Remove data_collator, and give the loader pad or a collate_fn."
            )
        self._data, self._trainer = data, trainer
        self.dataset = range(data.rows)
        self.group = options_of(data).get("tensor_parallel") or 1
        self.rows = 0
        """Those of the latest batch."""
        self.done = 0
        """How many batches of the next epoch were used before a resume."""

    def set_epoch(self, epoch: int) -> None:
        self._data.set_epoch(epoch)

    def _epoch(self, done: int) -> Iterator[Any]:
        return iter(self._data)

    def _steps(self) -> int:
        return len(self._data)

    def __len__(self) -> int:
        return self._steps() - (self.done if _trainer_releases.restarts_count_on_resume() else 0)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[dict[str, Any]]:
        trainer = self._trainer
        trainer._set_signature_columns_if_needed()
        done, self.done = self.done, 0
        for batch in self._epoch(done):
            if not isinstance(batch, Mapping):
                raise TensorError(
                    "The Trainer needs a dict of the model's arguments. Name the column after one."
                )
            # As its own collators do.
            named = {
                "labels" if name in ("label", "label_ids") and "labels" not in batch else name: part
                for name, part in batch.items()
            }
            used = {
                name: part.to(trainer.args.device) if hasattr(part, "to") else part
                for name, part in named.items()
                if name in trainer._signature_columns or not trainer.args.remove_unused_columns
            }
            if not used:
                raise TensorError(
                    f"The model takes none of {list(batch)}. Name the columns after its arguments, "
                    "or set remove_unused_columns=False."
                )
            first = next(iter(used.values()))
            self.rows = len(first[0] if isinstance(first, tuple) else first)
            yield _packed_inputs.completed(trainer.model, batch, used)


class _JoinedEpochs(_Batches):
    """Lays epochs of differing lengths end to end, since the Trainer reads the length only once.

    Each of the Trainer's epochs takes as many batches as the loader's first has, and the next goes on
    from there.
    """

    def __init__(self, data: Data, trainer: Any) -> None:
        super().__init__(data, trainer)
        self._length = _first_length(data)
        self._batches = itertools.chain.from_iterable(itertools.repeat(data))

    def set_epoch(self, epoch: int) -> None:
        pass

    def _epoch(self, done: int) -> Iterator[Any]:
        return itertools.islice(self._batches, self._length - done)

    def _steps(self) -> int:
        return self._length
