"""Which columns a function may read, from its source."""

import contextlib
import functools
import linecache

import numpy as np
import pandas as pd
import pytest
from spark_tensor._models import _column_reads

COLUMNS = ["a", "b"]


def at_times(batch):
    if batch["a"].max() > 100:
        batch["a"] = batch["a"] * batch.get("rare", 1)
    return batch


def in_a_loop(batch):
    result = dict(batch)
    for name in COLUMNS:
        result[name] *= 2
    return result


def of_column(batch, name):
    return batch[name] * 2


def with_helpers(batch):
    return {**at_times(batch), "y": of_column(batch, "c") + 1}


def forgiving(batch):
    with contextlib.suppress(KeyError):
        batch["y"] = batch[COLUMNS[0]]
    return batch


def stashing(batch):
    held = [batch]
    return {"y": held[0]["a"]}


def returning_it_from_inside(batch):
    def again():
        return batch

    return {"y": sum(again().values())}


def in_place(df):
    ratio = df.a / df["b"]
    df["y"] = ratio
    df.loc[df.c > 0, "y"] = 0
    return df.assign(z=ratio.clip(0, 1), n=len(df))


def row_sum(df):
    return df.sum(axis=1)


def row_sum_over(total):
    return lambda df: df.sum(axis=1) / total


def filling_at_times(df):
    if df.a.isna().any():
        df = df.dropna()
    return df


class Scaled:
    def __init__(self):
        self.name = "a"

    def __call__(self, batch):
        return batch | {"y": self.scaled(batch)}

    def scaled(self, batch):
        return batch[self.name] * 2


BY_KIND = {"sum": row_sum}


@pytest.mark.parametrize(
    ("form", "fn", "expected"),
    [
        ("numpy", lambda batch: batch | {"y": np.sqrt(batch["a"])}, "a"),
        ("numpy", lambda batch: {"y": batch["a"] if "b" in batch else 0}, "a b"),
        ("numpy", at_times, "a rare"),
        ("numpy", in_a_loop, "a b"),
        ("numpy", with_helpers, "a rare c"),
        ("numpy", Scaled(), "a"),
        ("numpy", functools.partial(of_column, name="b"), "b"),
        ("numpy", lambda batch: {name: batch[name] for name in batch}, None),
        ("numpy", lambda batch: {"y": sum(batch.values())}, None),
        ("numpy", lambda batch: {"y": batch["a"] * len(batch)}, None),
        ("numpy", lambda batch: {"y": batch[batch["name"][0]]}, None),
        ("numpy", lambda batch: {"y": batch.get(COLUMNS[0], 0)}, None),
        ("numpy", lambda batch: {"y": "{a}".format(**batch)}, None),
        ("numpy", lambda batch: {"y": locals()["batch"]["a"]}, None),
        ("numpy", lambda *given: given[0], None),
        ("numpy", forgiving, None),
        ("numpy", stashing, None),
        ("numpy", returning_it_from_inside, None),
        ("numpy", dict, None),
        ("pandas", lambda df: df.assign(root=np.sqrt(df.km)), "km"),
        ("pandas", lambda df: df.assign(y=lambda own: own.a + own["b"]), "a b"),
        ("pandas", lambda df: df[COLUMNS].fillna(0), "a b"),
        ("pandas", lambda df: df.copy().drop(columns=["a"]), "a"),
        ("pandas", in_place, "a b c y"),
        ("pandas", lambda df: df.assign(y=np.nan, z=pd.cut(df.a, 2), w=pd.NA), "a"),
        ("pandas", lambda df: df.assign(y=row_sum), None),
        ("pandas", lambda df: df.assign(y=functools.partial(np.sum, axis=1)), None),
        ("pandas", lambda df: df.assign(y=np.linalg.norm), None),
        ("pandas", lambda df: df.assign(y=BY_KIND[df.kind[0]]), None),
        ("pandas", lambda df: df.assign(y=BY_KIND.get(df.kind[0])), None),
        ("pandas", lambda df: df.assign(y=pd.DataFrame.duplicated), None),
        ("pandas", lambda df: df.assign(y=row_sum_over(df.a.max())), None),
        ("pandas", lambda df: df.assign(y=functools.partial(row_sum)), None),
        ("pandas", lambda df: df.assign(y=lambda own: own.sum(axis=1)), None),
        ("pandas", lambda df: df.assign(y=df.iloc[:, 0]), None),
        ("pandas", lambda df: df.select_dtypes("number"), None),
        ("pandas", lambda df: df.assign(y=df.size), None),
        ("pandas", filling_at_times, None),
        ("pyarrow", lambda table: table.append_column("y", table.column("a")), "a"),
        ("pyarrow", lambda table: table.append_column("y", table.column(0)), None),
    ],
)
def test_a_function_reads_the_columns_that_it_names_or_else_any(form, fn, expected):
    assert _column_reads.of(fn, form) == (expected and set(expected.split()))


def test_only_the_source_that_was_compiled_is_believed(monkeypatch):
    def cell(text):
        monkeypatch.setitem(linecache.cache, "<cell>", (0, None, text.splitlines(True), "<cell>"))

    line, names = "def f(batch): return {'y': np.abs(batch['a'])}\n", {}
    # As in a notebook, the import is compiled apart from the function.
    exec(compile("\n" + line, "<cell>", "exec"), names)  # noqa: S102
    assert _column_reads.of(names["f"], "numpy") is None
    cell("import numpy as np\n" + line)
    assert _column_reads.of(names["f"], "numpy") == {"a"}
    cell("import numpy as np\n" + line.replace("'a'", "'b'"))
    assert _column_reads.of(names["f"], "numpy") is None
