"""Runs an epoch: one thread plans batches, and several gather, transform, collate and send them."""

import contextlib
import functools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from spark_tensor._audio._batches import AudioBatcher
from spark_tensor._block._gather import RowSelection
from spark_tensor._load import _bad_rows, _limits
from spark_tensor._load._assemble import assemble
from spark_tensor._load._batch_samplers import BatchSampler, GatherTask, PlannedBatch, WorkerShard
from spark_tensor._load._groups import Collator
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._threads import IdleThreads
from spark_tensor._load._transform_runner import TransformRunner
from spark_tensor._tensor._errors import BadRows, TensorError

if TYPE_CHECKING:
    from spark_tensor._images._batches import ImageBatcher

# Beyond two, threads gather only as many batches at once as fit this.
_GATHERING_BYTES = 256 << 20


class _TaskResult(NamedTuple):
    """A finished task. `batches` is called on the user's thread, to wait for any transfer there."""

    steps: list[PlannedBatch]
    batches: Callable[[], Iterator[Any]] | None
    """None for a step whose rows have all been skipped."""
    skipped: Sequence[Exception] = ()
    blank: Any = None
    """Where rows may be skipped, a batch with none, as a collate function would get it."""


_Running: TypeAlias = Future[list[_TaskResult | TensorError]]


class EpochPipeline:
    def __init__(
        self,
        shard: WorkerShard,
        sampler: BatchSampler,
        epoch: int,
        device: Any,
        transforms: TransformRunner | None,
        idle: IdleThreads,
    ) -> None:
        spec, counts = shard.spec, shard.counts
        self._sampler: BatchSampler | None = sampler
        self._is_checked, self._may_wait = sampler.is_checked, sampler.may_wait
        self._spec, self._transforms, self._counts = spec, transforms, counts
        self._audio = _audio(spec)
        self._images = _images(spec, device, transforms)
        self._collator = Collator(spec, epoch, self._images, shard.first_tensor, self._audio)
        self._skipped = _bad_rows.SkippedRows(spec, counts)
        self._blank: Any = None
        self._finding = threading.Lock()
        self._collate_fn = spec.options.get("collate_fn")
        self._forms: dict[str, str] = {}
        self._sender = None
        if spec.use_torch:
            from spark_tensor._load._torch import DeviceSender

            self._sender = DeviceSender(
                device, spec.options.get("pin_memory", False), self._collate_fn is not None
            )
        # A function takes long enough over one batch, and each thread needs its own.
        self._batch_by_batch = spec.keeps_columns or self._collate_fn is not None
        self._tasks = sampler.tasks
        threads = min(spec.threads, max(2, int(_GATHERING_BYTES // sampler.task_bytes)))
        if self._batch_by_batch or spec.images or spec.audio:
            self._tasks = (single for task in sampler.tasks for single in task.batch_by_batch())
            # The threads that decode share each batch, and two keep them busy.
            threads = spec.threads if self._batch_by_batch else min(2, spec.threads)
            threads = max(threads, 0 if spec.transform is None else spec.processes)
        elif _limits.may_enlarge(spec):
            collator = self._collator
            self._tasks = _limits.regrouped(sampler.tasks, lambda: collator.row_bytes)
        sender = self._sender
        gpu, enter = (None, None) if sender is None else (sender.gpu, sender.enter_thread)
        self._threads = idle.take(threads, gpu, enter)
        self._idle, self._has_ended = idle, False
        self._done: deque[_TaskResult | TensorError] = deque()
        self._batches: Iterator[tuple[PlannedBatch, Any]] = iter(())
        depth = spec.options.get("prefetch_batches", 2) + threads - 1
        self._ahead = deque(self._request() for _ in range(depth))

    def next(self) -> tuple[PlannedBatch | None, Any]:
        """Returns the next batch with its plan, or (None, None) at the end."""
        while (item := next(self._batches, None)) is None:
            if not self._done and not self._wait():
                self._has_ended = True
                return None, None
            done = self._done.popleft()
            if isinstance(done, TensorError):
                raise done
            self._skipped.add(done.skipped)
            self._blank = self._blank if done.blank is None else done.blank
            self._batches = zip(done.steps, (done.batches or self._empty())(), strict=True)
        return item

    def _empty(self) -> Callable[[], Iterator[Any]]:
        """Makes an empty batch for a step whose rows were all skipped, in the form of another batch."""
        waiting = 0
        while self._blank is None:
            if waiting == len(self._done) and not self._wait():
                raise TensorError(
                    "Every row that is left of this epoch has failed; see the warnings."
                )
            later = self._done[waiting]
            if isinstance(later, TensorError):
                raise later
            self._skipped.add(later.skipped)
            self._done[waiting], self._blank = later._replace(skipped=()), later.blank
            waiting += 1
        blank = _bad_rows.emptied(self._blank)
        return self._sent(blank if self._collate_fn is None else self._collate_fn(blank))

    def _wait(self) -> bool:
        self._ahead.append(self._request())
        asked = time.perf_counter_ns()
        running = self._ahead.popleft().result()
        read = time.perf_counter_ns()
        self._counts.add("read waited for (ns)", read - asked)
        if running is not None:
            self._done.extend(running.result())
            self._counts.add("collate waited for (ns)", time.perf_counter_ns() - read)
        return running is not None

    def close(self) -> None:
        """Stops the threads, but does not wait: the garbage collector may call this on one of them."""
        sampler, self._sampler = self._sampler, None
        if sampler is None:
            return
        sampler.interrupt()
        self._batches = iter(())
        while self._ahead:
            self._ahead.pop().cancel()
        threads = self._threads
        # The tasks of an epoch that is cut short may take any time, so it passes no thread on.
        if not self._has_ended:
            threads.pool.shutdown(wait=False, cancel_futures=True)
        with contextlib.suppress(RuntimeError):  # The interpreter is ending.
            threads.reader.submit(self._release, sampler)
        if self._has_ended:
            self._idle.keep(threads)
        else:
            threads.end()

    def _release(self, sampler: BatchSampler) -> None:
        sampler.close()
        self._tasks = iter(())
        if self._images is not None:
            self._images.close()
        if self._audio is not None:
            self._audio.close()
        if not self._has_ended:
            self._threads.pool.shutdown()
        if self._sender is not None:
            self._sender.close()

    def _request(self) -> Future[_Running | None]:
        """Starts the next task. A plan that waits for nothing holds the GIL, so on another thread it
        would take as long from the user's, and cost two hand-overs besides.
        """
        if self._may_wait:
            return self._threads.reader.submit(self._read)
        planned: Future[_Running | None] = Future()
        try:
            planned.set_result(self._read())
        except Exception as failure:
            planned.set_exception(failure)
        return planned

    def _read(self) -> _Running | None:
        _limits.check_filled_size(self._spec)
        task = next(self._tasks, None)
        return None if task is None else self._threads.pool.submit(self._work, task)

    def _work(self, task: GatherTask) -> list[_TaskResult | TensorError]:
        try:
            return [self._run(task)]
        except TensorError as refusal:
            if len(task.steps) == 1:
                return [refusal]
        # A refusal takes its place after the batches before it.
        results: list[_TaskResult | TensorError] = []
        for single in task.batch_by_batch():
            results += self._work(single)
            if isinstance(results[-1], TensorError):
                break
        return results

    def _run(self, task: GatherTask) -> _TaskResult:
        """Makes a task's batches. If rows fail and may be skipped, it tries again without them."""
        steps = task.steps
        skipped: list[Exception] = []
        if not self._is_checked:
            _limits.check_filler(self._spec, task)
        while len(task.steps[0].rows):
            since = time.perf_counter_ns()
            picked = task.pick(self._finding)
            try:
                result = self._make_batches(task, picked, since)
                return result._replace(steps=steps, skipped=skipped)
            except BadRows as bad:
                failures = _bad_rows.named(bad, picked, self._spec)
            if not self._spec.skips:
                raise failures[min(failures)]
            skipped += [each for row, each in failures.items() if row < task.steps[0].real]
            task = _bad_rows.without(task, failures)
        return _TaskResult(steps, None, skipped)

    def _make_batches(self, task: GatherTask, picked: RowSelection, since: int) -> _TaskResult:
        size = int(picked.items * task.blocks.row_bytes)
        if not self._is_checked:
            _limits.check_rows(self._spec, task, picked)
            since = self._counts.worked("read", picked.items, size, since)
        blank = None
        if self._batch_by_batch:
            batch, since = self._batch(picked, task.steps, size, since)
            blank = _bad_rows.emptied(batch) if self._spec.skips else None
            batch = batch if self._collate_fn is None else self._collate_fn(batch)
            since = self._counts.worked("collate", picked.items, size, since)
            batches = self._sent(batch)
        else:
            stage = None if self._sender is None else self._sender.allocator()
            group = self._collator.group(picked, task.steps, stage)
            size = group.bytes
            decodes = self._images is not None or self._audio is not None
            if decodes:
                since = self._counts.worked("transform", picked.items, size, since)
            since = self._counts.worked("collate", picked.items, size, since)
            if self._spec.skips and decodes:
                blank = _bad_rows.emptied(next(group.cut()))
                blank = blank if self._images is None else self._images.blank(blank)
                blank = self._spec.finished(blank)
            cut: Callable[[], Iterator[Any]] = (
                group.cut if self._sender is None else self._sender.send_group(group)
            )
            spec = self._spec
            batches = (lambda: map(spec.finished, cut())) if spec.is_bare or spec.masks else cut
        self._counts.worked("transfer", picked.items, size, since)
        return _TaskResult(task.steps, batches, blank=blank)

    def _sent(self, batch: Any) -> Callable[[], Iterator[Any]]:
        get: Callable[[], Any] = (
            (lambda: batch) if self._sender is None else self._sender.send(batch)
        )
        return lambda: iter([get()])

    def _batch(
        self, picked: RowSelection, steps: list[PlannedBatch], size: int, since: int
    ) -> tuple[Any, int]:
        """Returns the batch that a collate function gets, and since when it is being collated."""
        if self._transforms is not None and self._spec.transform is not None:
            columns = self._collator.columns(picked, steps)
            batch = self._transforms.assemble(columns, self._collator.seeds(picked), self._forms)
            since = self._counts.worked("transform", picked.items, size, since)
        elif self._spec.keeps_columns:
            batch = assemble(self._spec, self._collator.columns(picked, steps))
        else:
            (batch,) = self._collator.group(picked, steps, None).cut()
        return self._spec.finished(batch), since


def _audio(spec: LoaderSpec) -> AudioBatcher | None:
    check = functools.partial(_limits.check, spec)
    return AudioBatcher(spec.audio, spec.decoding_threads, check) if spec.audio else None


def _images(
    spec: LoaderSpec, device: Any, processes: TransformRunner | None
) -> "ImageBatcher | None":
    if not spec.images:
        return None
    if spec.decodes_on_gpu and device.type != "cuda":
        raise TensorError(f'decode is "gpu", and the device is {device}. Give device="cuda".')
    # Its libraries are needed by nothing else.
    from spark_tensor._images._batches import ImageBatcher

    gpu = device if spec.decodes_on_gpu else None
    return ImageBatcher(
        spec.images,
        spec.decoding_threads,
        gpu,
        functools.partial(_limits.check, spec),
        None if processes is None else processes.pixels,
    )
