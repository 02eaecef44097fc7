package io.sparktensor.internal.preprocess;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.List;

/**
 * Gives a tokenizer.json the rules of a {@link TokenizerClass}.
 *
 * @param config tokenizer_config.json, with the class's defaults
 */
record TokenizerRules(ObjectNode tokenizer, ObjectNode config, AddedTokens added) {
  private static final String QWEN2_WORDS =
      "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";
  private static final String SPACE_MARK = "▁";

  /** Returns false if the file's vocabulary is of another kind than the class takes. */
  boolean apply(TokenizerClass kind) {
    return switch (kind) {
      case PLAIN -> true;
      case BERT, MPNET -> {
        surround(List.of("cls_token"), List.of("sep_token"));
        yield wordPiece();
      }
      case ROBERTA -> {
        surround(List.of("cls_token"), List.of("sep_token"));
        yield bytePairs(tokenizer.nullNode(), byteLevel(true), false);
      }
      case XLM_ROBERTA -> {
        surround(List.of("bos_token"), List.of("eos_token"));
        yield unigram(3, flag("add_prefix_space") ? "always" : "never");
      }
      case T5 -> {
        surround(List.of(), List.of("eos_token"));
        yield unigram(2, "always");
      }
      case GPT2 -> bytePairs(tokenizer.nullNode(), byteLevel(true), false);
      case GPT_NEOX -> {
        surround(List.of(), List.of());
        yield bytePairs(part("NFC"), byteLevel(true), false);
      }
      case QWEN2 ->
          bytePairs(
              part("NFC"), both(split("Regex", QWEN2_WORDS, "Isolated"), byteLevel(false)), false);
      case LLAMA -> {
        boolean marks = !config.hasNonNull("add_prefix_space") || flag("add_prefix_space");
        String where = !marks ? "never" : flag("legacy") ? "always" : "first";
        yield bytePairs(tokenizer.nullNode(), metaspace(where, false), true);
      }
      case GEMMA -> {
        ObjectNode replace = part("Replace").put("content", SPACE_MARK);
        replace.putObject("pattern").put("String", " ");
        boolean fits = bytePairs(replace, split("String", " ", "MergedWithPrevious"), true);
        ((ObjectNode) tokenizer.path("model")).put("unk_token", token("unk_token"));
        yield fits;
      }
    };
  }

  private boolean wordPiece() {
    JsonNode old = tokenizer.path("model");
    ObjectNode normalizer =
        part("BertNormalizer")
            .put("clean_text", true)
            .put("handle_chinese_chars", flag("tokenize_chinese_chars"))
            .put("lowercase", flag("do_lower_case"));
    normalizer.set("strip_accents", config.get("strip_accents"));
    ObjectNode model =
        part("WordPiece")
            .put("unk_token", token("unk_token"))
            .put("continuing_subword_prefix", "##")
            .put("max_input_chars_per_word", 100);
    replace(normalizer, part("BertPreTokenizer"), model);
    return old.path("vocab").isObject() && !old.has("merges");
  }

  private boolean bytePairs(JsonNode normalizer, JsonNode preTokenizer, boolean byteFallback) {
    JsonNode old = tokenizer.path("model");
    ObjectNode model = part("BPE").put("fuse_unk", byteFallback).put("byte_fallback", byteFallback);
    model.set("merges", old.get("merges"));
    replace(normalizer, preTokenizer, model);
    return old.has("merges");
  }

  private boolean unigram(int unknown, String prependScheme) {
    JsonNode old = tokenizer.path("model");
    List<JsonNode> tables = tokenizer.path("normalizer").findParents("precompiled_charsmap");
    replace(
        tables.isEmpty() ? tokenizer.nullNode() : tables.get(0),
        both(part("WhitespaceSplit"), metaspace(prependScheme, true)),
        part("Unigram").put("unk_id", unknown).put("byte_fallback", false));
    return old.path("vocab").isArray();
  }

  private void replace(JsonNode normalizer, JsonNode preTokenizer, ObjectNode model) {
    model.set("vocab", tokenizer.path("model").get("vocab"));
    tokenizer.set("normalizer", normalizer);
    tokenizer.set("pre_tokenizer", preTokenizer);
    tokenizer.set("model", model);
  }

  /** Has each text put between the tokens that these settings name. */
  private void surround(List<String> before, List<String> after) {
    ObjectNode template = part("TemplateProcessing");
    ArrayNode single = template.putArray("single");
    ObjectNode special = template.putObject("special_tokens");
    before.forEach(setting -> addSpecial(single, special, token(setting)));
    single.addObject().putObject("Sequence").put("id", "A").put("type_id", 0);
    after.forEach(setting -> addSpecial(single, special, token(setting)));
    // The format needs a template for pairs, though none is ever encoded.
    template.set("pair", single);
    tokenizer.set("post_processor", template);
  }

  private void addSpecial(ArrayNode template, ObjectNode special, String token) {
    template.addObject().putObject("SpecialToken").put("id", token).put("type_id", 0);
    ObjectNode entry = special.putObject(token).put("id", token);
    entry.putArray("ids").add(added.id(token));
    entry.putArray("tokens").add(token);
  }

  private ObjectNode byteLevel(boolean splits) {
    return part("ByteLevel")
        .put("add_prefix_space", flag("add_prefix_space"))
        .put("trim_offsets", true)
        .put("use_regex", splits);
  }

  private ObjectNode metaspace(String prependScheme, boolean splits) {
    return part("Metaspace")
        .put("replacement", SPACE_MARK)
        .put("prepend_scheme", prependScheme)
        .put("split", splits);
  }

  private ObjectNode split(String kind, String pattern, String behavior) {
    ObjectNode split = part("Split").put("behavior", behavior).put("invert", false);
    split.putObject("pattern").put(kind, pattern);
    return split;
  }

  private ObjectNode both(ObjectNode first, ObjectNode second) {
    ObjectNode sequence = part("Sequence");
    sequence.putArray("pretokenizers").add(first).add(second);
    return sequence;
  }

  private ObjectNode part(String type) {
    return tokenizer.objectNode().put("type", type);
  }

  private boolean flag(String setting) {
    return config.path(setting).asBoolean();
  }

  private String token(String setting) {
    return AddedTokens.content(config.path(setting));
  }
}
