"""A JPEG that is known to be intact is decoded only as far as its crop needs."""

import io
import os

import numpy as np
import pytest
from helpers import refused
from image_files import photo, truncated
from PIL import Image
from spark_tensor import images
from spark_tensor._images import _cpu, _geometry, _intact, _jpeg_regions
from spark_tensor._images._files import ImageFile
from spark_tensor._images._geometry import Box
from spark_tensor._images._program import ImageProgram

CORNER = Box(0, 0, 8, 8)


@pytest.fixture(autouse=True)
def no_file_is_known(monkeypatch):
    monkeypatch.setattr(_intact, "_CHECKSUMS", np.zeros_like(_intact._CHECKSUMS))


@pytest.fixture(autouse=True, params=["rows", "regions"])
def route(request, monkeypatch):
    if request.param == "rows":
        monkeypatch.setattr(_jpeg_regions, "api", lambda: None)
    elif _jpeg_regions.api() is None and "TURBOJPEG_3" not in os.environ:
        pytest.skip("needs libjpeg-turbo 3")
    return request.param


def noise(mode="RGB", **options):
    pixels, file = np.random.default_rng(0).integers(0, 256, (50, 99, 3), np.uint8), io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


def decoded(file, needed=None, mode="rgb"):
    return ImageFile(memoryview(file), images.Decode(mode)).pixels(needed=needed)


@pytest.mark.parametrize("mode", ["rgb", "gray"])
@pytest.mark.parametrize(
    "options",
    [{"subsampling": n} for n in range(3)] + [{"mode": "L"}, {"restart_marker_blocks": 2}],
    ids=str,
)
def test_the_pixels_are_those_of_a_whole_decoding(options, mode, route, monkeypatch):
    file, random = noise(**options), np.random.default_rng(0)
    whole = decoded(file, mode=mode)
    assert np.array_equal(decoded(file, CORNER, mode), whole)
    if route == "regions":
        monkeypatch.delattr("simplejpeg.decode_jpeg")
    # New memory must not have the right pixels from an earlier call.
    monkeypatch.setattr(np, "empty", np.zeros)
    for top, left in random.integers(0, (50, 99), (400, 2)).tolist():
        box = Box(top, left, *random.integers(1, (51 - top, 100 - left)).tolist())
        part = decoded(file, box, mode)
        assert len(part) == top + box.height
        assert np.array_equal(box.of(part), box.of(whole)), box


@pytest.mark.parametrize("file", [noise(progressive=True), photo(0, orientation=3)], ids=len)
def test_progressive_and_turned_files_are_always_decoded_in_full(file):
    for _ in range(2):
        assert np.array_equal(decoded(file, CORNER), decoded(file))


def test_damage_below_the_crop_is_refused_every_time():
    file = noise()
    decoded(file, CORNER)
    ended_early = file[:-50] + file[-2:] + file[-48:]
    for damaged in [truncated(file), ended_early] * 2:
        with refused("Cannot decode an image"):
            decoded(damaged, CORNER)


@pytest.mark.parametrize(
    "steps",
    [
        [images.RandomResizedCrop(16, method="bicubic"), images.RandomFlip()],
        [images.RandomCrop(20), images.CenterCrop(9)],
        [images.RandomCrop(30), images.Resize(12), images.RandomCrop(7)],
        [images.RandomCrop(20), images.RandomFlip(), images.Normalize(0.5, 0.2)],
        [images.RandomResizedCrop(1, method="nearest")],
        [images.RandomResizedCrop(16), images.RandomFlip(), images.Output(layout="hwc")],
        [images.Decode("gray"), images.RandomResizedCrop(16)],
        [images.Decode("rgba"), images.RandomResizedCrop(16)],
        [images.Decode(reducing_gap=1), images.RandomResizedCrop(20)],
    ],
)
def test_steps_give_the_same_pixels_for_a_known_file(steps):
    program, file = ImageProgram.of(steps), memoryview(noise())
    for draws in np.random.default_rng(0).random((30, _geometry.random_count(program.geometry))):
        _intact._CHECKSUMS = np.zeros(_intact._PLACES, np.uint32)
        first = _cpu.pixels(program, file, draws.tolist())
        assert np.array_equal(_cpu.pixels(program, file, draws.tolist()), first)
        later = _cpu.pixels(program, file, draws.tolist(), for_writing=True)
        assert np.array_equal(written(program, later), written(program, first))


def written(program, image):
    out = np.zeros(program.shape(*image.shape[:2]), program.dtype)
    _cpu.write(program, image, out, program.affine(image.shape[1]))
    return out
