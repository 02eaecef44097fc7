"""Loaders under Spark Connect, where rows come as Arrow batches and become blocks here."""

import dataclasses
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_tensor._block import _batching, _blocks, _order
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
from spark_tensor._spark import _session, _writer
from spark_tensor._storage import _convert
from spark_tensor._tensor import _columns
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Tensors
from spark_tensor._tensor._errors import TensorError, refusals

_SPOOL_BLOCK_BYTES = 64 << 20
# A row's id is its partition and its position there. Spark gives the position so many bits.
_SPARKS_BITS, _OUR_BITS = 33, 40
# The options that order the rows. Stored states list them in this order.
_ORDERING = ("shuffle_seed", "shuffle_buffer_bytes", "key")


def origin(df: DataFrame, plan: LoaderSpec, spooled: bool) -> WorkerShard:
    if df.isStreaming:
        raise TensorError(
            "A stream cannot be iterated over. Load each micro-batch in foreachBatch."
        )
    spools = spooled or plan.options.keys() & {*_ORDERING, "element_budget"}
    if plan.options.get("shuffle_partitions") and not {"key", "shuffle_seed"} & plan.options.keys():
        raise TensorError("Spark Connect sends the partitions in their order. Use shuffle_seed.")
    return _Spooled(df, plan) if spools else _Streamed(df, plan)


class _Fetched(WorkerShard):
    route, is_on_driver = "Spark Connect", True

    def __init__(self, df: DataFrame, plan: LoaderSpec, source: str) -> None:
        super().__init__(plan)
        cells = _writer.with_cells(_session.verified(df))
        # Spark hashes neither maps nor variants.
        hashed = [
            sql.col(each.name).cast("string")
            if any(word in each.dataType.simpleString() for word in ("map<", "variant"))
            else sql.col(each.name)
            for each in cells.schema
        ]
        self._frame = cells.select("*", sql.monotonically_increasing_id(), sql.xxhash64(*hashed))
        options = {name: plan.options.get(name) for name in _ORDERING} | {
            "batch_size": plan.batch_size,
            "element_budget": plan.budget,
            "drop_last": plan.drops_last,
            "uneven": plan.evening,
            "seed": plan.seed,
            "source": f"{source} under Spark Connect",
        }
        self._fresh: State = {"version": 2, "epoch": 0, "step": 0, "data": "0"}
        self._fresh["options"] = {name: str(value) for name, value in options.items()}

    def fresh_state(self) -> State:
        return self._fresh

    def check(self, state: State) -> None:
        _states.check_options(state, self._fresh)

    def _tables(self, multiple: int, size: int) -> Iterator[pa.Table]:
        """Gives tables of about a size, whose rows are a multiple of a number but for the last."""
        replies = _session.arrow_from_connect(self._frame, "to_table_as_iterator")
        held: list[pa.Table] = []
        rows = taken = 0
        with refusals():
            for table in (each for each in replies if isinstance(each, pa.Table)):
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
        readers = [
            _convert.of_cells(field.name, field.spec)
            if field.spec
            else _convert.Reader(field, column.type)
            for field, column in zip(self.plan.fields, own, strict=True)
        ]
        partitions, positions = np.divmod(numbers.to_numpy(), 1 << _SPARKS_BITS)
        columns = _convert.laid_out(readers, pa.table(own, self.plan.names))
        return columns, partitions << _OUR_BITS | positions, hashes.to_numpy()


class _Streamed(_Fetched):
    """One pass in the query's order. Its state identifies the rows that were consumed."""

    def __init__(self, df: DataFrame, plan: LoaderSpec) -> None:
        super().__init__(df, plan, "stream")
        self.check(self.initial())

    def feed(self, epoch: int, resumed: State, dropped: Callable[[int], None]) -> BatchSampler:
        feed = BatchSampler()
        feed.start = _states.before(resumed, epoch) | (
            {"data": "0"} if epoch > resumed["epoch"] else {}
        )
        feed.jobs = iter(()) if epoch < resumed["epoch"] else self._jobs(feed.start, dropped)
        return feed

    def _jobs(self, start: State, dropped: Callable[[int], None]) -> Iterator[GatherTask]:
        plan, number, seen, fingerprint = self.plan, 0, 0, 0
        size = plan.batch_size if plan.evening == "fill" else None
        for table in self._tables(plan.batch_size, 0):
            columns, ids, hashes = self._laid_out(table)
            sums = np.cumsum(_order.mix(0, np.arange(seen, seen + len(ids)), hashes))
            steps = []
            for rows in _batching.in_ranges(len(ids), plan.batch_size, plan.drops_last):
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
        dropped(seen % plan.batch_size if plan.drops_last else 0)


class _Spooled(_Fetched):
    """Its files have no names once they are mapped, so nothing is left if the process dies."""

    def __init__(self, df: DataFrame, plan: LoaderSpec) -> None:
        super().__init__(df, plan, "spool")
        key, budget = plan.options.get("key"), plan.budget
        _columns.check_names([name for name in (key, budget and budget.column) if name], plan.names)
        blocks, all_ids, fingerprint = [], [np.empty(0, np.int64)], 0
        buckets: dict[int, int] = {}
        for table in self._tables(1, _SPOOL_BLOCK_BYTES):
            columns, ids, hashes = self._laid_out(table)
            ids = ids if key is None else _key_ids(key, columns[key][0])
            marks = {_blocks.ID: ids} | self._measured(columns, len(ids))
            if budget is not None:
                found = np.unique(budget.buckets(marks[_blocks.ELEMENTS]), return_counts=True)
                for bucket, count in zip(*(each.tolist() for each in found), strict=True):
                    buckets[bucket] = buckets.get(bucket, 0) + count
            blocks.append(_spill(columns | {n: (pa.array(v), {}) for n, v in marks.items()}))
            all_ids.append(ids)
            fingerprint += int(_order.mix(0, ids, hashes).sum())
        ids = np.concatenate(all_ids)
        self.rows, order = len(ids), None
        if plan.options.keys() & _ORDERING:
            order = _order.mix(plan.seed, _order.EXCHANGE, 0, ids).view(np.int64).argsort()
            if key is not None and (np.diff(ids[order]) == 0).any():
                raise TensorError(
                    f'The key column "{key}" holds a value twice. Name a column that is unique, or none.'
                )
        sizes = [(self.rows, plan.batch_size)]
        if budget is not None:
            sizes = [
                (n, min(plan.batch_size, budget.elements // top)) for top, n in buckets.items()
            ]
        steps = sum(n // size if plan.drops_last else -(-n // size) for n, size in sizes)
        self._spool = Spool(Blocks.of(blocks), order, self.rows, steps, steps, 0)
        self._fresh["data"] = f"{self.rows} rows, {fingerprint % 2**64:x}"
        self.check(self.initial())

    def _measured(self, columns: dict[str, Any], count: int) -> dict[str, Array]:
        plan, marks = self.plan, {}
        if not {"shuffle_buffer_bytes", "element_budget"} & plan.options.keys():
            return {}
        picked = Blocks.of([Block(_blocks.to_bytes(columns))]).pick(np.arange(count))
        if "shuffle_buffer_bytes" in plan.options:
            marks[_blocks.SIZE] = picked.sizes(plan.names)
        if plan.budget is not None:
            name, most, _ = plan.budget
            column = Collator(dataclasses.replace(plan, images={})).columns(picked, [])[name]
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
            marks[_blocks.ELEMENTS] = lengths
        return marks

    def steps(self) -> int:
        return self._spool.steps

    def check(self, state: State) -> None:
        super().check(state)
        if state["data"] != self._fresh["data"] or state["step"] > self.steps():
            raise _states.other_data(state, self._fresh["data"])

    def feed(self, epoch: int, resumed: State, dropped: Callable[[int], None]) -> BatchSampler:
        return SpoolSampler(self._spool, self.plan, epoch, resumed, dropped)

    def close(self) -> None:
        self._spool = self._spool._replace(blocks=Blocks.of([]), order=None)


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
    return _order.key_ids(_blocks.data(keys), _blocks.offsets(keys))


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
