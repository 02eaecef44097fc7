"""The GPU transfer stage. It needs torch and pytest alone: run it with --noconftest on a GPU host."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fake_cuda import LateCopies
from spark_tensor import transfer

import torch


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
