"""Holds the package and the server's flags to the listings in api/."""

import inspect
import os
import re
import subprocess

import pytest
import spark_tensor as st
from conftest import ROOT
from helpers import serve_command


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
        is_made_by_users = value not in (
            st.Batches,
            st.Data,
            st.Dataset,
            st.Model,
            st.Recipe,
            st.Worker,
        )
        for member in sorted(members):
            if not member.startswith("_") or (member == "__init__" and is_made_by_users):
                yield from listing(f"{name}.{member}", getattr(value, member, None))
    elif inspect.isfunction(value) or inspect.ismethod(value):
        yield from parameters(name, value)
    else:
        yield name


def test_the_package_is_as_listed():
    assert_listed("python.txt", list(listing("st", st)))


@pytest.mark.jvm
def test_the_server_s_flags_are_as_listed():
    text = subprocess.check_output(serve_command("--help"), text=True)
    assert_listed("serve.txt", sorted(set(re.findall(r"--[a-z-]+", text))))
