"""A transform's processes: their generators, their copy of the function, and their deaths."""

import os
import random
import signal

import numpy as np
import pytest
import snapshots
import spark_tensor as st

import torch


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = snapshots.write(tmp_path_factory.mktemp("transforms") / "data", [24])
    return st.open(folder, columns=["id"])


def epoch(loader, name):
    return np.concatenate([batch[name] for batch in loader])


def test_a_transform_s_own_generators_draw_anew_for_each_row(data, tmp_path, monkeypatch):
    (tmp_path / "noises.py").write_text(
        "import numpy as np\nRNG = np.random.default_rng(1)\ndef draw(): return RNG.random()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import noises

    new, twin, legacy = np.random.default_rng(0), np.random.default_rng(0), np.random.RandomState(0)
    plain, held = random.Random(0), {"torch": torch.Generator().manual_seed(0)}

    def transform(row):
        if "late" not in held:
            held.update(late=np.random.default_rng(2), constant=twin.random())
        draws = [
            new.random(),
            legacy.normal(),
            plain.random(),
            noises.draw(),
            held["late"].random(),
        ]
        draws += torch.rand(1, generator=held["torch"], dtype=torch.float64).tolist()
        return {"draws": np.array(draws), "twin": twin.random(), "constant": held["constant"]}

    options = {"batch_size": 4, "transform": transform, "use_torch": False}
    with data.loader(threads=2, **options) as loader:
        first, second = epoch(loader, "draws"), epoch(loader, "draws")
        assert len(np.unique([first, second])) == 2 * 24 * 6
        assert set(epoch(loader, "constant")) == {np.random.default_rng(0).random()}
        loader.set_epoch(0)
        assert epoch(loader, "twin").tolist() == first[:, 0].tolist()
    with data.loader(threads=1, **options) as loader:
        assert epoch(loader, "draws").tolist() == first.tolist()


def test_each_epoch_takes_the_transform_as_it_is_then(data):
    settings = {"strength": 1}

    def transform(row):
        return {"strength": settings["strength"]}

    with data.loader(transform=transform, threads=1, use_torch=False) as loader:
        assert set(epoch(loader, "strength")) == {1}
        settings["strength"] = 2
        assert set(epoch(loader, "strength")) == {2}


def test_a_transform_s_process_that_dies_is_replaced(data, tmp_path):
    poison = tmp_path / "poison"

    def transform(row):
        if poison.exists():
            os._exit(3)
        return {"pid": os.getpid()}

    with data.loader(transform=transform, threads=1, use_torch=False) as loader:
        (pid,) = set(epoch(loader, "pid").tolist())
        os.kill(pid, signal.SIGKILL)
        assert epoch(loader, "id").tolist() == list(range(24))
        poison.touch()
        with pytest.raises(st.RemoteError, match="exit code 3"):
            epoch(loader, "id")
        poison.unlink()
        assert epoch(loader, "id").tolist() == list(range(24))
