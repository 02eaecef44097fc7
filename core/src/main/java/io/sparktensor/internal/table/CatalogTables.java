package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Refuses the tables that only Python's {@code st.open} reads: Iceberg's and Unity Catalog's. */
public final class CatalogTables {
  /** A {@code java.nio} path has one slash after the scheme, and the working folder before it. */
  private static final Pattern UNITY =
      Pattern.compile("(?i)^uc:/+(.*)|/uc:/([^/.]+\\.[^/.]+\\.[^/.]+)$");

  private static final Pattern METADATA = Pattern.compile("\\.metadata\\.json(\\.gz)?$");
  private static final String REMEDY =
      "Read it with Spark, and make a snapshot. Or open it in Python, with st.open.";

  private CatalogTables() {}

  /** Refuses the address of a table in Unity Catalog, or of an Iceberg table's metadata file. */
  public static void refuseAddress(String address) {
    Matcher unity = UNITY.matcher(address);
    if (unity.find()) {
      throw new TensorException(
          "uc://%s is a table in Unity Catalog, which Java does not open. %s"
              .formatted(unity.group(unity.group(1) == null ? 2 : 1), REMEDY));
    }
    if (METADATA.matcher(address).find()) {
      throw new TensorException(
          "%s is the metadata of an Iceberg table, which Java does not open. %s"
              .formatted(address, REMEDY));
    }
  }

  /** Refuses a folder if one of these files in it is an Iceberg table's metadata. */
  static void refuseIceberg(Folder folder, Iterable<ListableFolder.File> files) {
    for (ListableFolder.File file : files) {
      if (file.name().startsWith("metadata/") && METADATA.matcher(file.name()).find()) {
        throw new TensorException(
            "%s is an Iceberg table, which Java does not open. %s".formatted(folder, REMEDY));
      }
    }
  }
}
