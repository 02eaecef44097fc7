package io.sparktensor.internal.table;

import static io.sparktensor.testing.TestSupport.assertRefused;

import io.sparktensor.Snapshot;
import io.sparktensor.testing.LocalSuite;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

/** Tables that only Python opens are refused by name. */
class CatalogTablesTest extends LocalSuite {
  @Test
  void anIcebergTableAndItsMetadataPointToSpark() throws IOException {
    for (String name :
        new String[] {"v1.metadata.json", "00001-a.gz.metadata.json", "v1.metadata.json.gz"}) {
      Path table = Files.createTempDirectory(scratch, "table");
      Path file = Files.createDirectory(table.resolve("metadata")).resolve(name);
      Files.writeString(file, "{}");
      assertRefused(() -> Snapshot.open(table), "is an Iceberg table", "with Spark");
      assertRefused(() -> Snapshot.open(table, 7), "is an Iceberg table", "with Spark");
      assertRefused(() -> Snapshot.open(file), name, "metadata of an Iceberg table", "with Spark");
    }
  }

  @Test
  void aUnityCatalogAddressPointsToSpark() {
    String[] words = {"uc://main.ml.trips is a table in Unity Catalog", "with Spark"};
    assertRefused(() -> Snapshot.open(Path.of("uc://main.ml.trips")), words);
    assertRefused(() -> CatalogTables.refuseAddress("uc://main.ml.trips"), words);
    assertRefused(() -> Snapshot.open(scratch.resolve("uc:/folder")), "missing or empty");
  }
}
