package io.sparktensor.spark.internal.train;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import io.sparktensor.spark.internal.compat.DriverChannel;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.function.Consumer;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * The blocks that have reached the driver and are not yet read. It takes each block of each
 * partition once and in order, whatever Spark retries, and holds back its reply to a task while it
 * is full.
 */
final class BlockInbox implements DriverChannel.Receiver {
  private static final long MAX_BYTES = 32L << 20;

  private final int partitions;
  private final Deque<Received> blocks = new ArrayDeque<>();
  private final List<Consumer<Object>> waiting = new ArrayList<>();
  private final CRC32C checksum = new CRC32C();
  private long bytes;
  private int partition;
  private int partitionTaken;
  private long received;
  private @Nullable Throwable failure;

  BlockInbox(int partitions) {
    this.partitions = partitions;
  }

  @Override
  public synchronized void receive(Object[] message, Consumer<Object> reply) {
    long number = (Long) message[1];
    byte[] block = (byte[]) message[3];
    if (failure != null || (Integer) message[0] != partition) {
      reply.accept(false);
    } else if (number < received && block.length > 0) {
      reply.accept(true);
    } else if (number != received || (Long) message[2] != checksum.getValue()) {
      fail(
          new TensorException(
              "Partition %d had to be read again, and gave other rows or another order, so rows would be lost or repeated. Write the DataFrame out, or checkpoint it, and read that."
                  .formatted(partition)));
      reply.accept(false);
    } else if (block.length == 0) {
      partition++;
      received = 0;
      checksum.reset();
      reply.accept(true);
    } else {
      blocks.add(new Received(partition, block));
      bytes += block.length;
      received++;
      checksum.update(block);
      waiting.add(reply);
      releaseIfRoom();
    }
    notifyAll();
  }

  /** Returns the next block, or null after the last. */
  synchronized byte @Nullable [] take() throws InterruptedException {
    while (blocks.isEmpty() && partition < partitions) {
      if (failure != null) {
        throw Failures.rethrow(failure);
      }
      wait();
    }
    Received block = blocks.poll();
    if (block == null) {
      return null;
    }
    partitionTaken = block.partition;
    bytes -= block.bytes.length;
    releaseIfRoom();
    notifyAll();
    return block.bytes;
  }

  synchronized double fractionTaken() {
    return (double) partitionTaken / Math.max(1, partitions);
  }

  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  private record Received(int partition, byte[] bytes) {}

  /** The partition and the block at which the next task must start. */
  record Position(int partition, long blocks) {}

  /** Waits until there is room, and returns null if nothing is left to send. */
  synchronized @Nullable Position awaitRoom() throws InterruptedException {
    while (bytes >= MAX_BYTES && failure == null) {
      wait();
    }
    return failure != null || partition == partitions ? null : new Position(partition, received);
  }

  synchronized boolean isHoldingTask() {
    return !waiting.isEmpty();
  }

  /** Tells the tasks that wait for room to end, which frees their slots. */
  synchronized void dismiss() {
    answer(false);
  }

  synchronized void fail(Throwable cause) {
    failure = failure == null ? cause : failure;
    answer(false);
    notifyAll();
  }

  private void releaseIfRoom() {
    if (bytes < MAX_BYTES) {
      answer(true);
    }
  }

  private void answer(boolean goOn) {
    waiting.forEach(reply -> reply.accept(goOn));
    waiting.clear();
  }
}
