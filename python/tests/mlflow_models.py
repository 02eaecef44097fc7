"""Small saved models whose networks return their features, and a registry for them."""

import contextlib
import hashlib
import io
import json
import os

import numpy as np
import spark_tensor.mlflow
from onnx import helper
from PIL import Image
from spark_tensor import TensorSpec
from spark_tensor._serving import _code, _types

_ONE = {"axis": None, "shape": []}
_CITY = {"input": "city", "output": "city"}
_PIXEL = {"resize": [], "method": "BILINEAR", "crop": [1, 1], "mean": [0.0], "std": [1 / 255]}
_PAD = {"fill": 0, "axes": [], "left": False, "length": -1, "multiple": 1, "maskDtype": "BOOL"}


def _ports(columns):
    return [{"name": n, "dtype": dtype, "shape": shape} for n, (dtype, shape) in columns.items()]


def echo(folder, features, inputs=None, steps=()):
    """Saves a model that returns each feature as "NAME_out". A column is a dtype and a row's shape."""

    def values(suffix):
        return [
            helper.make_tensor_value_info(
                name + suffix,
                helper.np_dtype_to_tensor_dtype(np.dtype(dtype)),
                [None, *(None if length < 0 else length for length in shape)],
            )
            for name, (dtype, shape) in features.items()
        ]

    nodes = [helper.make_node("Identity", [name], [f"{name}_out"]) for name in features]
    graph = helper.make_graph(nodes, "echo", values(""), values("_out"))
    network = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    weights, steps = network.SerializeToString(), list(steps)
    if ragged := [name for name, (_, shape) in features.items() if -1 in shape]:
        cuts = [{"output": f"{n}_out", "outputAxis": 0, "column": n, "axis": 0} for n in ragged]
        columns = [_PAD | {"column": name, "mask": ""} for name in ragged]
        steps.append({"step": "pad", "columns": columns, "cuts": cuts, "byLength": False})
    manifest = {
        "version": 2,
        "inputs": _ports(inputs or features),
        "steps": steps,
        "features": _ports(features),
        "outputs": _ports({f"{name}_out": kind for name, kind in features.items()}),
        "weights": "ONNX",
        "blockClass": "",
        "sha256": hashlib.sha256(weights).hexdigest(),
    }
    folder.mkdir()
    (folder / "model.onnx").write_bytes(weights)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def of_every_kind(folder):
    """A missing city is Oslo, which is 1, and a missing count is 7. A photo gives its one pixel."""
    same = {
        "count": ("int64", []),
        "km": ("float32", []),
        "grid": ("uint8", [2, 2]),
        "ids": ("int32", [-1]),
    }
    categories = {"kind": "STRINGS", "categories": ["Lima", "Oslo"], "keepUnknown": False}
    count = {"input": "count", "output": "count"}
    steps = [
        _CITY | {"step": "impute", "layout": _ONE, "fill": ["Oslo"], "mean": False},
        _CITY | categories | {"step": "encode", "oneHot": False},
        count | {"step": "impute", "layout": _ONE, "fill": ["7"], "mean": False},
        _PIXEL
        | {
            "step": "image",
            "input": "photo",
            "output": "photo",
            "mean": [0.0] * 3,
            "std": [1 / 255] * 3,
        },
    ]
    features = {"city": ("int64", []), "photo": ("float32", [3, 1, 1])} | same
    return echo(folder, features, {"city": ("string", []), "photo": ("binary", [])} | same, steps)


def with_code(folder, **stored):
    """A lambda doubles the ragged `ids`."""
    types = _types.written({"ids": TensorSpec("ragged", "int64", [None])})
    # As in a notebook, which has no module to pickle.
    step = _code.stored(eval("lambda batch: {'ids': batch['ids'] * 2}", {}))
    step |= {"step": "python", "format": "numpy", "takes": types, "gives": types} | stored
    return echo(folder, {"ids": ("int64", [-1])}, steps=[step])


def png(level):
    file = io.BytesIO()
    Image.new("RGB", (1, 1), (level,) * 3).save(file, "png")
    return file.getvalue()


ROWS = {
    "city": ["Lima", None, "Oslo"],
    "photo": [png(0), png(255), png(0)],
    "count": [None, 2, 3],
    "km": [0.1, 2.5, 3.0],
    "grid": [[[0, 1], [2, 255]], [[4, 5], [6, 7]], [[8, 9], [10, 11]]],
    "ids": [[1, 2, 3], [], [4]],
}
ANSWERS = {
    "city_out": [0, 1, 1],
    "photo_out": [[[[level]]] * 3 for level in (0, 255, 0)],
    "count_out": [7, 2, 3],
    "km_out": np.float32(ROWS["km"]).tolist(),
    "grid_out": ROWS["grid"],
    "ids_out": ROWS["ids"],
}


def wrapped(saved, **options):
    """Returns the folder of a saved model as an MLflow model."""
    folder = saved.with_name(f"mlflow-{saved.name}")
    spark_tensor.mlflow.save_model(saved, folder, **options)
    return folder


@contextlib.contextmanager
def tracking(uri):
    """Tracks and registers there, in an experiment of its own, and gives MLflow's client."""
    import mlflow

    before = dict(os.environ)
    os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)
    try:
        mlflow.set_experiment(experiment_id=mlflow.create_experiment("tests"))
        yield mlflow.MlflowClient()
    finally:
        mlflow.end_run()
        mlflow.tracking.fluent._active_experiment_id = None
        mlflow.set_tracking_uri(None)
        mlflow.set_registry_uri(None)
        for name in os.environ.keys() - before.keys():
            del os.environ[name]


def local_registry(folder):
    """In plain files, since a new database takes seconds."""
    return tracking((folder / "mlruns").as_uri())
