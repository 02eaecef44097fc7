package io.sparktensor.internal.column;

import java.util.function.IntSupplier;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * What a task needs from the engine that runs it, which is Spark or none.
 *
 * @param name names the task's threads and allocator
 * @param maxBytes the limit on its native memory
 * @param context wraps the body of each thread that it starts
 * @param checkAlive throws if the task is being killed
 * @param codec converts the engine's own values to and from Arrow, if it has any
 * @param cores gives the number of cores that the task may use at the moment
 */
public record TaskEnvironment(
    String name,
    long maxBytes,
    UnaryOperator<Runnable> context,
    Runnable checkAlive,
    @Nullable ValueCodec codec,
    IntSupplier cores) {
  /**
   * Returns the environment of a process with no Spark. It divides the machine's cores among the
   * local ranks of a launcher such as torchrun.
   */
  public static TaskEnvironment alone(String name, long maxBytes) {
    String ranks = System.getenv().getOrDefault("LOCAL_WORLD_SIZE", "").strip();
    int sharing = ranks.matches("[1-9]\\d{0,8}") ? Integer.parseInt(ranks) : 1;
    int cores = Math.max(1, Runtime.getRuntime().availableProcessors() / sharing);
    return new TaskEnvironment(
        name, maxBytes, UnaryOperator.identity(), () -> {}, null, () -> cores);
  }
}
