"""What runs in each process of `run_workers`."""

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
from spark_tensor._load._budget_shard import shard_of
from spark_tensor._load._data import Data, LoaderCore, device_for
from spark_tensor._load._jvm_shard import JvmShard
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._opened import Loadable
from spark_tensor._load._worker_rank import among, process_group
from spark_tensor._tensor._errors import TensorError

MAIN = "main"


class Report(NamedTuple):
    """What `on_report` gets on the driver when a worker calls `report`.

    Attributes:
        rank: The rank of that worker.
        attempt: 0, unless Spark has retried a lone worker from the start.
        values: What the worker gave to `report`.
    """

    rank: int
    attempt: int
    values: dict[str, Any]


@dataclass(frozen=True)
class WorkerContext:
    """A worker's place, GPU and connections.

    `hosts` has each worker's machine, and `master` is the address of torch.distributed's store.
    """

    socket: str
    rank: int
    hosts: list[str]
    master: tuple[str, int] | None
    gpu: int | None
    attempt: int = 0
    executor_cores: int | None = None

    @property
    def local_rank(self) -> int:
        return self.hosts[: self.rank].count(self.hosts[self.rank])

    def tell_driver(self, message: Report | Failure) -> None:
        ControlClient(self.socket).ask("report", dumps(message))


class Worker(Data):
    """What the function of `run_workers` gets: a loader of this rank's share of the main data.

    It has all the members of `Data`, such as `epoch`, `device` and `state_dict`.
    """

    def __init__(self, context: WorkerContext, loaders: Mapping[str, LoaderCore]) -> None:
        super().__init__(loaders[MAIN])
        self._context = context
        self._others = {name: Data(core) for name, core in loaders.items() if name != MAIN}
        self.rank: int = context.rank
        """This worker's number, from 0."""
        self.count: int = len(context.hosts)
        """The world size: the number of workers."""
        self.local_rank: int = context.local_rank
        """Its number among the workers of its machine, from 0."""

    def data(self, name: str) -> Data:
        """Returns this rank's loader of what `run_workers` was given as `data[name]`."""
        if name not in self._others:
            raise TensorError(
                f'This worker has no data "{name}", only {list(self._others)}. Add it with data=.'
            )
        return self._others[name]

    def loader(self, name: str | None = None) -> Data:
        """Returns `data(name)`, or with no `name` the loader of the main data."""
        return self if name in (None, MAIN) else self.data(str(name))

    def report(self, values: Mapping[str, Any]) -> None:
        """Sends the picklable `values` to the driver's `on_report`, and waits until that returns."""
        self._context.tell_driver(Report(self.rank, self._context.attempt, dict(values)))


def run(
    fn: Callable[[Worker], Any],
    specs: Mapping[str, LoaderSpec],
    datasets: Mapping[str, Loadable],
    run_id: str,
    context: WorkerContext,
) -> Any:
    """Opens a worker's loaders, and calls the user's function in torchrun's environment."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_distributed(context, run_id))
        try:
            loaders, worker_rank = {}, among(context.hosts, context.rank)
            for name, given in specs.items():
                spec = dataclasses.replace(given, most_cores=context.executor_cores)
                shard: WorkerShard = (
                    shard_of(datasets[name], spec, lambda: worker_rank)
                    if name in datasets
                    else JvmShard(ControlClient(context.socket, name), spec, is_on_driver=False)
                )
                device = device_for(spec, lambda: context.gpu)
                if device is not None and device.type == "cuda":
                    sys.modules["torch"].cuda.set_device(device)
                loaders[name] = LoaderCore(shard, device)
                stack.callback(loaders[name].close)
            return fn(Worker(context, loaders))
        except BaseException as error:
            # Before the process group ends, which fails the others for a reason that tells nothing.
            with contextlib.suppress(Exception):
                context.tell_driver(Failure.of(error, f"Worker {context.rank}"))
            raise


@contextlib.contextmanager
def _distributed(context: WorkerContext, run_id: str) -> Iterator[None]:
    """Sets what torchrun would, and leaves a reused Python worker as it was."""
    hosts, machines = context.hosts, list(dict.fromkeys(context.hosts))
    settings: dict[str, object] = {
        "RANK": context.rank,
        "WORLD_SIZE": len(hosts),
        # Scripts take this for their GPU.
        "LOCAL_RANK": context.local_rank if context.gpu is None else context.gpu,
        "LOCAL_WORLD_SIZE": hosts.count(hosts[context.rank]),
        "GROUP_RANK": machines.index(hosts[context.rank]),
        "GROUP_WORLD_SIZE": len(machines),
        # By this, a trainer knows that the processes have been launched.
        "TORCHELASTIC_RUN_ID": run_id,
    }
    if context.master is not None:
        settings |= dict(zip(("MASTER_ADDR", "MASTER_PORT"), context.master, strict=True))
        settings |= {"TORCHELASTIC_USE_AGENT_STORE": True, "TORCHELASTIC_RESTART_COUNT": 0}
        if len(machines) == 1:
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
