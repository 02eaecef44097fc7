package io.sparktensor.spark.internal.catalyst;

import io.sparktensor.internal.Failures;
import java.util.UUID;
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
 */
public final class DriverChannel implements AutoCloseable {
  private final String name = "spark-tensor-" + UUID.randomUUID();
  private final RpcEnv env;
  private final RpcEndpointRef endpoint;

  /** Runs on Spark's threads, so it must not block. It may reply later, from any thread. */
  public interface Receiver {
    void receive(Object[] message, Consumer<Object> reply);
  }

  /** A task's end of the channel. */
  public static final class Sender {
    /** The driver may keep a task waiting for as long as its user takes over a batch. */
    private static final RpcTimeout NEVER =
        new RpcTimeout(new FiniteDuration(365, TimeUnit.DAYS), "spark-tensor");

    private final RpcEndpointRef driver;

    public Sender(String name) {
      this.driver = RpcUtils.makeDriverRef(name, SparkEnv.get().conf(), SparkEnv.get().rpcEnv());
    }

    /** Waits for the driver's reply. */
    public boolean ask(Object... message) {
      return driver.<Boolean>askSync(message, NEVER, ClassTag$.MODULE$.apply(Boolean.class));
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
    this.endpoint = env.setupEndpoint(name, new Endpoint(env, receiver));
  }

  /** Returns what a {@link Sender} needs to find this channel. */
  public String name() {
    return name;
  }

  @Override
  public void close() {
    env.stop(endpoint);
  }

  private record Endpoint(RpcEnv rpcEnv, Receiver receiver) implements RpcEndpoint {
    @Override
    public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext call) {
      return new AbstractPartialFunction<>() {
        @Override
        public boolean isDefinedAt(Object message) {
          return message instanceof Object[];
        }

        @Override
        public BoxedUnit apply(Object message) {
          receiver.receive((Object[]) message, call::reply);
          return BoxedUnit.UNIT;
        }
      };
    }
  }
}
