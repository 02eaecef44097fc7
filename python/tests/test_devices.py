"""Several GPUs on one machine, against stand-ins that record which one each call touches."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import spark_tensor as st
from fake_cuda import TwoGpus
from spark_tensor._load._torch import DeviceSender
from spark_tensor._spark import _devices, _instances

import torch


@pytest.mark.parametrize(
    "options", [{}, {"device": "cpu", "pin_memory": True}, {"collate_fn": lambda b: b["x"]}]
)
def test_a_rank_touches_no_gpu_but_its_own(monkeypatch, tmp_path, options):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"x": np.arange(99)}), tmp_path / "rows.parquet")
    touched = TwoGpus().install(monkeypatch)
    monkeypatch.setenv("LOCAL_RANK", "1")
    with st.open(tmp_path / "rows.parquet").loader(batch_size=10, **options) as loader:
        assert len(list(loader)) == 10
    assert touched == {1}


class Boxes(torch.Tensor):
    pass


def test_the_transfer_keeps_subclasses_memory_formats_and_sparse_tensors(monkeypatch):
    touched = TwoGpus().install(monkeypatch)
    images = torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    sparse = [torch.eye(3).to_sparse(), torch.eye(3).to_sparse_csr()]
    batch = [torch.ones(2, 4).as_subclass(Boxes), images, images[:, :2], *sparse]
    moved = DeviceSender(torch.device("cuda:1"), False, True).send(batch)()
    assert [(type(each), each.layout) for each in moved] == [(type(e), e.layout) for e in batch]
    assert all(torch.equal(a.to_dense(), b.to_dense()) for a, b in zip(moved, batch, strict=True))
    assert moved[1].is_contiguous(memory_format=torch.channels_last)
    assert touched == {1}


def in_task(patch, visible, *addresses):
    resources = {"gpu": SimpleNamespace(addresses=list(addresses))}
    patch.setattr(_devices.TaskContext, "get", lambda: SimpleNamespace(resources=lambda: resources))
    patch.setattr(os, "environ", {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})


@pytest.mark.parametrize(
    ("visible", "address", "device"),
    [
        (None, "3", 3),
        ("7, 4", "4", 1),
        ("GPU-ab,GPU-cd", "1", 1),
        ("GPU-ab,GPU-cd", "GPU-cdef", 1),
        ("6,7", "0", 0),
    ],
)
def test_an_address_is_an_entry_of_the_visible_gpus_or_an_index(
    monkeypatch, visible, address, device
):
    in_task(monkeypatch, visible, address)
    assert st.task_device() == f"cuda:{device}"


@pytest.mark.parametrize("visible", ["", "-1", "GPU-ab"])
def test_a_gpu_that_is_not_visible_is_an_error_only_if_it_is_needed(monkeypatch, visible):
    in_task(monkeypatch, visible, "1")
    assert _devices.task_gpu(required=False) is None
    with pytest.raises(st.TensorError, match="CUDA_VISIBLE_DEVICES"):
        st.task_device()


def test_a_class_is_built_for_each_gpu(monkeypatch):
    class Model:
        def __init__(self):
            self.device = st.task_device()

    function, models = _instances.LazyFunction(Model), []
    for address in "010":
        in_task(monkeypatch, None, address)
        models.append(function.get())
    assert [model.device for model in models] == ["cuda:0", "cuda:1", "cuda:0"]
    assert models[0] is models[2]


def test_workers_number_their_gpus_by_rank_where_that_is_safe(monkeypatch):
    def seen(*machine):
        in_task(monkeypatch, "a,b,c,d", "1")
        with _devices.numbered_by_rank([_devices.GpuAssignment(*each) for each in machine], 1):
            return os.environ["CUDA_VISIBLE_DEVICES"], st.task_device()

    listed, unchanged = list("abcd"), ("a,b,c,d", "cuda:1")
    assert seen(([3, 0], listed, False), ([1, 2], listed, False)) == ("d,b,a,c", "cuda:1")
    assert seen(([1], listed, False), ([1], listed, False)) == unchanged
    assert seen(([0], ["x"], False), ([1], listed, False)) == unchanged
    with pytest.warns(UserWarning, match="spark.python.worker.reuse"):
        assert seen(([3], listed, True), ([1], listed, False)) == unchanged
