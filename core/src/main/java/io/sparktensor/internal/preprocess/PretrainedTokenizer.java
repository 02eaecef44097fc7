package io.sparktensor.internal.preprocess;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.util.RawValue;
import io.sparktensor.TensorException;
import java.math.BigDecimal;
import java.util.Optional;

/**
 * A model's tokenizer.json, changed as transformers 5 does for its class and its config.
 *
 * @param definition the tokenizer, as {@link Tokenize} holds it
 */
public record PretrainedTokenizer(String definition, boolean truncateLeft) {
  /** transformers knows this one by name, and takes its file as it is. */
  private static final String MISDECLARED = "allenai/dolma2-tokenizer";

  /** Reads a local folder, or else fetches the model of that name from the Hugging Face Hub. */
  public static PretrainedTokenizer fetch(String name) {
    return read(new HubFiles(name, System.getenv()));
  }

  static PretrainedTokenizer read(HubFiles files) {
    ObjectNode tokenizer = object(files, "tokenizer.json");
    if (!tokenizer.has("model")) {
      throw new TensorException(
          "\"%s\" has no tokenizer.json. Give a name on the Hugging Face Hub, or a folder that save_pretrained of transformers has written."
              .formatted(files.name()));
    }
    ObjectNode config = config(files);
    if (config.path("split_special_tokens").asBoolean()) {
      throw new TensorException(
          "\"%s\" has split_special_tokens, which a tokenizer.json cannot hold. Save it with that off."
              .formatted(files.name()));
    }
    String side =
        config
            .path("truncation_side")
            .asText(tokenizer.path("truncation").path("direction").asText());
    tokenizer.putNull("truncation").putNull("padding");
    applyClass(files, config, tokenizer);
    // Trimmed offsets would leave characters out of chunks.
    for (JsonNode each : tokenizer.path("post_processor").findParents("trim_offsets")) {
      ((ObjectNode) each).put("trim_offsets", false);
    }
    for (JsonNode piece : tokenizer.path("model").path("vocab")) {
      if (piece instanceof ArrayNode scored && scored.path(1).isDouble()) {
        scored.addRawValue(new RawValue(exact(scored.remove(1).asDouble())));
      }
    }
    return new PretrainedTokenizer(
        TextEncoder.packed(Json.write(tokenizer)), side.equalsIgnoreCase("left"));
  }

  /**
   * Spells a Unigram's score so that the library reads the same bits, where some spelling does. Its
   * parser rounds the digits to a double, and then divides by a power of ten. A score that is off
   * by one bit breaks ties differently, such as those in a run of dashes.
   */
  private static String exact(double score) {
    double power = 1e14;
    for (int places = 14; places <= 22; places++) {
      double near = Math.rint(score * power);
      for (double digits : new double[] {near, Math.nextDown(near), Math.nextUp(near)}) {
        if (digits / power == score && digits == Math.rint(digits) && Math.abs(digits) < 0x1p64) {
          return new BigDecimal(digits).toPlainString() + "e-" + places;
        }
      }
      power *= 10;
    }
    return Double.toString(score);
  }

  private static ObjectNode object(HubFiles files, String file) {
    String what = "The %s of \"%s\"".formatted(file, files.name());
    return Json.read(what, files.read(file).orElse("{}"), ObjectNode.class);
  }

  /** Returns tokenizer_config.json, with what older releases of transformers kept beside it. */
  private static ObjectNode config(HubFiles files) {
    ObjectNode config = object(files, "tokenizer_config.json");
    if (config.has("additional_special_tokens") && config.path("extra_special_tokens").isEmpty()) {
      config.set("extra_special_tokens", config.remove("additional_special_tokens"));
    }
    if (!config.has("added_tokens_decoder")) {
      config.setAll(object(files, "special_tokens_map.json"));
    }
    return config;
  }

  private static void applyClass(HubFiles files, ObjectNode config, ObjectNode tokenizer) {
    ObjectNode model = object(files, "config.json");
    String modelType = model.path("model_type").asText("");
    String declared =
        config.path("tokenizer_class").asText(model.path("tokenizer_class").asText(""));
    boolean byteLevel = tokenizer.findValuesAsText("type").contains("ByteLevel");
    Optional<TokenizerClass> known =
        config.has("auto_map") || config.path("fix_mistral_regex").asBoolean()
            ? Optional.empty()
            : TokenizerClass.of(
                files.name().equalsIgnoreCase(MISDECLARED) ? "TokenizersBackend" : declared,
                modelType,
                byteLevel);
    // Only transformers 5 writes this, and the file that it writes has its class's rules already.
    boolean rebuilt = config.path("backend").asText().equals("tokenizers");
    TokenizerClass kind = known.orElse(TokenizerClass.PLAIN);
    JsonNode defaults = kind.defaults();
    defaults.fieldNames().forEachRemaining(name -> config.putIfAbsent(name, defaults.get(name)));
    AddedTokens added =
        new AddedTokens(kind, tokenizer, config, object(files, "added_tokens.json"));
    tokenizer.set("added_tokens", added.toJson());
    if ((known.isEmpty() && !rebuilt)
        || !new TokenizerRules(tokenizer, config, added).apply(kind)) {
      throw new TensorException(
          "Java does not know which rules transformers gives the tokenizer \"%s\", of the class \"%s\" and the model type \"%s\". Load it with transformers 5, and give a folder that its save_pretrained has written."
              .formatted(files.name(), declared, modelType));
    }
  }
}
