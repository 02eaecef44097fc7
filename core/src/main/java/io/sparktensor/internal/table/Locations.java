package io.sparktensor.internal.table;

import io.sparktensor.TensorException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The files that a table's log names, which may lie anywhere in the table's own store. They are
 * always read through the table's folder or one above it. So a log cannot send us to another host,
 * or from a remote table to this machine.
 *
 * @param folder the deepest one that holds the table and the files
 * @param names the files' names in that folder
 */
record Locations(ListableFolder folder, List<String> names) {
  private static final Pattern OUTSIDE = Pattern.compile("(?s)/|[\\w+.-]+:/|(.*/)?\\.\\./");
  private static final Pattern ADDRESS =
      Pattern.compile("(?s)(?:([\\w+.-]+):(?=/))?(?://([^/]*))?(.*)");
  private static final List<String> DATABRICKS = List.of("dbfs", "Volumes");
  private static final Address LOCAL = new Address("file", "", "");

  /** A path's parts, each in one spelling. The scheme and the host may be empty. */
  private record Address(String scheme, String host, String key) {
    static Address of(String path) {
      Matcher parts = ADDRESS.matcher(path);
      if (!parts.matches()) {
        throw new AssertionError(path);
      }
      String scheme = Objects.toString(parts.group(1), "").toLowerCase(Locale.ROOT);
      String host = Objects.toString(parts.group(2), "");
      String key = parts.group(3);
      return switch (scheme) {
        case "s3a", "s3n" -> new Address("s3", host, key);
        // The host is container@account, with one domain for blobs and one for files.
        case "abfs", "abfss", "wasb", "wasbs", "azure", "adl", "az" ->
            new Address("az", host.replaceFirst("(@[^.]*)\\..*", "$1"), key);
        case "hdfs" -> new Address(scheme, host.replaceFirst(":8020$", ""), key);
        case "file" -> new Address(scheme, host.equals("localhost") ? "" : host, key);
        default -> new Address(scheme, host, key);
      };
    }

    boolean isIn(Address store) {
      return (scheme.isEmpty() || scheme.equals(store.scheme))
          && (host.isEmpty() || host.equals(store.host));
    }
  }

  /** Returns one spelling for {@code /a}, {@code file:/a} and the like. */
  static String canonical(String path) {
    if (!OUTSIDE.matcher(path).lookingAt()) {
      return path;
    }
    Address address = Address.of(path);
    return address.host().isEmpty()
        ? address.key()
        : address.scheme() + "://" + address.host() + address.key();
  }

  static Locations of(ListableFolder table, List<String> paths) {
    if (paths.stream().noneMatch(path -> OUTSIDE.matcher(path).lookingAt())) {
      return new Locations(table, paths);
    }
    List<ListableFolder> folders = new ArrayList<>();
    for (ListableFolder each = table; each != null; each = each.parent()) {
      folders.add(0, each);
    }
    List<String> home = folders.stream().skip(1).map(ListableFolder::name).toList();
    Address store = storeOf(table);
    List<List<String>> keys = paths.stream().map(path -> key(table, store, home, path)).toList();
    int shared = home.size();
    for (List<String> key : keys) {
      while (shared > 0
          && (shared >= key.size() || !key.subList(0, shared).equals(home.subList(0, shared)))) {
        shared--;
      }
    }
    List<String> names = new ArrayList<>();
    for (List<String> key : keys) {
      names.add(String.join("/", key.subList(shared, key.size())));
    }
    return new Locations(folders.get(shared), names);
  }

  private static Address storeOf(ListableFolder table) {
    if (table.local("") != null) {
      return LOCAL;
    }
    return Address.of(
        table instanceof NioFolder nio ? nio.path().toUri().toString() : table.toString());
  }

  /** Returns the parts of a file's path from the top of the store. {@code home} is the table's. */
  private static List<String> key(
      ListableFolder table, Address store, List<String> home, String path) {
    Address address = Address.of(path);
    boolean local = store.equals(LOCAL);
    if (local && address.scheme().equals("dbfs")) {
      String mount = address.key().startsWith("/Volumes/") ? "" : "/dbfs";
      address = new Address("file", address.host(), mount + address.key());
    }
    List<String> key = new ArrayList<>(address.key().startsWith("/") ? List.of() : home);
    for (String part : address.key().split("/", -1)) {
      if (!List.of("", ".", "..").contains(part)) {
        key.add(part);
      } else if (part.equals("..") && !key.isEmpty()) {
        key.remove(key.size() - 1);
      }
    }
    // These mounts are a remote store, although they look like a part of this machine.
    if (!address.isIn(store) || (local && isMounted(home) && !isMounted(key))) {
      throw new TensorException(
          "The table %s has a file in another store, %s, as a shallow clone may. Make a deep clone, or read it with Spark and make a snapshot of that."
              .formatted(table, path.replaceFirst("//[^/@]*:[^/@]*@", "//")));
    }
    return key;
  }

  private static boolean isMounted(List<String> key) {
    return !key.isEmpty() && DATABRICKS.contains(key.get(0));
  }
}
