package io.sparktensor.internal;

import java.util.concurrent.Executor;

/** Runs each task on a daemon thread of its own, which is named for its role. */
public record DaemonThreads(String role) implements Executor {
  @Override
  public void execute(Runnable task) {
    Thread thread = new Thread(task, "spark-tensor-" + role);
    thread.setDaemon(true);
    thread.start();
  }
}
