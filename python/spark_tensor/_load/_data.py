"""What a loader hands to its user: data with epochs, an epoch's batches, and statistics."""

import contextlib
import functools
import json
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from spark_tensor._load import _options, _wire
from spark_tensor._load._feeds import Feed, Spool, SpoolFeed, Step, StreamFeed
from spark_tensor._load._pipeline import Counts, Pass
from spark_tensor._load._transformers import Transformers
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from typing_extensions import Self


class Stage(NamedTuple):
    """One stage's work, and how long whatever comes after it waited for it, in seconds."""

    rows: int
    bytes: int
    busy: float
    waited: float


@dataclass(frozen=True)
class Stats:
    """Where a loader's time went. `waited` and `consuming` are the consumer's, in seconds."""

    stages: dict[str, Stage]
    waited: float
    consuming: float
    dropped_rows: int
    route: str
    verdict: str
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


class Progress:
    """How far the consumer of a pass has come, and where its time went. It holds no rows."""

    def __init__(self, start: dict[str, Any]) -> None:
        self._start = start
        self.step: Step | None = None
        self.waited = self.busy = 0
        self._reported = (0, 0)

    def state(self) -> str:
        step = self.step
        fields = self._start | ({} if step is None else {"step": step.number, "data": step.data})
        return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))

    def report(self, counts: Counts) -> None:
        (waited, busy), self._reported = self._reported, (self.waited, self.busy)
        counts.add("consumer waited (ns)", self._reported[0] - waited)
        counts.add("consumer busy (ns)", self._reported[1] - busy)


class Source:
    """One load in the JVM, with what Python keeps between its passes. It refers to no user-held object."""

    def __init__(
        self, server: _wire.Server, plan: _options.Plan, device: Any, *, on_driver: bool
    ) -> None:
        self.plan, self.device, self.on_driver = plan, device, on_driver
        self.counts = Counts()
        self.facts = server.ask("describe")
        self.progress: Progress | None = None
        """That of the latest pass."""
        self.current: Pass | None = None
        self._server = server
        self._transformers: Transformers | None = None
        self._final: Stats | None = None
        self._spool: Spool | None = None

    def start(self, epoch: int) -> tuple[Pass, Progress]:
        if self._final is not None:
            raise TensorError(
                "This data is closed, and its spool deleted. Use it inside its worker function or its with block."
            )
        self.end(self.current)
        if self.plan.transform is not None and self._transformers is None:
            self._transformers = Transformers(self.plan)
        epoch = _options.at_least("The epoch", epoch, 0)
        feed: Feed
        if "blocks" in self.facts:
            self._spool = self._spool or Spool(self.facts)
            dropped = functools.partial(self.counts.add, "dropped rows")
            feed = SpoolFeed(self._spool, self.plan, epoch, dropped)
        else:
            feed = StreamFeed(self._server, epoch)
        if self.progress is not None:
            self.progress.report(self.counts)
        self.progress = Progress(feed.start)
        self.current = Pass(
            feed,
            epoch,
            self.plan,
            self.facts["hints"],
            self.device,
            self._transformers,
            self.counts,
        )
        return self.current, self.progress

    def end(self, ending: Pass | None) -> None:
        if ending is not None and ending is self.current:
            self.current = None
            ending.close()
            if self._spool is None:
                with contextlib.suppress(OSError):  # The JVM has ended, and the pass with it.
                    self._server.ask("end")

    def stats(self) -> Stats:
        if self._final is not None:
            return self._final
        if self.progress is not None:
            self.progress.report(self.counts)
        fields = self._server.ask("stats", counted=self.counts.take())
        fields["stages"] = {name: Stage(**each) for name, each in fields["stages"].items()}
        return Stats(**fields)

    def close(self) -> None:
        self.end(self.current)
        self._spool = None
        if self._transformers is not None:
            self._transformers.close()
            self._transformers = None
        with contextlib.suppress(OSError):
            if self._final is None:
                self._final = self.stats()
                if self.on_driver:
                    self._server.ask("close")


class _Closing:
    _finish: Callable[[], Any]

    def close(self) -> None:
        self._finish()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()


class Batches(_Closing, Iterator[Any]):
    """One epoch. Its batches are yours to keep. Closing or dropping it frees all that it holds."""

    def __init__(self, source: Source, epoch: int, owner: "Data | None") -> None:
        """With no `owner`, this is the source's only epoch, and closes it."""
        self._source, self._owner = source, owner
        self._pass, self._progress = source.start(epoch)
        self._bar = _bar(source, epoch)
        self._delivered = 0
        self._failure: BaseException | None = None
        self._ended = False
        self._finish = weakref.finalize(self, _finish, source, self._pass, self._bar, owner is None)

    def __next__(self) -> Any:
        if self._failure is not None:
            raise self._failure
        if self._ended:
            raise StopIteration
        if self._source.current is not self._pass:
            raise TensorError(
                "This epoch was closed before its end, or a later one has started. Start it again."
            )
        asked = time.perf_counter_ns()
        try:
            step, batch = self._pass.next()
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
        """Returns one line of JSON that counts the batches handed out so far. Give it to `resume`."""
        return self._progress.state()

    def stats(self) -> Stats:
        return self._source.stats()


class Data(_Closing):
    """Rows that were read once into a spool on local disk, and give any number of epochs."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._finish = weakref.finalize(self, source.close)
        self.rows: int = source.facts["rows"]
        self.steps: int = source.facts["steps"]
        """The batches in each whole epoch, which is the same on every worker."""
        self.first_epoch: int = source.facts["first_epoch"]
        """0 or, when resuming, the first epoch that has batches left."""
        self.device: Any = source.device
        """The torch.device that the batches are on, and that the model belongs on."""

    def epoch(self, epoch: int) -> Batches:
        """Starts an epoch, and closes the one before. The same number always gives the same batches."""
        return Batches(self._source, epoch, self)

    def state(self) -> str:
        """Returns the state after the last batch that was handed out."""
        progress = self._source.progress
        return str(self._source.facts["state"]) if progress is None else progress.state()

    def stats(self) -> Stats:
        """Returns the statistics of the spooling and of all epochs so far."""
        return self._source.stats()


def _finish(source: Source, ending: Pass, bar: Any, closes_source: bool) -> None:
    if bar is not None:
        bar.close()
    source.end(ending)
    if closes_source:
        source.close()


def _bar(source: Source, epoch: int) -> Any:
    """By default, a driver's pass gets one after two seconds, in a terminal or a notebook."""
    asked = source.plan.options.get("progress")
    if asked is False or (asked is None and not source.on_driver):
        return None
    try:
        from tqdm.auto import tqdm
    except ImportError:  # As where this package came with the jar, and not from pip.
        if asked:
            raise
        return None
    quiet: dict[str, Any] = {} if asked else {"delay": 2, "disable": None, "leave": False}
    return tqdm(desc=f"epoch {epoch}", total=source.facts.get("steps"), unit="batch", **quiet)
