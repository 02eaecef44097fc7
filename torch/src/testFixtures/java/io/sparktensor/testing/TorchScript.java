package io.sparktensor.testing;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/** Writes TorchScript files without Python. */
public final class TorchScript {
  private TorchScript() {}

  /** Writes the archive that torch.jit.save writes for a module with no parameters. */
  public static Path write(Path folder, String forward) throws IOException {
    Map<String, String> entries =
        Map.of(
            "version",
            "3\n",
            "constants.pkl",
            "\200\2).",
            "data.pkl",
            "\200\2c__torch__\nNet\n)\201}(X\10\0\0\0training\211ub.",
            "code/__torch__.py",
            "class Net(Module):\n  __parameters__ = []\n  __buffers__ = []\n  training : bool\n"
                + forward.indent(2));
    Path file = folder.resolve("net.pt");
    try (ZipOutputStream zip = new ZipOutputStream(Files.newOutputStream(file))) {
      for (Map.Entry<String, String> entry : entries.entrySet()) {
        zip.putNextEntry(new ZipEntry("net/" + entry.getKey()));
        zip.write(entry.getValue().getBytes(StandardCharsets.ISO_8859_1));
      }
    }
    return file;
  }
}
