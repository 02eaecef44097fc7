"""Cells, ragged rows and their Arrow forms, with no Spark session."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
import spark_tensor as st
from conftest import ROOT
from helpers import DTYPES, as_lists, identical, random_array, refused
from spark_tensor import Padding, Ragged
from spark_tensor._tensor import _arrays, _cells, _columns, _formats, _lists
from spark_tensor.types import TensorUDT

import torch

GOLDEN = (ROOT / "core/src/test/resources/golden-cells.txt").read_text().splitlines()


@pytest.mark.parametrize("line", [line for line in GOLDEN if not line.startswith("#")])
def test_python_reads_and_writes_the_golden_bytes(line):
    dtype, shape, values, cell = line.split(";")
    number = float if "float" in dtype else int
    expected = np.array(
        [number(each) for each in values.split(",") if each], _arrays.dtype_of(dtype)
    )
    expected = expected.reshape([int(each) for each in shape.split(",") if each])
    assert identical(TensorUDT().deserialize(bytes.fromhex(cell)), expected)
    assert TensorUDT().serialize(expected).hex() == cell


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 3)] * 4,
        [(2, 3), None, (3, 2), (0, 3)],
        [(), (5,), None, (1, 1, 1)],
        [(300,), (400,)],
        [None, (), ()],
    ],
)
def test_a_column_of_cells_equals_its_cells_one_by_one(dtype, shapes):
    rows = [None if shape is None else random_array(dtype, *shape) for shape in shapes]
    ragged = Ragged.from_rows(rows)
    cells = _cells.encode_column(ragged)
    assert cells.to_pylist() == [None if row is None else _cells.encode(row) for row in rows]
    assert identical(_cells.decode_column(cells, st.TensorSpec("ragged")), rows)
    assert identical(
        _cells.decode_column(cells.cast(pa.large_binary())[1:], st.TensorSpec("ragged")), rows[1:]
    )
    table = _formats.to_table({"x": _columns.Tensors("ragged", ragged)})
    assert identical(_columns.from_arrow(table.field(0), table[1:][0]).rows, rows[1:])


def test_damaged_cells_give_rows_or_our_own_error():
    sound = [_cells.encode(random_array("int16", *shape)) for shape in [(2, 2), (3,), ()]]
    random, refusals = np.random.default_rng(5), 0
    for _ in range(3000):
        cells = [bytearray(each) for each in sound]
        cell = cells[random.integers(3)]
        cell[random.integers(len(cell))] = random.choice([0, 1, 2, 33, 128, 255])
        del cell[random.integers(40) :]
        try:
            rows = _cells.decode_column(
                pa.array(map(bytes, cells), pa.binary()), st.TensorSpec("ragged")
            )
        except _arrays.TensorError:
            refusals += 1
        else:
            assert identical(rows, [_cells.decode(each) for each in cells])
    assert 1000 < refusals < 3000


@pytest.mark.parametrize("wrap", [np.asarray, torch.as_tensor])
def test_ragged_rows_index_compute_and_pad(wrap):
    ragged = Ragged(wrap([0, 1, 1, 2, 3, 1]), [0, 2, 5, 6])
    assert as_lists(ragged[1:]) == [[1, 2, 3], [1]] and ragged[-1].tolist() == [1]
    assert as_lists(ragged[[2, 0]]) == as_lists(ragged[::-2]) == [[1], [0, 1]]
    assert as_lists(10 - ragged * ragged) == [[10, 9], [9, 6, 1], [9]]
    assert as_lists((ragged + 5) * (ragged != 0)) == [[0, 6], [6, 7, 8], [6]]
    values, mask = padded = pickle.loads(pickle.dumps(ragged)).padded(-1)
    assert type(values) is type(mask) is type(ragged.values)
    assert values.tolist() == [[0, 1, -1], [1, 2, 3], [1, -1, -1]]
    assert mask.tolist() == (values >= 0).tolist() and padded.lengths.tolist() == [2, 3, 1]
    assert ragged.padded(Padding(9, left=True, multiple_of=2)).values[0].tolist() == [9, 9, 0, 1]
    assert repr(ragged).startswith("Ragged(3 rows of ") and "shapes [2], [3], [1]" in repr(ragged)
    with refused("never broadcast"):
        ragged + np.ones(6)
    with refused("never stacked"):
        np.asarray(ragged)
    with refused("cannot hold the fill 0.5"):
        ragged.padded(0.5)
    with refused("lengths from 1 to 3"):
        ragged.padded(Padding(length=2))
    with refused("do not divide"):
        Ragged(ragged.values, [0, 2])


def test_nested_lists_must_be_rectangular():
    nested = pa.array([[[1, 2], [3, 4]], None, [], [[5]]])
    assert _lists.to_lists(_lists.from_lists(nested)).equals(nested)
    with refused("differ in length on axis 1"):
        _lists.from_lists(pa.array([[[1, 2], [3]]]))


def test_a_permutation_is_applied_to_both_canonical_types():
    for name in ("arrow_fixed_permuted", "arrow_variable"):
        path = ROOT / f"integration-tests/src/test/resources/fixtures/{name}.arrow"
        storage = pa.ipc.open_file(path).read_all()["t"].combine_chunks()
        storage = getattr(storage, "storage", storage)
        fixed = "fixed" in name
        metadata = '{"shape":[2,3,4],"permutation":[2,0,1]}' if fixed else '{"permutation":[1,0]}'
        keys = {
            "ARROW:extension:name": f"arrow.{'fixed' if fixed else 'variable'}_shape_tensor",
            "ARROW:extension:metadata": metadata,
        }
        schema = pa.schema([pa.field("t", storage.type, metadata=keys)])
        field = pa.ipc.read_schema(schema.serialize()).field(0)
        first = _columns.from_arrow(field, storage).rows[0]
        stored = np.array(storage[0].as_py() if fixed else storage[0]["data"].as_py())
        wanted = stored.reshape(2, 3, 4).transpose(2, 0, 1) if fixed else stored.reshape(2, 3).T
        assert first.tolist() == wanted.tolist()
