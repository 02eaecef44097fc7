package io.sparktensor.internal.load;

import io.sparktensor.DType;
import io.sparktensor.internal.block.ResumeState;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.RowShapes;
import io.sparktensor.internal.image.ImageProgram;
import io.sparktensor.internal.tensor.TensorView;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import org.jspecify.annotations.Nullable;

/**
 * A collated batch in staging memory, which is not reused before its one {@link #close}.
 *
 * @param result maps and lists around {@link TensorView}, {@link StagedRagged}, {@link PaddedRows}
 *     and any other objects. The views' lease has ended: their owner reads {@link TensorView#bytes}
 * @param masks bool[rows] for each column whose nulls were filled
 * @param state that of a consumer who has taken this batch
 */
public record HostBatch(
    int rows,
    long bytes,
    @Nullable Object result,
    Map<String, TensorView> masks,
    ResumeState state,
    BatchArena arena)
    implements AutoCloseable {
  /** Images as uint8, which become floats of {@code dtype} on their device. */
  public record RawImages(TensorView pixels, ImageProgram steps, DType dtype) {}

  public record StagedRagged(
      TensorView values, TensorView offsets, TensorView shapes, RowShapes rowShapes, int rank) {}

  /**
   * Copies the maps and lists of a result, and replaces every other object by what {@code leaf}
   * returns for it and its path.
   */
  public static @Nullable Object transform(
      @Nullable Object node, String path, BiFunction<String, Object, Object> leaf) {
    if (node instanceof Map<?, ?> map) {
      Map<@Nullable Object, @Nullable Object> copy = new LinkedHashMap<>();
      map.forEach(
          (key, value) ->
              copy.put(
                  key,
                  transform(value, path.isEmpty() ? String.valueOf(key) : path + "." + key, leaf)));
      return copy;
    }
    if (node instanceof List<?> list) {
      List<@Nullable Object> copy = new ArrayList<>(list.size());
      list.forEach(value -> copy.add(transform(value, path, leaf)));
      return copy;
    }
    return node == null ? null : leaf.apply(path, node);
  }

  @Override
  public void close() {
    arena.release();
  }
}
