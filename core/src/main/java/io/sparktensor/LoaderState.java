package io.sparktensor;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.internal.block.ResumeState;
import java.io.Serial;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The position of a training loop in its data. Store it beside the model, as {@link #toString} or
 * by Java serialization. A loader that resumes from it yields exactly the batches that were left.
 */
@DefaultSerializer(JavaSerializer.class)
public final class LoaderState implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  // Java serialization stores these by name. States of version 1 were stored with no version.
  // Those from before revisions were stored with none.
  private final int version;
  private final int epoch;
  private final long step;
  private final long rows;
  private final String data;
  private final Map<String, String> options;
  private final @Nullable List<String> revisions;

  LoaderState(ResumeState state) {
    this.version = state.version();
    this.epoch = state.epoch();
    this.step = state.step();
    this.rows = state.rows();
    this.data = state.data();
    this.options = state.options();
    this.revisions = state.revisions();
  }

  /** Reads what {@link #toString} wrote. */
  public static LoaderState parse(String text) {
    return new LoaderState(ResumeState.parse(text));
  }

  /** Returns the epoch, counted from 0. */
  public int epoch() {
    return epoch;
  }

  /** Returns the number of batches of that epoch that were handed out. */
  public long step() {
    return step;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof LoaderState that && state().equals(that.state());
  }

  @Override
  public int hashCode() {
    return state().hashCode();
  }

  /** Returns one line of JSON. */
  @Override
  public String toString() {
    return state().toString();
  }

  private ResumeState state() {
    return new ResumeState(
        Math.max(version, 1),
        epoch,
        step,
        rows,
        data,
        options,
        Objects.requireNonNullElse(revisions, List.of()));
  }
}
