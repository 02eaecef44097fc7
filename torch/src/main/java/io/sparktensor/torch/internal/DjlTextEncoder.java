package io.sparktensor.torch.internal;

import ai.djl.huggingface.tokenizers.jni.CharSpan;
import ai.djl.huggingface.tokenizers.jni.LibUtils;
import ai.djl.huggingface.tokenizers.jni.TokenizersLibrary;
import io.sparktensor.TensorException;
import io.sparktensor.internal.preprocess.TextEncoder;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;

/**
 * The tokenizers library, through DJL's native calls. DJL's own {@code HuggingFaceTokenizer} would
 * truncate, call a cloud metadata address, and make a string and a span of every token.
 */
public final class DjlTextEncoder extends TextEncoder {
  private static final Cleaner CLEANER = Cleaner.create();

  private final long handle;

  /** Loads the text of a tokenizer.json. */
  public DjlTextEncoder(String definition) {
    Telemetry.optOut();
    RustFlavor.useBundled();
    LibUtils.checkStatus();
    long created;
    try {
      created = TokenizersLibrary.LIB.createTokenizerFromString(definition);
    } catch (RuntimeException e) {
      throw new TensorException(
          "The JVM's tokenizers library cannot read this tokenizer: %s. Tokenize in Python."
              .formatted(e.getMessage()),
          e);
    }
    handle = created;
    CLEANER.register(this, () -> TokenizersLibrary.LIB.deleteTokenizer(created));
  }

  @Override
  public Encoding encode(String text, boolean specialTokens) {
    try {
      return new NativeEncoding(TokenizersLibrary.LIB.encode(handle, text, specialTokens));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  private record NativeEncoding(long handle) implements Encoding {
    @Override
    public long[] ids() {
      return TokenizersLibrary.LIB.getTokenIds(handle);
    }

    @Override
    public long[] added() {
      return TokenizersLibrary.LIB.getSpecialTokenMask(handle);
    }

    @Override
    public long[] words() {
      return TokenizersLibrary.LIB.getWordIds(handle);
    }

    @Override
    public int[] offsets() {
      CharSpan[] spans = TokenizersLibrary.LIB.getTokenCharSpans(handle);
      int[] offsets = new int[2 * spans.length];
      for (int i = 0; i < spans.length; i++) {
        if (spans[i] != null) {
          offsets[2 * i] = spans[i].getStart();
          offsets[2 * i + 1] = spans[i].getEnd();
        }
      }
      return offsets;
    }

    @Override
    public void close() {
      TokenizersLibrary.LIB.deleteEncoding(handle);
    }
  }
}
