package io.sparktensor.spark.internal.compat;

import io.sparktensor.internal.Failures;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEndpoint;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.rpc.RpcTimeout;
import org.apache.spark.util.RpcUtils;
import scala.PartialFunction;
import scala.concurrent.duration.FiniteDuration;
import scala.reflect.ClassTag$;
import scala.runtime.AbstractPartialFunction;
import scala.runtime.BoxedUnit;

/**
 * Lets running tasks talk to the driver over Spark's own connection, so that no port is opened and
 * Spark's authentication and encryption apply. Messages hold only JDK types, because Spark reads
 * them with a class loader that may not see a notebook's jars.
 *
 * <p>Closing fails every message that has no reply yet, or its task would keep its slot for ever.
 */
public final class DriverChannel implements AutoCloseable {
  private final String name = "spark-tensor-" + UUID.randomUUID();
  private final RpcEnv env;
  private final RpcEndpointRef endpoint;

  /** Runs on Spark's threads, so it must not block. It may reply later, from any thread. */
  public interface Receiver {
    void receive(Object[] message, Consumer<Object> reply);
  }

  /**
   * A task's end of the channel. It wraps Spark's undeclared checked exceptions: one that escapes a
   * thread of ours ends the executor.
   */
  public static final class Sender {
    /** The driver may keep a task waiting for as long as its user takes over a batch. */
    private static final RpcTimeout NEVER =
        new RpcTimeout(new FiniteDuration(365, TimeUnit.DAYS), "spark-tensor");

    private final RpcEndpointRef driver;

    public Sender(String name) {
      try {
        this.driver = RpcUtils.makeDriverRef(name, SparkEnv.get().conf(), SparkEnv.get().rpcEnv());
      } catch (Exception e) {
        throw Failures.rethrow(e);
      }
    }

    /** Waits for the driver's reply. */
    public boolean ask(Object... message) {
      try {
        return driver.<Boolean>askSync(message, NEVER, ClassTag$.MODULE$.apply(Boolean.class));
      } catch (Exception e) {
        throw Failures.rethrow(e);
      }
    }

    /** Waits for a reply that may never come. Spark kills tasks without interrupting them. */
    public Object askUntilKilled(TaskContext task, Object... message) {
      scala.concurrent.Future<Object> reply =
          driver.ask(message, NEVER, ClassTag$.MODULE$.AnyRef());
      while (true) {
        try {
          return scala.concurrent.Await.result(
              reply, new FiniteDuration(100, TimeUnit.MILLISECONDS));
        } catch (TimeoutException waiting) {
          Tasks.checkAlive(task);
        } catch (Exception e) {
          throw Failures.rethrow(e);
        }
      }
    }
  }

  public DriverChannel(SparkContext spark, Receiver receiver) {
    this.env = spark.env().rpcEnv();
    this.endpoint =
        env.setupEndpoint(name, new Endpoint(env, receiver, ConcurrentHashMap.newKeySet()));
  }

  /** Returns what a {@link Sender} needs to find this channel. */
  public String name() {
    return name;
  }

  @Override
  public void close() {
    env.stop(endpoint);
  }

  private record Endpoint(RpcEnv rpcEnv, Receiver receiver, Set<RpcCallContext> unanswered)
      implements RpcEndpoint {
    @Override
    public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext call) {
      return new AbstractPartialFunction<>() {
        @Override
        public boolean isDefinedAt(Object message) {
          return message instanceof Object[];
        }

        @Override
        public BoxedUnit apply(Object message) {
          unanswered.add(call);
          try {
            receiver.receive((Object[]) message, answer -> reply(call, answer));
          } catch (RuntimeException e) {
            fail(call, e);
          }
          return BoxedUnit.UNIT;
        }
      };
    }

    /** Spark calls this after the last message. */
    @Override
    public void onStop() {
      unanswered.forEach(
          call -> fail(call, new CancellationException("The job has ended on the driver.")));
    }

    private void reply(RpcCallContext call, Object answer) {
      if (unanswered.remove(call)) {
        call.reply(answer);
      }
    }

    private void fail(RpcCallContext call, RuntimeException failure) {
      if (unanswered.remove(call)) {
        call.sendFailure(failure);
      }
    }
  }
}
