"""Padded rows run with those of similar lengths. Java's `LengthBatchingTest` has the same cases."""

import numpy as np
import onnx
import onnx_files
import pytest
import spark_tensor as st
from spark_tensor._serving._length_batching import LengthBatching
from spark_tensor._serving._network import Network

LARGE = 90 << 20


@pytest.mark.parametrize(
    ("network", "sizes", "expected"),
    [
        ((LARGE, False, False), [10, 200, 12, 190, 60], [[1, 3], [4], [2, 0]]),
        ((1000, False, False), [10, 200, 12], [[0, 1, 2]]),
        ((LARGE, True, False), [10, 200, 12], [[0, 1, 2]]),
        ((LARGE, False, False), [0, 200, 3, 90], [[1], [3, 2, 0]]),
        ((LARGE, False, True), [0, 200, 3, 90], [[1], [3], [2, 0]]),
        ((LARGE, False, True), [256, 256, 256, 900], [[3], [0, 1], [2]]),
    ],
)
def test_a_run_ends_where_its_padding_costs_more_than_another(network, sizes, expected):
    runs = LengthBatching.of(*network).runs(np.arange(len(sizes)), np.array(sizes))
    assert [run.tolist() for run in runs] == expected


def test_rows_keep_their_order_and_their_results(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    rows = [random.integers(1, 9, length) for length in random.integers(0, 300, 200)]
    net = onnx_files.sums(tmp_path / "net")
    large = onnx.load(net)
    large.doc_string = " " * (16 << 20)
    onnx.save(large, net)
    st.save_model(tmp_path / "m", net, {"ids": rows}, features=["ids"], pad={"ids": 0})
    positions, call = [], Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda n, a: positions.append(a[0].size) or call(n, a))
    found = st.load_model(tmp_path / "m").predict({"ids": rows})
    assert found["total"].tolist() == [row.sum() for row in rows]
    assert all(np.array_equal(a, b.cumsum()) for a, b in zip(found["running"], rows, strict=True))
    assert 1 < len(positions) < 40 and sum(positions) < 1.1 * sum(map(len, rows))
