package io.sparktensor.serving.internal;

import io.prometheus.metrics.core.metrics.Counter;
import io.prometheus.metrics.core.metrics.Gauge;
import io.prometheus.metrics.core.metrics.Histogram;
import io.prometheus.metrics.expositionformats.PrometheusTextFormatWriter;
import io.prometheus.metrics.model.registry.PrometheusRegistry;
import io.sparktensor.Batch;
import io.sparktensor.TensorFunction;
import java.io.ByteArrayOutputStream;
import java.io.IOException;

/** What {@code /metrics} shows. */
public final class Metrics {
  static final String CONTENT_TYPE = PrometheusTextFormatWriter.CONTENT_TYPE;

  private final PrometheusRegistry registry = new PrometheusRegistry();

  final Counter requests =
      Counter.builder()
          .name("spark_tensor_requests")
          .help("Inference requests, by their HTTP status.")
          .labelNames("status")
          .register(registry);
  final Gauge underWay =
      Gauge.builder()
          .name("spark_tensor_requests_under_way")
          .help("Admitted requests with no answer yet.")
          .register(registry);
  final Histogram latency =
      Histogram.builder()
          .name("spark_tensor_request_seconds")
          .help("The time to an admitted request's answer.")
          .classicOnly()
          .register(registry);

  private final Histogram rows =
      Histogram.builder()
          .name("spark_tensor_batch_rows")
          .help("The rows in each batch that the model ran.")
          .classicOnly()
          .classicExponentialUpperBounds(1, 2, 12)
          .register(registry);

  public TensorFunction<Batch, Batch> counting(TensorFunction<Batch, Batch> model) {
    return batch -> {
      rows.observe(batch.rows());
      return model.apply(batch);
    };
  }

  byte[] text() throws IOException {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    PrometheusTextFormatWriter.create().write(out, registry.scrape());
    return out.toByteArray();
  }
}
