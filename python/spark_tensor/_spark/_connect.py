"""Loaders with no jar or under Spark Connect, where rows come as Arrow batches and become blocks here."""

import dataclasses
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_tensor._block import _blocks
from spark_tensor._block._blocks import Block
from spark_tensor._block._gather import Blocks
from spark_tensor._load import _states
from spark_tensor._load._batch_samplers import (
    BatchSampler,
    GatherTask,
    PlannedBatch,
    Spool,
    SpoolSampler,
    WorkerShard,
)
from spark_tensor._load._groups import Collator
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._states import State
from spark_tensor._order import _batching, _shuffle
from spark_tensor._spark import _session, _writer
from spark_tensor._storage import _convert
from spark_tensor._tensor import _columns
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Tensors
from spark_tensor._tensor._errors import TensorError, refusals

_SPOOL_BLOCK_BYTES = 64 << 20
_MESSAGE_BYTES = 4 << 20
# A row's id is its partition and its position there. Spark gives the position so many bits.
_SPARKS_BITS, _OUR_BITS = 33, 40
# The options that order the rows. Stored states list them in this order.
_ORDERING = ("shuffle_seed", "shuffle_buffer_bytes", "key")


def open_shard(df: DataFrame, spec: LoaderSpec, spooled: bool) -> WorkerShard:
    if df.isStreaming:
        raise TensorError(
            "A stream cannot be iterated over. Load each micro-batch in foreachBatch."
        )
    spools = spooled or spec.options.keys() & {*_ORDERING, "element_budget"}
    if spec.options.get("shuffle_partitions") and not {"key", "shuffle_seed"} & spec.options.keys():
        raise TensorError(
            "With no jar or under Spark Connect, partitions come in their order. Use shuffle_seed."
        )
    return _SpoolShard(df, spec) if spools else _StreamShard(df, spec)


class _ConnectShard(WorkerShard):
    is_on_driver = True

    def __init__(self, df: DataFrame, spec: LoaderSpec, source: str) -> None:
        super().__init__(spec)
        self.route = "Spark Connect" if _session.is_connect(df.sparkSession) else "Arrow batches"
        cells = _writer.with_cells(_session.verified(df))
        # Spark hashes neither maps nor variants.
        hashed = [
            sql.col(each.name).cast("string")
            if any(word in each.dataType.simpleString() for word in ("map<", "variant"))
            else sql.col(each.name)
            for each in cells.schema
        ]
        self._frame = cells.select("*", sql.monotonically_increasing_id(), sql.xxhash64(*hashed))
        options = {name: spec.options.get(name) for name in _ORDERING} | {
            "batch_size": spec.batch_size,
            "element_budget": spec.budget,
            "drop_last": spec.drops_last,
            "uneven": spec.uneven,
            "seed": spec.seed,
            # A classic session with no jar has the same rows in the same order, and so the same states.
            "source": f"{source} under Spark Connect",
        }
        self._fresh: State = {"version": 2, "epoch": 0, "step": 0, "data": "0"}
        self._fresh["options"] = {name: str(value) for name, value in options.items()}

    def fresh_state(self) -> State:
        return self._fresh

    def check(self, state: State) -> None:
        _states.check_options(state, self._fresh)

    def _tables(self, multiple: int, size: int) -> Iterator[pa.Table]:
        """Runs the query, and gives tables of about `size` bytes and a `multiple` of some rows."""
        held: list[pa.Table] = []
        rows = taken = 0
        with refusals():
            for table in _fetched(self._frame):
                held.append(table)
                rows, taken = rows + len(table), taken + table.nbytes
                if rows >= multiple and taken >= size:
                    joined, rest = pa.concat_tables(held), rows % multiple
                    yield joined.slice(0, rows - rest)
                    held, rows, taken = [joined.slice(rows - rest)], rest, 0
        if rows:
            yield pa.concat_tables(held)

    def _laid_out(self, table: pa.Table) -> tuple[dict[str, Any], Array, Array]:
        """Returns the user's columns, and each row's id and a hash of its values."""
        *own, numbers, hashes = table.columns
        decoders = [
            _convert.of_cells(field.name, field.spec)
            if field.spec
            else _convert.ColumnDecoder(field, column.type)
            for field, column in zip(self.spec.fields, own, strict=True)
        ]
        partitions, positions = np.divmod(numbers.to_numpy(), 1 << _SPARKS_BITS)
        columns = _convert.laid_out(decoders, pa.table(own, self.spec.names))
        return columns, partitions << _OUR_BITS | positions, hashes.to_numpy()


class _StreamShard(_ConnectShard):
    """Streams the rows in the query's order. Its state has a fingerprint of those consumed."""

    def __init__(self, df: DataFrame, spec: LoaderSpec) -> None:
        super().__init__(df, spec, "stream")
        self.check(self.initial())

    def sampler(self, epoch: int, resumed: State) -> BatchSampler:
        sampler = BatchSampler()
        sampler.start = self.before(resumed, epoch)
        if epoch > resumed["epoch"]:
            sampler.start["data"] = "0"
        sampler.tasks = iter(()) if epoch < resumed["epoch"] else self._tasks(sampler.start)
        return sampler

    def _tasks(self, start: State) -> Iterator[GatherTask]:
        spec, number, seen, fingerprint = self.spec, 0, 0, 0
        size = spec.batch_size if spec.uneven == "fill" else None
        for table in self._tables(spec.batch_size, 0):
            columns, ids, hashes = self._laid_out(table)
            sums = np.cumsum(_shuffle.seeded_hash(0, np.arange(seen, seen + len(ids)), hashes))
            steps = []
            for rows in _batching.in_ranges(len(ids), spec.batch_size, spec.drops_last):
                number, data = number + 1, f"{(fingerprint + int(sums[rows[-1]])) % 2**64:x}"
                if number == start["step"] and data != start["data"]:
                    raise _states.other_data(start, data)
                if number > start["step"]:
                    steps.append(
                        PlannedBatch(_batching.filled(rows, size), len(rows), number, data)
                    )
            seen, fingerprint = seen + len(ids), fingerprint + int(sums[-1])
            if steps:
                block = Block(_blocks.to_bytes(columns | {_blocks.ID: (pa.array(ids), {})}))
                yield GatherTask(Blocks.of([block]), steps)
        if number < start["step"]:
            raise _states.other_data(start, f"{seen} rows")
        self.counts.add("dropped rows", seen % spec.batch_size if spec.drops_last else 0)


class _SpoolShard(_ConnectShard):
    """Spools the rows to temporary files, which are unlinked once mapped and so never left behind."""

    def __init__(self, df: DataFrame, spec: LoaderSpec) -> None:
        super().__init__(df, spec, "spool")
        key, budget = spec.options.get("key"), spec.budget
        _columns.check_names([name for name in (key, budget and budget.column) if name], spec.names)
        blocks, all_ids, fingerprint = [], [np.empty(0, np.int64)], 0
        buckets: Counter[int] = Counter()
        for table in self._tables(1, _SPOOL_BLOCK_BYTES):
            columns, ids, hashes = self._laid_out(table)
            ids = ids if key is None else _key_ids(key, columns[key][0])
            metadata = {_blocks.ID: ids} | self._metadata_columns(columns, len(ids))
            if budget is not None:
                found = np.unique(budget.buckets(metadata[_blocks.ELEMENTS]), return_counts=True)
                buckets.update(dict(zip(*(each.tolist() for each in found), strict=True)))
            blocks.append(_spill(columns | {n: (pa.array(v), {}) for n, v in metadata.items()}))
            all_ids.append(ids)
            fingerprint += int(_shuffle.seeded_hash(0, ids, hashes).sum())
        ids = np.concatenate(all_ids)
        self.rows, order = len(ids), None
        if spec.options.keys() & _ORDERING:
            order = (
                _shuffle.seeded_hash(spec.seed, _shuffle.EXCHANGE, 0, ids).view(np.int64).argsort()
            )
            if key is not None and (np.diff(ids[order]) == 0).any():
                raise TensorError(
                    f'The key column "{key}" holds a value twice. Name a column that is unique, or none.'
                )
        sizes = [(self.rows, spec.batch_size)]
        if budget is not None:
            sizes = [
                (n, min(spec.batch_size, budget.elements // top)) for top, n in buckets.items()
            ]
        steps = sum(n // size if spec.drops_last else -(-n // size) for n, size in sizes)
        self._spool = Spool(Blocks.of(blocks), order, self.rows, steps, steps, 0)
        self._fresh["data"] = f"{self.rows} rows, {fingerprint % 2**64:x}"
        self.check(self.initial())

    def _metadata_columns(self, columns: dict[str, Any], count: int) -> dict[str, Array]:
        spec, metadata = self.spec, {}
        if not {"shuffle_buffer_bytes", "element_budget"} & spec.options.keys():
            return {}
        picked = Blocks.of([Block(_blocks.to_bytes(columns))]).pick(np.arange(count))
        if "shuffle_buffer_bytes" in spec.options:
            metadata[_blocks.SIZE] = picked.sizes(spec.names)
        if spec.budget is not None:
            name, most, _ = spec.budget
            column = Collator(dataclasses.replace(spec, images={})).columns(picked, [])[name]
            if not isinstance(column, Tensors) and not column.is_numeric:
                raise TensorError(
                    f'Column "{name}" has no elements to count. Give the budget a column of tensors or arrays.'
                )
            lengths = np.diff(
                (column.rows if isinstance(column, Tensors) else column.rows(0)).offsets
            )
            if lengths.max() > most:
                raise TensorError(
                    f'A row of column "{name}" has {lengths.max()} elements, over the budget of {most} '
                    "for a batch. Raise the budget, or cut the row."
                )
            metadata[_blocks.ELEMENTS] = lengths
        return metadata

    def steps(self) -> int:
        return self._spool.steps

    def check(self, state: State) -> None:
        super().check(state)
        if state["data"] != self._fresh["data"] or state["step"] > self.steps():
            raise _states.other_data(state, self._fresh["data"])

    def sampler(self, epoch: int, resumed: State) -> BatchSampler:
        return SpoolSampler(self, self._spool, epoch, resumed)

    def close(self) -> None:
        self._spool = self._spool._replace(blocks=Blocks.of([]), order=None)


def _fetched(df: DataFrame) -> Iterator[pa.Table]:
    """Gives a query's rows in their order, without waiting for the last."""
    if _session.is_connect(df.sparkSession):
        replies = _session.arrow_from_connect(df, "to_table_as_iterator")
        yield from (each for each in replies if isinstance(each, pa.Table))
        return

    # It is pickled by value, so executors need only PyArrow.
    def serialized(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            step = max(1, len(batch) * _MESSAGE_BYTES // max(batch.nbytes, 1))
            for start in range(0, len(batch), step):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, batch.schema) as stream:
                    stream.write_batch(batch.slice(start, step))
                yield pa.record_batch([pa.array([sink.getvalue().to_pybytes()])], ["batch"])

    # A classic session streams only rows, a partition at a time. So each row is a batch.
    for row in df.mapInArrow(serialized, "batch binary").toLocalIterator():
        yield pa.ipc.open_stream(row[0]).read_all()


def _key_ids(name: str, keys: pa.Array) -> Array:
    if keys.null_count:
        raise TensorError(f'The key column "{name}" holds a null. Give every row a key of its own.')
    if pa.types.is_signed_integer(keys.type):
        return np.asarray(keys.to_numpy(), np.int64)
    if keys.type not in (pa.string(), pa.binary(), pa.large_string()):
        raise TensorError(
            f'The key column "{name}" is {keys.type}. Use an integer, string or binary column.'
        )
    keys = pa.concat_arrays([keys])  # It may be a slice.
    return _shuffle.key_ids(_blocks.data(keys), _blocks.offsets(keys))


def _spill(columns: dict[str, Any]) -> Block:
    with tempfile.NamedTemporaryFile(prefix="spark-tensor-") as file:
        try:
            file.write(_blocks.to_bytes(columns))
            file.flush()
        except OSError as failure:
            raise TensorError(
                f"Cannot write the loader's spool {file.name}: {failure}. Free the disk, or point "
                "TMPDIR at a larger one."
            ) from failure
        with pa.memory_map(file.name) as mapped:
            return Block(mapped.read_buffer())
