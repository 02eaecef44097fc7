package io.sparktensor.internal.parquet;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.sparktensor.DType;
import io.sparktensor.TensorException;
import io.sparktensor.internal.arrow.ArrowTypes;
import io.sparktensor.internal.formats.CorruptFile;
import io.sparktensor.internal.formats.ForeignJson;
import io.sparktensor.internal.formats.IpcField;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.parquet.format.FileMetaData;
import org.apache.parquet.format.KeyValue;
import org.apache.parquet.format.SchemaElement;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;
import org.jspecify.annotations.Nullable;

/** The columns of a Parquet file, and what Spark or Arrow has noted of them. */
public final class FileSchema {
  public static final String ARROW = "ARROW:schema";
  public static final String SPARK = "org.apache.spark.sql.parquet.row.metadata";
  private static final String HUGGING_FACE = "huggingface";

  final List<SchemaNode> columns;
  final List<SchemaNode> leaves;
  final int[] widths;

  final LegacyCalendar calendar;
  private final Map<String, Place> places = new HashMap<>();
  private final Map<String, Place> byLowerCase = new HashMap<>();
  private final Map<String, IpcField> inArrow = new HashMap<>();
  private final Map<String, JsonNode> inSpark = new HashMap<>();
  private final JsonNode features;

  /** Lets the files of a table share one schema. Several threads may use it. */
  public static final class Shared {
    private final Map<List<?>, FileSchema> known = new ConcurrentHashMap<>();

    public FileSchema of(FileMetaData footer) {
      Map<String, String> notes = new HashMap<>();
      Objects.requireNonNullElse(footer.getKey_value_metadata(), List.<KeyValue>of())
          .forEach(
              note -> notes.putIfAbsent(note.getKey(), note.isSetValue() ? note.getValue() : ""));
      String arrow = notes.getOrDefault(ARROW, "");
      String spark = notes.getOrDefault(SPARK, "");
      String huggingFace = notes.getOrDefault(HUGGING_FACE, "");
      LegacyCalendar calendar = LegacyCalendar.of(notes);
      // As text, since equals fails on a logical type that the library does not know.
      return known.computeIfAbsent(
          List.of(footer.getSchema().toString(), arrow, spark, huggingFace, calendar),
          unused -> new FileSchema(footer.getSchema(), arrow, spark, huggingFace, calendar));
    }
  }

  /** A column, whose leaves are those from one index up to another. */
  record Place(SchemaNode node, int from, int to) {}

  private FileSchema(
      List<SchemaElement> elements,
      String arrow,
      String spark,
      String huggingFace,
      LegacyCalendar calendar) {
    CorruptFile.check(!elements.isEmpty(), "it has no schema");
    columns =
        SchemaNode.fields(
            elements.get(0).getNum_children(), elements.listIterator(1), List.of(), 0, 0);
    leaves = columns.stream().flatMap(SchemaNode::leaves).toList();
    this.calendar = calendar;
    int from = 0;
    for (SchemaNode column : columns) {
      Place place = new Place(column, from, from + (int) column.leaves().count());
      places.putIfAbsent(column.name(), place);
      byLowerCase.putIfAbsent(column.name().toLowerCase(Locale.ROOT), place);
      from = place.to();
    }
    widths = leaves.stream().mapToInt(ParquetTypes::width).toArray();

    if (!arrow.isEmpty()) {
      IpcField.ofFooter(arrow).forEach(field -> inArrow.put(field.name(), field));
    }
    ForeignJson.parse(spark)
        .path("fields")
        .forEach(field -> inSpark.put(field.path("name").asText(), field));
    features = features(huggingFace);
  }

  /** Other tools copy this note without reading it, so a damaged one does not stop the reading. */
  private static JsonNode features(String note) {
    try {
      return ForeignJson.parse(note).path("info").path("features");
    } catch (TensorException e) {
      return MissingNode.getInstance();
    }
  }

  /** Returns a column's Hugging Face feature, or a missing node. */
  public JsonNode feature(String name) {
    return features.path(name);
  }

  public List<String> names() {
    return columns.stream().map(SchemaNode::name).toList();
  }

  /** Prefers the exact name. Delta's names match a file's in any case. */
  @Nullable Place find(String name) {
    Place exact = places.get(name);
    return exact != null ? exact : byLowerCase.get(name.toLowerCase(Locale.ROOT));
  }

  /** Returns the position of a leaf among all leaves. Its path must be unique. */
  int indexOf(SchemaNode leaf) {
    Place place = requireNonNull(places.get(leaf.path().get(0)));
    int[] found =
        IntStream.range(place.from(), place.to())
            .filter(i -> leaves.get(i).path().equals(leaf.path()))
            .toArray();
    CorruptFile.check(found.length == 1, RowGroupReader.MISMATCH);
    return found[0];
  }

  /**
   * Returns whether a column of this exact name is stored as Spark writes such values, so that they
   * need no conversion.
   *
   * @param dtype null for strings and bytes
   * @param inList whether each row is a list of the values
   */
  public boolean storesAsSpark(String name, @Nullable DType dtype, boolean inList) {
    Place place = places.get(name);
    if (place == null
        || places.size() < columns.size()
        || (inList && place.node().kind() != SchemaNode.Kind.LIST)) {
      return false;
    }
    SchemaNode leaf = inList ? place.node().children().get(0) : place.node();
    if (leaf.kind() != SchemaNode.Kind.LEAF
        || (inList && !(leaf.path().size() == 3 && leaf.path().get(1).equals("list")))) {
      return false;
    }
    return dtype == null
        ? leaf.physical() == PrimitiveTypeName.BINARY
            && List.of("", "STRING", "UTF8").contains(leaf.annotation())
        : ParquetTypes.type(leaf, null).equals(ArrowTypes.plain(dtype));
  }

  /** Returns how many lists lie around the float16 values of a column, or 0 if it has others. */
  public int float16Lists(String name) {
    SchemaNode node = requireNonNull(find(name)).node();
    while (node.kind() == SchemaNode.Kind.LIST) {
      node = node.children().get(0);
    }
    return node.annotation().equals("FLOAT16") ? node.repeats() : 0;
  }

  /** Returns the name of the column that has this one in any letter case, if there is one. */
  public @Nullable String spelling(String name) {
    Place place = find(name);
    return place == null ? null : place.node().name();
  }

  /** Returns the type of one of its columns in a block, unless that holds tensors. */
  public Field field(String name) {
    // Spark's files do not say that their INT96 times are UTC.
    return ParquetTypes.field(
        name, requireNonNull(find(name)).node(), inArrow(name), inSpark.isEmpty() ? null : "UTC");
  }

  public @Nullable IpcField inArrow(String name) {
    return inArrow.get(name);
  }

  /** Returns its entry in Spark's JSON schema, or a missing node. */
  public JsonNode inSpark(String name) {
    return inSpark.getOrDefault(name, MissingNode.getInstance());
  }
}
