package io.sparktensor.internal.snapshot;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.block.BlockFile;
import io.sparktensor.internal.column.ColumnType;
import io.sparktensor.internal.tensor.Signatures;
import java.io.IOException;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import java.util.zip.CRC32;

/**
 * What a snapshot holds: a stored format, which docs/reference/formats.md states.
 *
 * @param sparkSchema the DataFrame's schema, as Spark's JSON
 * @param shuffled whether all rows were shuffled together when they were written
 */
public record Manifest(
    List<ColumnEntry> columns, String sparkSchema, List<BlockEntry> blocks, boolean shuffled) {
  public static final String FILE = "snapshot.json";
  private static final int VERSION = 1;
  private static final Pattern SAFE_NAME = Pattern.compile("(\\w[\\w.-]*/)*\\w[\\w.-]*");

  /**
   * One column. The names of the components are the keys in the stored JSON.
   *
   * @param kind fixed, ragged, number, list, vector or other
   * @param signature as in {@link TensorSpec#signature}
   */
  public record ColumnEntry(String name, String kind, String signature) implements Serializable {
    public static ColumnEntry of(ColumnType column, boolean vector) {
      String form = vector ? "vector" : column.form().name().toLowerCase(Locale.ROOT);
      return new ColumnEntry(
          column.name(),
          column.isTensor() ? column.spec().kind().toString() : form,
          column.spec().signature());
    }

    public ColumnType type() {
      ColumnType.Form form =
          switch (kind) {
            case "fixed", "ragged" -> ColumnType.Form.TENSOR;
            case "number" -> ColumnType.Form.NUMBER;
            case "list", "vector" -> ColumnType.Form.LIST;
            default -> ColumnType.Form.OTHER;
          };
      TensorKind stacking = kind.equals("ragged") ? TensorKind.RAGGED : TensorKind.FIXED;
      return new ColumnType(name, form, Signatures.parse(stacking, signature), null);
    }

    /** Merges this with another part's column. A part of only nulls may lack dtype or shape. */
    private ColumnEntry joined(ColumnEntry other) {
      boolean knows = isSettled();
      if (knows && other.isSettled() && !equals(other)) {
        throw new TensorException(
            "Column \"%s\" has rows of %s and of %s. Give it one dtype with tensor_cast; if shapes differ, mark it with tensor_as_ragged."
                .formatted(name, signature, other.signature));
      }
      return knows ? this : other;
    }

    private boolean isSettled() {
      TensorSpec spec = type().spec();
      return spec.dtype().isPresent() && (spec.shape().isPresent() || !kind.equals("fixed"));
    }
  }

  /**
   * One block, with its file's path in the snapshot's folder. The names of the components are the
   * keys in the stored JSON.
   */
  @DefaultSerializer(JavaSerializer.class)
  public record BlockEntry(String file, int rows, int bytes, long crc32) implements Serializable {
    /** Refuses a file whose size, checksum or number of rows is not this block's. */
    public void check(String snapshot, ByteBuffer contents) {
      CRC32 checksum = new CRC32();
      checksum.update(contents.duplicate());
      check(snapshot, contents.remaining(), checksum.getValue());
      long held = new BlockFile(contents).rows();
      if (held != rows) {
        throw refusal(snapshot, "has %d rows, and the manifest says %d".formatted(held, rows));
      }
    }

    public void check(String snapshot, long size, long checksum) {
      if (size != bytes) {
        throw refusal(snapshot, "has %d bytes, and was written with %d".formatted(size, bytes));
      }
      if (checksum != crc32) {
        throw refusal(snapshot, "has changed since it was written: its checksum differs");
      }
    }

    public TensorException missing(String snapshot) {
      return refusal(snapshot, "is missing");
    }

    public TensorException refusal(String snapshot, String problem) {
      return new TensorException(
          "The block %s of %s %s. If the snapshot was overwritten, open it anew; else copy or write it again."
              .formatted(file, snapshot, problem));
    }
  }

  public static Manifest parse(String snapshot, byte[] text) {
    JsonNode json;
    try {
      json = new ObjectMapper().readTree(text);
    } catch (IOException e) {
      throw damaged(snapshot, "it is no JSON, or is cut off");
    }
    int version = json.path("version").intValue();
    if (version > VERSION) {
      throw new TensorException(
          "The snapshot %s has version %d, and this release reads up to %d. Upgrade spark-tensor."
              .formatted(snapshot, version, VERSION));
    }
    if (version < 1 || json.path("columns").isEmpty() || !json.path("blocks").isArray()) {
      throw damaged(snapshot, "it lacks its version, columns or blocks");
    }
    List<ColumnEntry> columns = new ArrayList<>();
    for (JsonNode column : json.path("columns")) {
      columns.add(
          new ColumnEntry(
              column.path("name").asText(),
              column.path("kind").asText(),
              column.path("signature").asText()));
    }
    List<BlockEntry> blocks = new ArrayList<>();
    for (JsonNode entry : json.path("blocks")) {
      BlockEntry block =
          new BlockEntry(
              entry.path("file").asText(),
              entry.path("rows").intValue(),
              entry.path("bytes").intValue(),
              entry.path("crc32").longValue());
      if (block.rows() < 1 || block.bytes() < 1 || !SAFE_NAME.matcher(block.file()).matches()) {
        throw damaged(snapshot, "block " + blocks.size() + " lacks a valid file, rows or bytes");
      }
      blocks.add(block);
    }
    return new Manifest(
        columns,
        json.path("spark_schema").toString(),
        blocks,
        json.path("shuffled").booleanValue());
  }

  private static TensorException damaged(String snapshot, String problem) {
    return new TensorException(
        "%s in %s is damaged: %s. Copy or write the snapshot again."
            .formatted(FILE, snapshot, problem));
  }

  public byte[] toBytes() throws IOException {
    ObjectMapper mapper = new ObjectMapper();
    ObjectNode json = mapper.createObjectNode().put("version", VERSION);
    json.set("columns", mapper.valueToTree(columns));
    json.set("spark_schema", mapper.readTree(sparkSchema));
    if (shuffled) {
      json.put("shuffled", true);
    }
    json.set("blocks", mapper.valueToTree(blocks));
    return mapper.writeValueAsBytes(json);
  }

  /**
   * Returns these blocks and then those of other parts, which have the same columns. Rows from two
   * writes were never shuffled together.
   */
  public Manifest followedBy(List<Manifest> parts, boolean partsAreShuffled) {
    List<ColumnEntry> joined = new ArrayList<>(columns);
    List<BlockEntry> all = new ArrayList<>(blocks);
    for (Manifest part : parts) {
      for (int i = 0; i < joined.size(); i++) {
        joined.set(i, joined.get(i).joined(part.columns.get(i)));
      }
      all.addAll(part.blocks);
    }
    boolean together =
        blocks.isEmpty() ? partsAreShuffled : shuffled && all.size() == blocks.size();
    return new Manifest(joined, sparkSchema, all, together);
  }

  public long rows() {
    return blocks.stream().mapToLong(BlockEntry::rows).sum();
  }

  public long bytes() {
    return blocks.stream().mapToLong(BlockEntry::bytes).sum();
  }
}
