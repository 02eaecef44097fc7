package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.Checks;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.FileRange;
import io.sparktensor.internal.formats.Npy;
import io.sparktensor.internal.formats.Npz;
import io.sparktensor.internal.formats.Safetensors;
import io.sparktensor.internal.tensor.Shapes;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.session.HadoopBytes;
import io.sparktensor.spark.internal.source.parquet.ParquetFile;
import io.sparktensor.udt.internal.TensorFields;
import java.io.IOException;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/** Opens files, infers the schema from the first, and checks the others against it. */
public final class DataFiles {
  private DataFiles() {}

  static DataFile open(
      Path path,
      Configuration conf,
      Options options,
      FileRange split,
      @Nullable Function<Path, scala.collection.Iterator<InternalRow>> plainParquet)
      throws IOException {
    Format format = options.formatOf(path.getName());
    boolean whole = options.flag("wholeFile", "false");
    if (whole && EnumSet.of(Format.PARQUET, Format.ARROW, Format.SNAPSHOT).contains(format)) {
      throw new TensorException(
          "The option wholeFile is for npy, npz and safetensors, and this has rows. Remove the option.");
    }
    if (format == Format.PARQUET) {
      return new ParquetDataFile(ParquetFile.open(path, conf, split), plainParquet);
    }
    if (format == Format.SNAPSHOT) {
      return new SnapshotDataFile(path, conf);
    }
    HadoopBytes bytes = new HadoopBytes(path, conf);
    try {
      return switch (format) {
        case NPY -> new ArrayDataFile(bytes, Npy.open(bytes, Schemas.VALUE), whole);
        case NPZ -> new ArrayDataFile(bytes, new Npz(bytes), whole);
        case SAFETENSORS -> new ArrayDataFile(bytes, new Safetensors(bytes), whole);
        default -> new IpcDataFile(bytes);
      };
    } catch (IOException | RuntimeException e) {
      bytes.close();
      throw e;
    }
  }

  static StructType schema(FileStatus status, Configuration conf, Options options) {
    return ReadErrors.file(
        status.getPath(),
        () -> {
          CorruptFile.check(status.getLen() > 0, "it is empty");
          try (DataFile file = open(status.getPath(), conf, options, new FileRange(0, 0), null)) {
            List<String> names =
                options.columns().isEmpty()
                    ? file.names()
                    : options.columns().stream()
                        .map(name -> Schemas.spelled(name, file.names()))
                        .toList();
            requireColumns(file, names);
            StructType schema = new StructType();
            for (String name : names) {
              StructField field = ReadErrors.column(name, () -> file.field(name));
              schema = schema.add(options.flag("ragged", "false") ? ragged(field) : field);
            }
            file.checkTogether(names);
            return schema;
          }
        });
  }

  /** Checks unread columns too, or count() would see rows that collect() refuses. */
  public static void requireTable(DataFile file, StructType table) throws IOException {
    requireColumns(file, List.of(table.fieldNames()));
    for (StructField column : table.fields()) {
      if (!file.acceptsAsIs(column)) {
        requireFit(ReadErrors.column(column.name(), () -> file.field(column.name())), column);
      }
    }
  }

  /** Returns a schema with its names in the case that a file has them in. */
  static StructType spelled(StructType schema, DataFile file) {
    List<String> names = file.names();
    return new StructType(
        Arrays.stream(schema.fields())
            .map(
                field ->
                    new StructField(
                        Schemas.spelled(field.name(), names),
                        field.dataType(),
                        field.nullable(),
                        field.metadata()))
            .toArray(StructField[]::new));
  }

  private static void requireColumns(DataFile file, List<String> names) {
    Set<String> held = new HashSet<>();
    for (String name : file.names()) {
      if (!held.add(name) && names.contains(name)) {
        throw new TensorException("Two of its columns are named \"" + name + "\". Rename one.");
      }
    }
    if (held.isEmpty()) {
      throw new TensorException("It holds no arrays or columns. Leave it out with pathGlobFilter.");
    }
    for (String name : names) {
      if (!held.contains(name)) {
        throw Checks.noColumn(name, file.names());
      }
    }
  }

  /** Refuses a column of one file that the table's column cannot stand for. */
  private static void requireFit(StructField own, StructField table) {
    TensorSpec spec = TensorFields.spec(own);
    TensorSpec wanted = TensorFields.spec(table);
    boolean sameType =
        (spec == null || wanted == null)
            ? own.dataType().asNullable().equals(table.dataType().asNullable())
            : (spec.dtype().isEmpty()
                || wanted.dtype().isEmpty()
                || spec.dtype().equals(wanted.dtype()));
    if (!sameType || (spec != null && wanted != null && !fitsShape(spec, wanted))) {
      throw new TensorException(
          "Column \"%s\" is %s here, and %s in the schema, which is the first file's unless you gave one. %s"
              .formatted(
                  own.name(),
                  spec == null ? own.dataType().simpleString() : spec,
                  wanted == null ? table.dataType().simpleString() : wanted,
                  sameType
                      ? "Set the option ragged to true."
                      : "Read such files apart, and cast them."));
    }
  }

  private static boolean fitsShape(TensorSpec own, TensorSpec wanted) {
    return (own.kind() == TensorKind.FIXED || wanted.kind() == TensorKind.RAGGED)
        && (own.shape().isEmpty()
            || wanted.shape().isEmpty()
            || Shapes.matches(wanted.shape().get(), own.shape().get(), own.shape().get().length));
  }

  private static StructField ragged(StructField field) {
    TensorSpec spec = TensorFields.spec(field);
    TensorSpec ragged = TensorSpec.of(TensorKind.RAGGED);
    return spec == null
        ? field
        : TensorFields.field(field.name(), spec.dtype().map(ragged::withDType).orElse(ragged));
  }
}
