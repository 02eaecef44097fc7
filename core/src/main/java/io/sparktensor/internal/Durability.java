package io.sparktensor.internal;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/** Makes local files outlast a power cut, wherever the file system can. */
public final class Durability {
  /** ENOSYS, EINVAL and ENOTSUP, where the system does not translate them. */
  private static final Set<String> UNSUPPORTED =
      Set.of("Function not implemented", "Invalid argument", "Operation not supported");

  private Durability() {}

  public static void sync(FileChannel file) throws IOException {
    try {
      file.force(true);
    } catch (IOException e) {
      if (!meansNoFsync(String.valueOf(e.getMessage()))) {
        throw e;
      }
    }
  }

  /**
   * Tells whether a mount has no fsync, and so whether a failure has lost nothing. Java gives only
   * the text of an error number, which Linux has in the locale's language. So the texts are learnt
   * from calls that are known to fail in the same way. No call does that for ENOSYS, but Linux
   * hides that answer of a FUSE mount.
   */
  static boolean meansNoFsync(String error) {
    return Stream.of(UNSUPPORTED.stream(), invalidArgument().stream(), notSupported().stream())
        .flatMap(texts -> texts)
        .anyMatch(text -> !text.isEmpty() && error.startsWith(text));
  }

  /** A device has no fsync. */
  private static Optional<String> invalidArgument() {
    try (FileChannel device = FileChannel.open(Path.of("/dev/null"))) {
      device.force(true);
      return Optional.empty();
    } catch (FileSystemException notOpened) {
      return Optional.empty();
    } catch (IOException e) {
      return Optional.ofNullable(e.getMessage());
    }
  }

  /** A process's folder has no extended attributes. The error's text follows Java's own. */
  private static Optional<String> notSupported() {
    try {
      Files.getAttribute(Path.of("/proc/self"), "user:none");
      return Optional.empty();
    } catch (FileSystemException e) {
      return Optional.ofNullable(e.getReason()).map(reason -> reason.replaceFirst(".*: ", ""));
    } catch (IOException | UnsupportedOperationException | IllegalArgumentException notLinux) {
      return Optional.empty();
    }
  }

  /** Syncs a file's contents, or the names in a folder. */
  public static void sync(Path path) throws IOException {
    try (FileChannel opened = FileChannel.open(path)) {
      sync(opened);
    } catch (AccessDeniedException e) {
      // Windows opens no folder, and elsewhere one may be writable and not readable.
    }
  }
}
