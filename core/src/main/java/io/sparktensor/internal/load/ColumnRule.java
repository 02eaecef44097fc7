package io.sparktensor.internal.load;

import io.sparktensor.DType;
import io.sparktensor.Padding;
import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/**
 * What a loader was asked to do with one column.
 *
 * @param text the fill of a column of strings
 */
public record ColumnRule(
    Form form,
    @Nullable DType dtype,
    @Nullable Number fill,
    @Nullable String text,
    @Nullable Padding padding)
    implements Serializable {
  public static final ColumnRule DEFAULT = new ColumnRule(Form.BY_KIND, null, null, null, null);

  public enum Form {
    /** Ragged columns as values and offsets, all others stacked. */
    BY_KIND,
    STACKED,
    RAGGED,
    PADDED,
    /** One tensor per row. */
    ROWS
  }

  public ColumnRule withForm(Form form, @Nullable Padding padding) {
    return new ColumnRule(form, dtype, fill, text, padding);
  }

  public ColumnRule withDType(DType dtype) {
    return new ColumnRule(form, dtype, fill, text, padding);
  }

  public ColumnRule withFill(Number fill) {
    return new ColumnRule(form, dtype, fill, null, padding);
  }

  public ColumnRule withText(String text) {
    return new ColumnRule(form, dtype, null, text, padding);
  }

  /** Returns this rule with another's settings on top. */
  ColumnRule and(ColumnRule other) {
    ColumnRule both = other.form == Form.BY_KIND ? this : withForm(other.form, other.padding);
    both = other.dtype == null ? both : both.withDType(other.dtype);
    both = other.fill == null ? both : both.withFill(other.fill);
    return other.text == null ? both : both.withText(other.text);
  }
}
