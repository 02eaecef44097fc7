"""One rank's share of a dataset that is batched by an element budget."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from spark_tensor._load import _batch_samplers, _bucket_pools
from spark_tensor._load._batch_samplers import GROUP_BYTES, BatchSampler, GatherTask, PlannedBatch
from spark_tensor._load._bucket_pools import Pools, SourceBuckets
from spark_tensor._load._dataset_shard import DatasetShard, FetchingSampler, Reopenable
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._mixture import Mixture
from spark_tensor._load._shardable import EpochReader, ShardableDataset
from spark_tensor._load._states import State
from spark_tensor._load._worker_rank import WorkerRank
from spark_tensor._order import _epoch_order
from spark_tensor._order._budget_plan import BudgetPlan
from spark_tensor._order._budget_schedule import BudgetSchedule, Step
from spark_tensor._order._epoch_order import OrderSettings
from spark_tensor._tensor._arrays import Array

# A loader warns if small windows change its count of batches by more than this share.
_MOST_WASTE = 0.25


def shard_of(
    source: Reopenable, spec: LoaderSpec, worker_rank: Callable[[], WorkerRank]
) -> DatasetShard:
    return (DatasetShard if spec.budget is None else BudgetShard)(source, spec, worker_rank)


class _Planner:
    """Plans epochs, and keeps the latest plans and the buckets of the data that they were of."""

    def __init__(self, spec: LoaderSpec) -> None:
        budget = spec.budget
        assert budget is not None
        self._drop_last, self._has_warned = spec.drops_last, False
        self._sizes = np.minimum(spec.batch_size, budget.elements // budget.all_buckets())
        self._buckets = functools.lru_cache(2)(
            lambda data: [SourceBuckets(source, budget) for source in data.sources]
        )
        self._plans: dict[object, tuple[Pools, BudgetPlan]] = {}

    def plan(
        self, data: ShardableDataset, settings: OrderSettings, epoch: int
    ) -> tuple[Pools, BudgetPlan]:
        key = data, settings, epoch
        found = self._plans.pop(key, None) or self._new(*key)
        self._plans = dict([*self._plans.items()][-2:]) | {key: found}
        return found

    def _new(
        self, data: ShardableDataset, settings: OrderSettings, epoch: int
    ) -> tuple[Pools, BudgetPlan]:
        pools = _bucket_pools.of(data, self._buckets(data), settings, epoch)
        rows = pools.counts(len(self._sizes))
        plan = BudgetPlan(rows, self._sizes, self._drop_last, pools.most, settings, epoch)
        if abs(plan.count - plan.ideal) > _MOST_WASTE * plan.ideal and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"An epoch has {plan.count} batches in place of {plan.ideal}, since each window "
                "ends its own buckets. Raise window_bytes, or give the element_budget fewer buckets.",
                stacklevel=2,
            )
        return pools, plan


class BudgetShard(DatasetShard):
    def __init__(
        self, source: Reopenable, spec: LoaderSpec, worker_rank: Callable[[], WorkerRank]
    ) -> None:
        self._planner = _Planner(spec)
        super().__init__(source, spec, worker_rank)
        self.has_steady_steps = not isinstance(self.data, Mixture)

    def steps_in(self, epoch: int) -> int:
        # All epochs of a dataset have as many, so the one that is planned already can tell.
        planned = self._checked_epoch if self.has_steady_steps else epoch
        return self._count(self.data, self._settings(self._loaded), planned, 0)

    def check(self, state: State) -> None:
        super().check(state)
        self._checked_epoch: int = state["epoch"]

    def _order(self, data: ShardableDataset, settings: OrderSettings) -> OrderSettings:
        return _bucket_pools.order_settings(data, settings)

    def _count(
        self, data: ShardableDataset, settings: OrderSettings, epoch: int, consumed: int
    ) -> int:
        _, plan = self._planner.plan(data, self._order(data, settings), epoch)
        return self._schedule_of(plan, settings, consumed).count

    def _sampler(
        self, data: ShardableDataset, settings: OrderSettings, start: State, consumed: int
    ) -> BatchSampler:
        order = self._order(data, settings)
        pools, plan = self._planner.plan(data, order, start["epoch"])
        schedule = self._schedule_of(plan, settings, consumed)
        return _BudgetSampler(self, data, order, start, pools, schedule)

    def _schedule_of(
        self, plan: BudgetPlan, settings: OrderSettings, consumed: int
    ) -> BudgetSchedule:
        uneven = "drop" if self.spec.drops_last else self.spec.uneven
        return BudgetSchedule(plan, consumed, settings.lanes, self.worker_rank().world_size, uneven)


class _OpenPool(NamedTuple):
    """The pool that a lane is in. `task` has its windows, and no steps."""

    number: int
    task: GatherTask


class _BudgetSampler(FetchingSampler):
    def __init__(
        self,
        shard: BudgetShard,
        data: ShardableDataset,
        order: OrderSettings,
        start: State,
        pools: Pools,
        schedule: BudgetSchedule,
    ) -> None:
        super().__init__(shard, data, order, start)
        self._pools, self._schedule = pools, schedule
        self._readers: dict[int, EpochReader] = {}
        self._sorted: dict[int, tuple[int, Array]] = {}
        """By lane, the latest pool that was planned and its positions by bucket."""
        self._planned: dict[int, Step] = {}
        """By number, the steps that no task has yet."""
        self.tasks = self._tasks()

    def _steps(self) -> Iterator[PlannedBatch]:
        schedule, (rank, world_size, _) = self._schedule, self._worker_rank
        end, last = schedule.consumed, self.start["step"] + schedule.count
        for number, step in enumerate(schedule.steps(rank), self.start["step"] + 1):
            (lane, pool, places), end = step.part, step.consumed
            rows = self._by_bucket(lane, pool)[places.start : places.stop].astype(np.int64)
            self._planned[number] = step
            yield PlannedBatch(
                rows + self._pools.edges[pool],
                0 if step.is_filler else len(rows),
                number,
                self.start["data"],
                self._rows if number == last else end,
            )
        dropped = _epoch_order.lane_of(self._rows - end, world_size, rank)
        self._counts.add("dropped rows", len(dropped))

    def _by_bucket(self, lane: int, pool: int) -> Array:
        if lane not in self._sorted or self._sorted[lane][0] != pool:
            known = dict(self._sorted.values())
            self._sorted[lane] = pool, known[pool] if pool in known else self._pools.by_bucket(pool)
        return self._sorted[lane][1]

    def _tasks(self) -> Iterator[GatherTask]:
        opened: dict[int, _OpenPool] = {}

        def place(batch: PlannedBatch) -> tuple[int, int, bool]:
            step = self._planned.pop(batch.number)
            return step.part.lane, step.part.pool, step.is_whole

        most_rows = GROUP_BYTES / max(1, self._data.row_bytes)
        for group in _batch_samplers.grouped(self._steps(), most_rows):
            for (lane, pool, is_whole), batches in itertools.groupby(group, place):
                if lane not in self._readers:
                    self._readers[lane] = self._new_reader()
                if lane not in opened or opened[lane].number != pool:
                    task = self._readers[lane].whole(self._pools.positions(pool))
                    opened[lane] = _OpenPool(pool, task)
                if is_whole:
                    self._readers[lane].fetch_ahead()
                yield opened[lane].task._replace(steps=list(batches))
