package io.sparktensor.internal.tensor;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.Serializer;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import io.sparktensor.internal.Hidden;
import java.lang.invoke.MethodHandle;

/** Has Kryo write a tensor as its cell. Only Kryo loads this class, so Kryo stays optional. */
public final class KryoCells extends Serializer<Object> {
  private final MethodHandle view;
  private final MethodHandle create;

  /** Kryo gives the class that names this serializer, which is the face of a view. */
  public KryoCells(Class<?> face) {
    view = Hidden.field(face, "view", View.class);
    create = Hidden.constructor(face, View.class);
    setImmutable(true);
  }

  @Override
  public void write(Kryo kryo, Output output, Object tensor) {
    byte[] cell = Cells.encode(Hidden.call(() -> (View) view.invoke(tensor)));
    output.writeVarInt(cell.length, true);
    output.writeBytes(cell);
  }

  @Override
  public Object read(Kryo kryo, Input input, Class<Object> type) {
    View cell = Cells.decode(input.readBytes(input.readVarInt(true)));
    return Hidden.call(() -> create.invoke(cell));
  }
}
