"""The classes and labels of a folder of images."""

import pytest
import spark_tensor as st
from helpers import refused
from spark_tensor._spark import _input_files


@pytest.fixture
def classic(kind):
    if kind.startswith("connect"):
        pytest.skip("The rules for classes are the same code as in a classic session.")


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(name.encode())


def read(spark, folder, **options):
    """Returns the class names, and each file's label."""
    df = st.read_images(spark, folder, **options)
    names, rows = df.schema["label"].metadata["sparktensor.classes"], df.collect()
    assert [row["class"] for row in rows] == [
        None if row.label is None else names[row.label] for row in rows
    ]
    return names, [row.label for row in rows]


def test_a_folder_of_classes_is_read_in_one_call(spark, tmp_path):
    names = ["dog/b.JPG", "dog/a: 100%.png", "cat/_DSC1.jpeg", "émeu/more/c.webp"]
    write(tmp_path, *names, "cat/._DSC1.jpeg", "cat/Thumbs.db", ".cache/x.jpg")
    write(tmp_path, "__MACOSX/dog/b.jpg")
    (tmp_path / "émeu/void.gif").touch()
    df = st.read_images(spark, tmp_path)
    rows = df.collect()
    assert [(row.path, row.image.decode()) for row in rows] == [
        *((f"file:{tmp_path}/{name}", name) for name in sorted(names)),
        (f"file:{tmp_path}/émeu/void.gif", ""),
    ]
    assert [row[1:3] for row in rows] == [("cat", 0), *[("dog", 1)] * 2, *[("émeu", 2)] * 2]
    assert df.schema.simpleString() == "struct<path:string,class:string,label:bigint,image:binary>"
    assert not any(field.nullable for field in df.schema)
    assert read(spark, tmp_path / "dog/b.JPG") == (["dog"], [0])
    with refused("cat/Thumbs.db", "No file", "db=1"):
        st.read_images(spark, tmp_path / "cat/Thumbs.db")


@pytest.mark.parametrize("form", ["{}", "seg_{}:2017", "{}/images"])
def test_a_class_has_one_label_in_every_split(classic, spark, tmp_path, form):
    splits = {"train": "ant bee cow", "val": "ant cow bat", "test": "ape bat cow"}
    for split, classes in splits.items():
        write(tmp_path, *(f"{form.format(split)}/{name}/0.jpg" for name in classes.split()))
    names = ["ant", "bee", "cow", "bat", "ape"]
    assert read(spark, tmp_path / form.format("val")) == (names[:4], [0, 3, 2])
    assert read(spark, tmp_path / form.format("train")) == (names[:3], [0, 1, 2])
    assert read(spark, tmp_path / form.format("test")) == (names, [4, 3, 2])
    assert read(spark, tmp_path) == (names, [4, 3, 2, 0, 1, 2, 0, 3, 2])


def test_a_folder_that_only_spark_reaches_has_the_same_labels(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(_input_files, "mounted", lambda path: None)
    root = tmp_path / "set [1] 100%"
    for form in ("{}", "{}2017/images"):
        write(root, *(f"{form.format('Train')}/{name}/0 +.jpg" for name in ("ant", "bee", "cow")))
        write(root, *(f"{form.format('val')}/{name}/0.jpg" for name in ("ant", "cow", ".old")))
        assert read(spark, root / form.format("val")) == (["ant", "bee", "cow"], [0, 2])


def test_a_split_follows_the_training_split_of_its_own_data_set(spark, tmp_path):
    write(tmp_path, "train/ant/0.jpg", "train/cow/0.jpg", "test_hard/cow/a/0.jpg")
    write(tmp_path, "test_hard/cow/b/0.jpg", "birds_train/owl/0.jpg", "birds_val/owl/0.jpg")
    assert read(spark, tmp_path / "test_hard") == (["ant", "cow"], [1, 1])
    assert read(spark, tmp_path / "birds_val") == (["owl"], [0])


@pytest.mark.parametrize(
    ("files", "names", "labels"),
    [
        ("ant/images/0.jpg bee/images/0.jpg", "ant bee", [0, 1]),
        ("ant/0.jpg ant/more/0.jpg bee/2024/01/0.jpg", "ant bee", [0, 0, 1]),
        ("ant/images/0.jpg", "ant", [0]),
        ("images/ant/0.jpg images/bee/0.jpg", "ant bee", [0, 1]),
        ("ant/0.jpg bee/0.jpg cover.jpg", "ant bee", [0, 1, None]),
        ("test/0.jpg train/ant/0.jpg train/bee/0.jpg", "ant bee", [None, 0, 1]),
        ("bus/a/0.jpg car/a/0.jpg train/a/0.jpg", "bus car train", [0, 1, 2]),
        ("0.jpg 1.jpg", "all", [0, 0]),
    ],
)
def test_the_class_is_the_outer_folder(classic, spark, tmp_path, files, names, labels):
    write(tmp_path / "all", *files.split())
    assert read(spark, tmp_path / "all") == (names.split(), labels)


def test_classes_can_be_given_and_travel_into_a_snapshot(spark, tmp_path):
    write(tmp_path, "all/2023/ant/0.jpg", "all/2024/cow/0.jpg", "all/2024/cow/x/0.jpg")
    names = ["cow", "bee", "ant"]
    assert read(spark, tmp_path / "all", classes=names) == (names, [2, 0, 0])
    assert read(spark, tmp_path / "all/2023/ant", classes=names) == (names, [2])
    df = st.read_images(spark, tmp_path / "all", classes=names)
    assert st.snapshot(df, tmp_path / "snapshot")._store.index.classes == {"label": names}
    with refused("2023/ant", "[cow]", "classes"):
        st.read_images(spark, tmp_path / "all", classes=["cow"])
    for wrong in ("cow", [], ["ant", "cow", "ant"], [1, 2], {"ant", "cow"}):
        with refused("classes is", "list of folder names"):
            st.read_images(spark, tmp_path / "all", classes=wrong)
