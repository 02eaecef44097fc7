package io.sparktensor;

import com.esotericsoftware.kryo.DefaultSerializer;
import com.esotericsoftware.kryo.serializers.JavaSerializer;
import java.io.Serializable;

/**
 * Rows padded into one tensor.
 *
 * @param values {@code [rows, …]}
 * @param mask bool, with the rows and then each padded axis; true where a value is real
 * @param lengths int64[rows], each row's own length on the first padded axis; 0 for a null row
 */
@DefaultSerializer(JavaSerializer.class)
public record Padded(Tensor values, Tensor mask, Tensor lengths) implements Serializable {}
