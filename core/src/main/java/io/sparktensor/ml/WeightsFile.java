package io.sparktensor.ml;

import io.sparktensor.internal.memory.DiskBytes;
import java.io.IOException;
import java.io.InputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.DigestInputStream;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/** A private copy of one of a network's files, off the heap, with its checksum. */
final class WeightsFile implements Serializable {
  private transient DiskBytes bytes;
  final String sha256;

  /** Reads the stream to its end, and leaves it open. */
  WeightsFile(InputStream in) throws IOException {
    MessageDigest digest = newDigest();
    this.bytes = DiskBytes.copyOf(new DigestInputStream(in, digest));
    this.sha256 = HexFormat.of().formatHex(digest.digest());
  }

  static WeightsFile copyOf(Path file) throws IOException {
    try (InputStream in = Files.newInputStream(file)) {
      return new WeightsFile(in);
    }
  }

  InputStream open() {
    return bytes.open();
  }

  long size() {
    return bytes.size();
  }

  static MessageDigest newDigest() {
    try {
      return MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new AssertionError(e);
    }
  }

  private void writeObject(ObjectOutputStream out) throws IOException {
    out.defaultWriteObject();
    open().transferTo(out);
  }

  private void readObject(ObjectInputStream in) throws IOException, ClassNotFoundException {
    in.defaultReadObject();
    bytes = DiskBytes.copyOf(in);
  }
}
