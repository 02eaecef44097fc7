package io.sparktensor.internal.load;

import io.sparktensor.internal.block.ElementBudget;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.dataset.BucketPools;
import io.sparktensor.internal.dataset.PoolReader;
import io.sparktensor.internal.dataset.ShardableDataset;
import io.sparktensor.internal.dataset.SourceBuckets;
import io.sparktensor.internal.order.BudgetPlan;
import io.sparktensor.internal.order.BudgetSchedule;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.UnevenSteps;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Plans one worker's epochs of a dataset by an element budget, and keeps the latest plans. */
final class BudgetPlanner {
  private static final Logger LOG = LoggerFactory.getLogger(BudgetPlanner.class);

  /** It warns if small windows change the count of batches by more than this share. */
  private static final double MOST_WASTE = 0.25;

  private static final int KEPT_PLANS = 3;

  private final ElementBudget budget;
  private final LoadOptions options;
  private final EpochOrder.Settings settings;
  private final WorkerRank worker;
  private final int[] sizes;

  /** By the data's identity. */
  private final Map<String, List<SourceBuckets>> buckets = new HashMap<>();

  private final Map<Key, Planned> plans = new LinkedHashMap<>(4, 0.75f, true);
  private boolean hasWarned;

  private record Key(String data, int epoch) {}

  private record Planned(BucketPools pools, BudgetPlan plan) {}

  BudgetPlanner(
      ElementBudget budget, LoadOptions options, EpochOrder.Settings settings, WorkerRank worker) {
    this.budget = budget;
    this.options = options;
    this.settings = settings;
    this.worker = worker;
    this.sizes =
        Arrays.stream(budget.allBuckets())
            .map(longest -> budget.rowsPerBatch(longest, options.maxRows()))
            .toArray();
  }

  BudgetSchedule schedule(ShardableDataset data, int epoch, long consumed) {
    UnevenSteps uneven = options.dropLast ? UnevenSteps.DROP : options.uneven;
    return new BudgetSchedule(
        planned(data, epoch).plan, consumed, settings.lanes(), worker.workers(), uneven);
  }

  BatchSampler sampler(
      ShardableDataset data, ResumeState start, long consumed, StatsCounter counter) {
    return new BudgetSampler(
        schedule(data, start.epoch(), consumed),
        new PoolReader(planned(data, start.epoch()).pools),
        new BudgetSampler.Rest(
            start, consumed, data.rows(BucketPools.orderSettings(data, settings))),
        worker,
        options.maxBatchBytes,
        counter);
  }

  private synchronized Planned planned(ShardableDataset data, int epoch) {
    Planned found =
        plans.computeIfAbsent(new Key(data.identity(), epoch), key -> plan(data, epoch));
    if (plans.size() > KEPT_PLANS) {
      plans.remove(plans.keySet().iterator().next());
    }
    return found;
  }

  private Planned plan(ShardableDataset data, int epoch) {
    List<SourceBuckets> sources =
        buckets.computeIfAbsent(data.identity(), unused -> SourceBuckets.of(data, budget));
    BucketPools pools =
        new BucketPools(
            data, sources, sizes.length, BucketPools.orderSettings(data, settings), epoch);
    BudgetPlan plan = pools.plan(sizes, options.dropLast);
    double waste = (double) Math.abs(plan.count() - plan.ideal());
    if (waste > MOST_WASTE * (double) plan.ideal() && !hasWarned) {
      hasWarned = true;
      LOG.warn(
          "An epoch has {} batches in place of {}, since each window ends its own buckets. Raise windowBytes, or give the elementBudget fewer buckets.",
          plan.count(),
          plan.ideal());
    }
    return new Planned(pools, plan);
  }
}
