package io.sparktensor.internal.formats;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.channels.NonWritableChannelException;
import java.nio.channels.SeekableByteChannel;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.CRC32;
import java.util.zip.CheckedInputStream;
import java.util.zip.ZipEntry;
import org.apache.commons.compress.archivers.zip.ZipArchiveEntry;
import org.apache.commons.compress.archivers.zip.ZipFile;

/** Reads NumPy's npz format: a zip archive of npy files. */
public final class Npz implements ArrayFile {
  private static final int DEFLATE_RATIO = 1040;

  private final FileBytes file;
  private final ZipFile zip;
  private final Map<String, ZipArchiveEntry> entries = new LinkedHashMap<>();

  @SuppressWarnings({"deprecation", "JdkObsolete"}) // Spark 3.5's commons-compress has no builder.
  public Npz(FileBytes file) throws IOException {
    if (file.size() < 2 || file.header(0, 2).getShort() != ('P' | 'K' << 8)) {
      throw new TensorException(
          "It is no zip archive, as an npz is. If it has another format, name that in the option format.");
    }
    this.file = file;
    this.zip = new ZipFile(new Channel(file));
    for (ZipArchiveEntry entry : Collections.list(zip.getEntries())) {
      // A folder that was zipped on a Mac has a shadow of each file.
      if (entry.getName().endsWith(".npy") && !entry.getName().startsWith("__MACOSX/")) {
        String name = entry.getName().substring(0, entry.getName().length() - ".npy".length());
        CorruptFile.check(entries.put(name, entry) == null, "two arrays are named " + name);
      }
    }
  }

  @Override
  public List<String> names() {
    return List.copyOf(entries.keySet());
  }

  @Override
  public StoredArray array(String name) throws IOException {
    ZipArchiveEntry entry = requireNonNull(entries.get(name));
    if (entry.getGeneralPurposeBit().usesEncryption()
        || (entry.getMethod() != ZipEntry.STORED && entry.getMethod() != ZipEntry.DEFLATED)) {
      throw new TensorException(
          "It is encrypted, or compressed by another method than deflate. Save it with np.savez_compressed.");
    }
    long stored = entry.getCompressedSize();
    file.require(entry.getDataOffset(), stored);
    if (entry.getMethod() == ZipEntry.STORED) {
      return Npy.read(
          () -> new Checked(file.stream(entry.getDataOffset(), stored), entry),
          stored,
          StoredArray.Storage.CHECKSUMMED);
    }
    FileLimits.expansion(stored, entry.getSize(), DEFLATE_RATIO);
    return Npy.read(
        () -> new Checked(zip.getInputStream(entry), entry),
        entry.getSize(),
        StoredArray.Storage.COMPRESSED);
  }

  /** Verifies an entry's checksum, unless a task has skipped part of the entry. */
  private static final class Checked extends CheckedInputStream {
    private static final int LONGEST_HEADER = 1 << 16;

    private final ZipArchiveEntry entry;
    private boolean skipped;

    Checked(InputStream in, ZipArchiveEntry entry) {
      super(in, new CRC32());
      this.entry = entry;
    }

    @Override
    public long skip(long bytes) throws IOException {
      skipped |= entry.getMethod() == ZipEntry.STORED && bytes > LONGEST_HEADER;
      return skipped ? in.skip(bytes) : super.skip(bytes);
    }

    /** {@link ByteRegion} calls this to check for the end, so the checksum is compared here. */
    @Override
    public int read() throws IOException {
      int next = super.read();
      CorruptFile.check(
          next >= 0 || skipped || getChecksum().getValue() == entry.getCrc(),
          "a checksum is wrong");
      return next;
    }

    @Override
    public int read(byte[] into, int offset, int length) throws IOException {
      return super.read(into, offset, length);
    }
  }

  /** Shows a file to the zip library. It owns nothing, so the zip needs no closing. */
  private static final class Channel implements SeekableByteChannel {
    private final FileBytes file;
    private long position;

    Channel(FileBytes file) {
      this.file = file;
    }

    @Override
    public int read(ByteBuffer into) throws IOException {
      if (position >= size()) {
        return -1;
      }
      ByteBuffer bytes = file.header(position, Math.min(into.remaining(), size() - position));
      position += bytes.limit();
      into.put(bytes);
      return bytes.limit();
    }

    @Override
    public long position() {
      return position;
    }

    @Override
    public SeekableByteChannel position(long next) {
      position = next;
      return this;
    }

    @Override
    public long size() {
      return file.size();
    }

    @Override
    public int write(ByteBuffer bytes) {
      throw new NonWritableChannelException();
    }

    @Override
    public SeekableByteChannel truncate(long size) {
      throw new NonWritableChannelException();
    }

    @Override
    public boolean isOpen() {
      return true;
    }

    @Override
    public void close() {}
  }
}
