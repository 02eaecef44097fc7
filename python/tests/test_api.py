"""Holds the package and the server's flags to the listings in api/, and runs the manual's code."""

import inspect
import io
import os
import re
import subprocess

import numpy as np
import spark_tensor as st
from conftest import ROOT
from helpers import column, serve_command

import torch


def assert_listed(file, lines):
    path = ROOT / "api" / file
    assert not set(path.read_text().splitlines()) - set(lines), f"api/{file} may only grow."
    if "UPDATE_API" in os.environ:
        path.write_text("".join(f"{line}\n" for line in lines))
    assert lines == path.read_text().splitlines(), "Run UPDATE_API=1 bin/test."


def is_ours(value):
    return getattr(value, "__module__", "").startswith("spark_tensor")


def parameters(name, function):
    """Gives a line for each, so that a new optional one changes no line."""
    yield name
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = "by name" if each.kind is each.KEYWORD_ONLY else f"at {position}"
        if each.name != "self":
            yield f"{name}({each.replace(annotation=each.empty)}) {place}"


def listing(name, value):
    if inspect.ismodule(value):
        for member in dir(value):
            found = getattr(value, member)
            own = getattr(found, "__module__", None) == value.__name__
            if not member.startswith("_") and (value is st or own):
                yield from listing(f"{name}.{member}", found)
    elif inspect.isclass(value):
        members = {}
        for owner in filter(is_ours, reversed(value.__mro__)):
            members |= dict.fromkeys(getattr(owner, "__annotations__", ())) | dict(vars(owner))
        yield name
        is_made_by_users = value not in (st.Batches, st.Data, st.Dataset, st.Recipe, st.Worker)
        for member in sorted(members):
            if not member.startswith("_") or (member == "__init__" and is_made_by_users):
                yield from listing(f"{name}.{member}", getattr(value, member, None))
    elif inspect.isfunction(value) or inspect.ismethod(value):
        yield from parameters(name, value)
    else:
        yield name


def test_the_package_is_as_listed():
    assert_listed("python.txt", list(listing("st", st)))


def test_the_server_s_flags_are_as_listed():
    text = subprocess.check_output(serve_command("--help"), text=True)
    assert_listed("serve.txt", sorted(set(re.findall(r"--[a-z-]+", text))))


def run_example(page, **names):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    names |= {"st": st, "torch": torch, "__name__": "__main__"}
    exec(code, names)  # noqa: S102 - the manual's own code
    return names


def test_the_manual_s_batch_udf_runs(spark):
    df = st.from_numpy(spark, {"id": np.arange(4), "image": np.ones((4, 2, 3), np.float32)})
    names = run_example("docs/python.md", df=df, load_model=lambda path: torch.nn.Flatten())
    assert column(names["embedded"], "embedding") == [[1.0] * 6] * 4


def test_the_manual_s_workers_run(spark):
    df = st.from_numpy(spark, np.ones((8, 2), np.float32))
    names = run_example("docs/python-loading.md", df=df, make_model=lambda: torch.nn.Linear(2, 1))
    assert names["weights"]["weight"].shape == (1, 2)


def test_the_manual_s_conversion_of_petastorm_cells_runs(spark):
    file = io.BytesIO()
    np.save(file, np.ones((2, 3), np.float32))
    df = spark.createDataFrame([(1, file.getvalue())], "id long, x binary")
    (x,) = column(run_example("docs/migrating.md", df=df)["converted"], "x")
    assert x.tolist() == [[1, 1, 1]] * 2
