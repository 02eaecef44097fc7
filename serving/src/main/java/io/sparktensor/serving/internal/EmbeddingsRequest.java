package io.sparktensor.serving.internal;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** The body of a request to {@code /v1/embeddings}. It is read as a stream, within its limits. */
final class EmbeddingsRequest {
  /** As in OpenAI's API, whose clients split their lists by it. */
  private static final int MAX_TEXTS = 2048;

  /** More than OpenAI's 300,000 tokens take. A tokenizer needs memory for each character. */
  private static final int MAX_CHARACTERS = 2_000_000;

  final List<String> texts = new ArrayList<>();
  String model = "";
  boolean base64;
  int dimensions;

  private final JsonParser json;
  private final int width;
  private long characters;

  private EmbeddingsRequest(JsonParser json, int width) {
    this.json = json;
    this.width = width;
    this.dimensions = width;
  }

  /** Reads a request for a model whose vectors have {@code width} values. */
  static EmbeddingsRequest parse(byte[] body, int width) {
    try (JsonParser json = Reply.MAPPER.createParser(body)) {
      EmbeddingsRequest request = new EmbeddingsRequest(json, width);
      request.read();
      return request;
    } catch (IOException e) {
      throw RequestException.bad(
          "The body's JSON is broken or oversized. Send an object with \"model\" and \"input\".");
    }
  }

  private void read() throws IOException {
    RequestException.unless(
        json.nextToken() == JsonToken.START_OBJECT,
        "The body must be a JSON object with \"model\" and \"input\".");
    for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
      if (json.nextToken() != JsonToken.VALUE_NULL) {
        try {
          readField(name);
        } catch (RequestException refusal) {
          throw refusal.about(name);
        }
      }
    }
    RequestException.unless(json.nextToken() == null, "The body goes on after its JSON. End it.");
    if (model.isEmpty()) {
      throw RequestException.bad("There is no \"model\". Give one that /v1/models lists.")
          .about("model");
    }
    if (texts.isEmpty()) {
      throw RequestException.bad("There is no text in \"input\". Send a string or a list of them.")
          .about("input");
    }
  }

  private void readField(String name) throws IOException {
    switch (name) {
      case "input" -> readInput();
      case "model" -> model = string(name);
      case "user" -> json.skipChildren();
      case "encoding_format" -> {
        String format = string(name);
        base64 = format.equals("base64");
        RequestException.unless(
            base64 || format.equals("float"),
            "The encoding_format is \"%s\". Use \"float\" or \"base64\".",
            format);
      }
      case "dimensions" -> {
        double given = json.currentToken().isNumeric() ? json.getDoubleValue() : 0;
        dimensions = (int) given;
        RequestException.unless(
            dimensions == given && dimensions >= 1 && dimensions <= width,
            "\"dimensions\" is %s. Give a whole number from 1 to %s.",
            json.getText(),
            width);
      }
      // Other servers choose a prompt by such a field, so skipping it could give wrong vectors.
      default ->
          throw RequestException.bad(
              "The field \"%s\" is unknown. Leave it out. To choose a prompt, give a model that /v1/models lists.",
              name);
    }
  }

  private String string(String name) throws IOException {
    RequestException.unless(
        json.currentToken() == JsonToken.VALUE_STRING, "\"%s\" must be a string.", name);
    return json.getText();
  }

  private void readInput() throws IOException {
    RequestException.unless(texts.isEmpty(), "\"input\" is there twice. Send one list.");
    if (!json.isExpectedStartArrayToken()) {
      readText(json.currentToken());
      return;
    }
    for (JsonToken item = json.nextToken(); item != JsonToken.END_ARRAY; item = json.nextToken()) {
      JsonToken first = item == JsonToken.START_ARRAY ? json.nextToken() : item;
      RequestException.unless(
          first != JsonToken.VALUE_NUMBER_INT,
          "The input is token ids, which may be those of another tokenizer than this model's. Send the texts; in LangChain, set check_embedding_ctx_length=False.");
      readText(item);
    }
  }

  private void readText(JsonToken token) throws IOException {
    RequestException.unless(
        token == JsonToken.VALUE_STRING,
        "Input %s is no string. Send a string or a list of them, with no nulls.",
        texts.size());
    characters += json.getTextLength();
    RequestException.unless(
        texts.size() < MAX_TEXTS && characters <= MAX_CHARACTERS,
        "The input is over the limit of %s texts, or of %s characters in all. Split the request.",
        MAX_TEXTS,
        MAX_CHARACTERS);
    texts.add(json.getText());
  }
}
