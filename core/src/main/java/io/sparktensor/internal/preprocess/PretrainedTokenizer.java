package io.sparktensor.internal.preprocess;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.util.RawValue;
import io.sparktensor.TensorException;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * A model's tokenizer.json, changed as transformers does for its tokenizer_config.json.
 *
 * @param definition the tokenizer, as {@link Tokenize} holds it
 */
public record PretrainedTokenizer(String definition, boolean truncateLeft) {
  private static final Set<String> TAKE_THE_FILE_AS_IT_IS =
      Set.of("PreTrainedTokenizerFast", "TokenizersBackend");
  private static final Map<String, String> BERT_SETTINGS =
      Map.of(
          "do_lower_case", "lowercase",
          "strip_accents", "strip_accents",
          "tokenize_chinese_chars", "handle_chinese_chars");
  private static final List<String> NAMED =
      List.of("bos", "eos", "unk", "sep", "pad", "cls", "mask");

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
    ObjectNode config = object(files, "tokenizer_config.json");
    if (!config.has("added_tokens_decoder")) {
      config.setAll(object(files, "special_tokens_map.json"));
    }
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
    if (!TAKE_THE_FILE_AS_IT_IS.contains(config.path("tokenizer_class").asText())) {
      applySettings(config, tokenizer);
    }
    addTokens(config, tokenizer);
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

  private static void applySettings(ObjectNode config, ObjectNode tokenizer) {
    if (tokenizer.get("normalizer") instanceof ObjectNode normalizer
        && normalizer.path("type").asText().equals("BertNormalizer")) {
      BERT_SETTINGS.forEach((setting, field) -> copyFlag(config, setting, normalizer, field));
    }
    if (tokenizer.get("pre_tokenizer") instanceof ObjectNode first
        && first.path("type").asText().equals("ByteLevel")) {
      copyFlag(config, "add_prefix_space", first, "add_prefix_space");
    }
  }

  private static void copyFlag(ObjectNode config, String setting, ObjectNode part, String field) {
    if (config.path(setting).isBoolean()) {
      part.put(field, config.path(setting).asBoolean());
    }
  }

  /** The library numbers a token that the vocabulary lacks by its place in the list. */
  private static void addTokens(ObjectNode config, ObjectNode tokenizer) {
    Map<String, JsonNode> tokens = new LinkedHashMap<>();
    tokenizer.path("added_tokens").forEach(each -> tokens.put(each.path("content").asText(), each));
    JsonNode byId = config.path("added_tokens_decoder");
    List<String> ids = new ArrayList<>();
    byId.fieldNames().forEachRemaining(ids::add);
    ids.sort(Comparator.comparingInt(Integer::parseInt));
    for (String id : ids) {
      ObjectNode token = token(tokenizer, byId.path(id), false).put("id", Integer.parseInt(id));
      tokens.put(token.path("content").asText(), token);
    }
    List<JsonNode> special = new ArrayList<>();
    NAMED.forEach(name -> special.add(config.path(name + "_token")));
    config.path("additional_special_tokens").forEach(special::add);
    config.path("extra_special_tokens").forEach(special::add);
    for (JsonNode each : special) {
      if (each.isTextual() || each.has("content")) {
        ObjectNode token = token(tokenizer, each, true).put("id", 0);
        tokens.putIfAbsent(token.path("content").asText(), token);
      }
    }
    ArrayNode all = tokenizer.putArray("added_tokens");
    tokens.values().forEach(all::add);
  }

  private static ObjectNode token(ObjectNode tokenizer, JsonNode given, boolean isNamed) {
    boolean special = isNamed || given.path("special").asBoolean();
    ObjectNode token = tokenizer.objectNode();
    token.put("content", (given.isTextual() ? given : given.path("content")).asText());
    for (String flag : List.of("single_word", "lstrip", "rstrip")) {
      token.put(flag, given.path(flag).asBoolean());
    }
    token.put("normalized", given.path("normalized").asBoolean(!special));
    return token.put("special", special);
  }
}
