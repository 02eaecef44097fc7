package io.sparktensor.internal.tensor;

import static java.util.Objects.requireNonNull;

import io.sparktensor.TensorException;
import java.io.Serial;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.function.LongUnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** NumPy's basic indexing, from text such as {@code 0:3, ..., ::-1, None}. */
public final class Slices implements Serializable {
  @Serial private static final long serialVersionUID = 1;

  private static final String NUMBER = "([-+]?\\d{1,18})";
  private static final Pattern RANGE = Pattern.compile("%1$s?:%1$s?(?::%1$s?)?".formatted(NUMBER));
  private static final Set<String> NEW_AXIS = Set.of("None", "newaxis", "np.newaxis");
  private static final String REST = "...";

  private final String text;
  private final List<Part> parts = new ArrayList<>();

  private enum Kind {
    INDEX,
    RANGE,
    NEW_AXIS,
    REST
  }

  private record Part(Kind kind, @Nullable Long start, @Nullable Long stop, long step)
      implements Serializable {}

  /** Spaces, enclosing brackets and a last comma are allowed, as in Python. */
  public Slices(String text) {
    this.text = text;
    for (String part :
        text.replaceAll("\\s*([,:\\[\\]])\\s*", "$1")
            .strip()
            .replaceFirst("^\\[(.*)]$", "$1")
            .replaceFirst("(?<=.),$", "")
            .split(",", -1)) {
      Matcher range = RANGE.matcher(part);
      if (range.matches()) {
        parts.add(
            new Part(
                Kind.RANGE,
                number(range.group(1)),
                number(range.group(2)),
                Objects.requireNonNullElse(number(range.group(3)), 1L)));
      } else if (part.matches(NUMBER)) {
        parts.add(new Part(Kind.INDEX, number(part), null, 1));
      } else if (NEW_AXIS.contains(part) || part.equals(REST)) {
        parts.add(new Part(part.equals(REST) ? Kind.REST : Kind.NEW_AXIS, null, null, 1));
      } else {
        throw refusal("\"" + part + "\" is no index, start:stop:step, ... or None");
      }
    }
    if (count(Kind.REST) > 1 || parts.stream().anyMatch(part -> part.step() == 0)) {
      throw refusal("it has a step of 0, or more than one ...");
    }
  }

  public TensorView apply(TensorView view) {
    int untouched = view.rank() - count(Kind.INDEX) - count(Kind.RANGE);
    if (untouched < 0) {
      throw refusal("it names more axes than " + view + " has");
    }
    TensorView result = view;
    int axis = 0;
    for (Part part : parts) {
      switch (part.kind()) {
        case REST -> axis += untouched;
        case NEW_AXIS -> result = Rearrange.unsqueeze(result, axis++);
        case RANGE -> result = range(result, axis++, part);
        case INDEX -> {
          long index = requireNonNull(part.start());
          int length = result.shape()[axis];
          if (index < -length || index >= length) {
            throw refusal("the index " + index + " is outside " + view);
          }
          result =
              Rearrange.moveAxis(result, axis, 0).at((int) (index < 0 ? index + length : index));
        }
      }
    }
    return result;
  }

  private static TensorView range(TensorView view, int axis, Part part) {
    int length = view.shape()[axis];
    long step = part.step();
    long lowest = step > 0 ? 0 : -1;
    long highest = length + lowest;
    LongUnaryOperator clamp =
        index -> Math.max(lowest, Math.min(highest, index < 0 ? index + length : index));
    long start =
        part.start() == null ? (step > 0 ? lowest : highest) : clamp.applyAsLong(part.start());
    long stop =
        part.stop() == null ? (step > 0 ? highest : lowest) : clamp.applyAsLong(part.stop());
    long distance = step > 0 ? stop - start : start - stop;
    int count = distance <= 0 ? 0 : (int) ((distance - 1) / Math.abs(step) + 1);
    return view.stride(axis, (int) start, count, count > 1 ? (int) step : 1);
  }

  private int count(Kind kind) {
    return (int) parts.stream().filter(part -> part.kind() == kind).count();
  }

  private static @Nullable Long number(@Nullable String digits) {
    return digits == null ? null : Long.valueOf(digits);
  }

  private TensorException refusal(String problem) {
    return new TensorException(
        "Cannot slice by \""
            + text
            + "\": "
            + problem
            + ". Write it as inside NumPy's brackets, such as 0:3, ::2.");
  }
}
