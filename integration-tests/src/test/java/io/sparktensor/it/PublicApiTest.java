package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Tensor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.udt.TensorUDT;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/**
 * Holds the packaged jar to the listings in api/, so that every change to the API shows in a diff.
 */
class PublicApiTest {
  static void assertListed(String file, String current) throws IOException {
    Path listing = Path.of(System.getProperty("root"), "api", file);
    if (System.getenv("UPDATE_API") != null) {
      List<String> released = Files.exists(listing) ? Files.readAllLines(listing) : List.of();
      assertThat(released)
          .as("What is in api/%s must stay", file)
          .isSubsetOf(current.lines().toList());
      Files.writeString(listing, current);
    }
    assertThat(current)
        .as("The API changed. If it has only grown, run UPDATE_API=1 bin/test")
        .isEqualTo(Files.readString(listing));
  }

  @Test
  void theSettingsAndMetadataKeysAreListed() throws Exception {
    Set<String> names = new TreeSet<>();
    for (String name : classesInJar()) {
      try (InputStream in =
          getClass().getResourceAsStream("/" + name.replace('.', '/') + ".class")) {
        // A constant's length stands before it, and tells where it ends.
        Pattern.compile("(?s)\\x01\\x00(.)(spark\\.tensor\\.\\w+)")
            .matcher(new String(in.readAllBytes(), StandardCharsets.ISO_8859_1))
            .results()
            .filter(found -> found.group(1).charAt(0) == found.group(2).length())
            .forEach(found -> names.add(found.group(2)));
      }
    }
    assertListed("settings.txt", String.join("\n", names) + "\n");
  }

  private static List<String> classesInJar() throws Exception {
    try (JarFile jar =
        new JarFile(
            new File(Tensors.class.getProtectionDomain().getCodeSource().getLocation().toURI()))) {
      return jar.stream()
          .map(JarEntry::getName)
          .filter(name -> name.endsWith(".class"))
          .map(name -> name.replace(".class", "").replace('/', '.'))
          .sorted()
          .toList();
    }
  }

  @Test
  void theJarHoldsEveryModuleAndNothingElse() throws Exception {
    assertThat(classesInJar())
        .allMatch(name -> name.startsWith("io.sparktensor."))
        .contains(Tensor.class.getName(), TensorUDT.class.getName(), TorchBatch.class.getName());
  }

  @Test
  void theListingIsCurrent() throws Exception {
    StringBuilder api = new StringBuilder();
    for (String name : classesInJar()) {
      Class<?> type =
          name.contains(".internal.") || name.contains("Internals")
              ? null
              : Class.forName(name, false, getClass().getClassLoader());
      if (type != null && isVisible(type.getModifiers())) {
        api.append(shorten(type.toGenericString(), "")).append(supertypes(type)).append('\n');
        members(type)
            .forEach(member -> api.append("    ").append(shorten(member, name)).append('\n'));
      }
    }
    assertThat(api.toString()).doesNotContain(".internal.");
    assertListed("java.txt", api.toString());
  }

  private static List<String> members(Class<?> type) {
    List<String> members = new ArrayList<>();
    Arrays.stream(type.getDeclaredFields())
        .filter(PublicApiTest::isVisible)
        .forEach(field -> members.add(field.toGenericString()));
    Arrays.stream(type.getDeclaredConstructors())
        .filter(PublicApiTest::isVisible)
        .forEach(constructor -> members.add(constructor.toGenericString()));
    Arrays.stream(type.getDeclaredMethods())
        .filter(PublicApiTest::isVisible)
        .sorted(Comparator.comparing(Method::getName).thenComparing(Method::toGenericString))
        .forEach(method -> members.add(method.toGenericString()));
    return members;
  }

  private static String supertypes(Class<?> type) {
    return Stream.concat(
            Stream.ofNullable(type.getGenericSuperclass()),
            Arrays.stream(type.getGenericInterfaces()))
        .filter(parent -> parent != Object.class)
        .map(Type::getTypeName)
        .map(name -> " : " + shorten(name, ""))
        .collect(Collectors.joining());
  }

  private static String shorten(String signature, String owner) {
    return (owner.isEmpty()
            ? signature
            : signature.replaceAll(Pattern.quote(owner) + "\\.(?=\\w+(\\(|$))", ""))
        .replaceAll("^public |java\\.lang\\.|java\\.util\\.", "");
  }

  private static boolean isVisible(Member member) {
    return isVisible(member.getModifiers()) && !member.isSynthetic();
  }

  private static boolean isVisible(int modifiers) {
    return Modifier.isPublic(modifiers) || Modifier.isProtected(modifiers);
  }
}
