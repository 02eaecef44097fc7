package io.sparktensor.internal.column;

import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * What the engine around a task lends to it.
 *
 * @param name names the task's threads and allocator
 * @param maxBytes the limit on its native memory
 * @param context wraps the body of each thread that it starts
 * @param checkAlive throws if the task is being killed
 * @param codec converts the engine's own values to and from Arrow, if it has any
 */
public record Host(
    String name,
    long maxBytes,
    UnaryOperator<Runnable> context,
    Runnable checkAlive,
    @Nullable ValueCodec codec) {}
