package io.sparktensor.internal.column;

import io.sparktensor.internal.Failures;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.IntConsumer;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/** Every thread of one task or one loader. None outlives {@link #close}. */
public final class TaskThreads implements AutoCloseable {
  private final String name;
  private final int count;
  private final UnaryOperator<Runnable> context;
  private final List<Thread> started = new CopyOnWriteArrayList<>();
  private final ExecutorService pool;

  /**
   * @param count the size of the pool, whose threads start on demand
   * @param context wraps each thread's body, to carry the engine's thread-local state over
   */
  public TaskThreads(String name, int count, UnaryOperator<Runnable> context) {
    this.name = name;
    this.count = count;
    this.context = context;
    this.pool =
        Executors.newFixedThreadPool(count, body -> create("collate-" + started.size(), body));
  }

  public int count() {
    return count;
  }

  public Executor pool() {
    return pool;
  }

  /** Starts a thread outside the pool. */
  public void start(String role, Runnable body) {
    create(role, body).start();
  }

  /**
   * Runs parts 0 to {@code parts - 1} and waits for them. The caller takes parts too, so this makes
   * progress even when it is called from the pool and every other thread is busy.
   */
  public void parallel(int parts, IntConsumer part) {
    AtomicInteger next = new AtomicInteger();
    AtomicReference<@Nullable Throwable> failure = new AtomicReference<>();
    Semaphore done = new Semaphore(0);
    Runnable work =
        () -> {
          for (int i = next.getAndIncrement(); i < parts; i = next.getAndIncrement()) {
            try {
              if (failure.get() == null) {
                part.accept(i);
              }
            } catch (Throwable e) {
              failure.compareAndSet(null, e);
            } finally {
              done.release();
            }
          }
        };
    try {
      for (int helper = 1; helper < Math.min(parts, count); helper++) {
        pool.execute(work);
      }
    } catch (RejectedExecutionException closing) {
      failure.compareAndSet(null, closing);
    }
    work.run();
    // Not interruptible: the caller frees the memory that the parts are writing.
    done.acquireUninterruptibly(parts);
    Throwable failed = failure.get();
    if (failed != null) {
      throw Failures.rethrow(failed);
    }
  }

  /** Interrupts every thread and waits for it, since the memory that it uses is freed next. */
  @Override
  public void close() {
    pool.shutdownNow();
    started.forEach(Thread::interrupt);
    boolean interrupted = false;
    for (int i = 0; i < started.size(); i++) {
      while (started.get(i).isAlive() && !started.get(i).equals(Thread.currentThread())) {
        try {
          started.get(i).join();
        } catch (InterruptedException e) {
          interrupted = true;
        }
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private Thread create(String role, Runnable body) {
    Thread thread = new Thread(context.apply(body), "spark-tensor-" + name + "-" + role);
    thread.setDaemon(true);
    started.add(thread);
    return thread;
  }
}
