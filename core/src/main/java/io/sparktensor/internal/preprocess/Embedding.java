package io.sparktensor.internal.preprocess;

import java.io.Serializable;
import java.util.Map;

/**
 * The part of a manifest that marks an embedding model. Such a model's steps are a prefix, which is
 * its default prompt, a tokenizer and padding, and its one output is a float32 vector.
 *
 * @param prompts the texts that may take the place of that prefix, by name
 * @param normalized whether each vector has length 1
 */
public record Embedding(Map<String, String> prompts, boolean normalized) implements Serializable {}
