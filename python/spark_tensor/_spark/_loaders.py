"""Loaders that bring batches to the driver."""

from typing import TYPE_CHECKING

from pyspark.sql import DataFrame

from spark_tensor._ipc._channel import ControlClient
from spark_tensor._load import _options
from spark_tensor._load._batch_samplers import WorkerShard
from spark_tensor._load._data import Batches, Data, LoaderCore, device_for
from spark_tensor._load._jvm_shard import JvmShard
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._options import Options
from spark_tensor._spark import _connect, _fields, _reader, _session, _writer
from spark_tensor._tensor._errors import refusals

if TYPE_CHECKING:
    from typing_extensions import Unpack


def iter_batches(
    df: DataFrame, *, epoch: int | None = None, **options: "Unpack[Options]"
) -> Batches:
    """Brings one epoch of a DataFrame to the driver as NumPy batches, in bounded memory.

    A batch is a dict of columns, the bare column of a pure tensor dataset, or in the
    `batch_format`.

    Args:
        df: The rows. Each call runs the query; `spool` runs it once for many epochs.
        epoch: The epoch whose shuffle and augmentations to use; by default 0, or the resumed one.
        **options: `batch_size`, `shuffle_seed`, `resume` and the others in `spark_tensor.Options`.
    """
    return _once(_open(df, options, "iter_batches", use_torch=False, spooled=False), epoch)


def iter_torch_batches(
    df: DataFrame, *, epoch: int | None = None, **options: "Unpack[Options]"
) -> Batches:
    """Brings one epoch of a DataFrame to the driver as torch tensors on a device.

    It works as `iter_batches` does. Columns that hold no numbers come as lists.

    Args:
        df: The rows.
        epoch: The epoch whose shuffle and augmentations to use; by default 0, or the resumed one.
        **options: `batch_size`, `device`, `resume` and the others in `spark_tensor.Options`.
    """
    return _once(_open(df, options, "iter_torch_batches", use_torch=True, spooled=False), epoch)


def spool(df: DataFrame, *, use_torch: bool = True, **options: "Unpack[Options]") -> Data:
    """Runs a query once, keeps its rows on the driver's disk, and returns a loader of them.

    Args:
        df: The rows. Their copy is deleted when the loader is closed.
        use_torch: Whether batches hold torch tensors, as they do by default, or NumPy arrays.
        **options: `batch_size`, `shuffle_seed`, `resume` and the others in `spark_tensor.Options`.
    """
    return Data(_open(df, options, "spool", use_torch=use_torch, spooled=True))


def frame_spec(df: DataFrame, options: Options, use_torch: bool) -> tuple[DataFrame, LoaderSpec]:
    """Returns the DataFrame, with a column for each struct field that is named, and its spec."""
    df = _writer.adopted(_fields.added(df, _options.rules(options)))
    exact = _session.is_case_sensitive(df.sparkSession)
    return df, LoaderSpec.of(_reader.fields(df.schema), options, use_torch, case_sensitive=exact)


def _open(
    df: DataFrame, options: Options, call: str, *, use_torch: bool, spooled: bool
) -> LoaderCore:
    in_jvm = _session.in_jvm(df.sparkSession)
    df, spec = frame_spec(df, options, use_torch)
    device = device_for(spec)
    shard: WorkerShard
    with refusals(), _session.cancellable(df.sparkSession):
        if not in_jvm:
            shard = _connect.open_shard(df, spec, spooled)
        else:
            path = _session.bridge(df.sparkSession, call).serve(df._jdf, spec.for_jvm(), spooled)
            shard = JvmShard(ControlClient(path), spec, is_on_driver=True)
    return LoaderCore(shard, device)


def _once(core: LoaderCore, epoch: int | None) -> Batches:
    try:
        resumed = core.shard.initial()
        return Batches(core, resumed["epoch"] if epoch is None else epoch, resumed, None)
    except BaseException:
        core.close()
        raise
