"""A function of the user's among the image steps."""

import io
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from helpers import refused
from image_files import FILES, truncated
from PIL import Image, ImageOps
from spark_tensor import images, ml
from spark_tensor._images import _functions
from spark_tensor._images._program import ImageProgram
from torchvision import transforms
from torchvision.transforms import v2

import torch

CROP = images.RandomResizedCrop((12, 16))


def open_images(folder, files, *columns):
    table = pa.table({"id": range(len(files))} | dict.fromkeys(columns or ["x"], files))
    pq.write_table(table, folder / "images.parquet")
    return st.open(folder / "images.parquet")


def here(steps, rows=FILES):
    """Runs steps in this process, which saves starting another."""

    def seeded(number, seed, call):
        torch.manual_seed(seed)
        return call()

    seeds = np.arange(len(rows), dtype=np.uint64)
    return np.stack(_functions.pixels(ImageProgram.of(steps), rows, seeds, seeded))


@pytest.mark.parametrize("mode", ["rgb", "rgba", "gray", "gray_alpha"])
def test_each_form_has_the_same_pixels_and_may_be_changed(mode):
    def in_numpy(image):
        image[:] = image[::-1]
        return image

    first = [images.Decode(mode), CROP]
    expected = here(first)[:, ::-1]
    for step in [
        ImageOps.flip,
        lambda image: np.asarray(image)[::-1],
        images.Lambda(in_numpy, "numpy"),
        images.Lambda(lambda image: image.flip(1), "torch"),
        transforms.RandomVerticalFlip(1),
        v2.Compose([v2.RandomVerticalFlip(1)]),
    ]:
        assert np.array_equal(here([*first, step]), expected)


@pytest.mark.parametrize("module", [transforms, v2])
def test_torchvision_s_transforms_give_their_own_results(module):
    plain = torch.from_numpy(here([CROP])).permute(0, 3, 1, 2)
    for transform in (
        module.ColorJitter(0.4, 0.4, 0.4, 0.1),
        module.RandAugment(),
        module.RandomErasing(1),
    ):
        seeds = []
        spy = images.Lambda(
            lambda x, t=transform, s=seeds: s.append(torch.initial_seed()) or t(x), "torch"
        )
        here([CROP, spy])
        ours = torch.from_numpy(here([CROP, transform])).permute(0, 3, 1, 2)
        assert not torch.equal(ours, plain)
        for seed, before, after in zip(seeds, plain, ours, strict=True):
            torch.manual_seed(seed)
            assert torch.equal(transform(before.contiguous()), after)


def test_a_function_changes_no_crop_or_flip_wherever_it_stands():
    steps = [
        images.RandomFlip(),
        images.RandomCrop(40),
        images.RandomFlip(),
        CROP,
        images.RandomFlip(),
    ]
    rows = FILES * 5
    expected = here(steps, rows)
    for at in range(len(steps) + 1):
        inserted = [*steps[:at], lambda image: image, *steps[at:]]
        assert np.array_equal(here(inserted, rows), expected)
    # After the last crop, it sees the flips before it.
    marked = here(
        [
            CROP,
            images.RandomFlip(1),
            lambda image: ImageOps.expand(image, (1, 0, 0, 0)).crop((0, 0, 16, 12)),
        ]
    )
    assert not marked[:, :, 0].any()


def test_a_function_may_change_a_size_that_a_later_step_fixes():
    padded = here([images.Resize((8, 8)), transforms.Pad(4), images.CenterCrop(10)])
    assert np.array_equal(padded[:, 1:-1, 1:-1], here([images.Resize((8, 8))]))
    assert not padded[:, 0].any()
    with refused("Pad", "8 by 8", "16 by 16", "crop"):
        here([images.Resize((8, 8)), transforms.Pad(4)])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda image: None, ["None"]),
        (lambda image: {"image": image}, ["a dict"]),
        (lambda image: image.convert("HSV"), ["HSV", "RGB"]),
        (lambda image: np.asarray(image) / 255, ["float64[12,16,3]", "uint8[height,width,3]"]),
        (lambda image: np.asarray(image).transpose(2, 0, 1), ["uint8[3,12,16]"]),
        (lambda image: np.asarray(image)[:0], ["uint8[0,16,3]"]),
        (lambda image: torch.tensor(np.array(image)), ["uint8[12,16,3]", "uint8[3,height,width]"]),
        (transforms.functional.to_tensor, ["to_tensor", "float32[3,12,16]", "Normalize"]),
    ],
)
def test_a_wrong_result_is_refused(function, words):
    with refused("returned", *words):
        here([CROP, function])


def test_draws_depend_on_the_seed_the_epoch_and_the_row_alone(tmp_path):
    own, made = np.random.default_rng(0), []

    def draw(image):
        if not made:
            made.append(random.Random())
        drawn = [
            random.random(),
            np.random.rand(),
            own.random(),
            made[0].random(),
        ]
        result = np.zeros_like(image)
        result[0, :4] = (np.array(drawn) * 256).astype(np.uint8)[:, None]
        return result

    steps = [CROP, images.Lambda(draw, "numpy")]
    data = open_images(tmp_path, FILES * 5, "x", "mask")
    options = {
        "images": {"x": steps, "mask": steps},
        "transform": lambda row: {"more": int(random.random() * 256)},
        "shuffle_seed": 1,
        "batch_size": 4,
        "use_torch": False,
    }

    def draws(batches):
        batches = list(batches)
        x, mask, more = (np.concatenate([b[n] for b in batches]) for n in ("x", "mask", "more"))
        assert np.array_equal(x, mask) and (x[:, 0, 0, 0] != more).any()
        return x[:, 0, 0, :4]

    with data.loader(threads=2, **options) as loader:
        first = draws(loader.epoch(0))
        assert all(len(set(column)) > 10 for column in first.T)
        assert all(set(a) != set(b) for a, b in zip(first.T, draws(loader.epoch(1)).T, strict=True))
        batches = loader.epoch(0)
        next(batches)
        state = batches.state()
    with data.loader(threads=1, resume=state, **options) as loader:
        assert np.array_equal(draws(loader), first[4:])


def test_torch_s_generator_is_seeded_for_each_row(tmp_path):
    steps = [CROP, images.Lambda(lambda image: image.fill_(torch.randint(256, ())), "torch")]
    with open_images(tmp_path, FILES).loader(images={"x": steps}, threads=1) as loader:
        first, other, again = (next(loader.epoch(n))["x"][:, 0, 0, 0].tolist() for n in (0, 1, 0))
    assert first == again != other and len(set(first)) == 4


def test_a_loader_normalizes_the_result_and_names_or_skips_a_row_that_fails(tmp_path):
    def inverted(image):
        if image.size == (41, 43):
            raise KeyError("no")
        return ImageOps.invert(image).crop((0, 0, 9, 8))

    data = open_images(tmp_path, [*FILES, truncated(FILES[0])])
    options = {"images": {"x": [inverted, images.Normalize(0.5, 0.25)]}, "threads": 1}
    with data.loader(on_error="skip", **options) as loader, pytest.warns(match="skipped") as warned:
        (batch,) = loader
    assert batch["id"].tolist() == [0, 1, 3]
    assert "KeyError" in str(warned[0].message) and "number 2 in" in str(warned[0].message)
    assert 'Column "x": Cannot decode' in str(warned[1].message)
    corner = np.asarray(Image.open(io.BytesIO(FILES[0])))[:8, :9].transpose(2, 0, 1)
    assert np.allclose(batch["x"][0], (0.5 - corner / 255) / 0.25, atol=0.02)
    wrong = {"x": [CROP, lambda image: None]}
    with (
        refused('"x"', "returned None"),
        data.loader(images=wrong, on_error="skip", threads=1) as loader,
    ):
        list(loader)


def test_validation_and_prediction_leave_out_what_is_random(spark):
    fixed = images.Lambda(ImageOps.equalize, random=False)
    steps = [images.Resize((4, 6)), transforms.ColorJitter(1), ImageOps.invert, fixed]
    assert images.without_random(steps) == [steps[0], fixed]
    df = spark.createDataFrame([(FILES[0],)], "x binary")
    with_them, without = (
        st.to_numpy(ml.ImagePreparer("x", steps=each).transform(df))["x"]
        for each in (steps[:3], steps[:1])
    )
    assert np.array_equal(with_them, without)
    with refused("equalize", "BatchMapper"):
        ml.ImagePreparer("x", steps=steps)


def test_workers_get_the_function(spark):
    df = spark.createDataFrame([(file,) for file in FILES], "x binary")
    level = 7
    steps = [CROP, images.Lambda(lambda image: np.full_like(image, level), "numpy")]
    levels = st.run_workers(
        df,
        lambda worker: {n for batch in worker for n in np.unique(batch["x"]).tolist()},
        num_workers=1,
        images={"x": steps},
        use_torch=False,
    )
    assert list(levels) == [{7}]


def test_steps_that_cannot_be_meant_are_refused(tmp_path):
    data = open_images(tmp_path, FILES)
    for steps, word in [
        ([images.RandomFlip], "instance"),
        (["flip"], "no image step"),
        ([images.Normalize(0, 1), ImageOps.flip], "transform"),
        ([v2.Resize(3)], "images.Resize"),
        ([torch.nn.Sequential(v2.ColorJitter(), v2.CenterCrop(3))], "images.CenterCrop"),
        ([images.Resize(4), transforms.RandomCrop(3)], "images.RandomCrop"),
        ([images.Resize(4), v2.RandomCrop(3)], "images.RandomCrop"),
        (
            [transforms.Compose([transforms.ColorJitter(), transforms.ToTensor()])],
            "images.Normalize",
        ),
    ]:
        with refused('"x"', word):
            data.loader(images={"x": steps})
    assert images.without_random([v2.RandomCrop(32, padding=4)]) == []
    with refused("takes", "pillow"):
        images.Lambda(ImageOps.flip, "pil")
    with refused("gpu", "function"):
        data.loader(images={"x": [ImageOps.flip]}, decode="gpu")
