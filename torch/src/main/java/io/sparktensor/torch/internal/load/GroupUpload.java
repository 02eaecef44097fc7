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
 * Copies each buffer of a group to a GPU in one transfer, and slices the batches' tensors from it
 * there. A slice keeps its buffer's memory for as long as it lives.
 */
final class GroupUpload implements AutoCloseable {
  private final BatchArena arena;
  private final Placement placement;
  private final NDManager manager;
  private final IdentityHashMap<Slab, NDArray> uploaded = new IdentityHashMap<>();

  GroupUpload(BatchArena arena, Placement placement, NDManager parent) {
    this.arena = arena;
    this.placement = placement;
    this.manager = parent.newSubManager();
  }

  NDArray cut(NDManager owner, TensorView view) {
    Slab slab = requireNonNull(arena.slabOf(view));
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
