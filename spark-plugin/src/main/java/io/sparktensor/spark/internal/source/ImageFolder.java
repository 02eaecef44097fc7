package io.sparktensor.spark.internal.source;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.sparktensor.TensorException;
import io.sparktensor.internal.Checks;
import io.sparktensor.spark.internal.compat.RightJar;
import io.sparktensor.spark.internal.session.HadoopBytes;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.DataSourceRegister;
import org.apache.spark.sql.sources.RelationProvider;

/**
 * The source {@code tensor-images}: image files, with a folder for each class. Spark's own file
 * sources count 4 MB for each file, and so make thousands of tasks of 100,000 small ones.
 *
 * <p>With the option {@code media=audio}, it lists audio files instead, for Python to decode.
 */
public final class ImageFolder implements RelationProvider, DataSourceRegister {
  private static final String CLASSES = "classes";

  @Override
  public String shortName() {
    return "tensor-images";
  }

  @Override
  public BaseRelation createRelation(
      SQLContext context, scala.collection.immutable.Map<String, String> given) {
    RightJar.require();
    Options options = new Options(given);
    String folder = options.get("path", "");
    if (folder.isEmpty()) {
      throw new TensorException("No folder of images is named. Give load one path.");
    }
    List<String> classes = parsed(options.get(CLASSES, ""));
    Media media = Media.of(options.get("media", Media.IMAGE.column()));
    Configuration conf = context.sparkSession().sessionState().newHadoopConfWithOptions(given);
    return ReadErrors.file(
        folder,
        () -> {
          FileSystem system = HadoopBytes.rawSystem(new Path(folder), conf);
          Path root = system.makeQualified(new Path(folder));
          if (!system.exists(root)) {
            throw new TensorException(
                "It does not exist. Give the folder that holds the %s, with no wildcards."
                    .formatted(media.plural()));
          }
          ImageListing listing = ImageListing.of(system, root, media);
          listing.check(folder, media);
          return new ImageRelation(
              context,
              conf,
              listing.files(),
              classesOf(system, root, listing.subpaths(), classes, media),
              media);
        });
  }

  /** Returns the option {@code classes} for some names. */
  public static Map<String, String> option(List<String> classes) {
    return Map.of(CLASSES, new ObjectMapper().valueToTree(classes).toString());
  }

  private static ImageClasses classesOf(
      FileSystem system, Path root, Set<List<String>> subpaths, List<String> given, Media media)
      throws IOException {
    Path folder = system.getFileStatus(root).isFile() ? root.getParent() : root;
    if (!given.isEmpty()) {
      return ImageClasses.named(subpaths, folder.getName(), given, media);
    }
    return subpaths.equals(Set.of(List.<String>of()))
        ? ImageClasses.single(folder.getName())
        : ImageClasses.inferred(subpaths, SiblingSplits.classesBefore(system, folder, media));
  }

  /** Returns no names if the option is not given. */
  private static List<String> parsed(String option) {
    List<String> names = new ArrayList<>();
    if (option.isEmpty()) {
      return names;
    }
    JsonNode json;
    try {
      json = new ObjectMapper().readTree(option);
    } catch (IOException notJson) {
      json = MissingNode.getInstance();
    }
    json.forEach(name -> names.add(name.isTextual() ? name.asText() : ""));
    if (!json.isArray()
        || names.isEmpty()
        || names.contains("")
        || Set.copyOf(names).size() < names.size()) {
      throw new TensorException(
          "classes is %s. Give a list of folder names, each once, such as [\"cat\", \"dog\"]."
              .formatted(Checks.quoted(option)));
    }
    return names;
  }
}
