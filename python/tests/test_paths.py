"""Every call means the same files by a path, wherever the JVM was started."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from helpers import spark_settings
from PIL import Image

import torch


@pytest.fixture
def moved(spark, tmp_path, monkeypatch):
    """Spark works in a/, and Python has moved on to b/."""
    hadoop = spark._jvm.org.apache.hadoop.fs
    files = hadoop.FileSystem.getLocal(spark._jsc.hadoopConfiguration())
    before, a, b = files.getWorkingDirectory(), tmp_path / "a", tmp_path / "b #1%20"
    a.mkdir()
    b.mkdir()
    files.setWorkingDirectory(hadoop.Path(str(a)))
    monkeypatch.chdir(b)
    monkeypatch.setenv("HOME", str(b / "home"))
    yield a, b
    files.setWorkingDirectory(before)


def test_data_is_written_where_python_works(spark, moved):
    a, b = moved
    st.snapshot(spark.range(5), a / "train")
    assert len(st.snapshot(spark.range(2), "train", mode="overwrite")) == 2
    assert (len(st.open(a / "train")), len(st.open(b / "train"))) == (5, 2)
    st.writer(spark.range(3)).mode("overwrite").parquet("train2")
    st.writer(spark.range(4)).format("tensor").save("~/table")
    assert (len(pq.read_table(b / "train2")), len(pq.read_table(b / "home/table"))) == (3, 4)
    assert [each.name for each in a.iterdir()] == ["train"]


def test_images_are_read_where_python_works(spark, moved):
    for folder, name in zip(moved, ("ant", "bee"), strict=True):
        (folder / "pictures" / name).mkdir(parents=True)
        Image.new("RGB", (2, 2)).save(folder / "pictures" / name / "0.png")
    assert st.read_images(spark, "pictures").first()["class"] == "bee"


def test_a_model_is_saved_and_found_where_python_works(spark, moved):
    a, b = moved
    rows = st.from_numpy(spark, {"x": np.ones((2, 3), np.float32)})
    st.save_model("model", torch.nn.Flatten(), rows, features=["x"])
    assert (b / "model").is_dir() and not list(a.iterdir())
    assert st.predict(rows, "model").first().output.tolist() == [1, 1, 1]
    with st.load_model(f"file:{b}/model") as model:
        assert list(model.inputs) == ["x"]


def test_a_snapshot_on_another_default_file_system_is_not_taken_for_a_local_one(spark, tmp_path):
    path, mounted = tmp_path / "train", tmp_path / "mounted"
    st.snapshot(spark.range(5), path)
    mounted.mkdir()
    settings = {
        "fs.defaultFS": "viewfs://paths/",
        f"fs.viewfs.mounttable.paths.link.{tmp_path}": mounted.as_uri(),
    }
    with spark_settings(spark, settings):
        st.snapshot(spark.range(2), path)
        data = st.snapshot(spark.range(1), path, mode="append")
    assert (len(st.open(mounted / "train")), len(st.open(path))) == (3, 5)
    with pytest.raises(st.TensorError, match=f"viewfs://paths{path}"):
        len(data)
