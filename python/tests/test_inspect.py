"""The command `spark-tensor inspect`."""

import datetime
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import snapshots
from spark_tensor.__main__ import main

MODEL = Path(__file__).with_name("stored") / "0.2.0/code"


@pytest.fixture
def inspect(monkeypatch, capsys, tmp_path):
    """Runs the command, and returns what it printed and its error, which is None on success."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["spark-tensor", "inspect", *map(str, arguments)])
        try:
            main()
        except SystemExit as ended:
            return capsys.readouterr().out, ended.code
        return capsys.readouterr().out, None

    return run


def flip_a_byte(file, position):
    contents = bytearray(file.read_bytes())
    contents[position] ^= 1
    file.write_bytes(contents)


@pytest.mark.parametrize(
    ("options", "shown"), [((), 5), (("--rows", 0), 0), (("--rows", 2), 2), (("--rows", 99), 7)]
)
def test_it_shows_the_first_rows(inspect, tmp_path, options, shown):
    printed, error = inspect(snapshots.write(tmp_path / "s", [3, 4]), *options)
    assert error is None
    assert printed.endswith(
        "  x: fixed uint8[64]\n"
        + "".join(
            f"row {i}:\n  id: {i}\n  x: uint8[64] [{f'{i}, ' * 6}...]\n" for i in range(shown)
        )
    )


def test_a_negative_number_of_rows_is_refused(inspect, tmp_path):
    assert "--rows is -1" in inspect(snapshots.write(tmp_path / "s", [1]), "--rows", -1)[1]


def test_it_tells_whether_a_snapshot_was_shuffled(inspect, tmp_path):
    assert "shuffled at writing: no\n" in inspect(snapshots.write(tmp_path / "a", []))[0]
    shuffled = snapshots.write(tmp_path / "b", [1], shuffled=True)
    assert "shuffled at writing: yes\n" in inspect(shuffled)[0]


def test_cells_are_short_and_control_characters_stay_text(inspect, tmp_path):
    columns = {
        "te\x1b[2Jxt": ["a\x1b[31m\n\x9b\u202eé", None],
        "long": ["x" * 10_000] * 2,
        "file": [b"\x07" * 2000] * 2,
        "words": [["w"] * 1000] * 2,
        "day": [datetime.date(2024, 2, 29)] * 2,
        "share": np.float32([0.1, 0.5]),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    printed, error = inspect(tmp_path / "t.parquet")
    assert error is None
    assert "shuffled" not in printed
    assert all(line.isprintable() and len(line) < 80 for line in printed.split("\n"))
    assert r"  te\x1b[2Jxt: 'a\x1b[31m\n\x9b\u202eé'" in printed
    for cell in (
        "xt: null",
        "file: 2,000 bytes",
        "day: 2024-02-29",
        "share: 0.1",
        "share: float32",
        "'w', ...]",
    ):
        assert f"{cell}\n" in printed
    assert r"no\x1b[2J" in inspect(tmp_path / "no\x1b[2J")[1]


def test_every_type_of_a_stored_snapshot_is_shown_and_verified(inspect):
    printed, error = inspect(snapshots.GOLDEN / "types", "--verify", "--rows", 1)
    manifest = json.loads((snapshots.GOLDEN / "types/snapshot.json").read_text())
    assert error is None
    assert f"all {len(manifest['blocks'])} blocks match their checksums" in printed
    assert len(printed.split("row 0:\n")[1].splitlines()) == len(manifest["columns"])


def test_verify_names_each_damaged_or_missing_block(inspect, tmp_path):
    folder = snapshots.write(tmp_path / "s", [5] * 5)
    flip_a_byte(folder / "_blocks/001.arrow", 600)
    (folder / "_blocks/002.arrow").unlink()
    (folder / "_blocks/004.arrow").write_bytes(b"short")
    assert inspect(folder)[1] is None
    printed, error = inspect(folder, "--verify")
    changed, missing, short = (line for line in printed.splitlines() if line.startswith("bad: "))
    assert "001.arrow" in changed and "checksum differs" in changed
    assert "002.arrow" in missing and "is missing" in missing
    assert "004.arrow" in short and "has 5 bytes" in short
    assert error == "3 of 5 blocks are damaged or missing."


def test_verify_decodes_every_row_group_of_a_table(inspect, tmp_path):
    file, plain = tmp_path / "t.parquet", {"compression": "none", "use_dictionary": False}
    pq.write_table(pa.table({"id": range(300)}), file, 100, write_page_checksum=True, **plain)
    assert "all 3 blocks decode" in inspect(file, "--verify")[0]
    flip_a_byte(file, file.read_bytes().index(np.arange(250, 260).tobytes()))
    printed, error = inspect(file, "--verify")
    (bad,) = (line for line in printed.splitlines() if line.startswith("bad: "))
    assert "t.parquet" in bad
    assert error == "1 of 3 blocks are damaged or missing."


def test_verify_checks_a_model_s_weights(inspect, tmp_path):
    folder = shutil.copytree(MODEL, tmp_path / "m")
    printed, error = inspect(folder, "--verify")
    assert error is None
    assert "model.onnx matches its checksum" in printed
    flip_a_byte(folder / "model.onnx", 100)
    assert inspect(folder)[1] is None
    assert "model.onnx has changed" in inspect(folder, "--verify")[1]
    (folder / "model.onnx").unlink()
    assert "model.onnx cannot be read" in inspect(folder, "--verify")[1]
