"""Runs the manual's Python, and holds its links and its quotes to the tree."""

import json
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from conftest import ROOT
from helpers import checkout_env, post, serving

import torch

FILES = sorted(ROOT.glob("docs/**/*.md"))
PAGES = {page.stem: page.read_text() for page in FILES}


def blocks(name, language="python"):
    """Leaves out a block that follows an HTML comment, which says how that one is tested."""
    return re.findall(f"(?<!-->\n)```{language}\n(.*?)```", PAGES[name], re.DOTALL)


def run(code, **names):
    names["__name__"] = "__main__"
    exec(code, names)  # noqa: S102 - the manual's own code
    return names


def check_prints(code, capsys, **names):
    """A comment after a `print` is a line that the code must print."""
    run(code, **names).clear()
    printed = capsys.readouterr().out.splitlines()
    for expected in re.findall(r"print\(.*\)  # (.*)", code):
        assert expected in printed


@pytest.fixture
def folder(spark, tmp_path, monkeypatch):
    """Makes a new folder the working folder of both Python and Spark."""
    hadoop = spark._jvm.org.apache.hadoop.fs
    files = hadoop.FileSystem.getLocal(spark._jsc.hadoopConfiguration())
    before = files.getWorkingDirectory()
    monkeypatch.chdir(tmp_path)
    files.setWorkingDirectory(hadoop.Path(str(tmp_path)))
    yield tmp_path
    files.setWorkingDirectory(before)
    spark.conf.unset("spark.tensor.maxTaskMemory")


@pytest.mark.parametrize(
    "name", [name for name in PAGES if blocks(name) and name not in ("tutorial", "serve")]
)
def test_a_page_s_code_prints_what_it_says(spark, folder, capsys, name):
    check_prints("\n".join(blocks(name)), capsys, spark=spark)


def test_the_tutorial_s_model_is_served_as_the_guide_says(spark, folder, capsys):
    check_prints("\n".join(blocks("tutorial")), capsys)
    assert blocks("serve", "sh")[:2] == blocks("tutorial", "sh")[1:]
    with serving(folder / "fares", "--trust-code") as (address, _):
        status, text = post(address, blocks("tutorial", "sh")[2].split("'")[1])
        assert status == 200 and round(json.loads(text)["outputs"][0]["data"][0], 1) == 7
        client = "\n".join(blocks("serve")).replace("localhost:8000", address)
        check_prints(client.replace('"fares"', '"m"'), capsys)


def test_the_program_with_checkpoints_ends_the_same_though_it_is_stopped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = blocks("resume")[0]
    whole = run(program)["model"].weight
    (tmp_path / "checkpoint.pt").unlink()
    steps, step = [], torch.optim.Adam.step

    def counted(optimizer):
        steps.append(1)
        if len(steps) == 28:
            raise KeyboardInterrupt
        step(optimizer)

    monkeypatch.setattr(torch.optim.Adam, "step", counted)
    with pytest.raises(KeyboardInterrupt):
        run(program)
    assert torch.equal(run(program)["model"].weight, whole) and len(steps) == 28 + 35


@pytest.mark.deployed
def test_the_script_for_torchrun_resumes_under_another_world_size(tmp_path):
    script = re.search("-->\n```python\n(.*?)```", PAGES["train"], re.DOTALL)[1]
    x = np.random.default_rng(0).normal(size=(640, 4)).astype(np.float32)
    (tmp_path / "train").mkdir()
    columns = {"x": pa.FixedSizeListArray.from_arrays(x.ravel(), 4), "y": x.sum(1)}
    pq.write_table(pa.table(columns), tmp_path / "train/rows.parquet")
    for processes, epochs in ((2, 2), (1, 5)):
        (tmp_path / "train.py").write_text(
            script.replace("first_epoch, 5", f"first_epoch, {epochs}")
        )
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
        subprocess.run(
            [*launcher, "--local-addr=127.0.0.1", f"--nproc-per-node={processes}", "train.py"],
            cwd=tmp_path,
            env=checkout_env(),
            check=True,
        )
        saved = torch.load(tmp_path / "checkpoint.pt")
        assert (saved["loader"]["epoch"], saved["loader"]["rows"]) == (epochs - 1, 640)
    assert torch.allclose(saved["model"]["module.weight"], torch.ones(1, 4), atol=0.01)


def test_troubleshooting_quotes_real_errors():
    files = [*ROOT.glob("*/src/main/**/*.java"), *ROOT.glob("python/spark_tensor/**/*.py")]
    # With the parts of each message joined.
    source = re.sub(r'"\s*\+?\s*f?"', "", "".join(file.read_text() for file in files))
    entries = re.findall(r'^\*\*"(.*?)"\*\*', PAGES["troubleshooting"], re.MULTILINE)
    quotes = [quote for entry in entries for quote in entry.split('" or "')]
    assert len(quotes) > 20 and [quote for quote in quotes if quote not in source] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *FILES]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [
                re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in titles
            ], (page, file, anchor)


def test_the_reference_has_every_public_name():
    entries = set(re.findall(r"^::: spark_tensor\.(\w+)", "".join(PAGES.values()), re.MULTILINE))
    # The module `transfer` is a check to run, and has nothing to call.
    assert {name for name in dir(st) if not name.startswith("_")} - entries == {"transfer"}
