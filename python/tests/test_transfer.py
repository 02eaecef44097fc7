"""The GPU transfer stage. It needs torch and pytest alone: run it with --noconftest on a GPU host."""

import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from spark_tensor import transfer

import torch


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


def send(stage, number, size):
    """Sends one array that is staged, and one that is not, is strided, and is overwritten at once."""
    (staged,) = stage.stage([4 * size])
    staged.view(np.int32)[:] = number
    loose = torch.full((3, 2), float(number))
    sent = stage.send([torch.from_numpy(staged.view(np.int32)), loose.T, torch.empty(0)])
    loose.zero_()
    return sent


@pytest.mark.parametrize("buffers", [2, 3])
def test_no_buffer_is_refilled_before_its_copy_has_ended(monkeypatch, buffers):
    monkeypatch.setattr(transfer, "_Cuda", LateCopies)
    stage = transfer.Transfer("cuda", buffers)
    sent = [send(stage, number, 1000 + number) for number in range(50)]
    stage.close()
    for number, each in enumerate(sent):
        assert [tensor.unique().tolist() for tensor in each.wait()] == [[number], [number], []]
    assert len(stage._cuda.pinned_buffers) <= 2 * buffers


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_data_is_right_on_a_gpu_while_the_consumer_is_slow():
    stage, sums = transfer.Transfer("cuda"), []
    for number in range(50):
        big, small, _ = send(stage, number, 1 << 24).wait()
        torch.cuda._sleep(50_000_000)  # The consumer's stream falls ever further behind.
        sums.append((big.sum(), small.sum()))
        del big, small
    assert [(big.item(), small.item()) for big, small in sums] == [
        (n << 24, 6 * n) for n in range(50)
    ]


def test_it_imports_with_no_pyspark():
    code = (
        "import sys; sys.modules.update(pyspark=None, pyarrow=None); import spark_tensor.transfer"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", code], cwd=Path(__file__).parents[1], check=False
        ).returncode
        == 0
    )
