"""The examples in examples/training learn, by what they hold out."""

import re
import signal
import subprocess
import sys

import pytest
from conftest import ROOT
from helpers import checkout_env

pytestmark = pytest.mark.deployed


def run(name, *arguments, status=0):
    command = [sys.executable, ROOT / f"examples/training/{name}.py", *arguments]
    done = subprocess.run(
        command, env=checkout_env(), stdout=subprocess.PIPE, text=True, check=False
    )
    assert done.returncode == status
    return done.stdout


def held_out_scores(output):
    print(output)
    return [float(each) for each in re.findall(r"\d+\.\d+", output.partition("Held-out")[2])]


def test_the_image_classifier_learns_rare_classes_though_it_is_killed(tmp_path):
    run("image_classifier", tmp_path, "--kill-at", "70", status=-signal.SIGKILL)
    output = run("image_classifier", tmp_path)
    assert "Starting after step 60" in output and min(held_out_scores(output)) > 0.8


def test_the_click_model_learns():
    (auc,) = held_out_scores(run("click_model"))
    assert auc > 0.75
