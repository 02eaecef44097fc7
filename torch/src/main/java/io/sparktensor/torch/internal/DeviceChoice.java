package io.sparktensor.torch.internal;

import io.sparktensor.TensorException;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.OptionalInt;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The device that a user asked for.
 *
 * @param ordinal the CUDA ordinal, if one was named
 */
public record DeviceChoice(Kind kind, @Nullable Integer ordinal) implements Serializable {
  public static final DeviceChoice AUTO = new DeviceChoice(Kind.AUTO, null);

  private static final Pattern GPU = Pattern.compile("(?:cuda|gpu)(?::(\\d{1,4}))?");

  public enum Kind {
    AUTO,
    CPU,
    GPU
  }

  public static DeviceChoice parse(String name) {
    String text = name.strip().toLowerCase(Locale.ROOT);
    Matcher gpu = GPU.matcher(text);
    if (gpu.matches()) {
      return new DeviceChoice(
          Kind.GPU, gpu.group(1) == null ? null : Integer.valueOf(gpu.group(1)));
    }
    return switch (text) {
      case "auto" -> AUTO;
      case "cpu" -> new DeviceChoice(Kind.CPU, null);
      default ->
          throw new TensorException(
              "Unknown device \"" + name + "\". Use auto, cpu, cuda, or one such as cuda:1.");
    };
  }

  /**
   * Returns the CUDA ordinal to use, or nothing for the CPU.
   *
   * @param assigned the address of the GPU that the scheduler gave this task
   * @param visible {@code CUDA_VISIBLE_DEVICES}, which renumbers the GPUs that it lists from 0
   */
  public OptionalInt resolve(@Nullable String assigned, @Nullable String visible) {
    if (ordinal != null) {
      return OptionalInt.of(ordinal);
    }
    if (kind == Kind.CPU || assigned == null) {
      return kind == Kind.GPU ? OptionalInt.of(0) : OptionalInt.empty();
    }
    int found = find(assigned, visible);
    if (found < 0) {
      throw new TensorException(
          "Spark gave this task the GPU \"%s\", but CUDA_VISIBLE_DEVICES is %s. List the discovery script's addresses there, or name a device such as cuda:0."
              .formatted(assigned, visible == null ? "not set" : "\"" + visible + "\""));
    }
    return OptionalInt.of(found);
  }

  /**
   * Returns the index of a GPU's address in the visible list, or -1. The list may have a UUID cut
   * short, and an address that is not in it may itself be an index.
   */
  private static int find(String address, @Nullable String visible) {
    int index = address.matches("\\d{1,4}") ? Integer.parseInt(address) : -1;
    if (visible == null) {
      return index;
    }
    List<String> listed =
        Arrays.stream(visible.split(",", -1))
            .map(String::strip)
            .takeWhile(each -> !each.isEmpty() && !each.startsWith("-"))
            .toList();
    return IntStream.range(0, listed.size())
        .filter(
            i ->
                listed.get(i).startsWith("GPU-")
                    ? address.startsWith(listed.get(i))
                    : address.equals(listed.get(i)))
        .findFirst()
        .orElse(index < listed.size() ? index : -1);
  }
}
