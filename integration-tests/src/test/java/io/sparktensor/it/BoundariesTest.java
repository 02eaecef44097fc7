package io.sparktensor.it;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import org.junit.jupiter.api.Test;

/** Dependencies point down the table of modules in docs/architecture.md, and never up. */
class BoundariesTest {
  private static final JavaClasses ALL = new ClassFileImporter().importPackages("io.sparktensor");
  private static final String[] CORE = {
    "io.sparktensor", "io.sparktensor.ml", "io.sparktensor.internal.."
  };
  private static final String TORCH = "io.sparktensor.torch..";
  private static final String SERVING = "io.sparktensor.serving..";
  private static final String UDT = "io.sparktensor.udt..";
  private static final String PLUGIN = "io.sparktensor.spark..";

  @Test
  void coreKnowsNoEngine() {
    noClasses()
        .that()
        .resideInAnyPackage(CORE)
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage(TORCH, UDT, PLUGIN, "org.apache.spark..", "scala..", "ai.djl..")
        .check(ALL);
  }

  @Test
  void torchKnowsNoSparkAndTheTypesKnowNoTorch() {
    noClasses()
        .that()
        .resideInAPackage(TORCH)
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage(UDT, PLUGIN, "org.apache.spark..", "scala..")
        .check(ALL);
    noClasses()
        .that()
        .resideInAPackage(UDT)
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage(TORCH, PLUGIN, "ai.djl..")
        .check(ALL);
  }

  @Test
  void sparksInternalsStayInOnePackage() {
    noClasses()
        .that()
        .resideInAnyPackage(UDT, PLUGIN)
        .and()
        .resideOutsideOfPackage("..internal.catalyst..")
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage(
            "org.apache.spark.sql.catalyst.(*)..",
            "org.apache.spark.sql.execution..",
            "org.apache.spark.sql.classic..",
            "org.apache.spark.rpc..",
            "org.apache.spark.unsafe..")
        .check(ALL);
  }

  @Test
  void programsAndTheseTestsUseOnlyThePublicApi() {
    noClasses()
        .that()
        .resideInAnyPackage(
            "io.sparktensor.examples..", "io.sparktensor.benchmarks..", "io.sparktensor.it..")
        .and()
        .haveNameNotMatching("io\\.sparktensor\\.benchmarks\\.Staging.*")
        .should()
        .dependOnClassesThat()
        .resideInAPackage("io.sparktensor..internal..")
        .check(ALL);
  }

  @Test
  void theServerKnowsNoSparkAndNothingBelowKnowsTheServer() {
    noClasses()
        .that()
        .resideInAPackage(SERVING)
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage(UDT, PLUGIN, "org.apache.spark..", "scala..")
        .check(ALL);
    noClasses()
        .that()
        .resideInAnyPackage(TORCH, UDT, PLUGIN)
        .or()
        .resideInAnyPackage(CORE)
        .should()
        .dependOnClassesThat()
        .resideInAPackage(SERVING)
        .check(ALL);
  }
}
