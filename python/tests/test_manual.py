"""Runs the manual's Python, and holds its links and its quotes to the tree."""

import json
import re

import pytest
from conftest import ROOT
from helpers import post, serving

import torch

PAGES = {page.stem: page.read_text() for page in sorted(ROOT.glob("docs/*.md"))}


def blocks(name, language="python"):
    return re.findall(f"```{language}\n(.*?)```", PAGES[name], re.DOTALL)


def run(name, **names):
    names["__name__"] = "__main__"
    exec("\n".join(blocks(name)), names)  # noqa: S102 - the manual's own code
    return names


@pytest.fixture
def folder(spark, tmp_path, monkeypatch):
    """Is the working folder of both Python and Spark."""
    hadoop = spark._jvm.org.apache.hadoop.fs
    files = hadoop.FileSystem.getLocal(spark._jsc.hadoopConfiguration())
    before = files.getWorkingDirectory()
    monkeypatch.chdir(tmp_path)
    files.setWorkingDirectory(hadoop.Path(str(tmp_path)))
    yield tmp_path
    files.setWorkingDirectory(before)
    spark.conf.unset("spark.tensor.maxTaskMemory")


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name)])
def test_a_page_s_code_prints_what_it_says(spark, folder, capsys, name):
    run(name, spark=spark).clear()
    printed = capsys.readouterr().out
    for expected in re.findall(r"print\(.*\)  # (.*)", "\n".join(blocks(name))):
        assert expected in printed.splitlines()
    if name == "tutorial":
        assert blocks("serving", "sh")[:2] == blocks(name, "sh")[1:]
        with serving(folder / "fares", "--trust-code") as (address, _):
            status, text = post(address, blocks(name, "sh")[2].split("'")[1])
        assert status == 200 and round(json.loads(text)["outputs"][0]["data"][0], 1) == 7


def test_the_program_with_checkpoints_ends_the_same_though_it_is_stopped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = run("checkpoints")["model"].weight
    (tmp_path / "checkpoint.pt").unlink()
    steps, step = [], torch.optim.Adam.step

    def counted(optimizer):
        steps.append(1)
        if len(steps) == 28:
            raise KeyboardInterrupt
        step(optimizer)

    monkeypatch.setattr(torch.optim.Adam, "step", counted)
    with pytest.raises(KeyboardInterrupt):
        run("checkpoints")
    assert torch.equal(run("checkpoints")["model"].weight, whole) and len(steps) == 28 + 35


def test_troubleshooting_quotes_real_errors():
    files = [*ROOT.glob("*/src/main/**/*.java"), *ROOT.glob("python/spark_tensor/**/*.py")]
    # With the parts of each message joined.
    source = re.sub(r'"\s*\+?\s*f?"', "", "".join(file.read_text() for file in files))
    cells = re.findall(r'^\| "(.*?)" \|', PAGES["troubleshooting"], re.MULTILINE)
    quotes = [quote for cell in cells for quote in cell.split('", "')]
    assert len(quotes) > 20 and [quote for quote in quotes if quote not in source] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [
                re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in titles
            ], (page, file, anchor)
