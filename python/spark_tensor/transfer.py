"""Copies batches to a GPU from reused page-locked buffers, on a stream of their own.

It needs torch and NumPy alone, with no JVM and no PySpark. On any GPU host,
`python -m spark_tensor.transfer` measures it against a plain copy from pinned memory.
"""

import functools
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from spark_tensor._tensor._arrays import Array

__all__ = ["Sent", "Transfer"]

_ALIGNMENT = 256


@functools.cache
def _side_stream(device: torch.device) -> Any:
    """Returns the one stream for copies to a GPU, since torch keeps freed memory by stream."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


class _Cuda:
    """Wraps every call of CUDA, so that a test can stand in for it."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = _side_stream(device)

    def pinned(self, size: int) -> torch.Tensor:
        with torch.cuda.device(self._device):
            return torch.empty(size, dtype=torch.uint8, pin_memory=True)

    def copy(self, tensors: Sequence[torch.Tensor]) -> tuple[list[torch.Tensor], Any]:
        """Starts the copies, and returns an event that follows them."""
        if any(each.is_cuda for each in tensors):  # A collate function is still making them.
            self._stream.wait_stream(torch.cuda.default_stream(self._device))
        # Without the device, leaving the stream would go back to one on the thread's own GPU.
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            copies = [each.to(self._device, non_blocking=True) for each in tensors]
            return copies, self._stream.record_event()

    def hand_over(self, tensors: Sequence[torch.Tensor], event: Any) -> None:
        consumer = torch.cuda.current_stream(self._device)
        consumer.wait_event(event)
        for tensor in itertools.chain.from_iterable(map(_dense_parts, tensors)):
            # Or torch would give its memory to a later copy while the consumer's kernels read it.
            tensor.record_stream(consumer)


@dataclass
class _Slot:
    buffer: torch.Tensor | None = None
    last_copy: Any = None

    def await_copy(self) -> None:
        if self.last_copy is not None:
            self.last_copy.synchronize()
        self.last_copy = None

    def holds(self, tensor: torch.Tensor) -> bool:
        return self.buffer is not None and 0 <= tensor.data_ptr() - self.buffer.data_ptr() < len(
            self.buffer
        )


class Sent:
    """Tensors on their way to the GPU, from `Transfer.send`."""

    def __init__(self, cuda: _Cuda, tensors: list[torch.Tensor], event: Any) -> None:
        self._cuda, self._tensors, self._event = cuda, tensors, event

    def wait(self) -> list[torch.Tensor]:
        """Returns the tensors, yours to keep. This thread's CUDA stream waits for them; the CPU does
        not.
        """
        self._cuda.hand_over(self._tensors, self._event)
        return self._tensors


class Transfer:
    """Copies tensors to a GPU through a ring of page-locked buffers. It is for one thread.

    Args:
        device: The GPU.
        buffers: The number of buffers. None is refilled before its last copy has ended.
    """

    def __init__(self, device: torch.device | str, buffers: int = 2) -> None:
        self._cuda = _Cuda(torch.device(device))
        self._slots = [_Slot() for _ in range(buffers)]
        self._ring = itertools.cycle(self._slots)
        self._staged: _Slot | None = None

    def stage(self, sizes: Sequence[int]) -> list[Array]:
        """Returns a page-locked uint8 array to fill for each of `sizes`, which are in bytes.

        The next `send` takes views of those with no copy on the host.
        """
        self._staged, parts = self._carve(sizes)
        return [part.numpy() for part in parts]

    def send(self, tensors: Sequence[torch.Tensor]) -> Sent:
        """Starts copying `tensors`. Those that were not staged are copied into a buffer first."""
        slot, self._staged = self._staged, None
        sources = list(tensors)
        loose = [
            i
            for i, each in enumerate(sources)
            if _is_plain(each) and not (slot and slot.holds(each))
        ]
        used = [slot] if slot else []
        # With one buffer in use, a ring of one has no other. Pageable memory is slower, and as right.
        if loose and len(self._slots) > len(used):
            spare, parts = self._carve([sources[i].nbytes for i in loose])
            used.append(spare)
            for i, part in zip(loose, parts, strict=True):
                # In the strides that `to` would keep, such as those of channels_last.
                like = torch.empty_like(sources[i], device="meta")
                staged = part.view(like.dtype).as_strided(like.shape, like.stride())
                sources[i] = staged.copy_(sources[i])
        copies, event = self._cuda.copy(sources)
        for each in used:
            each.last_copy = event
        return Sent(self._cuda, copies, event)

    def close(self) -> None:
        """Waits for the copies under way, and gives the buffers back to torch."""
        for slot in self._slots:
            slot.await_copy()
            slot.buffer = None

    def _carve(self, sizes: Sequence[int]) -> tuple[_Slot, list[torch.Tensor]]:
        starts = [0, *itertools.accumulate(size + -size % _ALIGNMENT for size in sizes)]
        slot = next(self._ring)
        slot.await_copy()
        if slot.buffer is None or len(slot.buffer) < starts[-1]:
            # With room to spare, since ragged batches differ a little each time.
            slot.buffer = self._cuda.pinned(starts[-1] + starts[-1] // 8)
        return slot, [
            slot.buffer[start : start + size] for start, size in zip(starts, sizes, strict=False)
        ]


def _is_plain(tensor: torch.Tensor) -> bool:
    """Tells whether a tensor can be staged. Others go by their own `to`, which keeps their layout."""
    return (
        type(tensor) is torch.Tensor
        and tensor.is_cpu
        and not (tensor.is_nested or tensor.is_quantized)
        and tensor.layout == torch.strided
        and tensor.numel() > 0
        and not tensor.requires_grad
    )


def _dense_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Returns the tensors that own its memory."""
    if tensor.layout == torch.sparse_coo:
        return [tensor._indices(), tensor._values()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    if hasattr(tensor, "__tensor_flatten__"):  # A wrapper, such as a jagged nested tensor.
        inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        return [
            part for each in inner if each.device == tensor.device for part in _dense_parts(each)
        ]
    return [tensor.values() if tensor.is_nested else tensor]


def _measure(size: int = 256 * 3 * 224 * 224 * 4, batches: int = 50, passes: int = 5) -> None:
    transfer = Transfer("cuda")
    pinned = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    paths: dict[str, Callable[[], object]] = {
        "plain pinned copy": lambda: pinned.to("cuda", non_blocking=True),
        "transfer stage": lambda: transfer.send(
            [torch.from_numpy(transfer.stage([size])[0])]
        ).wait(),
    }
    rates: dict[str, list[float]] = {name: [] for name in paths}
    for _, (name, path) in itertools.product(range(passes + 1), paths.items()):
        start = time.perf_counter()
        for _ in range(batches):
            path()
        torch.cuda.synchronize()
        rates[name].append(size * batches / (time.perf_counter() - start) / 1e9)
    plain, ours = (statistics.median(each[1:]) for each in rates.values())
    print(
        f"{torch.cuda.get_device_name()}: plain {plain:.1f} GB/s, ours {ours:.1f} GB/s, ratio {ours / plain:.2f}"
    )


if __name__ == "__main__":
    _measure()
