"""Holds the package and the server's flags to the listings in api/."""

import dataclasses
import inspect
import os
import pydoc
import re
import subprocess

import pytest
import spark_tensor as st
from conftest import ROOT
from helpers import serve_command

# Only spark-tensor makes these, so their constructors are not API.
MADE_BY_US = {"Batches", "Data", "Dataset", "Model", "Recipe", "Sent", "Stats", "Worker"}
# Public in spelling only: what Lightning looks for, and the text behind str(stats).
UNDOCUMENTED = {"sampler", "batch_sampler", "text"}


def unannounced(lines, changelog):
    """Returns the lines that the changelog does not name in backticks, as `Data.steps` or `fill`."""
    spans = re.findall(r"`([^`]+)`", changelog)

    def is_named(line):
        name, parameter = re.match(r"(?:st\.)?([-\w.]+?)(?:\(\**(\w+).*)?$", line).groups()
        owner_and_member = name.removesuffix(".__init__").split(".")[-2:]
        words = filter(None, [".".join(owner_and_member), parameter])
        return all(
            any(re.search(rf"(?<![-\w]){re.escape(word)}(?![-\w])", span) for span in spans)
            for word in words
        )

    return [line for line in lines if not is_named(line)]


def assert_listed(file, lines):
    path = ROOT / "api" / file
    gone = sorted(set(path.read_text().splitlines()) - set(lines))
    # What an earlier release announced does not count.
    latest = (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]
    assert not unannounced(gone, latest), f"Name in CHANGELOG.md what leaves api/{file}."
    if "UPDATE_API" in os.environ:
        path.write_text("".join(f"{line}\n" for line in lines))
    assert lines == path.read_text().splitlines(), "Run UPDATE_API=1 bin/test."


def is_ours(value):
    return getattr(value, "__module__", "").startswith("spark_tensor")


def members(owner):
    """Returns the public members of a class, without those that PySpark defines."""
    ours = list(filter(is_ours, owner.__mro__))
    names = {name for each in ours for name in (*vars(each), *inspect.get_annotations(each))}
    for each in ours:
        if inspect.isfunction(init := vars(each).get("__init__")) and not dataclasses.is_dataclass(
            each
        ):
            names.update(re.findall(r"self\.(\w+): ", inspect.getsource(init)))
    names -= {name for each in owner.__mro__ if "pyspark" in each.__module__ for name in vars(each)}
    public = {name for name in names if not name.startswith("_")} - UNDOCUMENTED
    has_init = any("__init__" in vars(each) for each in ours) and owner.__name__ not in MADE_BY_US
    return sorted(public | ({"__init__"} if has_init else set()))


def public_names(name, value):
    """Gives each dotted name with its value, which is None for an attribute of instances."""
    if inspect.ismodule(value):
        for member in dir(value):
            found = getattr(value, member)
            own = getattr(found, "__module__", None) == value.__name__
            exported = value is st or own or member in getattr(value, "__all__", ())
            if exported and not member.startswith("_"):
                yield from public_names(f"{name}.{member}", found)
        return
    yield name, value
    for member in members(value) if inspect.isclass(value) else ():
        yield f"{name}.{member}", getattr(value, member, None)


def parameters(value):
    is_function = inspect.isfunction(value) or inspect.ismethod(value)
    return list(inspect.signature(value).parameters.values()) if is_function else []


def listing():
    """Gives a line for each parameter, so that a new optional one changes no line."""
    for name, value in public_names("st", st):
        yield name
        for position, each in enumerate(parameters(value)):
            place = "by name" if each.kind is each.KEYWORD_ONLY else f"at {position}"
            if each.name != "self":
                yield f"{name}({each.replace(annotation=each.empty)}) {place}"


def test_the_package_is_as_listed():
    assert_listed("python.txt", list(listing()))


@pytest.mark.jvm
def test_the_server_s_flags_are_as_listed():
    text = subprocess.check_output(serve_command("--help"), text=True)
    assert_listed("serve.txt", sorted(set(re.findall(r"--[a-z-]+", text))))


def test_a_line_may_leave_only_if_the_changelog_names_it():
    lines = ["st.Data.steps", "st.Data.state", "st.show(n=10) at 1", "st.show(size=96) by name"]
    changelog = "`Data.steps` and `Data.state_dict` are gone, and `show` has no `size` and no n."
    assert unannounced([*lines, "--port"], changelog) == [*lines[1:3], "--port"]


def test_every_public_name_has_a_docstring_that_names_its_arguments():
    values = dict(public_names("st", st))
    lacking = []
    for name, value in values.items():
        if inspect.isclass(value) or inspect.isfunction(value) or isinstance(value, property):
            # A class's docstring has the arguments of its constructor.
            doc = values[name.removesuffix(".__init__")].__doc__ or ""
            arguments = {each.name for each in parameters(value)} - {"self"}
            if not doc or arguments - set(re.findall(r"\w+", doc)):
                lacking.append(name)
    assert not lacking


@pytest.mark.parametrize(
    "loader",
    [st.Dataset.loader, st.spool, st.iter_batches, st.iter_torch_batches, st.run_workers],
)
def test_help_leads_from_a_loader_to_every_option_s_default(loader):
    assert "`spark_tensor.Options`" in pydoc.render_doc(loader)
    described = dict(re.findall(r"(?m)^(\w+)\n((?:    .*\n?)+)", st.Options.__doc__))
    assert list(described) == list(st.Options.__annotations__)
    assert all("default" in text for text in described.values())
