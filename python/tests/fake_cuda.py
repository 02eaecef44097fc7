"""Fakes of CUDA, which let the GPU code run on a machine that has no GPU."""

import contextlib
import threading
from types import SimpleNamespace

from spark_tensor import transfer

import torch


class TwoGpus(threading.local):
    """As in CUDA, each thread starts on GPU 0. Tensors stay on the CPU."""

    current = 0

    def install(self, patch):
        touched = set()
        empty, to = torch.empty, torch.Tensor.to

        def set_device(device):
            self.current = getattr(device, "index", device)
            touched.add(self.current)

        @contextlib.contextmanager
        def on(device):
            before, self.current = self.current, device.index
            yield
            self.current = before

        @contextlib.contextmanager
        def in_stream(stream):
            yield
            touched.add(self.current)  # Torch goes back to the stream that the thread had.

        def stream(device):
            touched.add(device.index)
            event = SimpleNamespace(synchronize=lambda: None)
            return SimpleNamespace(record_event=lambda: event, wait_event=lambda _: None)

        def pin(tensor):
            touched.add(self.current)
            return tensor

        def allocate(*size, pin_memory=False, **options):
            return pin(empty(*size, **options)) if pin_memory else empty(*size, **options)

        def move(tensor, device, **options):
            if getattr(device, "type", None) != "cuda":
                return to(tensor, device, **options)
            touched.add(device.index)
            return to(tensor, "cpu", copy=True)

        def record_stream(tensor, stream):
            assert tensor.layout == torch.strided, "torch has it for dense tensors alone"

        for name, stand_in in {
            "is_available": lambda: True,
            "device_count": lambda: 2,
            "current_device": lambda: self.current,
            "set_device": set_device,
            "device": on,
            "stream": in_stream,
            "current_stream": stream,
        }.items():
            patch.setattr(torch.cuda, name, stand_in)
        patch.setattr(transfer, "_side_stream", stream)
        patch.setattr(torch, "empty", allocate)
        patch.setattr(torch.Tensor, "pin_memory", pin)
        patch.setattr(torch.Tensor, "to", move)
        patch.setattr(torch.Tensor, "record_stream", record_stream)
        return touched


class LateCopies:
    """Stands in for a stream that copies as late as CUDA allows: only when it is waited for."""

    def __init__(self, device):
        self.pending, self.pinned_buffers, self.lock = [], [], threading.Lock()

    def pinned(self, size):
        self.pinned_buffers.append(torch.full((size,), 0xAB, dtype=torch.uint8))
        return self.pinned_buffers[-1]

    def copy(self, tensors):
        for tensor in tensors:
            assert tensor.numel() == 0 or any(
                0 <= tensor.data_ptr() - each.data_ptr() < len(each) for each in self.pinned_buffers
            )
        copies = [torch.zeros_like(each) for each in tensors]
        self.pending.append(list(zip(copies, tensors, strict=True)))
        stream, count = self, len(self.pending)

        class Event:
            def synchronize(self):
                with stream.lock:
                    for pairs in stream.pending[:count]:
                        while pairs:
                            target, source = pairs.pop()
                            target.copy_(source)

        return copies, Event()

    def hand_over(self, tensors, event):
        event.synchronize()
