package io.sparktensor.it;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.Tensor;
import io.sparktensor.spark.Tensors;
import io.sparktensor.torch.TorchBatch;
import io.sparktensor.udt.TensorUDT;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.Constructor;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.RecordComponent;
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
import java.util.function.Predicate;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/**
 * Holds the packaged jar to the listings in api/, so that every change to the API shows in a diff.
 * A line may leave a listing only if the newest section of the changelog names it.
 */
class PublicApiTest {
  private static final Path ROOT = Path.of(System.getProperty("root"));
  private static final String INDENT = "    ";

  static void assertListed(String file, String current) throws IOException {
    Path listing = ROOT.resolve("api").resolve(file);
    if (System.getenv("UPDATE_API") != null) {
      String released = Files.exists(listing) ? Files.readString(listing) : "";
      assertThat(unannounced(released, current, Files.readString(ROOT.resolve("CHANGELOG.md"))))
          .as(
              "To remove these from api/%s, name each and its class in one entry of CHANGELOG.md",
              file)
          .isEmpty();
      Files.writeString(listing, current);
    }
    assertThat(current)
        .as("The API changed. Run UPDATE_API=1 bin/test")
        .isEqualTo(Files.readString(listing));
  }

  /** A line of a listing, and the name of its class if it is a member. */
  private record Line(String owner, String text) {
    static List<Line> all(String listing) {
      List<Line> lines = new ArrayList<>();
      String owner = "";
      for (String text : listing.lines().toList()) {
        Line line = new Line(text.startsWith(INDENT) ? owner : "", text);
        owner = line.owner().isEmpty() ? line.name() : owner;
        lines.add(line);
      }
      return lines;
    }

    /** Returns the simple name of a class, member or SQL function, or the key of a setting. */
    String name() {
      String words = text.replaceFirst("(\\(| : ).*", "").replaceFirst("<.*>$", "");
      return words.contains(" ") ? words.replaceFirst(".*\\W", "") : words;
    }

    boolean isNamedIn(String entry) {
      return Stream.of(owner, name())
          .allMatch(
              word -> Pattern.compile("\\b" + Pattern.quote(word) + "\\b").matcher(entry).find());
    }
  }

  /** Returns the names that have left a listing, and that the changelog's newest section omits. */
  private static List<String> unannounced(String released, String current, String changelog) {
    List<String> entries = changelog.split("(?m)^## ", -1)[1].lines().toList();
    List<Line> kept = Line.all(current);
    Set<String> classes =
        kept.stream()
            .filter(line -> line.owner().isEmpty())
            .map(Line::name)
            .collect(Collectors.toSet());
    return Line.all(released).stream()
        // The entry of a class that has left covers its members.
        .filter(line -> line.owner().isEmpty() || classes.contains(line.owner()))
        .filter(line -> !kept.contains(line) && entries.stream().noneMatch(line::isNamedIn))
        .map(line -> (line.owner() + " " + line.name()).strip())
        .toList();
  }

  @Test
  void aLineLeavesOnlyIfTheNewestSectionOfTheChangelogNamesIt() {
    String released =
        "class a.Cat\n    int age()\nclass a.Dog<T> : Pet\n    int age()\nf(t)\nx.y\n";
    String current = "class a.Cat\n    int age()\nclass a.Dog<T> : Pet\n";
    assertThat(
            unannounced(
                released, current, "## New\n- `Cat.age` is exact.\n## Old\n- `Dog.age`, `f`"))
        .containsExactly("Dog age", "f", "x.y");
    assertThat(
            unannounced(released, current, "## New\n- `Dog.age` is gone.\n- So are `f` and `x.y`."))
        .isEmpty();
    assertThat(unannounced(released, "", "## New\n- `Dog`, `f` and `x.y` are gone."))
        .containsExactly("Cat");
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
    Javadocs javadocs = new Javadocs(ROOT, "core", "torch", "udt", "serving", "spark-plugin");
    StringBuilder api = new StringBuilder();
    for (String name : classesInJar()) {
      Class<?> type =
          name.contains(".internal.") || name.contains("Internals")
              ? null
              : Class.forName(name, false, getClass().getClassLoader());
      if (type != null && isVisible(type.getModifiers())) {
        api.append(shorten(type.toGenericString(), "")).append(supertypes(type)).append('\n');
        members(type, javadocs).forEach(member -> api.append(INDENT).append(member).append('\n'));
      }
    }
    assertThat(api.toString()).doesNotContain(".internal.");
    assertListed("java.txt", api.toString());
  }

  /**
   * Lists what has Javadoc, enum constants and record components, also from a hidden superclass.
   */
  private static List<String> members(Class<?> type, Javadocs javadocs) {
    Predicate<Member> listed = member -> isVisible(member) && javadocs.has(member);
    List<String> components =
        type.isRecord()
            ? Arrays.stream(type.getRecordComponents()).map(RecordComponent::getName).toList()
            : List.of();
    List<String> members = new ArrayList<>();
    Arrays.stream(type.getDeclaredFields())
        .filter(field -> field.isEnumConstant() || listed.test(field))
        .forEach(field -> members.add(field.toGenericString()));
    Arrays.stream(type.getDeclaredConstructors())
        .filter(listed)
        .sorted(Comparator.comparing(Constructor::toGenericString))
        .forEach(constructor -> members.add(constructor.toGenericString()));
    Arrays.stream(type.getDeclaredMethods())
        .filter(
            method ->
                listed.test(method)
                    || (method.getParameterCount() == 0 && components.contains(method.getName())))
        .sorted(Comparator.comparing(Method::getName).thenComparing(Method::toGenericString))
        .forEach(method -> members.add(method.toGenericString()));
    members.replaceAll(member -> shorten(member, type.getName()));
    Class<?> parent = type.getSuperclass();
    if (parent != null && !isVisible(parent.getModifiers())) {
      members.addAll(members(parent, javadocs));
    }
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
