package io.sparktensor.torch.internal.load;

import static java.util.Objects.requireNonNull;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import io.sparktensor.internal.column.BatchArena;
import io.sparktensor.internal.column.Slab;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.torch.internal.DjlArrays;
import io.sparktensor.torch.internal.Placement;
import java.util.IdentityHashMap;

/**
 * Copies a group's buffers to a GPU, each as one, and cuts the batches' tensors from them there. A
 * cut keeps its buffer's memory for as long as it lives.
 */
final class GroupUpload implements AutoCloseable {
  private final BatchArena scope;
  private final Placement placement;
  private final NDManager manager;
  private final IdentityHashMap<Slab, NDArray> uploaded = new IdentityHashMap<>();

  GroupUpload(BatchArena scope, Placement placement, NDManager parent) {
    this.scope = scope;
    this.placement = placement;
    this.manager = parent.newSubManager();
  }

  NDArray cut(NDManager owner, TensorView view) {
    Slab slab = requireNonNull(scope.slabOf(view));
    TensorView whole = slab.whole();
    if (view.size() == 0 || view.size() == whole.size()) {
      return placement.upload(owner, view);
    }
    int from = (view.offset() - whole.offset()) / view.dtype().bytes();
    NDArray all = uploaded.computeIfAbsent(slab, unused -> placement.upload(manager, whole));
    try (NDArray flat =
        all.get(owner, new NDIndex().addSliceDim(from, (long) from + view.size()))) {
      return flat.reshape(DjlArrays.shape(view));
    }
  }

  @Override
  public void close() {
    manager.close();
  }
}
