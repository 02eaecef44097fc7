"""Rows that are taken from many blocks at once are those that Arrow takes from one array."""

import decimal

import numpy as np
import pyarrow as pa
import pytest
from spark_tensor._block import _blocks, _scattered
from spark_tensor._block._blocks import Block
from spark_tensor._block._gather import Blocks

TYPES = [
    pa.int8(),
    pa.float64(),
    pa.null(),
    pa.bool_(),
    pa.decimal128(9, 2),
    pa.binary(13),
    pa.binary(40_001),
    pa.string(),
    pa.large_binary(),
    pa.list_(pa.float32()),
    pa.large_list(pa.list_(pa.string())),
    pa.list_(pa.int16(), 3),
    pa.map_(pa.string(), pa.int64()),
    pa.struct({"a": pa.list_(pa.null()), "b": pa.list_(pa.list_(pa.int8())), "c": pa.int32()}),
]


def value(kind, random, nulls):
    length = int(random.integers(3))
    if pa.types.is_null(kind) or random.random() < nulls:
        return None
    if pa.types.is_struct(kind):
        return {field.name: value(field.type, random, nulls) for field in kind}
    if pa.types.is_map(kind):
        return [(str(key), value(kind.item_type, random, nulls)) for key in range(length)]
    if kind.num_fields:
        count = getattr(kind, "list_size", length)
        return [value(kind.value_type, random, nulls) for _ in range(count)]
    if pa.types.is_decimal(kind):
        return decimal.Decimal(int(random.integers(999)))
    if pa.types.is_fixed_size_binary(kind):
        return random.bytes(kind.byte_width)
    if pa.types.is_boolean(kind):
        return bool(length)
    number = int(random.integers(100))
    return number if pa.types.is_primitive(kind) else str(number) * length


@pytest.mark.parametrize("kind", TYPES, ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_every_layout(kind, seed):
    random = np.random.default_rng(seed)
    arrays = [
        pa.array([value(kind, random, nulls) for _ in range(random.integers(1, 20))], kind)
        for nulls in random.choice([0, 0, 0.3, 1] if seed else [0], 25)
    ]
    blocks = Blocks.of([Block(_blocks.to_bytes({"x": (array, {})})) for array in arrays])
    whole = pa.concat_arrays(arrays)
    for count in (1, 2, 5, 40 if kind == pa.binary(40_001) else 1500):
        rows = random.integers(len(whole), size=count)
        taken = blocks.pick(rows).plain("x")
        taken.validate(full=True)
        assert taken.equals(whole.take(rows))


@pytest.mark.parametrize("width", [8, 192, 6144, 40_000])
@pytest.mark.parametrize("gap", [0, 8, 2048])
@pytest.mark.parametrize("is_staged", [False, True])
def test_fixed_rows_are_a_writable_copy_however_the_blocks_are_aligned(width, gap, is_staged):
    random = np.random.default_rng(0)
    memory = random.integers(0, 256, (3, 10 * width + gap), np.uint8)
    rows = random.integers(30, size=600 if width < 40_000 else 30)
    out = np.empty(len(rows) * width, np.uint8) if is_staged else None
    bases = np.array([block.ctypes.data for block in memory])
    taken = _scattered.fixed(bases, rows // 10, rows % 10, width, out)
    assert np.array_equal(taken.reshape(-1, width), memory[:, : 10 * width].reshape(30, -1)[rows])
    assert taken.flags.writeable and not np.shares_memory(taken, memory)
    assert out is None or taken is out
