package io.sparktensor.internal.preprocess;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Failures;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.lang.ref.SoftReference;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.zip.DeflaterOutputStream;
import java.util.zip.InflaterInputStream;
import org.jspecify.annotations.Nullable;

/** A loaded tokenizer, which threads may share. Its one subclass needs DJL, so is found by name. */
public abstract class TextEncoder {
  private static final String BINDING = "io.sparktensor.torch.internal.DjlTextEncoder";
  private static final Map<String, SoftReference<TextEncoder>> LOADED = new ConcurrentHashMap<>();

  /** The tokens of one text. They are valid until this is closed. */
  public interface Encoding extends AutoCloseable {
    long[] ids();

    /** Returns 1 for each token that the tokenizer adds around the text, and 0 for the others. */
    long[] added();

    /** Returns the number of each token's word. The tokenizer splits words before it reads them. */
    long[] words();

    /** Returns each token's start and end in code points, one after the other. */
    int[] offsets();

    @Override
    void close();
  }

  public abstract Encoding encode(String text, boolean specialTokens);

  /** Returns a tokenizer.json in zlib and Base64, since the JSON parser limits a string. */
  static String packed(String definition) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (OutputStream out = new DeflaterOutputStream(bytes)) {
      out.write(definition.getBytes(StandardCharsets.UTF_8));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return Base64.getEncoder().encodeToString(bytes.toByteArray());
  }

  /** Returns the encoder of a packed tokenizer, which all tasks of this JVM share. */
  static TextEncoder of(String packed) {
    TextEncoder found = cached(packed);
    return found == null ? loadOnce(packed) : found;
  }

  private static @Nullable TextEncoder cached(String packed) {
    SoftReference<TextEncoder> held = LOADED.get(packed);
    return held == null ? null : held.get();
  }

  private static synchronized TextEncoder loadOnce(String packed) {
    TextEncoder found = cached(packed);
    if (found == null) {
      LOADED.values().removeIf(held -> held.refersTo(null));
      found = load(unpacked(packed));
      LOADED.put(packed, new SoftReference<>(found));
    }
    return found;
  }

  private static String unpacked(String packed) {
    try (InputStream in =
        new InflaterInputStream(new ByteArrayInputStream(Base64.getDecoder().decode(packed)))) {
      return new String(in.readAllBytes(), StandardCharsets.UTF_8);
    } catch (IOException | IllegalArgumentException e) {
      throw new TensorException("The stored tokenizer is damaged. Save it again.", e);
    }
  }

  private static TextEncoder load(String definition) {
    Throwable failure;
    try {
      return Class.forName(BINDING)
          .asSubclass(TextEncoder.class)
          .getConstructor(String.class)
          .newInstance(definition);
    } catch (InvocationTargetException e) {
      failure = e.getTargetException();
    } catch (ReflectiveOperationException | NoClassDefFoundError e) {
      failure = e;
    }
    if (failure instanceof ClassNotFoundException || failure instanceof NoClassDefFoundError) {
      throw new TensorException(
          "Tokenizing in the JVM needs ai.djl.huggingface:tokenizers, which is not on the class path. Add that dependency.",
          failure);
    }
    throw Failures.rethrow(failure);
  }
}
