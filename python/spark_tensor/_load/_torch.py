"""Turns the arrays in a batch into torch tensors on a device."""

import copy
import dataclasses
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from spark_tensor._load import _worker_rank
from spark_tensor._load._groups import Allocator, BatchGroup
from spark_tensor._tensor import _ragged, _torch_interop
from spark_tensor._tensor._arrays import DTYPES, NATIVE
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._padding import Padded
from spark_tensor._tensor._ragged import Ragged

try:
    from torch.nn.utils.rnn import PackedSequence

    import torch
except ImportError as missing:
    raise ImportError(
        "Torch batches need torch. Install spark-tensor[torch], or take NumPy batches."
    ) from missing

from spark_tensor.transfer import Transfer

_torch_interop.announce()


def resolve(given: Any, assigned: int | None) -> torch.device:
    """Turns the `device` option into a torch device. `assigned` is the GPU of this task or rank."""
    if isinstance(given, str) and given == "auto":
        given = "cpu" if assigned is None else "cuda"
    try:
        device = torch.device(given)
    except (RuntimeError, TypeError) as failure:
        raise TensorError(
            f"Unknown device {given!r}. Use auto, cpu, cuda, or one such as cuda:1."
        ) from failure
    if device.type != "cuda":
        return device
    if assigned is None:
        assigned = torch.cuda.current_device() if torch.cuda.is_available() else 0
    index = assigned if device.index is None else device.index
    if index >= torch.cuda.device_count():
        raise TensorError(
            f"GPU {index} is absent: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs "
            "here. Run on a GPU host with a CUDA build of torch, or use the device cpu."
        )
    return torch.device("cuda", index)


def gpu_count() -> int:
    return torch.cuda.device_count()


def store(host: str, port: int, listener: int) -> Any:
    """Serves torch.distributed's rendezvous on a bound socket, for as long as the result is held."""
    distributed: Any = torch.distributed
    return distributed.TCPStore(
        host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener
    )


class DeviceSender:
    """Moves an epoch's batches to the device.

    The `send` methods run ahead on any thread, and return a function for the user's thread to call.
    """

    def __init__(self, device: torch.device, pin_memory: bool, collated: bool) -> None:
        """`collated` tells that a user's function has made the batches."""
        self._device, self._collated = device, collated
        self._transfers: dict[int, Transfer] = {}
        self._pins = pin_memory and device.type == "cpu"
        if self._pins and not torch.cuda.is_available():
            warnings.warn("pin_memory does nothing here, since torch sees no GPU.", stacklevel=2)
            self._pins = False
        self.gpu = device.index if device.type == "cuda" else None
        if self.gpu is None and (self._pins or (collated and torch.cuda.is_initialized())):  # type: ignore[no-untyped-call]
            self.gpu = torch.cuda.current_device() or _worker_rank.gpu() or 0

    def enter_thread(self) -> None:
        """Sets a new thread's GPU. On the default, GPU 0, even pinning memory would open a context."""
        if self.gpu is not None:
            torch.cuda.set_device(self.gpu)

    def allocator(self) -> Allocator | None:
        """Returns page-locked memory for what this thread sends next, if that goes to a GPU."""
        return self._transfer().stage if self._device.type == "cuda" else None

    def send_group(self, group: BatchGroup) -> Callable[[], Iterator[Any]]:
        if self._device.type == "cpu" and not self._pins:
            # Cut first, so that each tensor's storage is its own rows, which torch.save writes whole.
            return lambda: group.cut(viewer=self._viewer)
        arrive = self.send(group.columns)
        return lambda: group.cut(arrive())

    def send(self, batch: Any) -> Callable[[], Any]:
        host = _each(batch, self._tensor)
        if self._device.type != "cuda":
            moved = _each(host, self._place)
            return lambda: moved
        tensors: list[torch.Tensor] = []
        _each(host, lambda leaf: tensors.append(leaf) if isinstance(leaf, torch.Tensor) else leaf)
        sent = self._transfer().send(tensors)

        def arrive() -> Any:
            arrived = iter(sent.wait())
            return _each(
                host, lambda leaf: next(arrived) if isinstance(leaf, torch.Tensor) else leaf
            )

        return arrive

    def close(self) -> None:
        for transfer in self._transfers.values():
            transfer.close()

    def _transfer(self) -> Transfer:
        """Returns this thread's own ring of buffers."""
        thread = threading.get_ident()
        if thread not in self._transfers:
            self._transfers[thread] = Transfer(self._device)
        return self._transfers[thread]

    def _viewer(self, whole: Any) -> Callable[[Any], Any]:
        if type(whole) is np.ndarray and whole.dtype in NATIVE and whole.flags.carray:
            return torch.from_numpy
        return lambda part: _each(part, self._tensor)

    def _tensor(self, leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray):
            return leaf
        if leaf.dtype in NATIVE and leaf.flags.carray:
            return torch.from_numpy(leaf)
        if leaf.dtype.name not in DTYPES:
            return leaf if self._collated else leaf.tolist()
        return _torch_interop.tensor(np.require(leaf, leaf.dtype.newbyteorder("="), ["C", "W"]))

    def _place(self, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        return leaf.pin_memory() if self._pins else leaf.to(self._device)


def _each(node: Any, change: Callable[[Any], Any]) -> Any:
    """Rebuilds nested containers, always in one order, with each other object changed."""
    if type(node) is dict:
        return {key: _each(value, change) for key, value in node.items()}
    if type(node) in (np.ndarray, torch.Tensor):
        return change(node)
    if isinstance(node, Ragged):
        return _ragged.trusted(change(node.values), change(node.offsets), change(node.shapes))
    if isinstance(node, Padded):
        return Padded(change(node.values), change(node.mask), change(node.lengths))
    if isinstance(node, PackedSequence):  # Its batch sizes must stay on the CPU.
        orders = (_each(each, change) for each in (node.sorted_indices, node.unsorted_indices))
        return tuple.__new__(PackedSequence, (change(node.data), node.batch_sizes, *orders))
    if dataclasses.is_dataclass(node) and not isinstance(node, type | Mapping):
        copied = copy.copy(node)
        for field in dataclasses.fields(node):
            object.__setattr__(copied, field.name, _each(getattr(node, field.name), change))
        return copied
    if isinstance(node, Mapping):
        rebuilt = copy.copy(node) if isinstance(node, MutableMapping) else {}
        for key, value in node.items():
            rebuilt[key] = _each(value, change)
        return rebuilt
    if isinstance(node, list | tuple):
        items = [_each(item, change) for item in node]
        return type(node)(*items) if hasattr(node, "_fields") else type(node)(items)
    return change(node)
