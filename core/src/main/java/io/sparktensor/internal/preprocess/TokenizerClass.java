package io.sparktensor.internal.preprocess;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Arrays;
import java.util.Optional;
import java.util.function.Predicate;

/**
 * The classes of transformers 5 whose rules are known here. All but {@link #PLAIN} take only the
 * vocabulary from a tokenizer.json, and put their own rules in place of the file's. Python's {@code
 * test_tokenizer_classes.py} holds each name and each model type to that library.
 */
enum TokenizerClass {
  PLAIN(
      "PreTrainedTokenizer|TokenizersBackend|BloomTokenizer",
      "glm|glm4|gpt_bigcode|granite|mistral|mixtral|modernbert|olmo2|phi3|stablelm",
      "{}"),
  BERT(
      "BertTokenizer|DistilBertTokenizer",
      "bert|convbert|distilbert|electra|ernie|megatron-bert|nomic_bert|squeezebert",
      """
      {"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]",
       "mask_token": "[MASK]", "do_lower_case": true, "tokenize_chinese_chars": true}"""),
  MPNET(
      "MPNetTokenizer",
      "mpnet",
      """
      {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "[UNK]", "sep_token": "</s>",
       "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>", "do_lower_case": true,
       "tokenize_chinese_chars": true}"""),
  ROBERTA(
      "RobertaTokenizer|BartTokenizer",
      "bart|longformer|roberta",
      """
      {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "sep_token": "</s>",
       "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>"}"""),
  XLM_ROBERTA(
      "XLMRobertaTokenizer",
      "xlm-roberta",
      """
      {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "sep_token": "</s>",
       "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>", "add_prefix_space": true}"""),
  T5(
      "T5Tokenizer",
      "mt5|t5",
      """
      {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>", "extra_ids": 100}"""),
  GPT2(
      "GPT2Tokenizer",
      "gpt2|gpt_neo|gptj|opt|phi|starcoder2",
      """
      {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>"}"""),
  GPT_NEOX(
      "GPTNeoXTokenizer",
      "gpt_neox|mamba|olmo",
      """
      {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>",
       "pad_token": "<|padding|>"}"""),
  QWEN2(
      "Qwen2Tokenizer",
      "qwen2|qwen2_moe|qwen3|qwen3_moe",
      """
      {"eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>", "pad_token": "<|endoftext|>"}"""),
  LLAMA(
      "LlamaTokenizer",
      "llama",
      """
      {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}"""),
  GEMMA(
      "GemmaTokenizer",
      "gemma|gemma2|gemma3|gemma3_text",
      """
      {"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>",
       "mask_token": "<mask>"}""");

  /** The model types that have a class of their own, whichever their files name. */
  private static final String OVERRULING = "qwen3_5.*|qwen4_exp|hyperclovax_vision_v2";

  private final String names;
  private final String modelTypes;
  private final String defaults;

  TokenizerClass(String names, String modelTypes, String defaults) {
    this.names = names;
    this.modelTypes = modelTypes;
    this.defaults = defaults;
  }

  /** Returns the settings that hold where tokenizer_config.json has none. */
  JsonNode defaults() {
    return Json.read("The defaults", defaults, JsonNode.class);
  }

  /**
   * Returns the class that AutoTokenizer takes, or nothing if that or its rules are not known here.
   *
   * @param declared the class that the files name; empty if none
   * @param modelType as config.json has it; empty if there is none
   * @param byteLevel whether tokenizer.json works on bytes
   */
  static Optional<TokenizerClass> of(String declared, String modelType, boolean byteLevel) {
    String name = declared.replaceFirst("Fast$", "");
    Optional<TokenizerClass> named = find(each -> name.matches(each.names));
    Optional<TokenizerClass> usual = find(each -> modelType.matches(each.modelTypes));
    if (modelType.matches(OVERRULING)) {
      return Optional.empty();
    }
    if (modelType.equals("qwen2") || usual.equals(Optional.of(PLAIN))) {
      return usual;
    }
    if (name.isEmpty()) {
      return modelType.isEmpty() || modelType.equals("llama") ? Optional.of(PLAIN) : usual;
    }
    if (name.matches(PLAIN.names) || (name.matches(LLAMA.names) && byteLevel)) {
      return Optional.of(PLAIN);
    }
    // For some model types, transformers disregards the declared class.
    return modelType.isEmpty() || usual.isPresent() ? named : Optional.empty();
  }

  private static Optional<TokenizerClass> find(Predicate<TokenizerClass> test) {
    return Arrays.stream(values()).filter(test).findFirst();
  }
}
