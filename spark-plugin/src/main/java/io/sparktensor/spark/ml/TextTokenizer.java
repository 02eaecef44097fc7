package io.sparktensor.spark.ml;

import io.sparktensor.TensorException;
import io.sparktensor.internal.preprocess.PretrainedTokenizer;
import io.sparktensor.internal.preprocess.Tokenize;
import io.sparktensor.ml.Preprocessor;
import io.sparktensor.spark.internal.ml.TokenizedRows;
import org.apache.spark.ml.param.BooleanParam;
import org.apache.spark.ml.param.IntParam;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.util.DefaultParamsReader;
import org.apache.spark.ml.util.MLReader;

/**
 * Turns strings into ragged int32 token ids. A saved pipeline or model holds the whole tokenizer.
 * It needs {@code ai.djl.huggingface:tokenizers} on the class path.
 */
public final class TextTokenizer extends TensorTransformer {
  private final Param<String> inputCol = new Param<>(this, "inputCol", "the column to read");
  private final Param<String> outputCol = new Param<>(this, "outputCol", "the result's name");
  private final IntParam maxLength = new IntParam(this, "maxLength", "the most ids in a row");
  private final BooleanParam specialTokens =
      new BooleanParam(this, "specialTokens", "whether special tokens are added");
  private final Param<String> tokenizer =
      new Param<>(this, "tokenizer", "the tokenizer, as it is stored");
  private final BooleanParam truncateLeft =
      new BooleanParam(this, "truncateLeft", "whether the tokenizer truncates a text's start");

  /** Creates a stage with a random uid. */
  public TextTokenizer() {
    this(Stages.uid(TextTokenizer.class));
  }

  /** Creates a stage with this uid, as Spark does to load or copy one. */
  public TextTokenizer(String uid) {
    super(uid);
  }

  /** Returns the reader that loads a saved stage. */
  public static MLReader<TextTokenizer> read() {
    return new DefaultParamsReader<>();
  }

  /** Returns the param that holds the tokenizer which {@link #setTokenizer} has fetched. */
  public Param<String> tokenizer() {
    return tokenizer;
  }

  /** Returns the param that says which end that tokenizer truncates. */
  public BooleanParam truncateLeft() {
    return truncateLeft;
  }

  /** Fetches a tokenizer now, by its name on the Hugging Face Hub or from a local folder. */
  public TextTokenizer setTokenizer(String nameOrFolder) {
    PretrainedTokenizer found = PretrainedTokenizer.fetch(nameOrFolder);
    set(tokenizer, found.definition());
    set(truncateLeft, found.truncateLeft());
    return this;
  }

  /** Returns the param that {@link #setInputCol} sets. */
  public Param<String> inputCol() {
    return inputCol;
  }

  /** Sets the column of strings to read. */
  public TextTokenizer setInputCol(String value) {
    set(inputCol, value);
    return this;
  }

  /** Returns the param that {@link #setOutputCol} sets. */
  public Param<String> outputCol() {
    return outputCol;
  }

  /** Sets the result's name; by default {@code input_ids}. */
  public TextTokenizer setOutputCol(String value) {
    set(outputCol, value);
    return this;
  }

  /** Returns the param that {@link #setMaxLength} sets. */
  public IntParam maxLength() {
    return maxLength;
  }

  /** Truncates rows to this many ids, special tokens included. By default, none is truncated. */
  public TextTokenizer setMaxLength(int value) {
    if (value < 1) {
      throw new TensorException("The maximum length is %d. Give one above 0.".formatted(value));
    }
    set(maxLength, value);
    return this;
  }

  /** Returns the param that {@link #setSpecialTokens} sets. */
  public BooleanParam specialTokens() {
    return specialTokens;
  }

  /** Sets whether the tokenizer adds its own tokens around a text; by default it does. */
  public TextTokenizer setSpecialTokens(boolean value) {
    set(specialTokens, value);
    return this;
  }

  @Override
  public Preprocessor preprocessor() {
    return Stages.only(
        new Tokenize(
            Stages.required(this, inputCol),
            Stages.value(this, outputCol, TokenizedRows.IDS),
            Stages.required(this, tokenizer),
            (Boolean) Stages.value(this, specialTokens, true),
            (Integer) Stages.value(this, maxLength, 0),
            (Boolean) Stages.value(this, truncateLeft, false)));
  }
}
