package io.sparktensor.internal.tensor;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.Serializer;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import io.sparktensor.Tensor;
import io.sparktensor.internal.Access;

/** Has Kryo write a tensor as its cell. Only Kryo loads this class, so Kryo stays optional. */
public final class KryoCells extends Serializer<Tensor> {
  public KryoCells() {
    setImmutable(true);
  }

  @Override
  public void write(Kryo kryo, Output output, Tensor tensor) {
    byte[] cell = Cells.encode(Access.view(tensor));
    output.writeVarInt(cell.length, true);
    output.writeBytes(cell);
  }

  @Override
  public Tensor read(Kryo kryo, Input input, Class<Tensor> type) {
    return Access.tensor(Cells.decode(input.readBytes(input.readVarInt(true))));
  }
}
