"""Tensors as PySpark columns: NumPy in, torch out.

Names load on first use, so that `open` and its loaders work on a host with no PySpark.
"""

import builtins
import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

# Type checkers and the manual's generator read these imports. `_MODULES` lists the same names.
if TYPE_CHECKING:
    from spark_tensor import audio as audio
    from spark_tensor import functions as functions
    from spark_tensor import images as images
    from spark_tensor import ml as ml
    from spark_tensor import mlflow as mlflow
    from spark_tensor import transfer as transfer
    from spark_tensor import types as types
    from spark_tensor._load._data import Batches as Batches
    from spark_tensor._load._data import Data as Data
    from spark_tensor._load._opened import Dataset as Dataset
    from spark_tensor._load._opened import Recipe as Recipe
    from spark_tensor._load._opened import open as open
    from spark_tensor._load._options import Options as Options
    from spark_tensor._load._recipes import mix as mix
    from spark_tensor._load._stats import Stats as Stats
    from spark_tensor._load._worker import Report as Report
    from spark_tensor._load._worker import Worker as Worker
    from spark_tensor._models._embed import embed as embed
    from spark_tensor._models._embedders import save_embedder as save_embedder
    from spark_tensor._models._predict import predict as predict
    from spark_tensor._models._save import save_model as save_model
    from spark_tensor._serving._loaded import Model as Model
    from spark_tensor._serving._loaded import load_model as load_model
    from spark_tensor._spark._devices import task_device as task_device
    from spark_tensor._spark._frames import describe as describe
    from spark_tensor._spark._frames import from_numpy as from_numpy
    from spark_tensor._spark._frames import range as range
    from spark_tensor._spark._frames import to_numpy as to_numpy
    from spark_tensor._spark._loaders import iter_batches as iter_batches
    from spark_tensor._spark._loaders import iter_torch_batches as iter_torch_batches
    from spark_tensor._spark._loaders import spool as spool
    from spark_tensor._spark._map import flat_map as flat_map
    from spark_tensor._spark._map import map as map
    from spark_tensor._spark._map import map_batches as map_batches
    from spark_tensor._spark._media_folders import read_audio as read_audio
    from spark_tensor._spark._media_folders import read_images as read_images
    from spark_tensor._spark._packing import pack as pack
    from spark_tensor._spark._plain import from_plain as from_plain
    from spark_tensor._spark._plain import to_plain as to_plain
    from spark_tensor._spark._session import configure as configure
    from spark_tensor._spark._session import jar_path as jar_path
    from spark_tensor._spark._session import register as register
    from spark_tensor._spark._show import show as show
    from spark_tensor._spark._snapshots import snapshot as snapshot
    from spark_tensor._spark._tables import writer as writer
    from spark_tensor._spark._workers import run_workers as run_workers
    from spark_tensor._stages._text import tokenize as tokenize
    from spark_tensor._tensor._errors import RemoteError as RemoteError
    from spark_tensor._tensor._errors import TensorError as TensorError
    from spark_tensor._tensor._padding import Masked as Masked
    from spark_tensor._tensor._padding import Padded as Padded
    from spark_tensor._tensor._padding import Padding as Padding
    from spark_tensor._tensor._ragged import Ragged as Ragged
    from spark_tensor._tensor._spec import TensorSpec as TensorSpec
    from spark_tensor._trainers._hugging_face import for_trainer as for_trainer
    from spark_tensor._trainers._packed_inputs import packed_inputs as packed_inputs
    from spark_tensor._trainers._torchrec import keyed_jagged as keyed_jagged

__version__ = "0.2.0"

_MODULES = {
    "_load._data": "Batches Data",
    "_load._opened": "Dataset Recipe open",
    "_load._options": "Options",
    "_load._recipes": "mix",
    "_load._stats": "Stats",
    "_load._worker": "Report Worker",
    "_models._embed": "embed",
    "_models._embedders": "save_embedder",
    "_models._predict": "predict",
    "_models._save": "save_model",
    "_serving._loaded": "Model load_model",
    "_spark._devices": "task_device",
    "_spark._frames": "describe from_numpy range to_numpy",
    "_spark._loaders": "iter_batches iter_torch_batches spool",
    "_spark._map": "flat_map map map_batches",
    "_spark._media_folders": "read_audio read_images",
    "_spark._packing": "pack",
    "_spark._plain": "from_plain to_plain",
    "_spark._session": "configure jar_path register",
    "_spark._show": "show",
    "_spark._snapshots": "snapshot",
    "_spark._tables": "writer",
    "_spark._workers": "run_workers",
    "_stages._text": "tokenize",
    "_tensor._errors": "RemoteError TensorError",
    "_tensor._padding": "Masked Padded Padding",
    "_tensor._ragged": "Ragged",
    "_tensor._spec": "TensorSpec",
    "_trainers._hugging_face": "for_trainer",
    "_trainers._packed_inputs": "packed_inputs",
    "_trainers._torchrec": "keyed_jagged",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
_SUBMODULES = ("audio", "functions", "images", "ml", "mlflow", "transfer", "types")


def _prefer_installed_copy() -> None:
    """Takes the modules from an installed copy of this release, if an archive has hidden it.

    Spark puts the jar first on a worker's path. The copy in it has no jars, and no cached bytecode.
    """
    if os.path.isfile(__file__):
        return
    loader: Any = __spec__.loader
    for entry in sys.path:
        folder = os.path.abspath(os.path.join(entry, __name__))
        try:
            with builtins.open(os.path.join(folder, "__init__.py"), "rb") as installed:
                if installed.read() == loader.get_data(__file__):
                    __path__[:] = [folder]
                    return
        except OSError:
            continue


_prefer_installed_copy()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*_HOMES, *_SUBMODULES, "__version__"]
