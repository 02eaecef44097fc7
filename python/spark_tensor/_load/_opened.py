"""Datasets: snapshots and tables that are read where they lie, with no Spark."""

import dataclasses
import functools
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spark_tensor._load import _cores, _options, _sequence_axis, _worker_rank
from spark_tensor._load._assemble import assemble
from spark_tensor._load._budget_shard import shard_of
from spark_tensor._load._data import Data, LoaderCore, device_for
from spark_tensor._load._groups import Collator
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._mixture import Mixture
from spark_tensor._load._options import Options
from spark_tensor._load._shardable import ShardableDataset, Source
from spark_tensor._load._weights import RowWeights
from spark_tensor._order._sampling import SourceInterleaver
from spark_tensor._storage import _table_formats
from spark_tensor._storage._delta import _unity
from spark_tensor._storage._files._credentials import PortableOptions
from spark_tensor._storage._files._remote import shown
from spark_tensor._storage._iceberg import _metadata
from spark_tensor._storage._iceberg._metadata import IcebergTable
from spark_tensor._storage._request import Request
from spark_tensor._storage._row_filter import RowFilter
from spark_tensor._storage._store import BlockStore
from spark_tensor._tensor import _arrays, _columns
from spark_tensor._tensor._columns import VALUE, Column
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._numbers import at_least
from spark_tensor._tensor._spec import TensorSpec
from spark_tensor._view import _filter, _split
from spark_tensor._view._sequences import Sequences
from spark_tensor._view._split import Split
from spark_tensor._view._view import View

if TYPE_CHECKING:
    from pyiceberg.table import Table
    from typing_extensions import Unpack

_COLLATION = {"dtypes", "fill", "ragged", "pad", "per_row", "stack", "batch_format"}
_LONGEST_SEQUENCE = 1 << 24


class Address(NamedTuple):
    """What another process needs to open the same data."""

    path: str | tuple[str, ...] | IcebergTable
    columns: list[str] | None = None
    version: int | None = None
    storage_options: Mapping[str, Any] | None = None
    cache_dir: str | None = None
    cache_bytes: int | None = None
    identity: str | None = None
    revision: str | None = None
    filter: RowFilter | None = None
    views: tuple[Split | Sequences, ...] = ()
    """What has been made of the filtered rows, in order."""
    partition_time_zone: str | None = None


class Loadable:
    """The base of `Dataset` and `Recipe`."""

    def _shardable(self) -> ShardableDataset:
        raise NotImplementedError

    def _at(self, revisions: Sequence[str]) -> "Loadable":
        """Returns this as it was when its sources had those revisions."""
        raise NotImplementedError

    def loader(
        self,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        use_torch: bool = True,
        **options: "Unpack[Options]",
    ) -> Data:
        """Returns a loader of this rank's share of the rows. Each loop over it is the next epoch.

        Args:
            rank: This process's number, from 0. By default it is torch.distributed's, or else from
                a launcher's `RANK`, or else 0.
            world_size: The number of training processes. By default it is torch.distributed's, or
                else from `WORLD_SIZE`, or else 1.
            use_torch: Whether batches hold torch tensors, as they do by default, or NumPy arrays.
            **options: `batch_size`, `shuffle_seed`, `resume` and the others in
                `spark_tensor.Options`.
        """
        spec = spec_for(self, options, use_torch)
        device = device_for(spec, _worker_rank.gpu)
        worker_rank = functools.partial(
            _worker_rank.find, rank, world_size, spec.options.get("lanes")
        )
        return Data(LoaderCore(shard_of(self, spec, worker_rank), device))


class Recipe(Loadable):
    """A mix or a weighted sample of datasets, from `mix`, `Dataset.weighted` or `Dataset.balanced`.

    It has a dataset's `loader`, and `len(recipe)` is the number of rows in an epoch.
    """

    def __init__(
        self,
        parts: "list[tuple[Dataset, RowWeights | None]]",
        shares: Sequence[float] | None = None,
        until: int | str = "first",
        source_column: str | None = None,
    ) -> None:
        self._parts, self._source_column, self._until_all = parts, source_column, until == "all"
        self._shares, self._until = shares, until
        self._interleaver = SourceInterleaver(shares, [len(data) for data, _ in parts])
        self._is_one_pass = len(parts) == 1 and isinstance(until, str) and source_column is None
        ending = any if until == "first" else all
        self._rows = until if isinstance(until, int) else self._interleaver.turns_until(ending)

    @property
    def classes(self) -> dict[str, list[str]]:
        """The class names of each label column that has some in any source."""
        return {name: each for data, _ in self._parts for name, each in data.classes.items()}

    def _shardable(self) -> ShardableDataset:
        sources = [Source(data._view, weights) for data, weights in self._parts]
        return Mixture(sources, self._interleaver, self._rows, self._source_column, self._until_all)

    def _at(self, revisions: Sequence[str]) -> "Recipe":
        parts = []
        for (data, weights), revision in zip(self._parts, revisions, strict=True):
            earlier = data._at([revision])
            if weights is not None and earlier is not data:
                weights = earlier._weights(*weights.definition)
            parts.append((earlier, weights))
        return Recipe(parts, self._shares, self._until, self._source_column)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also reads the attribute names of a recipe that an earlier release stored in a model."""
        renamed = {"_label": "_source_column", "_blend": "_interleaver"}
        vars(self).update({renamed.get(name, name): value for name, value in state.items()})
        vars(self).setdefault("_shares", self._interleaver.weights)
        vars(self).setdefault("_until", "all" if state.get("_until_all") else self._rows)

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        return f"Recipe({self._rows:,} rows from {[data for data, _ in self._parts]})"


class Dataset(Loadable):
    """A snapshot or a table, from `open` or `snapshot`. Train on it with `loader`.

    It is also a sequence of its rows, and so a map-style dataset for torch. `data[i]` is a dict of
    NumPy values, or the array of a pure tensor dataset. A list, an array or a slice of row numbers
    gives a NumPy batch.
    """

    def __init__(self, address: Address) -> None:
        self._address = address

    @functools.cached_property
    def _view(self) -> View:
        address = self._address
        view = _opened(address)
        if address.identity not in (None, view.identity):
            raise TensorError(
                f"{shown(address.path)} has been rewritten since it was opened. Open it anew."
            )
        index = view.store.index
        path, revision = index.resolved or address.path, index.revision or None
        self._address = address._replace(path=path, identity=view.identity, revision=revision)
        return view

    @property
    def _store(self) -> BlockStore:
        return self._view.store

    def _at(self, revisions: Sequence[str]) -> "Dataset":
        (revision,) = revisions
        if revision == self._store.index.revision:
            return self
        if self._address.version is not None:
            raise TensorError(f"version={self._address.version} asks for other rows.")
        address = self._address._replace(columns=self.columns, identity=None, revision=revision)
        earlier = Dataset(address)
        if any(isinstance(each, Split) and not each.by for each in address.views):
            _split.refuse_rewritten(earlier._store.index, self._store.index)
        return earlier

    @property
    def columns(self) -> list[str]:
        """The names of the columns that are read."""
        return [field.name for field in self._store.index.fields]

    @property
    def specs(self) -> dict[str, TensorSpec]:
        """The kind, dtype and shape of each tensor column, as far as those are recorded."""
        specs = {field.name: field.spec for field in self._store.index.fields if field.spec}
        for name, spec in specs.items():
            if self._view.length and spec.kind == "fixed" and spec.shape is not None:
                specs[name] = TensorSpec("fixed", spec.dtype, (self._view.length, *spec.shape))
        return specs

    @property
    def classes(self) -> dict[str, list[str]]:
        """The class names of each label column that has some. A label is an index in them."""
        return {name: list(classes) for name, classes in self._store.index.classes.items()}

    def split(
        self, fractions: Sequence[float], by: str | Sequence[str] | None = None, seed: int = 0
    ) -> "list[Dataset]":
        """Returns a dataset for each fraction. Every row is in one of them, the same on any machine.

        Args:
            fractions: Each part's share of the rows, or of the groups. They add up to 1.
            by: A column, or several, whose rows with the same values stay in one part, also as the
                table grows. It need not be among `columns`, and the call reads it. By default,
                rows are dealt one by one.
            seed: Chooses among the possible splits. The default is 0.
        """
        split = Split(_split.bounds_of(fractions), _keys(by), at_least("seed", seed, -(2**63)))
        parts = enumerate(split.parts(self._view))
        return [self._derived(split._replace(part=part), view) for part, view in parts]

    def sequences(
        self,
        length: int,
        by: str | Sequence[str] | None = None,
        stride: int = 1,
        *,
        sorted_by: str | None = None,
    ) -> "Dataset":
        """Returns a dataset of runs of neighbouring rows, in which each column has one more axis.

        Args:
            length: The rows of a sequence. A series with fewer gives none.
            by: A column, or several, that tell the series apart. A series' rows must be together,
                and no sequence crosses two. It need not be among `columns`, and the call reads it.
                By default, all rows are one series.
            stride: The rows from the start of one sequence to that of the next. The default is 1.
            sorted_by: A column, such as the time. It is an error if it falls within a series. By
                default, the order of the rows is not checked.
        """
        length, stride = at_least("length", length, 1), at_least("stride", stride, 1)
        if length > _LONGEST_SEQUENCE:
            raise TensorError(f"length is {length}. Give at most {_LONGEST_SEQUENCE}.")
        if not isinstance(sorted_by, str | None):
            raise TensorError(f"sorted_by is {sorted_by!r}. Give the name of one column.")
        sequences = Sequences(length, _keys(by), stride, sorted_by)
        return self._derived(sequences, sequences.of(self._view))

    def _derived(self, how: Split | Sequences, view: View) -> "Dataset":
        views = (*self._address.views, how)
        data = Dataset(self._address._replace(views=views, identity=view.identity))
        vars(data)["_view"] = view
        return data

    def weighted(self, column: str) -> Recipe:
        """Returns a recipe that draws `len(self)` rows an epoch, each as likely as its value in
        `column`.

        The values are finite numbers from 0, with no null. The call reads the whole column.
        """
        return self._sampled(column, balanced=False)

    def balanced(self, column: str) -> Recipe:
        """Returns a recipe that draws `len(self)` rows an epoch, with each class equally likely.

        `column` has the classes, as integers, strings or booleans with no null. The call reads it
        twice.
        """
        return self._sampled(column, balanced=True)

    def _sampled(self, column: str, balanced: bool) -> Recipe:
        name = _columns.spelled(column, self.columns)
        if name not in self.columns and name in self._store.index.names:
            raise TensorError(f'Sampling by "{name}" needs it loaded. Add it to columns.')
        _columns.check_names([name], self.columns)
        return Recipe([(self, self._weights(name, balanced))])

    def _weights(self, column: str, balanced: bool) -> RowWeights:
        return RowWeights(self._view.select([column]), column, balanced)

    def _shardable(self) -> ShardableDataset:
        return ShardableDataset([Source(self._view)])

    def take(self, rows: Any, **options: "Unpack[Options]") -> Any:
        """Returns some rows as one NumPy batch, as `data[rows]` does.

        Args:
            rows: A list, an array or a slice of row numbers.
            **options: Any of `dtypes`, `fill`, `ragged`, `pad`, `per_row`, `stack` and
                `batch_format`, as in `spark_tensor.Options`.
        """
        _options.check_known(options)
        if options.keys() - _COLLATION:
            raise TensorError(f"take has only the options {sorted(_COLLATION)}. Use a loader.")
        spec = spec_for(self, options, use_torch=False)
        return spec.finished(assemble(spec, self._gather(self._numbers(rows))))

    def __len__(self) -> int:
        return self._view.rows

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice | str) or np.ndim(index):
            return self.take(index)
        return self.__getitems__([index])[0]

    def __getitems__(self, rows: Sequence[int]) -> list[Any]:
        """Gives torch's DataLoader the rows of a batch, from one gather."""
        columns = self._gather(self._numbers(rows))
        cells = {
            name: _sequence_axis.cells(column, self._view.length)
            for name, column in columns.items()
        }
        if _columns.is_pure(self._store.index.fields):
            return cells[VALUE]
        return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]

    def __reduce__(self) -> tuple[Any, ...]:
        len(self)  # Settles the identity and the revision.
        options = PortableOptions(self._address.storage_options or {})
        options.update(_unity.login_options(self._address.path, options))
        return Dataset, (self._address._replace(storage_options=options or None),)

    def __repr__(self) -> str:
        if "_view" not in vars(self):
            return f"Dataset({shown(self._address.path)})"
        columns = ", ".join(f"{n}: {self.specs[n]}" if n in self.specs else n for n in self.columns)
        rows = "rows" if self._view.length is None else f"sequences of {self._view.length} rows"
        return f"Dataset({shown(self._address.path)}, {len(self):,} {rows} of {columns})"

    @functools.cached_property
    def _collator(self) -> Collator:
        return Collator(spec_for(self, {}, use_torch=False), first_tensor=self._view.first_tensor)

    def _numbers(self, rows: Any) -> _arrays.Array:
        count = len(self)
        if isinstance(rows, slice):
            return np.arange(*rows.indices(count))
        numbers = _arrays.as_numpy(rows)
        if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
            raise TypeError(
                "A dataset is indexed by the number of a row, or by a list or slice of those. "
                "To choose columns, give st.open columns=."
            )
        outside = numbers[(numbers < -count) | (numbers >= count)]
        if len(outside):
            raise IndexError(f"There is no row {operator.index(outside[0])} among {count}.")
        return numbers.astype(np.int64) % max(1, count)

    def _gather(self, numbers: _arrays.Array) -> dict[str, Column]:
        if len(numbers):
            return self._collator.columns(self._view.pick(numbers), [])
        if not len(self):
            return self._store.index.no_rows()
        # The first row shows the forms.
        first = self._gather(self._numbers([0]))
        return {name: _columns.part(column, 0, 0) for name, column in first.items()}


def _opened(address: Address) -> View:
    row_filter, zone = address.filter, address.partition_time_zone
    request = Request(address.columns, address.version, row_filter, address.revision, zone)
    index = _table_formats.open_index(address.path, address.storage_options, request)
    if zone is not None and "Delta" not in index.kind and "Parquet" not in index.kind:
        raise TensorError(
            f"{shown(address.path)} is no Delta table or Parquet folder. Remove partition_time_zone."
        )
    view = View.of(BlockStore(index, address.cache_dir, address.cache_bytes, _cores.available))
    view = view if row_filter is None else _filter.filtered(view, row_filter)
    for each in address.views:
        view = each.of(view)
    return view


def _keys(by: str | Sequence[str] | None) -> tuple[str, ...]:
    names = () if by is None else tuple(_options.names(by))
    if by is not None and not names:
        raise TensorError("by names no column. Give at least one, or None.")
    return names


def spec_for(data: Loadable, options: Options, use_torch: bool) -> LoaderSpec:
    if (
        isinstance(data, Recipe)
        and data._source_column
        and options.get("fill_uneven") == data._source_column
    ):
        raise TensorError(
            f'"{data._source_column}" names the source. Give fill_uneven another name.'
        )
    shardable = data._shardable()
    spec = LoaderSpec.of(shardable.fields, options, use_torch, is_dataset=True)
    return dataclasses.replace(spec, sequence_length=shardable.sequence_length)


def view_of(data: Dataset) -> View:
    return data._view


def absolute(path: "str | os.PathLike[str]") -> str:
    text = os.fspath(path)
    return text if ":/" in text else os.path.abspath(os.path.expanduser(text))


def _located(path: Any) -> str | tuple[str, ...] | IcebergTable:
    if isinstance(path, str | os.PathLike):
        return absolute(path)
    if table := _metadata.of_table(path):
        return table
    # A DataFrame would pass for a list of its columns' names.
    files = list(path) if isinstance(path, Iterable) and not hasattr(path, "columns") else [path]
    for each in files:
        if not isinstance(each, str | os.PathLike):
            raise TensorError(
                f"A {type(each)} cannot be opened. Give a path, a list of files or a "
                "pyiceberg Table. Write rows that are in memory to Parquet or a snapshot first."
            )
    return tuple(map(absolute, files))


def open(
    path: "str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Table",
    *,
    columns: Sequence[str] | None = None,
    filter: Any = None,
    version: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    cache_dir: "str | os.PathLike[str] | None" = None,
    cache_bytes: int | None = None,
    partition_time_zone: str | None = None,
) -> Dataset:
    """Opens a snapshot, Parquet files, a Delta or Iceberg table or a saved Hugging Face dataset.

    Args:
        path: A local path, one in S3, GCS or Azure, a URL, or `uc://catalog.schema.table` for Unity
            Catalog. Parquet files may also be given as a glob or a list, and are read in the order
            of their names. An Iceberg table is a pyiceberg `Table`, its metadata file, or its
            folder if that has a version hint.
        columns: The columns to read; by default all.
        filter: The rows to keep, as a PyArrow expression such as `pc.field("day") >= 20`, or as
            the lists of tuples that `pq.read_table` takes. It may name columns that are not read.
            By default, all rows are kept.
        version: The version of a Delta table, or the id of an Iceberg table's snapshot; by default
            the current one.
        storage_options: Settings for obstore, such as `aws_endpoint`, `client_options` or
            `retry_config`; an AWS `profile`; or `uc_host`, `uc_token` or `databricks_profile`. By
            default, credentials come from the environment, `~/.aws` or the machine's role.
        cache_dir: The folder for the cache of remote and decoded blocks, which your processes on a
            machine share. By default it is among the temporary files.
        cache_bytes: The most that the cache may hold; by default half of its disk's free space.
        partition_time_zone: The zone of the times that have none in the partitions of a Delta table
            or a Parquet folder, such as "America/New_York" or "-05:00". It is the session time
            zone of the job that wrote them. By default it is UTC.
    """
    data = Dataset(
        Address(
            _located(path),
            None if columns is None else _options.names(columns),
            None if version is None else at_least("version", version, 0),
            storage_options,
            None if cache_dir is None else absolute(cache_dir),
            None if cache_bytes is None else at_least("cache_bytes", cache_bytes, 1),
            filter=None if filter is None else RowFilter(filter),
            partition_time_zone=None if partition_time_zone is None else str(partition_time_zone),
        )
    )
    len(data)
    return data
