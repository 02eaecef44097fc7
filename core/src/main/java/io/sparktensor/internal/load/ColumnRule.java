package io.sparktensor.internal.load;

import io.sparktensor.DType;
import io.sparktensor.Padding;
import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/** What a loader was asked to do with one column. */
public record ColumnRule(
    Form form, @Nullable DType dtype, @Nullable Number fill, @Nullable Padding padding)
    implements Serializable {
  public static final ColumnRule DEFAULT = new ColumnRule(Form.BY_KIND, null, null, null);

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
    return new ColumnRule(form, dtype, fill, padding);
  }

  public ColumnRule withDType(DType dtype) {
    return new ColumnRule(form, dtype, fill, padding);
  }

  public ColumnRule withFill(Number fill) {
    return new ColumnRule(form, dtype, fill, padding);
  }
}
