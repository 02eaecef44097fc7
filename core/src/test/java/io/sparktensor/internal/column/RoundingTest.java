package io.sparktensor.internal.column;

import static org.assertj.core.api.Assertions.assertThat;

import io.sparktensor.DType;
import io.sparktensor.Tensor;
import io.sparktensor.internal.face.Faces;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RoundingTest {
  @ParameterizedTest
  @CsvSource({
    "16777217,FLOAT32,true",
    "-16777217,FLOAT32,true",
    "16777218,FLOAT32,false",
    "16777217,FLOAT64,false",
    "9007199254740993,FLOAT64,true",
    "-9223372036854775808,FLOAT32,false",
    "257,BFLOAT16,true",
    "2048,FLOAT16,false",
    "16777217,INT32,false"
  })
  void findsAnIdThatAFloatWouldChange(long id, DType wanted, boolean changes) {
    Column ids = Column.ofStacked("id", Faces.view(Tensor.of(new long[] {0, 1, id})), null, true);
    assertThat(ids.roundsIn(wanted)).isEqualTo(changes);
  }
}
