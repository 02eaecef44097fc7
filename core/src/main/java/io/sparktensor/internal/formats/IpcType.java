package io.sparktensor.internal.formats;

import java.util.Locale;

/** Arrow's types, in the order of the union Type in its Schema.fbs. */
public enum IpcType {
  NONE(0),
  NULL(0),
  INT(2),
  FLOATING_POINT(2),
  BINARY(3),
  UTF8(3),
  BOOL(2),
  DECIMAL(2),
  DATE(2),
  TIME(2),
  TIMESTAMP(2),
  INTERVAL(2),
  LIST(2),
  STRUCT(1),
  UNION(1),
  FIXED_SIZE_BINARY(2),
  FIXED_SIZE_LIST(1),
  MAP(2),
  DURATION(2),
  LARGE_BINARY(3),
  LARGE_UTF8(3),
  LARGE_LIST(2),
  RUN_END_ENCODED(0),
  BINARY_VIEW(2),
  UTF8_VIEW(2),
  LIST_VIEW(3),
  LARGE_LIST_VIEW(3);

  /** How many buffers an array has. A dense union has one more, and a view any number more. */
  final int buffers;

  IpcType(int buffers) {
    this.buffers = buffers;
  }

  public boolean isList() {
    return this == LIST || this == LARGE_LIST || this == FIXED_SIZE_LIST;
  }

  boolean isView() {
    return this == BINARY_VIEW || this == UTF8_VIEW;
  }

  int offsetBytes() {
    return this == LARGE_BINARY || this == LARGE_UTF8 || this == LARGE_LIST ? 8 : 4;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
