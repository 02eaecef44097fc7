"""Python's own reading of a spool's blocks."""

import re

import numpy as np
import pyarrow as pa
import pytest
import spark_tensor as st
from conftest import ROOT
from fake_cuda import LateCopies
from helpers import as_lists, readme_program, refused, run_python
from spark_tensor import transfer
from spark_tensor._block import _scattered
from spark_tensor._ipc._channel import MessageChannel
from spark_tensor._load import _jvm_shard, _torch

import torch


@pytest.fixture
def mapped(monkeypatch):
    """Collects the schema and the rows of each file that a loader maps, as PyArrow alone reads it."""
    seen = []

    def block(source, opened=_jvm_shard.Block, **options):
        reader = pa.ipc.open_file(source)
        (batch,) = reader.read_all().to_batches()
        batch.validate(full=True)
        seen.append((isinstance(source, pa.MemoryMappedFile), batch.schema, len(batch)))
        return opened(source, **options)

    monkeypatch.setattr(_jvm_shard, "Block", block)
    return seen


def test_the_readme_s_example_runs_on_blocks_and_no_batch_crosses_a_socket(
    spark, mapped, monkeypatch, capsys, tmp_path
):
    messages = []
    monkeypatch.setattr(
        MessageChannel,
        "receive",
        lambda *a, own=MessageChannel.receive: messages.append(own(*a)) or messages[-1],
    )
    exec(readme_program().replace('"train"', f'"{tmp_path}"'), {})  # noqa: S102 - the manual's own code
    assert capsys.readouterr().out.count("torch.Size([8, 4, 4])") == 4
    ((is_file, schema, rows),) = mapped
    assert (is_file, rows, schema.field("x").type) == (True, 16, pa.binary(64))
    assert schema.field("x").metadata == {
        b"sparktensor.dtype": b"float32",
        b"sparktensor.shape": b"[4, 4]",
    }
    assert messages and not any(message.buffers for message in messages)


def tensor(values, shape):
    return f"tensor_as_ragged(tensor({values}, array({shape})))"


@pytest.mark.parametrize(("rows", "width"), [(40_000, 1), (200, 4096)])
def test_rows_are_gathered_from_blocks_of_different_layouts(spark, mapped, rows, width):
    """Each quarter of the rows widens the column `turning`, and so starts another file."""
    st.register(spark)
    quarter = rows // 4
    df = spark.range(0, rows, 1, 4).selectExpr(
        "id",
        f"tensor(array_repeat(id, {width}), array({width})) AS x",
        f"tensor_as_ragged(tensor(array_repeat(id, {width} * int(id % 3 + 1)))) AS r",
        f"""CASE id DIV {quarter} WHEN 0 THEN NULL WHEN 1 THEN {tensor("array(id, 1)", "1, 2")}
            WHEN 2 THEN {tensor("array(id, 1)", "2, 1")} ELSE {tensor("array(id, 1)", "2")} END AS turning""",
        "if(id % 5 = 0, NULL, array(string(id))) AS words",
        "id % 2 = 0 AS even",
    )
    ids = []
    for batch in st.iter_batches(df, shuffle_seed=1, batch_size=50, per_row=["turning"]):
        own = batch["id"].tolist()
        ids += own
        assert (batch["x"] == batch["id"][:, None]).all() and batch["x"].shape == (50, width)
        assert np.array_equal(batch["r"].shapes[:, 0], width * (batch["id"] % 3 + 1))
        assert np.array_equal(batch["r"].values, np.repeat(own, batch["r"].shapes[:, 0]))
        assert as_lists(batch["turning"]) == [
            [None, [[i, 1]], [[i], [1]], [i, 1]][i // quarter] for i in own
        ]
        assert batch["words"].tolist() == [[str(i)] if i % 5 else None for i in own]
        assert batch["even"].tolist() == [i % 2 == 0 for i in own]
    assert sorted(ids) == list(range(rows)) != ids
    assert len({str(schema.field("turning")) for _, schema, _ in mapped}) >= 3


@pytest.mark.parametrize("width", [1, 3, 8, 24, 192, 4096, 40_000])
@pytest.mark.parametrize("gap", [0, 8, 64])
def test_rows_are_taken_from_blocks_wherever_those_lie(width, gap):
    random = np.random.default_rng(0)
    memory = random.integers(0, 256, 3 * (10 * width + gap), np.uint8)
    sources = [part[: 10 * width].reshape(10, width) for part in np.split(memory, 3)]
    sources = [sources[1], sources[2], sources[0]]
    rows = random.permutation(30)
    bases = np.array([source.ctypes.data for source in sources])
    out = _scattered.fixed(bases, rows // 10, rows % 10, width)
    assert np.array_equal(out.reshape(30, width), np.concatenate(sources)[rows])
    outer = rows[rows >= 10][:10]
    between = _scattered.fixed(bases, outer // 10, outer % 10, width, sources[0].ravel())
    assert np.array_equal(between.reshape(10, width), np.concatenate(sources)[outer])


@pytest.mark.parametrize("options", [{}, {"key": "id"}])
def test_a_bad_row_is_refused_after_the_batches_before_it(spark, options):
    st.register(spark)
    df = spark.range(0, 64, 1, 1).selectExpr("id", "if(id = 41, NULL, id) AS n")
    order = np.concatenate([b["id"] for b in st.iter_batches(df.select("id"), **options)]).tolist()
    seen = []
    with refused('"n"', "null"):
        seen.extend(st.iter_batches(df, batch_size=2, **options))
    assert len(seen) == order.index(41) // 2


def test_what_disagrees_across_batches_is_refused(spark):
    st.register(spark)
    rows = spark.range(0, 4, 1, 1)
    with refused('"a"', "int64[1]", "int64[2]", 'ragged=["a"]'):
        list(
            st.iter_batches(
                rows.selectExpr("array_repeat(id, int(1 + id DIV 2)) AS a"), batch_size=2
            )
        )
    mixed = f"if(id < 3, {tensor('array(id)', '1')}, {tensor('array(float(id))', '1')}) AS m"
    with refused('"m"', "float32", "int64"):
        list(st.iter_batches(rows.selectExpr(mixed), shuffle_seed=1))
    with refused("4 rows", "limit of 20", "max_batch_bytes"):
        list(
            st.iter_batches(
                rows.selectExpr("array(string(id))"), shuffle_seed=1, max_batch_bytes=20
            )
        )


def test_a_transform_gets_bfloat16_and_vectors_stack(spark):
    from pyspark.ml.linalg import Vectors

    df = spark.createDataFrame([(Vectors.dense(1, 2),), (Vectors.sparse(2, [1], [5]),)], ["v"])
    assert next(st.iter_batches(df))["v"].tolist() == [[1, 2], [0, 5]]
    assert next(st.iter_batches(df, batch_size=1))["v"].tolist() == [[1, 2]]
    halves = df.selectExpr("tensor(array(0.5F), array(1), 'bfloat16') AS value")
    doubled = next(st.iter_batches(halves, transform=lambda x: x + x, threads=1))
    assert (doubled.dtype.name, doubled.tolist()) == ("bfloat16", [[1], [1]])


def test_a_saved_batch_holds_only_its_own_rows(spark):
    *_, last = st.iter_torch_batches(st.range(spark, 64, (8,)), batch_size=2, shuffle_seed=1)
    assert last.untyped_storage().nbytes() == last.nbytes


def test_small_batches_go_to_a_gpu_in_groups_and_are_cut_there(spark, monkeypatch):
    copies = []

    class Counted(LateCopies):
        def copy(self, tensors):
            copies.append(len(tensors))
            return super().copy(tensors)

    monkeypatch.setattr(transfer, "_Cuda", Counted)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    df = st.from_numpy(
        spark,
        {
            "x": np.arange(2000).reshape(1000, 2),
            "r": [np.arange(i % 4) + i for i in range(1000)],
            "name": [str(i) for i in range(1000)],
        },
    )
    options = {"batch_size": 4, "shuffle_seed": 1}
    expected = list(st.iter_batches(df, **options))
    monkeypatch.setattr(_torch, "resolve", lambda *_: torch.device("cuda", 0))
    batches = list(st.iter_torch_batches(df, **options))
    assert len(batches) == 250 and copies == [4] * 3
    for batch, own in zip(batches, expected, strict=True):
        assert (batch["x"].tolist(), batch["name"]) == (own["x"].tolist(), own["name"].tolist())
        assert as_lists(batch["r"]) == as_lists(own["r"]) and batch["r"].offsets[0] == 0


def test_the_gpu_benchmark_runs_against_a_stand_in(monkeypatch):
    monkeypatch.setattr(transfer, "_Cuda", LateCopies)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import gpu_epoch

    monkeypatch.setattr(gpu_epoch, "BLOCK_ROWS", 20)
    assert re.search(r"ratio \d", gpu_epoch.race(50, 8, 1, lambda: None))


def test_what_reads_and_collates_imports_with_no_pyspark():
    code = "import sys; sys.modules['pyspark'] = None; import spark_tensor._load._worker"
    run_python(code)


@pytest.mark.parametrize(
    "options", [{}, {"shuffle_seed": 1}, {"shuffle_seed": 1, "shuffle_buffer_bytes": 8 << 20}]
)
def test_nulls_among_large_tensors_take_no_room(spark, mapped, tmp_path, options):
    """At their column's width, these nulls would take 3 GB."""
    st.register(spark)
    image = "tensor(array_repeat(int(id), 150000), array(3, 50000))"
    spark.range(0, 5100, 1, 2).selectExpr(
        "id", f"if(id % 2550 = 2000 OR id >= 5060, {image}, NULL) AS x"
    ).write.parquet(str(tmp_path / "rows"))
    seen = {}
    df = spark.read.parquet(str(tmp_path / "rows"))
    for batch in st.iter_batches(df, batch_size=16, fill={"x": -1}, **options):
        assert batch["x"].values.shape[1:] == (3, 50000)
        seen.update(zip(batch["id"].tolist(), batch["x"].values[:, 2, -1].tolist(), strict=True))
    assert seen == {i: i if i % 2550 == 2000 or i >= 5060 else -1 for i in range(5100)}
    assert pa.large_binary() in {schema.field("x").type for _, schema, _ in mapped}


def test_a_stream_of_large_batches_fits_a_small_heap(spark):
    st.register(spark)
    df = spark.range(0, 20_000, 1, 1).selectExpr("id", "tensor(array_repeat(float(id), 64)) AS x")
    firsts = [batch["x"][:, 0] for batch in st.iter_batches(df, batch_size=4096)]
    assert np.array_equal(np.concatenate(firsts), np.arange(20_000))
