package io.sparktensor.internal.dataset;

import java.io.IOException;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFileAttributes;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.nio.file.attribute.UserPrincipal;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** A folder that only this process's user can enter, inside one that several users may share. */
final class PrivateFolder {
  private static final Set<PosixFilePermission> OWNER_ONLY =
      PosixFilePermissions.fromString("rwx------");
  private static final int OPEN_AND_STICKY = 0b1_111_111_111;
  private static @Nullable UserPrincipal user;

  private PrivateFolder() {}

  /** Makes the folder if it is gone. A parent that it makes is open to all users, as /tmp is. */
  static Path make(Path parent, String prefix) throws IOException {
    if (!Files.exists(parent)) {
      Files.setAttribute(Files.createDirectories(parent), "unix:mode", OPEN_AND_STICKY);
    }
    UserPrincipal owner = user();
    Path folder = parent.toRealPath().resolve(prefix + owner.getName());
    if (!Files.exists(folder, LinkOption.NOFOLLOW_LINKS)) {
      try {
        Files.createDirectory(folder, PosixFilePermissions.asFileAttribute(OWNER_ONLY));
      } catch (FileAlreadyExistsException raced) {
        // Another process was first.
      }
    }
    PosixFileAttributes seen =
        Files.readAttributes(folder, PosixFileAttributes.class, LinkOption.NOFOLLOW_LINKS);
    if (!seen.isDirectory() || !seen.owner().equals(owner)) {
      throw new AccessDeniedException(folder.toString(), null, "it is a link, or another user's");
    }
    if (!seen.permissions().equals(OWNER_ONLY)) {
      Files.setPosixFilePermissions(folder, OWNER_ONLY);
    }
    return folder;
  }

  /** A new file shows the user, who in a container often has no name. */
  private static synchronized UserPrincipal user() throws IOException {
    if (user == null) {
      Path probe = Files.createTempFile("spark-tensor", null);
      user = Files.getOwner(probe);
      Files.delete(probe);
    }
    return user;
  }
}
