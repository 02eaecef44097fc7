"""Opens the Delta tables that SparkTablesTest has written."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[4] / "python"))
import spark_tensor as st

FOLDER = Path(sys.argv[1])
PARTS = ["a b/0", "a b/1", None]


def rows(name, *columns, version=None):
    data = st.open(FOLDER / name, columns=["id", *columns], version=version, cache_dir=FOLDER)
    return sorted(
        tuple(getattr(v, "tolist", lambda v=v: v)() for v in row.values()) for row in data
    )


first = [(i, [i, 1], PARTS[i % 3]) for i in range(6)]
assert rows("plain", "x", "part", version=0) == first
assert rows("plain", "x", "part", version=1) == first[:1] + first[2:]
assert repr(st.open(FOLDER / "plain").specs) == "{'x': fixed uint8[2]}"
# With the commits before a checkpoint gone, only that can give the rows.
for name, last in (("plain", 2), ("mapped", 1)):
    assert list((FOLDER / name).glob(f"_delta_log/{last:020}.checkpoint*"))
    for version in range(last + 1):
        (FOLDER / name / f"_delta_log/{version:020}.json").unlink()
assert rows("plain", "late") == [(i, 0.5 if i > 5 else None) for i in range(8) if i != 1]
assert rows("mapped", "y", "part") == first
assert rows("vectors", "x", "part", version=0) == first
assert rows("vectors", "x", "part") == first[:1] + first[2:]
for name, version, words in [
    ("plain", 1, "no whole log for version 1"),
    ("plain", 9, "newest is 3"),
]:
    with pytest.raises(st.TensorError, match=words):
        rows(name, version=version)
assert "pyspark" not in sys.modules
print("All tables opened.")
