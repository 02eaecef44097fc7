package io.sparktensor.it;

import com.sun.source.tree.ClassTree;
import com.sun.source.tree.CompilationUnitTree;
import com.sun.source.tree.MethodTree;
import com.sun.source.tree.Tree;
import com.sun.source.tree.VariableTree;
import com.sun.source.util.JavacTask;
import com.sun.source.util.TreePath;
import com.sun.source.util.Trees;
import java.io.IOException;
import java.lang.reflect.Executable;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Type;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.tools.JavaCompiler;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;

/** Reads from the source which members have Javadoc of their own and override nothing. */
final class Javadocs {
  private final Set<String> documented = new HashSet<>();

  Javadocs(Path root, String... modules) throws IOException {
    List<Path> sources = new ArrayList<>();
    for (String module : modules) {
      try (Stream<Path> files = Files.walk(root.resolve(module).resolve("src/main/java"))) {
        files
            .filter(
                file ->
                    file.toString().endsWith(".java")
                        && !root.relativize(file).toString().contains("internal"))
            .forEach(sources::add);
      }
    }
    JavaCompiler javac = ToolProvider.getSystemJavaCompiler();
    try (StandardJavaFileManager files =
        javac.getStandardFileManager(null, null, StandardCharsets.UTF_8)) {
      JavacTask task =
          (JavacTask)
              javac.getTask(
                  null,
                  files,
                  null,
                  List.of("-proc:none"),
                  null,
                  files.getJavaFileObjectsFromPaths(sources));
      for (CompilationUnitTree unit : task.parse()) {
        for (Tree type : unit.getTypeDecls()) {
          read(
              Trees.instance(task),
              new TreePath(new TreePath(unit), type),
              unit.getPackageName() + ".");
        }
      }
    }
  }

  boolean has(Member member) {
    String owner = member.getDeclaringClass().getName() + "$";
    if (member instanceof Executable call) {
      String name = call instanceof Method ? call.getName() : "<init>";
      return documented.contains(
          owner
              + name
              + erased(Arrays.stream(call.getGenericParameterTypes()).map(Type::getTypeName)));
    }
    return documented.contains(owner + member.getName());
  }

  private void read(Trees trees, TreePath path, String owner) {
    Tree tree = path.getLeaf();
    boolean hasJavadoc = trees.getDocComment(path) != null;
    if (tree instanceof ClassTree type) {
      type.getMembers()
          .forEach(
              member ->
                  read(trees, new TreePath(path, member), owner + type.getSimpleName() + "$"));
    } else if (hasJavadoc && tree instanceof VariableTree field) {
      documented.add(owner + field.getName());
    } else if (hasJavadoc
        && tree instanceof MethodTree method
        && !method.getModifiers().toString().contains("@Override")) {
      documented.add(
          owner
              + method.getName()
              + erased(method.getParameters().stream().map(each -> each.getType().toString())));
    }
  }

  /**
   * Drops what the source and reflection write differently: annotations, type arguments, packages.
   */
  private static String erased(Stream<String> types) {
    return types
        .map(
            type ->
                type.replaceAll("<.*>|@\\w+|\\s", "")
                    .replace("...", "[]")
                    .replaceFirst(".*[.$]", ""))
        .collect(Collectors.joining(",", "(", ")"));
  }
}
