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

  DirectFile(DirectScan scan, PartitionedFile part) throws IOException, DirectScan.Unfit {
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
        Stream.concat(scan.output().stream(), scan.tested().stream()).toList()) {
      int folder = List.of(scan.folders().fieldNames()).indexOf(column.name());
      DataType type = column.dataType();
      InternalRow folders = part.partitionValues();
      columns.put(
          column.name(),
          folder >= 0
              ? DirectColumns.constant(
                  folders.isNullAt(folder) ? null : folders.get(folder, type), type)
              : source != null && TensorFields.kind(type) != null
                  ? source.cells(column.name())
                  : DirectColumns.of(parquet, column.name(), type));
    }
  }

  /** Returns false if a row group's statistics show that no row passes the filter. */
  boolean mayPass(DirectScan scan, int group) {
    List<String> folders = List.of(scan.folders().fieldNames());
    GroupFilter filter =
        new GroupFilter(
            name -> folders.contains(name) ? null : parquet.statistics(group, name),
            parquet.rows(group));
    return !scan.trustsStatistics() || scan.conditions().stream().allMatch(filter::mayPass);
  }

  ColumnValues open(String name, int group) throws IOException {
    return ReadErrors.column(name, () -> requireNonNull(columns.get(name)).open(group));
  }
}
