"""The forms that sequences take in rows and batches, and the series that are refused."""

import datetime
import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import snapshots
import spark_tensor as st
from helpers import refused
from parquet_tables import write_parquet
from PIL import Image
from spark_tensor import images

import torch

START = datetime.date(2024, 1, 1)


@pytest.fixture
def open_rows(tmp_path):
    """Opens five rows in blocks of two, as sequences of three."""
    table = {
        "n": pa.array(range(5), pa.int16()),
        "gap": [0.5, 1.5, 2.5, None, 4.5],
        "name": list("abcde"),
        "day": [START + datetime.timedelta(n) for n in range(5)],
        "bag": [[1], [2, 3], [], [4], [5, 6, 7]],
        "x": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(10, dtype="f4").reshape(5, 2)),
    }
    write_parquet(tmp_path / "a.parquet", table, row_group_size=2)
    return lambda *names: st.open(tmp_path / "a.parquet", columns=names or None).sequences(3)


def test_a_row_has_arrays_where_its_values_make_one_and_else_lists(open_rows):
    data = open_rows()
    first, second = data[0], data[1]
    assert (first["n"].dtype, first["n"].tolist(), first["name"]) == ("i2", [0, 1, 2], list("abc"))
    assert (first["gap"].tolist(), second["gap"]) == ([0.5, 1.5, 2.5], [1.5, 2.5, None])
    assert [each.tolist() for each in second["bag"]] == [[2, 3], [], [4]]
    assert second["x"].tolist() == [[2, 3], [4, 5], [6, 7]]
    assert data.specs == {"x": st.TensorSpec("fixed", "float32", [3, 2])}
    assert "3 sequences of 3 rows" in repr(data)
    assert open_rows("n", "x")[:0]["x"].shape == (0, 3, 2)


@pytest.mark.parametrize("options", [{}, {"collate_fn": lambda batch: batch}], ids=["group", "fn"])
def test_every_rule_gives_its_form_with_the_new_axis(open_rows, options):
    rules = {"fill": {"gap": -1}, "pad": {"bag": 0}, "dtypes": {"day": "int64"}}
    recipe = st.mix([open_rows()], source_column="source")
    with recipe.loader(batch_size=2, fill_uneven="real", **rules, **options) as loader:
        first, last = loader
    assert (first["n"].dtype, first["n"].tolist()) == (torch.int16, [[0, 1, 2], [1, 2, 3]])
    assert list(map(list, first["name"])) == [list("abc"), list("bcd")]
    assert (first["day"] - 19723).tolist() == [[0, 1, 2], [1, 2, 3]]
    assert first["gap"].values.tolist() == [[0.5, 1.5, 2.5], [1.5, 2.5, -1]]
    assert first["gap"].mask.tolist() == [[True, True, True], [True, True, False]]
    assert first["bag"].values.tolist() == [[[1, 0], [2, 3], [0, 0]], [[2, 3], [0, 0], [4, 0]]]
    assert first["bag"].lengths.tolist() == [[1, 2, 0], [2, 0, 1]]
    assert first["x"].shape == (2, 3, 2)
    assert (last["real"].tolist(), last["source"].tolist()) == ([True, False], [0, 0])


def test_ragged_rows_lie_end_to_end_and_per_row_nests(open_rows):
    data = open_rows("bag")
    with data.loader(batch_size=1, ragged=["bag"], use_torch=False) as loader:
        found = [[row.tolist() for row in batch["bag"]] for batch in loader]
    assert found == [[[1], [2, 3], []], [[2, 3], [], [4]], [[], [4], [5, 6, 7]]]
    nested = data.take([0, 1, 2], per_row=["bag"])["bag"]
    assert [[row.tolist() for row in each] for each in nested] == found


def test_tables_have_a_row_for_each_sequence(open_rows):
    table = open_rows().take([0, 2], batch_format="pyarrow")
    assert table["gap"].to_pylist() == [[0.5, 1.5, 2.5], [2.5, None, 4.5]]
    assert table["bag"].to_pylist()[1] == [[], [4], [5, 6, 7]]
    assert table["x"].type.shape == [3, 2]
    frame = open_rows().take([0, 2], batch_format="pandas")
    assert (list(frame), frame["n"][1].tolist()) == (table.column_names, [2, 3, 4])


def test_a_transform_gets_a_sequence_and_may_skip_it(open_rows):
    def forecast(row):
        if row["name"][0] == "b":
            raise ValueError("no")
        return {"n": row["n"][:-1], "y": row["n"][-1], "name": row["name"][::-1]}

    options = {"transform": forecast, "threads": 1, "on_error": "skip", "use_torch": False}
    with (
        pytest.warns(UserWarning, match="in the sequence from number 1 in row group 0"),
        open_rows("n", "x", "name").loader(**options) as loader,
    ):
        (batch,) = loader
    assert (batch["n"].tolist(), batch["y"].tolist()) == ([[0, 1], [2, 3]], [2, 4])
    assert (batch["name"].tolist(), batch["x"].shape) == ([list("cba"), list("edc")], (2, 3, 2))


def test_frames_share_their_random_steps_and_a_bad_one_skips_its_sequences(tmp_path):
    file = io.BytesIO()
    Image.fromarray(np.arange(192, dtype=np.uint8).reshape(8, 8, 3)).save(file, "PNG")
    write_parquet(tmp_path / "a.parquet", {"f": [file.getvalue()] * 11 + [b"damaged"]})
    steps = {"f": [images.Decode(), images.RandomCrop(3)]}
    with (
        pytest.warns(UserWarning, match="sequence from number 8"),
        st.open(tmp_path / "a.parquet")
        .sequences(4)
        .loader(images=steps, on_error="skip") as loader,
    ):
        (batch,) = loader
    clips = batch["f"].flatten(2)
    assert clips.shape == (8, 4, 27)
    assert (clips == clips[:, :1]).all()
    assert len(clips.unique(dim=0)) > 1


def test_far_apart_sequences_and_the_limit_on_a_batch(tmp_path):
    folder = snapshots.write(tmp_path, [30_000, 3, 30_000])
    data = st.open(folder, filter=pc.field("id") != 29_999).sequences(6, stride=14_999)
    wanted = [[*range(6)], [*range(14_999, 15_005)], [29_998, *range(30_000, 30_005)]]
    assert data[:3]["id"].tolist() == wanted
    with (
        data.loader(batch_size=2, max_batch_bytes=2 * 6 * 72 - 1) as loader,
        refused("2 rows takes 864"),
    ):
        list(loader)


def test_series_that_are_apart_or_unsorted_are_refused(tmp_path):
    table = {"a": [1, 1, 2, 2, 1], "b": ["x", "x", "x", "x", "y"], "t": [1, 2, 1, 3, 0]}
    write_parquet(tmp_path / "a.parquet", table, row_group_size=2)
    data = st.open(tmp_path / "a.parquet", columns=["t"])
    with refused("The rows with a 1 are not together", "row 0", "row 4 (row group 2 of a.parquet)"):
        data.sequences(2, by="a")
    assert data.sequences(2, by=["a", "b"], sorted_by="t")[:]["t"].tolist() == [[1, 2], [1, 3]]
    with refused('"t" goes from 2 to 1 within a series, at row 2'):
        data.sequences(2, by="b", sorted_by="t")
    assert len(data.sequences(6)) == 0


@pytest.mark.parametrize("name", ["part.{}.parquet", "year=2024/month={}/0.parquet"])
def test_a_series_does_not_run_from_file_12_back_to_file_2(tmp_path, name):
    for n in (1, 2, 12):
        write_parquet(
            tmp_path / "t" / name.format(n), {"n": [n, n], "one": [1, 1]}, row_group_size=1
        )
    data = st.open(tmp_path / "t", columns=["n"])
    with refused(f"from {name.format(12)} on into {name.format(2)}"):
        data.sequences(2)
    assert data.sequences(2, by="n")[:]["n"].tolist() == [[1, 1], [12, 12], [2, 2]]
    assert len(data.sequences(2, sorted_by="one")) == 5


def test_sequences_split_only_where_no_row_is_in_two_parts(tmp_path):
    write_parquet(tmp_path / "a.parquet", {"id": range(200), "user": np.arange(200) // 10})
    data = st.open(tmp_path / "a.parquet")
    late = data.sequences(4, by="user").split([0.5, 0.5], by="user")[0]
    early = data.split([0.5, 0.5], by="user")[0].sequences(4, by="user")
    assert late[:]["id"].tolist() == early[:]["id"].tolist()
    assert sum(map(len, data.sequences(4, stride=4).split([0.5, 0.5]))) == 50
    with refused("the same rows in two parts", "by=['user']"):
        data.sequences(4, by="user").split([0.5, 0.5])
    with refused("a group in two parts"):
        data.sequences(4).split([0.5, 0.5], by="user")


def test_sequences_that_make_no_sense_are_refused(tmp_path, open_rows):
    with refused("were shuffled when they were written"):
        st.open(snapshots.write(tmp_path / "s", [9], shuffled=True)).sequences(2)
    with refused("sequences already"):
        open_rows().sequences(2)
    data = st.open(tmp_path / "a.parquet")
    with refused("2 of int16", "3 of int16"):
        st.mix([data.sequences(2), data.sequences(3)])
    with refused("the name of one column"):
        data.sequences(2, sorted_by=["day", "n"])
    with refused("length"):
        data.sequences(0)
    with refused('"gap"', "null"):
        data.sequences(2, sorted_by="gap")
