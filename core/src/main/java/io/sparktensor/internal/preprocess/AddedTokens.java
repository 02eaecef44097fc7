package io.sparktensor.internal.preprocess;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * The tokens that are matched whole, gathered from a model's files in the order of transformers.
 */
final class AddedTokens {
  private static final List<String> NAMED =
      List.of(
          "bos_token",
          "eos_token",
          "unk_token",
          "sep_token",
          "pad_token",
          "cls_token",
          "mask_token");

  private final Map<String, Integer> vocabulary = new HashMap<>();
  private final Map<String, ObjectNode> tokens = new LinkedHashMap<>();
  private int nextId;

  /**
   * Gathers the tokens.
   *
   * @param config tokenizer_config.json, with the class's defaults
   * @param idsByToken added_tokens.json, which counts only if the config lists no tokens
   */
  AddedTokens(TokenizerClass kind, JsonNode tokenizer, JsonNode config, JsonNode idsByToken) {
    JsonNode pieces = tokenizer.path("model").path("vocab");
    pieces.fieldNames().forEachRemaining(each -> vocabulary.put(each, pieces.path(each).asInt()));
    for (int id = 0; pieces.isArray() && id < pieces.size(); id++) {
      vocabulary.put(pieces.path(id).path(0).asText(), id);
    }
    nextId = pieces.size();
    if (kind == TokenizerClass.PLAIN) {
      tokenizer.path("added_tokens").forEach(each -> add(token(each, false)));
    }
    List<JsonNode> special = special(kind, config);
    listed(tokenizer, config, idsByToken, special).values().forEach(this::add);
    for (JsonNode each : special) {
      if (kind == TokenizerClass.QWEN2) {
        add(token(content(each), true));
      } else if (!tokens.containsKey(content(each))) {
        boolean takesSpace =
            kind == TokenizerClass.MPNET
                && each.isTextual()
                && each.equals(config.get("mask_token"));
        add(takesSpace ? token(each, true).put("lstrip", true) : token(each, true));
      }
    }
  }

  /** Returns the text of a token, which a file gives as a string or as an object. */
  static String content(JsonNode given) {
    return (given.isTextual() ? given : given.path("content")).asText();
  }

  int id(String content) {
    ObjectNode token = tokens.get(content);
    if (token == null) {
      throw new TensorException(
          "This tokenizer's config lacks a token that its class puts around each text. Save it again with save_pretrained.");
    }
    return token.path("id").asInt();
  }

  /** Returns the "added_tokens" of a tokenizer.json. */
  ArrayNode toJson() {
    return JsonNodeFactory.instance.arrayNode().addAll(tokens.values());
  }

  /**
   * The library numbers a token that the vocabulary lacks by its place, whatever id it is given.
   */
  private void add(ObjectNode token) {
    String content = content(token);
    int id = tokens.containsKey(content) ? id(content) : vocabulary.getOrDefault(content, nextId);
    nextId = Math.max(nextId, id + 1);
    tokens.put(content, token.put("id", id));
  }

  private static Map<Integer, ObjectNode> listed(
      JsonNode tokenizer, JsonNode config, JsonNode idsByToken, List<JsonNode> special) {
    Map<Integer, ObjectNode> byId = new TreeMap<>();
    JsonNode own = config.path("added_tokens_decoder");
    own.fieldNames()
        .forEachRemaining(id -> byId.put(Integer.valueOf(id), token(own.path(id), false)));
    if (own.isMissingNode()) {
      List<String> names = special.stream().map(AddedTokens::content).toList();
      idsByToken
          .fieldNames()
          .forEachRemaining(
              each -> byId.put(idsByToken.path(each).asInt(), token(each, names.contains(each))));
      tokenizer
          .path("added_tokens")
          .forEach(each -> byId.put(each.path("id").asInt(), token(each, false)));
    }
    return byId;
  }

  private static List<JsonNode> special(TokenizerClass kind, JsonNode config) {
    List<JsonNode> special = new ArrayList<>();
    NAMED.forEach(name -> special.add(config.path(name)));
    config
        .fieldNames()
        .forEachRemaining(
            name -> {
              if (name.endsWith("_token") && !NAMED.contains(name)) {
                special.add(config.path(name));
              }
            });
    JsonNode extra = config.path("extra_special_tokens");
    JsonNode additional = config.path("additional_special_tokens");
    extra.forEach(special::add);
    if (!extra.isArray()) {
      additional.forEach(special::add);
      for (int i = 0; kind == TokenizerClass.T5 && i < config.path("extra_ids").asInt(); i++) {
        special.add(JsonNodeFactory.instance.textNode("<extra_id_" + i + ">"));
      }
    }
    special.removeIf(each -> content(each).isEmpty());
    return special;
  }

  private static ObjectNode token(String content, boolean special) {
    return token(JsonNodeFactory.instance.textNode(content), special);
  }

  private static ObjectNode token(JsonNode given, boolean isNamed) {
    boolean special = isNamed || given.path("special").asBoolean();
    ObjectNode token = JsonNodeFactory.instance.objectNode().put("content", content(given));
    for (String flag : List.of("single_word", "lstrip", "rstrip")) {
      token.put(flag, given.path(flag).asBoolean());
    }
    token.put("normalized", given.path("normalized").asBoolean(!special));
    return token.put("special", special);
  }
}
