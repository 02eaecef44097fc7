package io.sparktensor.torch;

import io.sparktensor.internal.load.LoadOptions;
import java.util.function.Consumer;

/**
 * Lets the loaders in other packages reach their options. It may change in any release.
 *
 * @hidden
 */
@SuppressWarnings("InvalidBlockTag") // Javadoc does allow @hidden on a class.
public final class LoaderInternals {
  private LoaderInternals() {}

  /** Returns a copy of a loader's options. */
  public static LoadOptions options(AbstractLoader<?> loader) {
    return loader.options.clone();
  }

  public static <L extends AbstractLoader<L>> L with(L loader, Consumer<LoadOptions> change) {
    return loader.with(change);
  }
}
