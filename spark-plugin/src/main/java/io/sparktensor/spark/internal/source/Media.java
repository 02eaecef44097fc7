package io.sparktensor.spark.internal.source;

import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import java.util.List;
import java.util.Locale;

/** The kinds of file that a folder is read for. Python's {@code _media.py} has the same. */
enum Media {
  IMAGE,
  AUDIO;

  static Media of(String option) {
    for (Media media : values()) {
      if (media.column().equals(option)) {
        return media;
      }
    }
    throw new TensorException("media is %s. Use image or audio.".formatted(Checks.quoted(option)));
  }

  /** Returns the column of the files' bytes, which is also the value of the option. */
  String column() {
    return name().toLowerCase(Locale.ROOT);
  }

  String plural() {
    return this == IMAGE ? "images" : "audio files";
  }

  List<String> extensions() {
    return this == IMAGE
        ? List.of("jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff", "gif", "bmp")
        : List.of("wav", "wave", "flac", "mp3", "ogg", "oga", "opus");
  }
}
