"""Opens the models and pipelines that each release has stored from Python. They never change.

Before a release that stores anything in a new way, add one with STORED_ADD=VERSION.
"""

import base64
import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from helpers import as_lists, refused
from pyspark.ml import PipelineModel
from spark_tensor import images, ml
from spark_tensor._serving import _code

import torch

pytestmark = pytest.mark.jvm
STORED = Path(__file__).with_name("stored")
ROWS = {
    "picture": np.arange(96, dtype=np.uint8).reshape(2, 4, 4, 3),
    "ids": [np.array([1, 2, 3]), np.array([4])],
}
PHOTOS = {"photo": (np.arange(594) ** 2 % 251).astype(np.uint8).reshape(2, 9, 11, 3)}
CLASSES = {"label": ["cat", "chèvre"]}


class Network(torch.nn.Module):
    def forward(self, picture, ids, mask):
        return {"corner": picture[:, :, 0, 0], "sums": (ids * mask).cumsum(1)}


def releases_with(name):
    found = [path.parent for path in STORED.glob(f"*/{name}")]
    assert found
    return found


def store_with_classes(spark, folder):
    """Stores an ImagePreparer that was given no steps, alone and in a model with class names."""
    df = st.from_numpy(spark, PHOTOS)
    preparer = ml.ImagePreparer(
        "photo", resize=6, method="bicubic", crop=(4, 5), mean=[0.4, 0.5, 0.6], std=[0.2, 0.3, 0.7]
    )
    ml.chain(preparer).save(str(folder / "chain"))
    options = {"features": ["photo"], "preprocessor": preparer, "classes": CLASSES}
    st.save_model(folder / "classes", torch.nn.Flatten(), df, **options)
    np.save(folder / "photos.npy", st.to_numpy(preparer.transform(df))["photo"])


def store(spark, folder):
    store_with_classes(spark, folder)
    df = st.from_numpy(spark, ROWS)
    steps = [images.RandomCrop(2), images.Normalize(0, 1 / 255)]
    stages = [ml.ImagePreparer("picture", steps=steps)]
    words = ml.TensorHashingEncoder("word", buckets=1000).fit(df.selectExpr("'a' AS word"))
    PipelineModel([*stages, words]).save(str(folder / "pipeline"))
    options = {"features": list(ROWS), "pad": {"ids": 9}}
    st.save_model(folder / "steps", Network(), df, preprocessor=PipelineModel(stages), **options)
    # As in a notebook, which has no file whose path the pickle would keep.
    stages.append(ml.BatchMapper(eval("lambda batch: batch | {'ids': batch['ids'] * 2}", {})))
    st.save_model(folder / "code", Network(), df, preprocessor=PipelineModel(stages), **options)


@pytest.mark.parametrize(("name", "factor"), [("steps", 1), ("code", 2)])
def test_every_release_s_models_give_their_answers(request, name, factor):
    if "STORED_ADD" in os.environ and name == "steps":
        store(request.getfixturevalue("spark"), STORED / os.environ["STORED_ADD"])
    for release in releases_with(name):
        steps = json.loads((release / name / "manifest.json").read_text())["steps"]
        if not all(
            sys.version.startswith(f"{step['python']}.") for step in steps if "python" in step
        ):
            with refused("was saved by Python"):
                st.load_model(release / name, trust_code=True)
            continue
        with st.load_model(release / name, trust_code=True) as model:
            answer = model.predict(ROWS)
        assert np.allclose(answer["corner"], ROWS["picture"][:, 1, 1])
        assert as_lists(answer["sums"]) == [[factor, 3 * factor, 6 * factor], [4 * factor]]


def test_every_release_s_model_keeps_its_class_names_and_its_pixels():
    for release in releases_with("classes"):
        assert json.loads((release / "classes/manifest.json").read_text())["version"] >= 3
        with st.load_model(release / "classes") as model:
            assert model.classes == CLASSES
            pixels = model.predict(PHOTOS)["output"]
        assert pixels.tobytes() == np.load(release / "photos.npy").tobytes()


def test_stored_code_may_hold_our_objects_under_their_earlier_names(tmp_path):
    pq.write_table(pa.table({"weight": [0.0, 1, 3, 0]}), tmp_path / "t.parquet")
    recipe = st.mix([st.open(tmp_path / "t.parquet").weighted("weight")], source_column="source")
    spec = st.TensorSpec("fixed", "float32", (2,))
    # Protocol 0 is text, with a name on each line.
    pickled = pickle.dumps((spec, recipe), 0)
    for now, earlier in [
        (b"\nTensorSpec\n", b"\nSpec\n"),
        (b"_order._sampling\nSourceInterleaver", b"_dataset._blend\nBlend"),
        (b"\nRowWeights\n", b"\nWeights\n"),
        (b"V_source_column\n", b"V_label\n"),
        (b"V_interleaver\n", b"V_blend\n"),
    ]:
        assert now in pickled
        pickled = pickled.replace(now, earlier)
    loaded = _code.loaded(_code.stored(len) | {"code": [base64.b64encode(pickled).decode()]})
    assert loaded[0] == spec
    with loaded[1].loader(use_torch=False) as loader:
        (batch,) = loader
    assert (batch["weight"].tolist(), batch["source"].tolist()) == ([1, 3, 3, 3], [0] * 4)
