package io.sparktensor.spark.internal.source;

import static java.util.Objects.requireNonNull;

import io.sparktensor.DType;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.parquet.FileSchema;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.compat.Shim;
import io.sparktensor.spark.internal.schema.Lists;
import io.sparktensor.spark.internal.schema.Schemas;
import io.sparktensor.spark.internal.schema.SparkArrow;
import io.sparktensor.udt.internal.TensorFields;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.channels.Channels;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.apache.arrow.vector.ipc.WriteChannel;
import org.apache.arrow.vector.ipc.message.MessageSerializer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.RecordWriter;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.parquet.hadoop.ParquetOutputFormat;
import org.apache.parquet.hadoop.codec.CodecConfig;
import org.apache.parquet.schema.LogicalTypeAnnotation;
import org.apache.parquet.schema.MessageType;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;
import org.apache.parquet.schema.Type;
import org.apache.parquet.schema.Types;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeArrayData;
import org.apache.spark.sql.catalyst.util.GenericArrayData;
import org.apache.spark.sql.execution.datasources.parquet.ParquetWriteSupport;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * Writes Parquet with Arrow's canonical tensors. Spark's own code writes every value, tensors as
 * arrays of the same bits, under a schema that names their true types.
 */
final class ParquetSink implements Sink {
  private final TaskAttemptContext task;
  private final @Nullable TensorSpec[] specs;
  private final RecordWriter<Void, InternalRow> writer;

  ParquetSink(Path path, StructType table, SparkArrow arrow, TaskAttemptContext task)
      throws IOException, InterruptedException {
    this.task = task;
    this.specs = Arrays.stream(table.fields()).map(TensorFields::spec).toArray(TensorSpec[]::new);
    Configuration conf = new Configuration(task.getConfiguration());
    ParquetWriteSupport.setSchema(asArrays(table, ParquetSink::carrier), conf);
    conf.setBoolean("spark.sql.parquet.writeLegacyFormat", false);
    // By default, sizes are first looked at after 100 rows, however large.
    conf.setIfUnset("parquet.page.size.row.check.min", "1");
    ByteArrayOutputStream message = new ByteArrayOutputStream();
    MessageSerializer.serialize(
        new WriteChannel(Channels.newChannel(message)), arrow.canonicalSchema(table));
    Map<String, String> footer =
        Map.of(
            FileSchema.ARROW,
            Base64.getEncoder().encodeToString(message.toByteArray()),
            FileSchema.SPARK,
            asArrays(
                    table,
                    dtype ->
                        dtype == DType.FLOAT16 ? DataTypes.BinaryType : Schemas.sparkType(dtype))
                .json());
    writer =
        new ParquetOutputFormat<>(new Retyped(footer))
            .getRecordWriter(conf, path, CodecConfig.from(task).getCodec());
  }

  @Override
  public void write(@Nullable Object[] row) throws IOException, InterruptedException {
    for (int i = 0; i < row.length; i++) {
      if (row[i] instanceof TensorView tensor) {
        row[i] =
            requireNonNull(specs[i]).kind() == TensorKind.FIXED
                ? elements(tensor)
                : new GenericInternalRow(
                    new Object[] {
                      elements(tensor), UnsafeArrayData.fromPrimitiveArray(tensor.shape())
                    });
      }
    }
    writer.write(null, new GenericInternalRow(row));
  }

  @Override
  public void close() throws IOException, InterruptedException {
    writer.close(task);
  }

  private static StructType asArrays(StructType table, Function<DType, DataType> element) {
    StructType arrays = new StructType();
    for (StructField field : table.fields()) {
      TensorSpec spec = TensorFields.spec(field);
      arrays =
          spec == null
              ? arrays.add(field)
              : arrays.add(
                  field.name(),
                  spec.kind() == TensorKind.FIXED
                      ? DataTypes.createArrayType(element.apply(spec.dtype().orElseThrow()))
                      : Schemas.dataAndShape(element.apply(spec.dtype().orElseThrow())));
    }
    return arrays.asNullable();
  }

  private static DataType carrier(DType dtype) {
    return dtype == DType.FLOAT16 ? DataTypes.BinaryType : Schemas.sparkType(sameBits(dtype));
  }

  private static DType sameBits(DType dtype) {
    return dtype == DType.UINT32 ? DType.INT32 : dtype == DType.UINT64 ? DType.INT64 : dtype;
  }

  private static Object elements(TensorView tensor) {
    if (tensor.dtype() == DType.FLOAT16) {
      byte[] bytes = tensor.buffer().array();
      return new GenericArrayData(
          IntStream.range(0, tensor.size())
              .mapToObj(
                  i ->
                      Arrays.copyOfRange(
                          bytes, tensor.offset() + 2 * i, tensor.offset() + 2 * i + 2))
              .toArray());
    }
    return Lists.write(
        new TensorView(
            sameBits(tensor.dtype()),
            new int[] {tensor.size()},
            tensor.buffer(),
            tensor.offset(),
            tensor.lease()));
  }

  /** Gives the first leaf under a type, which holds a tensor's elements, their true type. */
  private static Type retype(Type type, DType dtype) {
    if (!type.isPrimitive()) {
      List<Type> fields = new ArrayList<>(type.asGroupType().getFields());
      fields.set(0, retype(fields.get(0), dtype));
      return type.asGroupType().withNewFields(fields);
    }
    if (dtype == DType.FLOAT16) {
      return Types.optional(PrimitiveTypeName.FIXED_LEN_BYTE_ARRAY)
          .length(2)
          .as(Shim.parquetFloat16())
          .named(type.getName());
    }
    return dtype.isFloating() || dtype == DType.BOOL
        ? type
        : Types.optional(type.asPrimitiveType().getPrimitiveTypeName())
            .as(LogicalTypeAnnotation.intType(Byte.SIZE * dtype.bytes(), dtype.isSignedInteger()))
            .named(type.getName());
  }

  private final class Retyped extends ParquetWriteSupport {
    private final Map<String, String> footer;

    Retyped(Map<String, String> footer) {
      this.footer = footer;
    }

    @Override
    @SuppressWarnings("deprecation") // Its successor is not in Spark 3.5's Parquet.
    public WriteContext init(Configuration conf) {
      WriteContext plain = super.init(conf);
      List<Type> fields = new ArrayList<>(plain.getSchema().getFields());
      for (int i = 0; i < specs.length; i++) {
        TensorSpec spec = specs[i];
        if (spec != null) {
          fields.set(i, retype(fields.get(i), spec.dtype().orElseThrow()));
        }
      }
      Map<String, String> metadata = new HashMap<>(plain.getExtraMetaData());
      metadata.putAll(footer);
      return new WriteContext(new MessageType(plain.getSchema().getName(), fields), metadata);
    }
  }
}
