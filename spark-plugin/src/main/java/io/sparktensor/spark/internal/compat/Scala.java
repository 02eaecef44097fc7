package io.sparktensor.spark.internal.compat;

import java.util.Iterator;
import java.util.List;
import scala.collection.JavaConverters;

/** Scala's collections, in ways that compile for both 2.12 and 2.13. */
@SuppressWarnings("deprecation") // 2.12 has no scala.jdk.
public final class Scala {
  private Scala() {}

  /** Returns what either Scala version takes for a {@code Seq}. */
  public static <T> scala.collection.immutable.List<T> seq(List<T> items) {
    return JavaConverters.asScalaBuffer(items).toList();
  }

  public static <T> List<T> list(scala.collection.Seq<T> items) {
    return JavaConverters.seqAsJavaList(items);
  }

  public static <T> scala.collection.Iterator<T> iterator(Iterator<T> items) {
    return JavaConverters.asScalaIterator(items);
  }
}
