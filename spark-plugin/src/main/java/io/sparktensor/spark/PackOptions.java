package io.sparktensor.spark;

import io.sparktensor.spark.internal.udf.SequencePacker;
import java.util.List;
import java.util.Locale;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** How {@link Tensors#pack} ends documents, and treats long ones. Each method returns a copy. */
public final class PackOptions {
  /** What becomes of a document that is longer than a row. */
  public enum TooLong {
    /** Its pieces go into several rows. */
    SPLIT,
    /** Its start fills one row, with no end token. */
    TRUNCATE,
    /** It is left out. */
    DROP,
    /** The job fails. */
    ERROR
  }

  private static final Logger LOG = LoggerFactory.getLogger(PackOptions.class);

  private final @Nullable Long separator;
  private final @Nullable Long endToken;
  private final @Nullable String tooLong;

  private PackOptions(@Nullable Long separator, @Nullable Long endToken, @Nullable String tooLong) {
    this.separator = separator;
    this.endToken = endToken;
    this.tooLong = tooLong;
  }

  /** Keeps documents whole, and adds no token. */
  public static PackOptions defaults() {
    return new PackOptions(null, null, null);
  }

  /** Joins the documents end to end with this token after each, so that they run on across rows. */
  public PackOptions separator(long token) {
    return new PackOptions(token, endToken, tooLong);
  }

  /** Puts this token after each document, which still stays whole. */
  public PackOptions endToken(long token) {
    return new PackOptions(separator, token, tooLong);
  }

  /**
   * By default, a long document is split if there is one column, and an error if there are several.
   * With any choice here but the error, {@code pack} first runs a job that counts such documents,
   * and logs a warning if there are any.
   */
  public PackOptions tooLong(TooLong choice) {
    return new PackOptions(separator, endToken, choice.name().toLowerCase(Locale.ROOT));
  }

  Dataset<Row> plan(Dataset<Row> data, List<String> columns, int length) {
    SequencePacker packer =
        SequencePacker.of(data.schema(), columns, length, separator, endToken, tooLong);
    Dataset<Row> packed = packer.plan(data);
    if (tooLong != null) {
      packer.warning(data).ifPresent(LOG::warn);
    }
    if (packer.leavesLabelsOut(data.schema())) {
      LOG.warn(
          "The column \"labels\" is not packed, so a model would learn every token, prompts too. Pack it with the tokens, or drop it first.");
    }
    return packed;
  }
}
