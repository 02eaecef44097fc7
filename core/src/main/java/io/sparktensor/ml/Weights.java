package io.sparktensor.ml;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import io.sparktensor.internal.Failures;
import io.sparktensor.internal.memory.DiskBytes;
import java.io.ByteArrayInputStream;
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

/**
 * A network in one of the forms that a saved model holds. It keeps its own copy, in a temporary
 * file and not on the heap, so the file that it came from may change or go.
 */
@DefaultSerializer(JavaSerializer.class)
public final class Weights implements Serializable {
  /** The format of a network. */
  public enum Kind {
    /** An ONNX graph with its weights. */
    ONNX,
    /** A TorchScript archive. */
    TORCHSCRIPT,
    /** The parameters of a DJL block, which a class of the user's builds. */
    DJL
  }

  private final Kind kind;
  private final String blockClass;
  private transient DiskBytes bytes;
  final String sha256;

  private Weights(Kind kind, InputStream in, String blockClass) throws IOException {
    MessageDigest digest = newDigest();
    this.kind = kind;
    this.blockClass = blockClass;
    this.bytes = DiskBytes.copyOf(new DigestInputStream(in, digest));
    this.sha256 = HexFormat.of().formatHex(digest.digest());
  }

  /** Reads an ONNX file of at most 2 GiB, which must not keep its weights in other files. */
  public static Weights onnx(Path file) throws IOException {
    return read(Kind.ONNX, file);
  }

  /** Reads a TorchScript archive. */
  public static Weights torchScript(Path file) throws IOException {
    return read(Kind.TORCHSCRIPT, file);
  }

  /**
   * Copies a network from {@code bytes}. For the kind DJL, {@code blockClass} names the {@code
   * Supplier<Block>} that builds it; for the others it is empty.
   */
  public static Weights of(Kind kind, byte[] bytes, String blockClass) {
    try {
      return read(kind, new ByteArrayInputStream(bytes), blockClass);
    } catch (IOException e) {
      throw Failures.rethrow(e);
    }
  }

  /** Copies a network from a stream, as {@link #of} does from bytes. The stream is left open. */
  public static Weights read(Kind kind, InputStream in, String blockClass) throws IOException {
    return new Weights(kind, in, blockClass);
  }

  private static Weights read(Kind kind, Path file) throws IOException {
    try (InputStream in = Files.newInputStream(file)) {
      return read(kind, in, "");
    }
  }

  /** Returns the network's format. */
  public Kind kind() {
    return kind;
  }

  /** Returns a new stream of the network's bytes. */
  public InputStream open() {
    return bytes.open();
  }

  /** Returns the name of the class that builds a DJL block, or an empty string for another kind. */
  public String blockClass() {
    return blockClass;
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
