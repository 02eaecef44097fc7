package io.sparktensor.internal.dataset;

import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.column.RowSelection;
import io.sparktensor.internal.order.EpochOrder;
import io.sparktensor.internal.order.StepSchedule;
import java.io.Serializable;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Rows that workers can share out with no Spark: a dataset, or a mix of datasets. */
public interface ShardableDataset {
  /** Returns what it is, such as "a snapshot". */
  String kind();

  String identity();

  /** Returns a revision for each source, which is "" for a format that has none. */
  List<String> revisions();

  /** Returns this as it was when its sources had those revisions, or refuses them. */
  ShardableDataset at(List<String> revisions);

  List<ColumnType> columns();

  /** Returns the number of rows in an epoch. */
  long rows();

  /** Returns the number of rows in an epoch with these settings, which may be a few more. */
  default long rows(EpochOrder.Settings settings) {
    return rows();
  }

  /** Returns whether it is a recipe in which every epoch has all rows of all sources. */
  default boolean untilAll() {
    return false;
  }

  /** Returns by what factor its blocks grow when their text is decoded. */
  long textScale();

  /** Refuses a cache that cannot hold the present and the next window of {@code lanes} lanes. */
  void requireRoom(EpochOrder.Settings settings, int lanes);

  Reader reader(EpochOrder.Settings settings, int epoch);

  /** Returns what another JVM needs to open the same data, also once more is appended. */
  Opener reference();

  interface Opener extends Serializable {
    ShardableDataset open();
  }

  /** Reads the rows of one epoch, on one thread. */
  interface Reader extends AutoCloseable {
    /**
     * Adds the rows of a run to {@code into}. They stay valid until the callbacks that it gives to
     * {@code releases} have run.
     *
     * @param ahead whether to fetch ahead, since more of the lane will be read
     */
    void select(
        StepSchedule.Run run, boolean ahead, RowSelection into, Consumer<Runnable> releases);

    /** Describes the rows that a mix has selected since the last call. Other data gives null. */
    default @Nullable MixedRows mixedRows() {
      return null;
    }

    /** Unmaps all blocks. Nothing may be reading their rows. */
    @Override
    void close();
  }

  /**
   * The draw and the source of each row in a batch of a mix. Filler rows repeat the first ones.
   *
   * @param numbers for each row, the number of its draw times {@code sources}, plus its source
   * @param sourceColumn the name of a column to add, with each row's source
   */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  record MixedRows(long[] numbers, int sources, @Nullable String sourceColumn) {
    /** Returns a number that replaces the row's id in seeds, since a row may be drawn twice. */
    public long number(int row) {
      return numbers[row % numbers.length];
    }

    public long source(int row) {
      return number(row) % sources;
    }
  }
}
