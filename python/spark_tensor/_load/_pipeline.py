"""One pass: a thread chooses the rows, and several gather, transform, collate and transfer them."""

import contextlib
import functools
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from spark_tensor._block._gather import RowSelection
from spark_tensor._load import _bad_rows, _limits
from spark_tensor._load._assemble import assemble
from spark_tensor._load._batch_samplers import BatchSampler, GatherTask, PlannedBatch
from spark_tensor._load._groups import Collator
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._stats import Counts
from spark_tensor._load._transformers import Transformers
from spark_tensor._tensor._errors import BadRows, TensorError

if TYPE_CHECKING:
    from spark_tensor._images._batches import Images

# Beyond two, threads gather only as many batches at once as fit this.
_GATHERING_BYTES = 256 << 20


class _Done(NamedTuple):
    """The consumer's thread calls `batches`."""

    steps: list[PlannedBatch]
    batches: Callable[[], Iterator[Any]] | None
    """None for a step whose rows have all been skipped."""
    skipped: Sequence[Exception] = ()
    blank: Any = None
    """Where rows may be skipped, a batch with none, as a collate function would get it."""


class Pass:
    def __init__(
        self,
        feed: BatchSampler,
        epoch: int,
        plan: LoaderSpec,
        hints: Mapping[str, str],
        device: Any,
        transformers: Transformers | None,
        counts: Counts,
    ) -> None:
        self._feed: BatchSampler | None = feed
        self._is_checked = feed.is_checked
        self._plan, self._transformers, self._counts = plan, transformers, counts
        self._images = _images(plan, device)
        self._collator = Collator(plan, hints, epoch, self._images)
        self._skipped = _bad_rows.Skipped(plan, counts)
        self._blank: Any = None
        self._collate_fn = plan.options.get("collate_fn")
        self._forms: dict[str, str] = {}
        self._delivery = None
        if plan.use_torch:
            from spark_tensor._load._torch import Delivery

            self._delivery = Delivery(
                device, plan.options.get("pin_memory", False), self._collate_fn is not None
            )
        # A function takes long enough over one batch, and each thread needs its own.
        self._singly = plan.keeps_columns or self._collate_fn is not None
        self._jobs = feed.jobs
        threads = min(plan.threads, max(2, int(_GATHERING_BYTES // feed.job_bytes)))
        if self._singly or plan.images:
            self._jobs = (single for job in feed.jobs for single in job.singly())
            # The threads of the images share each batch, and two keep them busy.
            threads = plan.threads if self._singly else min(2, plan.threads)
            threads = max(threads, 0 if transformers is None else plan.processes)
        elif _limits.may_enlarge(plan):
            collator = self._collator
            self._jobs = _limits.regrouped(feed.jobs, lambda: collator.row_bytes)
        enter = None if self._delivery is None else self._delivery.enter_thread
        self._workers = ThreadPoolExecutor(threads, "spark-tensor-collate", enter)
        self._reader = ThreadPoolExecutor(1, "spark-tensor-read", enter)
        self._done: deque[_Done | TensorError] = deque()
        self._batches: Iterator[tuple[PlannedBatch, Any]] = iter(())
        depth = plan.options.get("prefetch_batches", 2) + threads - 1
        self._ahead = deque(self._reader.submit(self._read) for _ in range(depth))

    def next(self) -> tuple[PlannedBatch | None, Any]:
        """Returns no step at the end."""
        while (item := next(self._batches, None)) is None:
            if not self._done and not self._wait():
                return None, None
            done = self._done.popleft()
            if isinstance(done, TensorError):
                raise done
            self._skipped.add(done.skipped)
            self._blank = self._blank if done.blank is None else done.blank
            self._batches = zip(done.steps, (done.batches or self._empty())(), strict=True)
        return item

    def _empty(self) -> Callable[[], Iterator[Any]]:
        """Gives a batch with no rows, so that the steps stay equal. Another batch shows its form."""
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
        self._ahead.append(self._reader.submit(self._read))
        asked = time.perf_counter_ns()
        running = self._ahead.popleft().result()
        read = time.perf_counter_ns()
        self._counts.add("read waited for (ns)", read - asked)
        if running is not None:
            self._done.extend(running.result())
            self._counts.add("collate waited for (ns)", time.perf_counter_ns() - read)
        return running is not None

    def close(self) -> None:
        """Does not wait for the threads, since the garbage collector may call it on one of them."""
        feed, self._feed = self._feed, None
        if feed is None:
            return
        feed.interrupt()
        self._batches = iter(())
        while self._ahead:
            self._ahead.pop().cancel()
        self._workers.shutdown(wait=False, cancel_futures=True)
        with contextlib.suppress(RuntimeError):  # The interpreter is ending.
            self._reader.submit(self._release, feed)
        self._reader.shutdown(wait=False)

    def _release(self, feed: BatchSampler) -> None:
        feed.close()
        self._jobs = iter(())
        if self._images is not None:
            self._images.close()
        self._workers.shutdown()
        if self._delivery is not None:
            self._delivery.close()

    def _read(self) -> Future[list[_Done | TensorError]] | None:
        _limits.check_filled_size(self._plan)
        job = next(self._jobs, None)
        return None if job is None else self._workers.submit(self._work, job)

    def _work(self, job: GatherTask) -> list[_Done | TensorError]:
        try:
            return [self._run(job)]
        except TensorError as refusal:
            if len(job.steps) == 1:
                return [refusal]
        # A refusal takes its place after the batches before it.
        results: list[_Done | TensorError] = []
        for single in job.singly():
            results += self._work(single)
            if isinstance(results[-1], TensorError):
                break
        return results

    def _run(self, job: GatherTask) -> _Done:
        """A batch with rows that fail is made again without them."""
        steps = job.steps
        skipped: list[Exception] = []
        if not self._is_checked:
            _limits.check_filler(self._plan, job)
        while len(job.steps[0].rows):
            since = time.perf_counter_ns()
            picked = job.pick()
            try:
                return self._made(job, picked, since)._replace(steps=steps, skipped=skipped)
            except BadRows as bad:
                failures = _bad_rows.named(bad, picked, self._plan)
            if not self._plan.skips:
                raise failures[min(failures)]
            skipped += [each for row, each in failures.items() if row < job.steps[0].real]
            job = _bad_rows.without(job, failures)
        return _Done(steps, None, skipped)

    def _made(self, job: GatherTask, picked: RowSelection, since: int) -> _Done:
        size = int(picked.rows * job.blocks.row_bytes)
        if not self._is_checked:
            _limits.check_rows(self._plan, job, picked)
            since = self._counts.worked("read", picked.rows, size, since)
        blank = None
        if self._singly:
            batch, since = self._batch(picked, job.steps, size, since)
            blank = _bad_rows.emptied(batch) if self._plan.skips else None
            batch = batch if self._collate_fn is None else self._collate_fn(batch)
            since = self._counts.worked("collate", picked.rows, size, since)
            batches = self._sent(batch)
        else:
            stage = None if self._delivery is None else self._delivery.allocator()
            group = self._collator.group(picked, job.steps, stage)
            size = group.bytes
            if self._images is not None:
                since = self._counts.worked("transform", picked.rows, size, since)
            since = self._counts.worked("collate", picked.rows, size, since)
            if self._plan.skips and self._images is not None:
                blank = self._images.blank(_bad_rows.emptied(next(group.cut())))
                blank = self._plan.finished(blank)
            cut: Callable[[], Iterator[Any]] = (
                group.cut if self._delivery is None else self._delivery.send_group(group)
            )
            plan = self._plan
            batches = (lambda: map(plan.finished, cut())) if plan.is_bare or plan.masks else cut
        self._counts.worked("transfer", picked.rows, size, since)
        return _Done(job.steps, batches, blank=blank)

    def _sent(self, batch: Any) -> Callable[[], Iterator[Any]]:
        get: Callable[[], Any] = (
            (lambda: batch) if self._delivery is None else self._delivery.send(batch)
        )
        return lambda: iter([get()])

    def _batch(
        self, picked: RowSelection, steps: list[PlannedBatch], size: int, since: int
    ) -> tuple[Any, int]:
        """Returns the batch that a collate function gets, and since when it is being collated."""
        if self._transformers is not None:
            columns = self._collator.columns(picked, steps)
            batch = self._transformers.assemble(columns, self._collator.seeds(picked), self._forms)
            since = self._counts.worked("transform", picked.rows, size, since)
        elif self._plan.keeps_columns:
            batch = assemble(self._plan, self._collator.columns(picked, steps))
        else:
            (batch,) = self._collator.group(picked, steps, None).cut()
        return self._plan.finished(batch), since


def _images(plan: LoaderSpec, device: Any) -> "Images | None":
    if not plan.images:
        return None
    if plan.decodes_on_gpu and device.type != "cuda":
        raise TensorError(f'decode is "gpu", and the device is {device}. Give device="cuda".')
    # Its libraries are needed by nothing else.
    from spark_tensor._images._batches import Images

    gpu = device if plan.decodes_on_gpu else None
    return Images(plan.images, plan.image_threads, gpu, functools.partial(_limits.check, plan))
