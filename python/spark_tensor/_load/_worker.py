"""One of the processes that train together."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from spark_tensor._ipc._channel import ControlClient
from spark_tensor._ipc._pickling import Failure, dumps
from spark_tensor._load._batch_samplers import WorkerShard
from spark_tensor._load._data import Data, LoaderCore, device_for
from spark_tensor._load._dataset_shard import DatasetShard
from spark_tensor._load._jvm_shard import JvmShard
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._opened import Loadable
from spark_tensor._load._worker_rank import WorkerRank, process_group
from spark_tensor._tensor._errors import TensorError

MAIN = "main"


class Report(NamedTuple):
    """What a worker sent. `attempt` is 0, unless Spark has retried a lone worker from the top."""

    rank: int
    attempt: int
    values: dict[str, Any]


@dataclass(frozen=True)
class Place:
    """Who and where a worker is. `master` is the address of torch.distributed's store."""

    socket: str
    rank: int
    count: int
    local_rank: int
    local_count: int
    machine: int
    gpu: int | None
    attempt: int
    master: tuple[str, int] | None
    seat: WorkerRank
    executor_cores: int | None = None

    def tell_driver(self, message: Report | Failure) -> None:
        ControlClient(self.socket).ask("report", dumps(message))


class Worker(Data):
    """What a worker's function gets. As Data, it is its shard of the main DataFrame."""

    def __init__(self, place: Place, sources: Mapping[str, LoaderCore]) -> None:
        super().__init__(sources[MAIN])
        self._place = place
        self._others = {name: Data(source) for name, source in sources.items() if name != MAIN}
        self.rank, self.count, self.local_rank = place.rank, place.count, place.local_rank

    def data(self, name: str) -> Data:
        """Returns its shard of a DataFrame that was given in `data`."""
        if name not in self._others:
            raise TensorError(
                f'This worker has no data "{name}", only {list(self._others)}. Add it with data=.'
            )
        return self._others[name]

    def loader(self, name: str | None = None) -> Data:
        """Returns the loader of its main data, or of any that was given in `data`."""
        return self if name in (None, MAIN) else self.data(str(name))

    def report(self, values: Mapping[str, Any]) -> None:
        """Sends values to the driver's `on_report`, and returns once that has seen them."""
        self._place.tell_driver(Report(self.rank, self._place.attempt, dict(values)))


def run(
    fn: Callable[[Worker], Any],
    plans: Mapping[str, LoaderSpec],
    opened: Mapping[str, Loadable],
    run_id: str,
    place: Place,
) -> Any:
    with contextlib.ExitStack() as stack:
        stack.enter_context(_distributed(place, run_id))
        try:
            sources = {}
            for name, given in plans.items():
                plan = dataclasses.replace(given, most_cores=place.executor_cores)
                origin: WorkerShard = (
                    DatasetShard(opened[name]._readable(), plan, lambda: place.seat)
                    if name in opened
                    else JvmShard(ControlClient(place.socket, name), plan, is_on_driver=False)
                )
                device = device_for(plan, lambda: place.gpu)
                if device is not None and device.type == "cuda":
                    sys.modules["torch"].cuda.set_device(device)
                sources[name] = LoaderCore(origin, device)
                stack.callback(sources[name].close)
            return fn(Worker(place, sources))
        except BaseException as error:
            # Before the process group ends, which fails the others for a reason that tells nothing.
            with contextlib.suppress(Exception):
                place.tell_driver(Failure.of(error, f"Worker {place.rank}"))
            raise


@contextlib.contextmanager
def _distributed(place: Place, run_id: str) -> Iterator[None]:
    """Sets what torchrun would, and leaves a reused Python worker as it was."""
    settings: dict[str, object] = {
        "RANK": place.rank,
        "WORLD_SIZE": place.count,
        # Scripts take this for their GPU.
        "LOCAL_RANK": place.local_rank if place.gpu is None else place.gpu,
        "LOCAL_WORLD_SIZE": place.local_count,
        "GROUP_RANK": place.machine,
        "GROUP_WORLD_SIZE": place.seat.machines,
        # By this, a trainer knows that the processes have been launched.
        "TORCHELASTIC_RUN_ID": run_id,
    }
    if place.master is not None:
        settings |= dict(zip(("MASTER_ADDR", "MASTER_PORT"), place.master, strict=True))
        settings |= {"TORCHELASTIC_USE_AGENT_STORE": True, "TORCHELASTIC_RESTART_COUNT": 0}
        if place.local_count == place.count:
            loopback = "lo0" if sys.platform == "darwin" else "lo"
            settings["GLOO_SOCKET_IFNAME"] = os.environ.get("GLOO_SOCKET_IFNAME", loopback)
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update({name: str(value) for name, value in settings.items()})
    try:
        yield
    finally:
        if (distributed := process_group()) is not None:
            distributed.destroy_process_group()
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
