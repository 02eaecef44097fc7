"""Image steps, held to torchvision and Pillow; and the rows that fail."""

import contextlib
import io
import os
import runpy
import sys
import threading
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
import torchvision
from conftest import ROOT
from fake_cuda import TwoGpus
from helpers import refused
from image_files import FILES, fail_on_id_5, photo, truncated
from PIL import Image, ImageOps
from spark_tensor import images, ml
from spark_tensor._images import _batches, _files, _geometry, _gpu
from spark_tensor._images._program import ImageProgram
from spark_tensor._load import _cores
from torchvision import transforms

import torch

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SMALL = {"x": [images.Resize((4, 6))]}


def open_images(folder, files, **more):
    path = folder / f"{len(list(folder.iterdir()))}.parquet"
    pq.write_table(pa.table({"id": range(len(files)), "x": files, **more}), path)
    return st.open(path)


def load_images(folder, files, steps, **options):
    with open_images(folder, files).loader(images={"x": steps}, **options) as loader:
        return torch.cat([batch["x"] for batch in loader])


def decode_with_pillow(file):
    return Image.open(io.BytesIO(file)).convert("RGB")


def max_difference(left, right):
    left, right = (torch.as_tensor(np.asarray(each).astype(float)) for each in (left, right))
    assert left.shape == right.shape
    return (left - right).abs().max().item()


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "nearest"])
def test_resizing_and_cropping_agree_with_torchvision_and_the_preparer(spark, tmp_path, method):
    steps = [images.Resize(48, method), images.CenterCrop((40, 45)), images.Normalize(MEAN, STD)]
    theirs = transforms.Compose(
        [
            transforms.Resize(48, transforms.InterpolationMode(method)),
            transforms.CenterCrop((40, 45)),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )
    expected = torch.stack([theirs(decode_with_pillow(file)) for file in FILES])
    level = 1 / 255 / min(STD) + 1e-6
    assert max_difference(load_images(tmp_path, FILES, steps), expected) <= level * (
        1 + (method == "bicubic")
    )
    df = spark.createDataFrame([(file,) for file in FILES], "x binary")
    prepared = ml.ImagePreparer("x", steps=[images.RandomFlip(), *steps]).transform(df)
    assert max_difference(st.to_numpy(prepared)["x"], expected) < 1e-6


def test_random_steps_are_torchvision_s_for_the_box_that_they_draw(tmp_path, monkeypatch):
    plans, plan = [], _geometry.plan
    monkeypatch.setattr(_geometry, "plan", lambda *given: plans.append(plan(*given)) or plans[-1])
    steps, files = [images.RandomResizedCrop(32), images.RandomFlip()], FILES * 10
    ours = load_images(tmp_path, files, steps, threads=1)
    for image, file, ((stage,), flips) in zip(ours, files, plans, strict=True):
        theirs = transforms.functional.resized_crop(decode_with_pillow(file), *stage.cut, [32, 32])
        theirs = transforms.functional.pil_to_tensor(ImageOps.mirror(theirs) if flips else theirs)
        assert max_difference(image, theirs) <= 1
    assert 10 < sum(flips for _, flips in plans) < 30


@pytest.mark.parametrize("size", [(375, 500), (20, 900)])
def test_crops_have_torchvision_s_distribution(size):
    torch.manual_seed(0)
    image, draw = torch.empty(1, *size), transforms.RandomResizedCrop.get_params
    theirs = np.array([draw(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(2000)])
    uniforms = np.random.default_rng(0).random((2000, 22))
    moves = [images.RandomResizedCrop(8)]
    ours = np.array([_geometry.plan(moves, *size, each).stages[0].cut for each in uniforms])
    assert max_difference(*(np.percentile(each, [10, 50, 90], 0) for each in (ours, theirs))) < 12


def test_draws_depend_on_the_seed_the_epoch_and_the_row_alone(tmp_path):
    data = open_images(tmp_path, FILES * 5, mask=FILES * 5)
    steps = [images.RandomResizedCrop(8), images.RandomFlip()]

    def epoch(number, **options):
        with data.loader(images={"x": steps, "mask": steps}, use_torch=False, **options) as loader:
            batches = list(loader.epoch(number))
        x, mask, ids = (np.concatenate([b[n] for b in batches]) for n in ("x", "mask", "id"))
        assert (x.dtype, x.shape) == (np.uint8, (20, 3, 8, 8)) and (x == mask).all()
        return x[ids.argsort()].tobytes()

    first = epoch(0, seed=1)
    assert first == epoch(0, shuffle_seed=1, batch_size=3, threads=3)
    assert len({first, epoch(1, seed=1), epoch(0, seed=2)}) == 3


def test_every_layout_and_dtype_has_the_same_pixels(spark, tmp_path):
    steps = [images.Resize((9, 7)), images.RandomFlip(1)]
    plain = load_images(tmp_path, FILES, steps)
    last = load_images(tmp_path, FILES, [*steps, images.Output(layout="hwc")])
    assert last.is_contiguous() and torch.equal(last, plain.permute(0, 2, 3, 1))
    normalized = (last / 255 - torch.tensor(MEAN)) / torch.tensor(STD)
    output = images.Output(torch.bfloat16, "hwc")
    halves = load_images(tmp_path, FILES, [*steps, images.Normalize(MEAN, STD), output])
    assert halves.dtype == torch.bfloat16 and max_difference(halves.float(), normalized) < 0.01
    # Tensors too, in the size that they have.
    df = st.from_numpy(spark, {"x": last.numpy()})
    (batch,) = st.iter_torch_batches(df, images={"x": [images.Output("float32")]})
    assert max_difference(batch["x"], plain / 255) < 1e-6
    seen = load_images(tmp_path, FILES, steps, transform=lambda row: {"x": row["x"][:1]})
    assert torch.equal(seen, plain[:, :1])
    with refused('"x"', "75 by 100", "100 by 75", "crop"):
        load_images(tmp_path, FILES[:2], [])


def test_files_are_decoded_as_the_jvm_s_tests_expect(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path)])
    runpy.run_path(ROOT / "core/src/test/python/image_cases.py")
    checked = 0
    for line in capsys.readouterr().out.splitlines():
        name, call, _, _, shape, pixels = line.split("\t")
        mode = call.split("'")[1] if "'" in call else "rgb"
        if call.startswith("tensor_decode_image") and mode != "unchanged":
            how = images.Decode(mode, upright="false" not in call)
            ours = _files.ImageFile(memoryview((tmp_path / name).read_bytes()), how).pixels()
            assert (",".join(map(str, ours.shape)), ours.tobytes().hex()) == (shape, pixels), name
            checked += 1
    assert checked > 150


def test_the_orientation_can_be_left_as_pillow_leaves_it(spark, tmp_path):
    file = photo(0, orientation=6)
    df = spark.createDataFrame([(file,)], "x binary")
    for upright, image in [
        (False, decode_with_pillow(file)),
        (True, ImageOps.exif_transpose(decode_with_pillow(file))),
    ]:
        expected = np.asarray(image.resize((8, 9), Image.Resampling.BILINEAR)).transpose(2, 0, 1)
        steps = [images.Decode(upright=upright), images.Resize((9, 8))]
        assert max_difference(load_images(tmp_path, [file], steps)[0], expected) <= 1
        preparer = ml.ImagePreparer("x", resize=(9, 8), upright=upright)
        assert max_difference(st.to_numpy(preparer.transform(df))["x"][0] * 255, expected) < 1e-3


@pytest.mark.parametrize(("gap", "mean", "most"), [(1, 2.5, 16), (2, 1, 8)])
def test_a_reduced_decoding_stays_near_pillow(spark, tmp_path, gap, mean, most):
    files = [photo(0, (1003, 751)), photo(1, (500, 375), orientation=6)]
    steps = [images.Resize(72), images.CenterCrop(64)]
    reduced = [images.Decode(reducing_gap=gap), *steps]
    full = load_images(tmp_path, files, steps).int()
    differences = (load_images(tmp_path, files, reduced) - full).abs()
    assert 0 < differences.float().mean() < mean and differences.max() <= most
    df = spark.createDataFrame([(file,) for file in files], "x binary")
    assert (
        max_difference(st.to_numpy(ml.ImagePreparer("x", steps=reduced).transform(df))["x"], full)
        <= most
    )


def test_steps_that_cannot_be_meant_are_refused(tmp_path):
    data = open_images(tmp_path, FILES)
    for steps, word in [
        ([images.Normalize(0, 1), images.Resize(3)], "out of place"),
        ([images.Normalize((0, 0), 1)], "3 channels"),
        ([images.Normalize(0, 1), images.Output("uint8")], "float"),
        ([images.Decode("index"), images.Resize(3)], "nearest"),
    ]:
        with refused('"x"', word):
            data.loader(images={"x": steps})
    for make in (lambda: images.Resize(0), lambda: images.CenterCrop((1, 2, 3))):
        with refused("size"):
            make()
    with refused('"y"'):
        data.loader(images={"y": []})
    with refused('"id"', "int64", "binary"):
        next(iter(data.loader(images={"id": []})))
    with refused("gpu", "cpu"):
        next(iter(data.loader(images=SMALL, decode="gpu", device="cpu")))
    assert images.without_random([images.RandomResizedCrop(224), images.RandomFlip()]) == [
        images.Resize(256),
        images.CenterCrop(224),
    ]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP"])
def test_a_file_that_is_cut_short_is_named_by_its_place(spark, tmp_path, kind):
    files = [photo(0, kind=kind), truncated(photo(1, kind=kind))]
    with refused('"x"', "Cannot decode", "number 1 in row group 0 of 0.parquet"):
        load_images(tmp_path, files, SMALL["x"])
    df = spark.createDataFrame([(file,) for file in files], "x binary")
    assert [r[0] for r in df.selectExpr("try_tensor_decode_image(x) IS NULL").collect()] == [0, 1]


def test_hugging_face_images_with_no_bytes_get_a_remedy_that_keeps_them(tmp_path):
    import datasets

    (tmp_path / "0.jpg").write_bytes(FILES[0])
    dataset = datasets.Dataset.from_dict({"x": [str(tmp_path / "0.jpg")] * 2})
    dataset = dataset.cast_column("x", datasets.Image())
    pq.write_table(dataset.data.table, tmp_path / "paths.parquet")
    paths = st.open(tmp_path / "paths.parquet")
    with refused('"x"', "0.jpg", "no bytes", "save_to_disk", "number 0"):
        list(paths.loader(images=SMALL))
    with pytest.warns(UserWarning, match="save_to_disk"), refused("Every row"):
        list(paths.loader(images=SMALL, on_error="skip"))
    dataset.save_to_disk(tmp_path / "saved")
    (batch,) = st.open(tmp_path / "saved").loader(images=SMALL)
    assert batch["x"].shape == (2, 3, 4, 6)


def test_a_sequence_with_a_frame_of_no_bytes_is_skipped_whole(tmp_path):
    frames = [{"bytes": None if n == 3 else FILES[0], "path": f"{n}.jpg"} for n in range(6)]
    pq.write_table(pa.table({"x": frames, "id": range(6)}), tmp_path / "frames.parquet")
    pairs = st.open(tmp_path / "frames.parquet").sequences(2)
    with pytest.warns(UserWarning, match="'3.jpg' and no bytes"):
        (batch,) = pairs.loader(images=SMALL, on_error="skip")
    assert batch["id"].tolist() == [[0, 1], [1, 2], [4, 5]]


def test_a_dataframe_s_row_is_named_by_its_key_or_its_position(spark):
    files = [*FILES, None, FILES[0]]
    df = spark.createDataFrame(list(enumerate(files)), "id long, x binary").coalesce(1)
    with refused("null", "number 4 of partition 0"):
        list(st.iter_batches(df, images=SMALL))
    with pytest.raises(KeyError, match="that with id 5"):
        list(st.iter_batches(df, key="id", transform=fail_on_id_5, threads=1))


@pytest.mark.parametrize("more", [{}, {"transform": fail_on_id_5}, {"collate_fn": dict}])
def test_skipped_rows_are_counted_and_the_steps_stay(tmp_path, more):
    files = [truncated(FILES[0]) if n in (0, 1, 4, 8) else FILES[0] for n in range(9)]
    options = {"images": SMALL, "batch_size": 2, "on_error": "skip", "threads": 1, **more}
    data = open_images(tmp_path, files, path=[f"{n}.jpg" for n in range(9)])
    with data.loader(**options) as loader:
        with pytest.warns(match="skipped") as warned:
            batches = list(loader)
        third = [] if "transform" in more else [5]
        assert [batch["id"].tolist() for batch in batches] == [[], [2, 3], third, [6, 7], []]
        assert len(loader) == 5 and loader.stats().skipped_rows == 5 - len(third)
        assert batches[0].keys() == batches[1].keys() and batches[0]["x"].shape == (0, 3, 4, 6)
        assert "with path '0.jpg'" in str(warned[0].message)
    with refused("More than 3 rows", "max_errors"), pytest.warns(match="skipped"):
        list(data.loader(max_errors=3, **options))


def test_a_gpu_gets_uint8_and_normalizes_it(tmp_path, monkeypatch):
    TwoGpus().install(monkeypatch)
    steps = [images.Resize((9, 7)), images.Normalize(MEAN, STD), images.Output("float16")]
    expected, sent, copy = (
        load_images(tmp_path, FILES, steps, device="cpu"),
        [],
        st.transfer._Cuda.copy,
    )
    monkeypatch.setattr(st.transfer._Cuda, "copy", lambda *a: sent.extend(a[1]) or copy(*a))
    ours = load_images(tmp_path, FILES, steps, device="cuda:1")
    assert [each.dtype for each in sent] == [torch.int64, torch.uint8]
    assert ours.dtype == torch.float16 and max_difference(ours, expected) < 2e-3


@pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def test_torchvision_decodes_what_it_takes_and_the_cpu_the_rest(device, monkeypatch):
    refused_file, decode = photo(9, (64, 64)), _gpu._decode
    files = [*FILES, photo(5, orientation=6), photo(6, kind="PNG"), refused_file]
    steps = [images.RandomResizedCrop(24), images.RandomFlip()]

    def without_one(some, where):
        spoilt = [each[:40] if len(each) == len(refused_file) else each for each in some]
        return decode(spoilt, where)

    def batch(where, rows):
        stage = _batches.ImageBatcher(
            {"x": ImageProgram.of(steps)}, 1, where, lambda rows, size: None
        )
        try:
            return stage.batch(
                "x", list(map(memoryview, rows)), np.arange(7, dtype=np.uint64), True
            )
        finally:
            stage.close()

    monkeypatch.setattr(_gpu, "_decode", without_one)
    ours, expected = batch(torch.device(device), files).cpu(), batch(None, files)
    # nvJPEG upsamples the colours in a way of its own.
    assert max_difference(ours, expected) <= (2 if device == "cpu" else 48)
    assert (ours - torch.from_numpy(expected).float()).abs().mean() < 3
    assert max_difference(ours[5:], expected[5:]) == 0 < max_difference(ours[:5], expected[:5])
    with pytest.raises(Exception, match="Cannot decode"):
        batch(torch.device(device), [*files[:6], truncated(FILES[0])])


def test_a_gpu_decodes_under_an_idle_stream_that_is_the_loader_s_own(tmp_path, monkeypatch):
    TwoGpus().install(monkeypatch)
    decode, stack, thread, seen = torchvision.io.decode_jpeg, torch.stack, threading.local(), []

    class Stream:
        busy = True

        def __init__(self, device=None):
            self.device = device

        def synchronize(self):
            self.busy = False

        def wait_event(self, event):
            pass

    training = Stream()

    def current(device=None):
        return getattr(thread, "stream", training)

    @contextlib.contextmanager
    def under(stream):
        before, thread.stream = current(), stream
        yield
        thread.stream = before

    def on_the_cpu(files, mode, device):
        seen.append((current(), current().busy))
        current().busy = True  # The resizes that follow are queued on it.
        return decode(files, mode)

    def stacked(tensors):
        current().busy = True
        return stack(tensors)

    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", under)
    monkeypatch.setattr(torch.cuda, "current_stream", current)
    monkeypatch.setattr(torchvision.io, "decode_jpeg", on_the_cpu)
    monkeypatch.setattr(torch, "stack", stacked)
    files, steps = [*FILES, photo(6, kind="PNG")] * 3, SMALL["x"]
    ours = load_images(
        tmp_path, files, steps, device="cuda:1", decode="gpu", batch_size=3, threads=2
    )
    (own,) = {stream for stream, _ in seen}
    assert own is not training and own.device == torch.device("cuda:1")
    assert [busy for _, busy in seen] == [False] * 5
    assert training.busy and not own.busy
    assert max_difference(ours, load_images(tmp_path, files, steps, device="cpu")) <= 2
    _gpu._decode_stream.cache_clear()


def test_python_and_the_jvm_refuse_the_same_files(spark, tmp_path):
    png, lab = photo(0, kind="PNG"), io.BytesIO()
    Image.new("LAB", (4, 4)).save(lab, "TIFF")

    def with_header(at, value):
        header = png[12:at] + bytes([value]) + png[at + 1 : 29]
        return png[:12] + header + zlib.crc32(header).to_bytes(4, "big") + png[33:]

    files = {
        "checksum": png[:-13] + bytes([png[-13] ^ 1]) + png[-12:],
        "cut short": with_header(23, 76),  # It claims one more row.
        "palette": with_header(25, 3),
        "colours": lab.getvalue(),
    }
    for problem, file in files.items():
        with refused(problem):
            load_images(tmp_path, [file], SMALL["x"])
    df = spark.createDataFrame([(file,) for file in files.values()], "x binary")
    assert df.where("try_tensor_decode_image(x) IS NULL").count() == len(files)


def test_a_rank_counts_on_its_share_of_the_cores(monkeypatch, tmp_path):
    allowed = {0: set(range(32)), os.getppid(): set(range(32))}
    monkeypatch.setattr(_cores, "_allowed", allowed.get)
    monkeypatch.setattr(_cores, "_CGROUP", tmp_path)
    monkeypatch.setattr(_cores, "_quota", _cores._quota.__wrapped__)
    assert _cores.available() == 32
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert _cores.available() == 8
    allowed[0] = set(range(8))
    assert _cores.available() == 8
    (tmp_path / "cpu.max").write_text("1200000 100000\n")
    assert _cores.available() == 3


def test_a_spark_task_counts_on_its_own_cores(spark):
    assert spark.sparkContext.parallelize([0], 1).map(lambda _: _cores.available()).collect() == [1]
