package io.sparktensor.spark.internal.source.parquet;

import io.sparktensor.spark.internal.compat.Shim;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.conf.Configuration;
import org.apache.parquet.column.ParquetProperties;
import org.apache.parquet.column.ParquetProperties.WriterVersion;
import org.jspecify.annotations.Nullable;

/** Reads the {@code parquet.*} options of a write as Parquet's own output format does. */
final class WriterSettings {
  /** Those that others act on, such as the codec, the committer or a reader. */
  private static final Set<String> ELSEWHERE =
      Set.of(
          "block.size",
          "compression",
          "enable.summary-metadata",
          "summary.metadata.level",
          "page.verify-checksum.enabled",
          "write.support.class");

  private WriterSettings() {}

  /** Returns null if there is an option that is not known here, such as one for encryption. */
  static @Nullable ParquetProperties of(Configuration conf) {
    ParquetProperties.Builder builder = ParquetProperties.builder();
    for (Map.Entry<String, String> option : conf.getPropsWithPrefix("parquet.").entrySet()) {
      String name = option.getKey();
      if (!ELSEWHERE.contains(name)
          && !name.startsWith("compression.codec.")
          && set(builder, name, option.getValue().strip()) == null) {
        return null;
      }
    }
    return builder.build();
  }

  private static ParquetProperties.@Nullable Builder set(
      ParquetProperties.Builder builder, String name, String value) {
    if (name.equals("writer.version")) {
      return WriterVersion.fromString(value) == WriterVersion.PARQUET_1_0 ? builder : null;
    }
    if (value.matches("(?i)true|false")) {
      boolean flag = Boolean.parseBoolean(value);
      String column = name.substring(name.indexOf('#') + 1);
      return switch (name.replaceFirst("(?s)#.*", "#")) {
        case "enable.dictionary" -> builder.withDictionaryEncoding(flag);
        case "enable.dictionary#" -> builder.withDictionaryEncoding(column, flag);
        case "column.statistics.enabled#" -> Shim.withStatistics(builder, column, flag);
        case "page.write-checksum.enabled" -> builder.withPageWriteChecksumEnabled(flag);
        default -> null;
      };
    }
    if (!value.matches("\\d{1,9}")) {
      return null;
    }
    int number = Integer.parseInt(value);
    return switch (name) {
      case "page.size" -> builder.withPageSize(number);
      case "dictionary.page.size" -> builder.withDictionaryPageSize(number);
      case "page.row.count.limit" -> builder.withPageRowCountLimit(number);
      case "page.size.row.check.min" -> builder.withMinRowCountForPageSizeCheck(number);
      case "page.size.row.check.max" -> builder.withMaxRowCountForPageSizeCheck(number);
      case "statistics.truncate.length" -> builder.withStatisticsTruncateLength(number);
      case "columnindex.truncate.length" -> builder.withColumnIndexTruncateLength(number);
      default -> null;
    };
  }
}
