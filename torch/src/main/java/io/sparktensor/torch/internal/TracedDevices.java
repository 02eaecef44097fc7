package io.sparktensor.torch.internal;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.ProviderNotFoundException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.zip.ZipException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Moves a TorchScript archive's code to a device. A trace records {@code x.device} as a constant,
 * as in {@code torch.ones(n, device=torch.device("cpu"))}. Loading moves the weights and leaves
 * those constants, so on another device the first operation that mixes the two fails.
 */
final class TracedDevices {
  private static final Logger LOG = LoggerFactory.getLogger(TracedDevices.class);
  private static final Pattern GPU = Pattern.compile("torch\\.device\\(\"cuda(:\\d+)?\"\\)");
  private static final Pattern CPU = Pattern.compile("torch\\.device\\(\"cpu\"\\)");

  /** Code that asks a tensor for its device was scripted, and means the devices that it names. */
  private static final String SCRIPTED = "ops.prim.device(";

  /** These take lengths or indices that must be on the CPU. */
  private static final Pattern NEEDS_CPU =
      Pattern.compile("_pack_padded_sequence|_pad_packed_sequence|tensor_split");

  private TracedDevices() {}

  /** Changes the file in place. */
  static void retarget(Path archive, OptionalInt gpu) throws IOException {
    try (FileSystem zip = FileSystems.newFileSystem(archive)) {
      Map<Path, String> code = tracedCode(zip);
      // In a trace from a GPU, whatever is on the CPU was put there on purpose.
      Pattern traced = mentions(code, GPU) || gpu.isEmpty() ? GPU : CPU;
      if (traced.equals(CPU) && mentions(code, CPU) && mentions(code, NEEDS_CPU)) {
        LOG.warn(
            "This TorchScript model was traced on the CPU and must keep some tensors there, so it may fail on a GPU. If it does, trace it on a GPU, or use the device cpu.");
        return;
      }
      String target = gpu.isEmpty() ? "cpu" : "cuda:" + gpu.getAsInt();
      for (Map.Entry<Path, String> file : code.entrySet()) {
        String moved =
            traced.matcher(file.getValue()).replaceAll("torch.device(\"" + target + "\")");
        if (!moved.equals(file.getValue())) {
          Files.writeString(file.getKey(), moved, StandardCharsets.ISO_8859_1);
        }
      }
    } catch (ZipException | ProviderNotFoundException e) {
      LOG.debug("The weights are no zip archive, and torch will say what is wrong.", e);
    }
  }

  private static Map<Path, String> tracedCode(FileSystem zip) throws IOException {
    List<Path> files;
    try (Stream<Path> all = Files.walk(zip.getPath("/"))) {
      files = all.filter(file -> file.toString().matches("/[^/]+/code/.*\\.py")).toList();
    }
    Map<Path, String> code = new HashMap<>();
    for (Path file : files) {
      code.put(file, Files.readString(file, StandardCharsets.ISO_8859_1));
    }
    code.values().removeIf(text -> text.contains(SCRIPTED));
    return code;
  }

  private static boolean mentions(Map<Path, String> code, Pattern what) {
    return code.values().stream().anyMatch(text -> what.matcher(text).find());
  }
}
