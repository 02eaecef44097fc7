package io.sparktensor.internal.load;

import static io.sparktensor.testing.TestSupport.assertRefused;
import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.internal.block.LinkedFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class LinkedFilesTest {
  @TempDir Path folder;

  private Path newFile() {
    return folder.resolve(UUID.randomUUID().toString());
  }

  private Path written(int size) throws IOException {
    return Files.write(newFile(), new byte[size]);
  }

  @Test
  void filesBeyondTheLimitAreLeftToBeCopied() throws IOException {
    try (LinkedFiles links = new LinkedFiles(this::newFile, 100)) {
      assertThat(links.link(written(60), 60)).isNotNull();
      assertThat(links.link(written(41), 41)).isNull();
      assertThat(links.link(written(40), 40)).isNotNull();
    }
  }

  @Test
  void aFileThatWasWrittenToIsNamed() throws IOException {
    Path file = written(10);
    try (LinkedFiles links = new LinkedFiles(this::newFile)) {
      assertThat(links.link(file, 10)).isNotNull();
      links.requireUntouched();
      Files.setLastModifiedTime(file, FileTime.fromMillis(0));
      assertRefused(links::requireUntouched, "changed in place", file.getFileName().toString());
    }
  }

  @Test
  void aFileOutlivesTheRemovalOfItsLinkAndIsStillWatched() throws IOException {
    Path file = written(10);
    try (LinkedFiles links = new LinkedFiles(this::newFile)) {
      LinkedFiles.Link link = requireNonNull(links.link(file, 10));
      Files.delete(link.path());
      links.requireUntouched();
      Files.setLastModifiedTime(file, FileTime.fromMillis(0));
      assertRefused(links::requireUntouched, "changed in place");

      Files.delete(file);
      links.requireUntouched();
      Files.write(file, new byte[] {1});
      links.requireUntouched();
      assertThat(link.bytes().get(0)).isZero();
    }
  }
}
