"""Runs workers, on executors or on this machine."""

import functools
import importlib
import json
import pickle
import socket
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import pyspark
from pyspark.sql import DataFrame, SparkSession

from spark_tensor._ipc import _handover
from spark_tensor._ipc._channel import ControlClient
from spark_tensor._ipc._pickling import dumps
from spark_tensor._ipc._process import Child
from spark_tensor._load import _opened, _worker
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._opened import Dataset, Loadable, Recipe
from spark_tensor._load._options import Options
from spark_tensor._load._worker import MAIN, Report, Worker, WorkerContext
from spark_tensor._spark import _acknowledgement, _collector, _devices, _loaders, _reports, _session
from spark_tensor._tensor._errors import TensorError, refusals
from spark_tensor._tensor._numbers import at_least

if TYPE_CHECKING:
    from typing_extensions import Unpack

Result = TypeVar("Result")

_EXIT_SECONDS = 30
_LOOPBACK = "127.0.0.1"
_INHERITED = ("batch_size", "device", "pin_memory", "prefetch_batches", "threads")


def run_workers(
    df: DataFrame | Dataset | Recipe,
    fn: Callable[[Worker], Result],
    *,
    num_workers: int | None = None,
    data: Mapping[str, DataFrame | Dataset | Recipe | tuple[Any, Options]] | None = None,
    on_report: Callable[[Report], object] | None = None,
    local_mode: bool = False,
    use_torch: bool = True,
    **options: "Unpack[Options]",
) -> list[Result]:
    """Runs `fn(worker)` in processes that train together, and returns their results by rank.

    Each worker has its share of the rows, and takes the same number of steps in an epoch. Its
    environment is torchrun's, so `fn` can call `torch.distributed.init_process_group`. If a worker
    fails, its exception is raised here. This needs a classic session, and not Spark Connect.

    Args:
        df: A DataFrame, whose query runs once; or a dataset or recipe, which workers read
            themselves.
        fn: The training function, which takes a `Worker`.
        num_workers: The world size. The default is 1, or in local mode the number of GPUs.
        data: More data by name, such as a validation set, for `worker.data(name)`. Each has the
            main `batch_size`, `device`, `pin_memory`, `prefetch_batches` and `threads`; give a pair
            `(data, options)` for other options.
        on_report: Called on the driver with each `Report`. If it raises, the job fails.
        local_mode: Whether to run the workers on this machine. By default they run on executors.
        use_torch: Whether batches hold torch tensors, as they do by default, or NumPy arrays.
        **options: `batch_size`, `shuffle_seed`, `resume` and the others in `spark_tensor.Options`.
    """
    spark = SparkSession.getActiveSession() if isinstance(df, Loadable) else df.sparkSession
    spark = spark or SparkSession._instantiatedSession
    if spark is None:
        raise TensorError(
            "run_workers needs a SparkSession. Start one, or run data.loader() under torchrun."
        )
    instead = "Write a snapshot, and train on spark_tensor.open(path).loader() under torchrun"
    bridge = _session.bridge(spark, "run_workers", instead)
    if MAIN in (data or {}):
        raise TensorError(
            f'The name "{MAIN}" is taken by the first DataFrame. Give the data another.'
        )
    shared: Any = {name: options.get(name) for name in _INHERITED}
    loads: dict[str, tuple[DataFrame | Loadable, Options]] = {MAIN: (df, options)}
    for name, load in (data or {}).items():
        loads[name] = (load[0], shared | load[1]) if isinstance(load, tuple) else (load, shared)
    specs, datasets, frames = {}, {}, {}
    for name, (rows, own) in loads.items():
        if isinstance(rows, Loadable):
            datasets[name], specs[name] = rows, _opened.spec_for(rows, own, use_torch)
        else:
            frames[name], specs[name] = _loaders.frame_spec(rows, own, use_torch)
    if local_mode and not all(spec.options.get("exchange", True) for spec in specs.values()):
        raise TensorError(
            "In local mode, rows are always dealt out on this machine. Remove exchange."
        )
    gpus = _local_gpus(specs[MAIN]) if local_mode else 0
    world_size = max(gpus, 1) if num_workers is None else at_least("num_workers", num_workers, 1)
    if 0 < gpus < world_size:
        raise TensorError(
            f"{world_size} workers need a GPU each, and this machine has {gpus}. Use fewer, or the device cpu."
        )
    job = bridge.job(spark._jsparkSession, world_size)
    with _reports.listening(job, on_report), refusals(), _session.cancellable(spark):
        if not local_mode:
            job.checkCluster(bool(frames))
        for name, frame in frames.items():
            job.add(name, frame._jdf, specs[name].for_jvm())
        work = functools.partial(_worker.run, fn, specs, datasets, uuid.uuid4().hex)
        if local_mode:
            return _run_here(work, list(job.onDriver()), gpus > 0, use_torch)
        sockets: pyspark.RDD[str] = pyspark.RDD(
            job.onExecutors(), spark.sparkContext, pyspark.serializers.UTF8Deserializer()
        )
        devices = {str(spec.options.get("device", "auto")) for spec in specs.values()}
        # As bytes, since a module that it imports may start CUDA before the GPUs are numbered.
        cores = int(spark.conf.get("spark.executor.cores", None) or 0) or None
        with _handover.handing_over_logins():
            pickled = dumps(work)
        task = functools.partial(_run_task, pickled, world_size, use_torch, devices, cores)
        return (sockets.barrier() if world_size > 1 else sockets).mapPartitions(task).collect()


def _local_gpus(spec: LoaderSpec) -> int:
    if not spec.use_torch or str(spec.options.get("device", "auto")) not in ("auto", "cuda"):
        return 0
    from spark_tensor._load import _torch

    return _torch.gpu_count()


def _run_task(
    work: bytes,
    world_size: int,
    use_torch: bool,
    devices: set[str],
    cores: int | None,
    sockets: Iterator[str],
) -> Iterator[Any]:
    """Runs one worker in a Spark task, once all have exchanged their hosts and GPUs."""
    _collector.freeze_between_tasks()
    _acknowledgement.send_now()
    path = next(sockets)
    if not _devices.addresses():
        # Spark replaces a worker that leaves input unread, as one that may have started CUDA must be.
        next(sockets, None)
    server = ControlClient(path)
    task: Any = pyspark.BarrierTaskContext.get() if world_size > 1 else pyspark.TaskContext.get()
    rank = task.partitionId()
    hosts = (
        [info.address.rsplit(":", 1)[0].strip("[]") for info in task.getTaskInfos()]
        if world_size > 1
        else [_LOOPBACK]
    )
    if use_torch:
        # This takes seconds, which the other ranks would else spend after waiting for rank 0's.
        importlib.import_module("spark_tensor._load._torch")
    with ExitStack() as stack:
        master = None
        if use_torch and rank == 0:
            master = stack.enter_context(_store(hosts[0] if len(set(hosts)) > 1 else _LOOPBACK))
        said = [json.dumps([master, _devices.assignment()])]
        if world_size > 1:
            said = server.ask("gather", text=said[0])["texts"]
        masters, assignments = zip(*map(json.loads, said), strict=True)
        master = tuple(masters[0]) if use_torch else None
        here = [
            _devices.GpuAssignment(*assignments[i])
            for i in range(world_size)
            if hosts[i] == hosts[rank]
        ]
        local_rank = hosts[:rank].count(hosts[rank])
        # A device that is named by its number keeps it.
        if not any(":" in device for device in devices):
            stack.enter_context(_devices.numbered_by_rank(here, local_rank))
        gpu = _devices.task_gpu(required=use_torch and bool(devices & {"auto", "cuda"}))
        context = WorkerContext(path, rank, hosts, master, gpu, task.attemptNumber(), cores)
        result = pickle.loads(work)(context)
        if world_size > 1 and use_torch:
            server.ask("gather", text="")  # The others may still need rank 0's store.
    yield result


def _run_here(
    work: Callable[[WorkerContext], Any], sockets: list[str], on_gpus: bool, use_torch: bool
) -> list[Any]:
    """Runs the workers as child processes of the driver."""
    world_size = len(sockets)
    with ExitStack() as stack:
        master = stack.enter_context(_store(_LOOPBACK)) if use_torch else None
        threads = stack.enter_context(ThreadPoolExecutor(world_size, "spark-tensor-rank"))
        futures, children = [], []
        for rank, path in enumerate(sockets):
            # As torchrun has it, so that the ranks do not each take every core.
            child = Child(
                f"Worker {rank}", work, {"OMP_NUM_THREADS": "1"} if world_size > 1 else {}
            )
            stack.callback(child.close)
            gpu = rank if on_gpus else None
            context = WorkerContext(path, rank, [_LOOPBACK] * world_size, master, gpu)
            children.append(child)
            futures.append(threads.submit(child.call, context))
        for future in as_completed(futures):
            future.result()
        for child in children:
            child.close(_EXIT_SECONDS)
        return [future.result() for future in futures]


@contextmanager
def _store(host: str) -> Iterator[tuple[str, int]]:
    """Hosts the rendezvous on a socket of ours: torch's own would listen on every interface."""
    from spark_tensor._load import _torch

    family = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0][0]
    listener = socket.create_server((host, 0), family=family)
    port = listener.getsockname()[1]
    store = _torch.store(host, port, listener.detach())
    try:
        yield host, port
    finally:
        del store
