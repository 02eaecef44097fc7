package io.sparktensor.ml;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;

/** A network in one of the forms that a saved model holds, of at most 2 GiB. */
public final class Weights implements Serializable {
  public enum Kind {
    ONNX,
    TORCHSCRIPT,
    /** The parameters of a DJL block, which a class of the user's builds. */
    DJL
  }

  private final Kind kind;
  private final byte[] bytes;
  private final String blockClass;

  private Weights(Kind kind, byte[] bytes, String blockClass) {
    this.kind = kind;
    this.bytes = bytes;
    this.blockClass = blockClass;
  }

  /** Reads an ONNX file that has its data inside it. */
  public static Weights onnx(Path file) throws IOException {
    return of(Kind.ONNX, Files.readAllBytes(file), "");
  }

  public static Weights torchScript(Path file) throws IOException {
    return of(Kind.TORCHSCRIPT, Files.readAllBytes(file), "");
  }

  /** Takes the bytes over. {@code blockClass} is empty for any kind but DJL. */
  public static Weights of(Kind kind, byte[] bytes, String blockClass) {
    return new Weights(kind, bytes, blockClass);
  }

  public Kind kind() {
    return kind;
  }

  public InputStream open() {
    return new ByteArrayInputStream(bytes);
  }

  public String blockClass() {
    return blockClass;
  }

  byte[] bytes() {
    return bytes;
  }
}
