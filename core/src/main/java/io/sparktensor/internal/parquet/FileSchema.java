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
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.parquet.format.FileMetaData;
import org.apache.parquet.format.KeyValue;
import org.apache.parquet.format.SchemaElement;
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName;
import org.jspecify.annotations.Nullable;

/** A Parquet file's columns, and the Spark, Arrow and Hugging Face schemas in its footer. */
public final class FileSchema {
  public static final String ARROW = "ARROW:schema";
  public static final String SPARK = "org.apache.spark.sql.parquet.row.metadata";
  private static final String HUGGING_FACE = "huggingface";

  final List<SchemaNode> columns;
  final List<SchemaNode> leaves;
  final int[] widths;

  /** The leaves whose values have no fixed width. */
  final BitSet varying = new BitSet();

  final LegacyCalendar calendar;
  private final Map<String, LeafRange> byName = new HashMap<>();
  private final Map<String, LeafRange> byLowerCase = new HashMap<>();
  private final Map<Integer, LeafRange> byId = new HashMap<>();
  private final Map<String, IpcField> inArrow = new HashMap<>();
  private final Map<String, JsonNode> inSpark = new HashMap<>();
  private final JsonNode features;

  /** Lets the files of a table share one schema. Several threads may use it. */
  public static final class Shared {
    private final Map<List<?>, FileSchema> known = new ConcurrentHashMap<>();

    public FileSchema of(FileMetaData footer) {
      Map<String, String> metadata = new HashMap<>();
      Objects.requireNonNullElse(footer.getKey_value_metadata(), List.<KeyValue>of())
          .forEach(
              entry ->
                  metadata.putIfAbsent(entry.getKey(), entry.isSetValue() ? entry.getValue() : ""));
      // As text, since equals fails on a logical type that the library does not know.
      return of(footer.getSchema().toString(), metadata, footer::getSchema);
    }

    /** Takes any text that stands for the schema's elements, which are asked for if it is new. */
    FileSchema of(String key, Map<String, String> notes, Supplier<List<SchemaElement>> elements) {
      String arrow = notes.getOrDefault(ARROW, "");
      String spark = notes.getOrDefault(SPARK, "");
      String huggingFace = notes.getOrDefault(HUGGING_FACE, "");
      LegacyCalendar calendar = LegacyCalendar.of(notes);
      return known.computeIfAbsent(
          List.of(key, withoutPandas(arrow, notes), spark, huggingFace, calendar),
          unused -> new FileSchema(elements.get(), arrow, spark, huggingFace, calendar));
    }

    /** Arrow's schema repeats the note of pandas, which has the file's number of rows. */
    private static String withoutPandas(String arrow, Map<String, String> notes) {
      String pandas = notes.getOrDefault("pandas", "");
      try {
        return pandas.isEmpty()
            ? arrow
            : new String(Base64.getDecoder().decode(arrow), StandardCharsets.ISO_8859_1)
                .replace(pandas, "");
      } catch (IllegalArgumentException e) {
        return arrow;
      }
    }
  }

  /** A column, whose leaves are those from one index up to another. */
  record LeafRange(SchemaNode node, int from, int to) {}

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
      LeafRange range = new LeafRange(column, from, from + (int) column.leaves().count());
      byName.putIfAbsent(column.name(), range);
      byLowerCase.putIfAbsent(column.name().toLowerCase(Locale.ROOT), range);
      if (column.element().isSetField_id()) {
        byId.putIfAbsent(column.element().getField_id(), range);
      }
      from = range.to();
    }
    widths = leaves.stream().mapToInt(ParquetTypes::width).toArray();
    IntStream.range(0, widths.length).filter(leaf -> widths[leaf] == 0).forEach(varying::set);

    if (!arrow.isEmpty()) {
      IpcField.ofFooter(arrow).forEach(field -> inArrow.put(field.name(), field));
    }
    ForeignJson.parse(spark)
        .path("fields")
        .forEach(field -> inSpark.put(field.path("name").asText(), field));
    features = features(huggingFace);
  }

  /** Other tools copy this entry without reading it, so a damaged one is ignored. */
  private static JsonNode features(String entry) {
    try {
      return ForeignJson.parse(entry).path("info").path("features");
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

  /** Finds a column by its exact name or else in any letter case, as Delta matches names. */
  @Nullable LeafRange find(String name) {
    LeafRange exact = byName.get(name);
    return exact != null ? exact : byLowerCase.get(name.toLowerCase(Locale.ROOT));
  }

  /** Returns the column that a selector finds, or null if the file lacks it. */
  @Nullable SchemaNode column(FieldSelector selector) {
    // A wide table asks for each of its columns in each block, so the usual cases are looked up.
    LeafRange range =
        selector.id() != null
            ? byId.get(selector.id())
            : selector.anyCase() ? find(selector.name()) : byName.get(selector.name());
    boolean unique = byLowerCase.size() == columns.size();
    if (unique && (selector.id() == null || byId.size() == columns.size())) {
      return range == null ? null : range.node();
    }
    return selector.findIn(columns);
  }

  /** Returns the file's own name for the column that a selector finds, if it has that column. */
  public @Nullable String nameOf(FieldSelector selector) {
    SchemaNode node = column(selector);
    return node == null ? null : node.name();
  }

  /** Refuses a column that this file has, but that cannot be read as the wanted field. */
  public void requireFit(FieldSelector selector, Field wanted) {
    SchemaNode node = column(selector);
    if (node != null) {
      var unused = FieldMatch.of(node, wanted, selector);
    }
  }

  /** Returns the position of a leaf among all leaves. Its path must be unique. */
  int indexOf(SchemaNode leaf) {
    LeafRange range = requireNonNull(byName.get(leaf.path().get(0)));
    int[] found =
        IntStream.range(range.from(), range.to())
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
    LeafRange range = byName.get(name);
    if (range == null
        || byName.size() < columns.size()
        || (inList && range.node().kind() != SchemaNode.Kind.LIST)) {
      return false;
    }
    SchemaNode leaf = inList ? range.node().children().get(0) : range.node();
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

  /** Returns the type that a column has in a block, if it is not read as tensors. */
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
