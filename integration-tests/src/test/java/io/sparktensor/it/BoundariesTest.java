package io.sparktensor.it;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.base.DescribedPredicate;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.library.dependencies.SliceAssignment;
import com.tngtech.archunit.library.dependencies.SliceIdentifier;
import com.tngtech.archunit.library.dependencies.SlicesRuleDefinition;
import io.sparktensor.spark.TensorExtensions;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Set;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.SparkSessionExtensionsProvider;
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
        .resideInAnyPackage(
            TORCH, UDT, PLUGIN, "org.apache.spark..", "org.apache.hadoop..", "scala..", "ai.djl..")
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

  private static final DescribedPredicate<JavaClass> SPARKS_INTERNALS =
      JavaClass.Predicates.resideInAnyPackage(
          "org.apache.spark.sql.catalyst.(*)..",
          "org.apache.spark.sql.execution..",
          "org.apache.spark.sql.classic..",
          "org.apache.spark.rpc..",
          "org.apache.spark.unsafe..");

  /**
   * The public classes that all of core uses. They cannot leave their package, so they and the
   * checks of {@code io.sparktensor.internal} count as the lowest layer, and the rest of it as
   * wrappers above the columns.
   */
  private static final Set<String> VOCABULARY =
      Set.of(
          "DType",
          "ImageMode",
          "Interpolation",
          "Padding",
          "TensorException",
          "TensorKind",
          "TensorSpec");

  private static final String LOWEST = "vocabulary";

  private static String layerOf(JavaClass type) {
    String name = type.getName().replaceFirst("^io\\.sparktensor\\.", "").replaceFirst("\\$.*", "");
    return VOCABULARY.contains(name) || type.getPackageName().equals("io.sparktensor.internal")
        ? LOWEST
        : type.getPackageName();
  }

  @Test
  void theVocabularyDependsOnNoOtherLayer() {
    DescribedPredicate<JavaClass> lowest =
        DescribedPredicate.describe(
            "are the vocabulary", type -> layerOf(type.getBaseComponentType()).equals(LOWEST));
    noClasses()
        .that(lowest)
        .should()
        .dependOnClassesThat(
            JavaClass.Predicates.resideInAnyPackage(CORE)
                .and(JavaClass.Predicates.resideOutsideOfPackage("..shaded.."))
                .and(DescribedPredicate.not(lowest)))
        .check(ALL);
  }

  @Test
  void noPackagesFormACycle() {
    SlicesRuleDefinition.slices()
        .assignedFrom(
            new SliceAssignment() {
              @Override
              public SliceIdentifier getIdentifierOf(JavaClass type) {
                return type.getName().matches("io\\.sparktensor\\.(?!internal\\.shaded\\.|it\\.).*")
                    ? SliceIdentifier.of(layerOf(type))
                    : SliceIdentifier.ignore();
              }

              @Override
              public String getDescription() {
                return "packages";
              }
            })
        .should()
        .beFreeOfCycles()
        .check(ALL);
  }

  @Test
  void layersDependDownwards() {
    assertLayered(
        "io.sparktensor.internal.",
        "tensor",
        "memory",
        "column",
        "arrow",
        "formats",
        "image",
        "block",
        "parquet",
        "table",
        "snapshot",
        "order",
        "dataset",
        "preprocess",
        "python",
        "load");
    assertLayered(
        "io.sparktensor.spark.internal.",
        "compat",
        "schema",
        "session",
        "sql",
        "source",
        "udf",
        "train",
        "ml",
        "python");
  }

  private static void assertLayered(String prefix, String... lowestFirst) {
    for (int i = 1; i < lowestFirst.length; i++) {
      noClasses()
          .that()
          .resideInAnyPackage(
              Arrays.stream(lowestFirst, 0, i)
                  .map(name -> prefix + name + "..")
                  .toArray(String[]::new))
          .should()
          .dependOnClassesThat()
          .resideInAPackage(prefix + lowestFirst[i] + "..")
          .check(ALL);
    }
  }

  @Test
  void publicClassesUseNoneOfSparksInternals() {
    noClasses()
        .that()
        .resideInAnyPackage(UDT, PLUGIN)
        .and()
        .resideOutsideOfPackage("io.sparktensor.spark.internal..")
        .should()
        .dependOnClassesThat(SPARKS_INTERNALS)
        .check(ALL);
  }

  /** As on a managed runtime whose Catalyst differs. */
  @Test
  void aSessionStartsWithoutAnyClassThatUsesSparksInternals() throws Exception {
    Set<String> refused = new HashSet<>();
    URL jar = TensorExtensions.class.getProtectionDomain().getCodeSource().getLocation();
    try (URLClassLoader loader =
        new URLClassLoader(new URL[] {jar}, getClass().getClassLoader()) {
          @Override
          protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            if (!ALL.contain(name)) {
              return super.loadClass(name, resolve);
            }
            if (ALL.get(name).getDirectDependenciesFromSelf().stream()
                .anyMatch(used -> SPARKS_INTERNALS.test(used.getTargetClass()))) {
              refused.add(name);
              throw new NoClassDefFoundError(name);
            }
            Class<?> loaded = findLoadedClass(name);
            return loaded == null ? findClass(name) : loaded;
          }
        }) {
      Object extension =
          loader.loadClass(TensorExtensions.class.getName()).getConstructor().newInstance();
      ((SparkSessionExtensionsProvider) extension).apply(new SparkSessionExtensions());
      assertThat(loader.loadClass("io.sparktensor.udt.TensorUDT").getConstructor().newInstance())
          .hasToString("tensor");
    }
    assertThat(refused).isNotEmpty();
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
        .haveNameMatching("io\\.sparktensor.*(\\.internal\\..*|Internals)")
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
