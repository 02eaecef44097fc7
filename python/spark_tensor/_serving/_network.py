"""An ONNX network, loaded in ONNX Runtime."""

import contextlib
import ctypes
import functools
import os
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spark_tensor._serving import _locations, _weights
from spark_tensor._serving._manifest import DATA_FILE, WEIGHTS_FILES
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_FATAL = 4
GRAPH_FILE = WEIGHTS_FILES["ONNX"]
_open: "weakref.WeakSet[Any]" = weakref.WeakSet()


def _keep_sessions() -> None:
    """Keeps a fork from freeing its parent's sessions, which would wait for threads that it lacks."""
    for session in list(_open):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


os.register_at_fork(after_in_child=_keep_sessions)


class Network:
    """Several threads may call it at once. A fork must load its own.

    Args:
        files: The graph and any external data, or their bytes, by their names in a saved model.
        checksums: Those that the files must have, by name, or None.
        gpu: A CUDA ordinal, or None for the CPU.
        threads: How many cores one run may use; 0 for all.
        where: Names the model in errors.
        in_place: Whether the files never change. External data is then mapped where it is, and all
            processes share its memory. Otherwise the files may change or go once this is made.
    """

    def __init__(
        self,
        files: Mapping[str, Path | bytes],
        checksums: Mapping[str, str] | None = None,
        gpu: int | None = None,
        threads: int = 0,
        where: str = "this model",
        in_place: bool = False,
    ) -> None:
        data = files.get(DATA_FILE)
        shared = data if in_place and isinstance(data, Path) else None
        # A folder of its own, so that the runtime reads the very files that were checked.
        with _folder_beside(shared) as folder:
            for name, source in files.items():
                sha256 = None if checksums is None else checksums[name]
                if shared is not None and name == DATA_FILE:
                    _weights.link(shared, Path(folder, name), sha256, where)
                else:
                    _weights.copy(source, Path(folder, name), sha256, where)
            self.size = sum(Path(folder, name).stat().st_size for name in files)
            graph = Path(folder, GRAPH_FILE)
            _require_own_data(graph, data is not None, where)
            self._session = _session(graph, gpu, threads, shared is not None)
        _open.add(self._session)
        self._owner = os.getpid()
        self.input_names: list[str] = [each.name for each in self._session.get_inputs()]
        self.output_names: list[str] = [each.name for each in self._session.get_outputs()]
        self._quietly = _runtime().RunOptions()
        self._quietly.log_severity_level = _FATAL  # An error is raised, and need not be logged too.

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        """Takes and gives tensors in the graph's order. The runtime's own error is a failure's cause."""
        if os.getpid() != self._owner:
            raise TensorError(
                "This model was loaded by another process, and its threads did not survive the fork. "
                "Load it again in this one."
            )
        if len(arguments) != len(self.input_names):
            raise _failure(f"it takes {self.input_names}, and got {len(arguments)} arguments")
        # NumPy can view bytes at any address, and the runtime's kernels need them aligned.
        whole = (np.require(each, requirements=("C", "A")) for each in arguments)
        feed = dict(zip(self.input_names, whole, strict=True))
        try:
            results = self._session.run(self.output_names, feed, self._quietly)
        except Exception as failure:
            raise _failure(str(failure).strip()) from failure
        if not all(isinstance(each, np.ndarray) for each in results):
            raise _failure("it gives a sequence or a map, and not only tensors")
        return list(results)


def _folder_beside(file: Path | None) -> "tempfile.TemporaryDirectory[str]":
    """A hard link needs its file's disk. With no file, or no right to write there, any will do."""
    # NFS keeps a name for a mapped file that is deleted, and its folder then stays.
    made = functools.partial(tempfile.TemporaryDirectory, ignore_cleanup_errors=True)
    if file is not None:
        with contextlib.suppress(OSError):
            return made(prefix=".spark-tensor-", dir=file.parent)
    return made(prefix="spark-tensor-")


def _require_own_data(graph: Path, has_data: bool, where: str) -> None:
    try:
        others = _locations.of(graph) - ({DATA_FILE} if has_data else set())
    except ValueError as failure:
        raise TensorError(
            f"The ONNX weights do not load: {failure}. Export them again."
        ) from failure
    if others:
        raise TensorError(
            f'The graph of {where} has weights in "{min(others)}", which is no file of that model. '
            "Give the ONNX file to save_model, which saves its weights with it."
        )


def _failure(reason: str) -> TensorError:
    return TensorError(f"The model failed: {reason}")


def _runtime() -> Any:
    # Otherwise its wheels report to their maker over the network, from the import on.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ModuleNotFoundError as failure:
        raise TensorError(
            f"An ONNX model needs ONNX Runtime: {failure}. Run pip install onnxruntime, or for a GPU, "
            "pip install onnxruntime-gpu."
        ) from failure
    return onnxruntime


def _session(file: Path, gpu: int | None, threads: int, is_shared: bool) -> Any:
    runtime = _runtime()
    device, providers = "cpu", list[Any]([_CPU])
    if gpu is not None:
        if _CUDA not in runtime.get_available_providers():
            raise TensorError(
                f"The model is to run on cuda:{gpu}, and this ONNX Runtime has no CUDA. Run pip "
                'uninstall onnxruntime and pip install onnxruntime-gpu, or give device="cpu".'
            )
        # It finds the CUDA libraries that pip has installed, as those of torch are.
        getattr(runtime, "preload_dlls", list)()
        device, providers = f"cuda:{gpu}", [(_CUDA, {"device_id": gpu}), _CPU]
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if is_shared:
        # Packing the matrices for its kernels would give each process a copy of them.
        options.add_session_config_entry("session.disable_prepacking", "1")
    # On a CPU, that fused kernel takes several times as long as the operators that it replaces.
    skipped = ["SkipLayerNormFusion"] if gpu is None else []
    try:
        session = runtime.InferenceSession(
            str(file), options, providers, enable_fallback=False, disabled_optimizers=skipped
        )
    except Exception as failure:
        raise TensorError(
            f"The ONNX weights do not load on {device}: {str(failure).strip().rstrip('.')}. "
            "Check the device, and export them again."
        ) from failure
    # If CUDA fails, at the start or in a run, the runtime would go on with the CPU.
    session.disable_fallback()
    if gpu is not None and _CUDA not in session.get_providers():
        raise TensorError(
            f"ONNX Runtime cannot use {device}; its standard error says why. Check the driver, CUDA "
            'and cuDNN, or give device="cpu".'
        )
    return session
