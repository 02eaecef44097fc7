package io.sparktensor.internal.parquet;

import io.sparktensor.internal.formats.CorruptFile;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.parquet.format.CompressionCodec;
import org.apache.parquet.format.Encoding;
import org.apache.parquet.format.SchemaElement;
import org.apache.parquet.format.Util;
import org.apache.parquet.hadoop.metadata.CompressionCodecName;

/**
 * Reads where a file's column chunks lie, and skips the rest of its footer. The library, which
 * makes objects of all of it, parses only the first footer of each schema. The numbers of the
 * fields are those of {@code parquet.thrift}.
 */
final class FooterParser {
  private final byte[] bytes;
  private final int from;
  private final int length;
  private final long fileSize;
  private final CompactReader in;

  FooterParser(byte[] bytes, int from, int length, long fileSize) {
    this.bytes = bytes;
    this.from = from;
    this.length = length;
    this.fileSize = fileSize;
    this.in = new CompactReader(bytes, from, length);
  }

  Footer parse(FileSchema.Shared schemas, long checksum) {
    ByteBuffer elements = null;
    List<Footer.Group> groups = null;
    Map<String, String> notes = new HashMap<>();
    for (int id = in.field(0); id != 0; id = in.field(id)) {
      switch (id) {
        case 2 -> elements = in.raw();
        case 4 -> {
          groups = new ArrayList<>();
          for (int left = in.list(); left > 0; left--) {
            groups.add(group());
          }
        }
        case 5 -> {
          for (int left = in.list(); left > 0; left--) {
            addNote(notes);
          }
        }
        case 8 -> throw ColumnChunk.encrypted();
        default -> in.skip();
      }
    }
    if (elements == null || groups == null) {
      throw CompactReader.damaged();
    }
    FileSchema schema =
        schemas.of(text(elements, StandardCharsets.ISO_8859_1), notes, this::elements);
    for (Footer.Group group : groups) {
      CorruptFile.check(group.chunks().size() == schema.leaves.size(), RowGroupReader.MISMATCH);
      group.compact().and(schema.varying);
    }
    return new Footer(schema, groups, checksum);
  }

  private List<SchemaElement> elements() {
    try {
      return Util.readFileMetaData(new ByteArrayInputStream(bytes, from, length)).getSchema();
    } catch (IOException e) {
      throw CompactReader.damaged();
    }
  }

  private void addNote(Map<String, String> notes) {
    String key = "";
    String value = "";
    for (int id = in.field(0); id != 0; id = in.field(id)) {
      switch (id) {
        case 1 -> key = text(in.binary(), StandardCharsets.UTF_8);
        case 2 -> value = text(in.binary(), StandardCharsets.UTF_8);
        default -> in.skip();
      }
    }
    notes.putIfAbsent(key, value);
  }

  private String text(ByteBuffer view, Charset charset) {
    return new String(bytes, view.position(), view.remaining(), charset);
  }

  private Footer.Group group() {
    List<ColumnChunk> chunks = new ArrayList<>();
    BitSet compact = new BitSet();
    long rows = -1;
    for (int id = in.field(0); id != 0; id = in.field(id)) {
      switch (id) {
        case 1 -> {
          for (int left = in.list(); left > 0; left--) {
            addColumn(chunks, compact);
          }
        }
        case 3 -> rows = in.number();
        default -> in.skip();
      }
    }
    return new Footer.Group(Footer.Group.checkedRows(rows), chunks, compact);
  }

  private void addColumn(List<ColumnChunk> chunks, BitSet compact) {
    ColumnChunk chunk = null;
    for (int id = in.field(0); id != 0; id = in.field(id)) {
      switch (id) {
        case 3 -> chunk = chunk(compact, chunks.size());
        case 8 -> throw ColumnChunk.encrypted();
        default -> in.skip();
      }
    }
    if (chunk == null) {
      throw CorruptFile.of("a column has no metadata");
    }
    chunk.requireInside(fileSize);
    chunks.add(chunk);
  }

  private ColumnChunk chunk(BitSet compact, int leaf) {
    in.struct();
    CompressionCodec codec = null;
    long entries = -1;
    long uncompressed = -1;
    long stored = -1;
    long data = -1;
    long dictionary = 0;
    for (int id = in.field(0); id != 0; id = in.field(id)) {
      switch (id) {
        case 2 -> {
          for (int left = in.list(); left > 0; left--) {
            if (isCompact(in.number())) {
              compact.set(leaf);
            }
          }
        }
        case 4 -> codec = CompressionCodec.findByValue((int) in.number());
        case 5 -> entries = in.number();
        case 6 -> uncompressed = in.number();
        case 7 -> stored = in.number();
        case 9 -> data = in.number();
        case 11 -> dictionary = in.number();
        default -> in.skip();
      }
    }
    if (codec == null || entries < 0 || uncompressed < 0) {
      throw CompactReader.damaged();
    }
    return new ColumnChunk(
        dictionary > 0 && dictionary < data ? dictionary : data,
        stored,
        uncompressed,
        entries,
        CompressionCodecName.valueOf(codec.name()));
  }

  /** Returns whether text in an encoding may grow when decoded, by more than a footer tells. */
  private static boolean isCompact(long encoding) {
    return encoding == Encoding.PLAIN_DICTIONARY.getValue()
        || encoding == Encoding.RLE_DICTIONARY.getValue()
        || encoding == Encoding.DELTA_BYTE_ARRAY.getValue();
  }
}
