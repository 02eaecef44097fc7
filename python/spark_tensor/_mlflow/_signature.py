"""A model's signature in MLflow's types."""

from collections.abc import Sequence
from typing import Any

from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Object, Property, Schema

from spark_tensor._serving._manifest import Manifest, Port

# MLflow has no narrow numbers, and no unsigned ones.
_TYPES = {
    "bool": DataType.boolean,
    **dict.fromkeys(("int8", "int16", "int32", "uint8", "uint16"), DataType.integer),
    **dict.fromkeys(("int64", "uint32", "uint64"), DataType.long),
    **dict.fromkeys(("float16", "bfloat16", "float32"), DataType.float),
    "float64": DataType.double,
    "string": DataType.string,
    "binary": DataType.binary,
}


def of(manifest: Manifest) -> ModelSignature:
    """Names the inputs, and leaves their types to the pyfunc to check.

    MLflow casts a typed input before the model sees it. Its server makes 1 of 1.5 for a `long` and true
    of "false" for a `boolean`, and refuses all JSON for an array of `float`. Nor can only some inputs be
    typed: MLflow 2 then joins them to the others by pandas' index, which mixes up shuffled rows.
    """
    inputs = [ColSpec(AnyType(), port.name) for port in manifest.inputs]
    outputs = [ColSpec(_nested(port), port.name) for port in manifest.outputs]
    if len(outputs) == 1 and not is_bare(manifest.outputs):
        # For a lone array type, spark_udf would fill ragged rows with NaN. It keeps those of a struct.
        (port,) = manifest.outputs
        outputs = [ColSpec(Object([Property(port.name, _nested(port))]))]
    return ModelSignature(Schema(inputs), Schema(outputs))


def is_bare(outputs: Sequence[Port]) -> bool:
    """Tells whether the pyfunc returns one array, as MLflow's tools expect of a single output."""
    return len(outputs) == 1 and -1 not in outputs[0].shape


def element_type(port: Port) -> DataType:
    return _TYPES[port.dtype]


def _nested(port: Port) -> Any:
    kind: Any = element_type(port)
    for _ in port.shape:
        kind = Array(kind)
    return kind
