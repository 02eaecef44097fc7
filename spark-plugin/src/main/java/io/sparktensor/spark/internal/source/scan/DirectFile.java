package io.sparktensor.spark.internal.source.scan;

import static java.util.Objects.requireNonNull;

import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.parquet.ColumnValues;
import io.sparktensor.spark.internal.source.DataFiles;
import io.sparktensor.spark.internal.source.ParquetDataFile;
import io.sparktensor.spark.internal.source.ReadErrors;
import io.sparktensor.spark.internal.source.parquet.ParquetFile;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.execution.datasources.PartitionedFile;
import org.apache.spark.sql.types.DataType;

/** One split of a direct scan, whose footer has been checked against the query. */
final class DirectFile {
  final PartitionedFile part;
  final Object path;
  final ParquetFile parquet;
  private final Map<String, ColumnValues.Opener> columns = new HashMap<>();

  DirectFile(DirectScan scan, PartitionedFile part) throws IOException, DirectScan.Unsupported {
    this.part = part;
    path = part.toPath();
    parquet =
        ParquetFile.open(
            part.toPath(), scan.conf().value().value(), new FileRange(part.start(), part.length()));
    DirectScan.require(parquet.size() == part.fileSize(), "it has changed since it was listed");
    ParquetDataFile source = null;
    if (scan.table() != null) {
      source = new ParquetDataFile(parquet, null);
      DataFiles.requireTable(source, scan.table());
    }
    for (Attribute column :
        Stream.concat(scan.output().stream(), scan.filterColumns().stream()).toList()) {
      int partitionIndex = List.of(scan.partitionColumns().fieldNames()).indexOf(column.name());
      DataType type = column.dataType();
      InternalRow values = part.partitionValues();
      columns.put(
          column.name(),
          partitionIndex >= 0
              ? DirectColumns.constant(
                  values.isNullAt(partitionIndex) ? null : values.get(partitionIndex, type), type)
              : source != null && TensorFields.kind(type) != null
                  ? source.cells(column.name())
                  : DirectColumns.of(parquet, column.name(), type));
    }
  }

  /** Returns false if a row group's statistics show that no row passes the filter. */
  boolean mayPass(DirectScan scan, int group) {
    List<String> partitionColumns = List.of(scan.partitionColumns().fieldNames());
    GroupFilter filter =
        new GroupFilter(
            name -> partitionColumns.contains(name) ? null : parquet.statistics(group, name),
            parquet.rows(group));
    return !scan.trustsStatistics() || scan.conditions().stream().allMatch(filter::mayPass);
  }

  ColumnValues open(String name, int group) throws IOException {
    return ReadErrors.column(name, () -> requireNonNull(columns.get(name)).open(group));
  }
}
