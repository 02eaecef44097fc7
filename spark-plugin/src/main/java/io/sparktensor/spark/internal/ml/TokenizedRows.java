package io.sparktensor.spark.internal.ml;

import io.sparktensor.Batch;
import io.sparktensor.Internals;
import io.sparktensor.TensorException;
import io.sparktensor.TensorFunction;
import io.sparktensor.internal.preprocess.PretrainedTokenizer;
import io.sparktensor.internal.preprocess.TextChunker;
import io.sparktensor.internal.preprocess.Tokenize;
import io.sparktensor.spark.internal.schema.Schemas;
import java.util.Arrays;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;

/** The schema of a DataFrame once a column is tokenized, and the function that gives its rows. */
public record TokenizedRows(StructType schema, TensorFunction<Batch, Batch> function) {
  public static final String IDS = "input_ids";

  public static TokenizedRows whole(StructType given, String column, String tokenizer) {
    Tokenize step = step(given, column, tokenizer, 0);
    return new TokenizedRows(
        StepSchemas.after(given, step),
        batch -> Internals.batch(step.apply(Internals.columns(batch))));
  }

  public static TokenizedRows chunks(
      StructType given, String column, String tokenizer, int length, int overlap) {
    if (length < 1) {
      throw new TensorException("The chunk length is %d. Give one above 0.".formatted(length));
    }
    TextChunker chunker = new TextChunker(step(given, column, tokenizer, length), overlap);
    StructType schema = StepSchemas.after(given, chunker.step());
    for (String place : TextChunker.PLACES) {
      if (Arrays.stream(given.fieldNames()).anyMatch(place::equalsIgnoreCase)) {
        throw new TensorException(
            "tokenize adds a column \"%s\" of its own. Rename or drop yours.".formatted(place));
      }
      schema = schema.add(place, DataTypes.IntegerType);
    }
    return new TokenizedRows(
        schema, batch -> Internals.batch(chunker.apply(Internals.columns(batch))));
  }

  private static Tokenize step(StructType given, String column, String tokenizer, int length) {
    String input = Schemas.field(given, column).name();
    String output = Schemas.spelled(IDS, Arrays.asList(given.fieldNames()));
    PretrainedTokenizer found = PretrainedTokenizer.fetch(tokenizer);
    return new Tokenize(input, output, found.definition(), true, length, found.truncateLeft());
  }
}
