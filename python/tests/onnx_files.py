"""Small networks as ONNX files, which take no time to export."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

# The bytes of weights past which torch exports them as external data.
TORCH_THRESHOLD = "torch.onnx._internal.exporter._onnx_program._LARGE_MODEL_THRESHOLD"


def write(path, signature, body, **weights):
    """Takes ONNX's text syntax, and returns the path."""
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {signature} {{{body}}}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    )
    onnx.save(model, path)
    return path


def split(path, **options):
    """Moves a file's weights into external data beside it, and returns the path."""
    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0, **options)
    return path


def identity(path, kind="float[N, W]"):
    return write(path, f"({kind} x) => ({kind} y)", "y = Identity(x)")


def linear(path, weights):
    signature = "(float[N, {}] x) => (float[N, {}] y)".format(*weights.shape)
    return write(path, signature, "y = MatMul(x, w)", w=weights.astype("f4"))


def sums(path):
    """Takes padded ids and their mask, and gives each row's total and running totals."""
    return write(
        path,
        "(int64[N, L] ids, int64[N, L] mask) => (int64[N] total, int64[N, L] running)",
        "kept = Mul(ids, mask) total = ReduceSum<keepdims = 0>(kept, axes) running = CumSum(kept, one)",
        axes=np.array([1]),
        one=np.array(1),
    )
