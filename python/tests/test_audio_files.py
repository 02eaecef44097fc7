"""Decoding, held to soundfile and soxr; and the files that those would read wrongly."""

import io
import struct
import sys

import numpy as np
import pytest
import soundfile
from audio_files import assert_same, encoded, expected
from helpers import refused
from spark_tensor._audio import _files, _libraries

FORMS = {
    "8-bit": (8000, "WAV", "PCM_U8"),
    "24-bit": (44100, "WAVEX", "PCM_24"),
    "float": (16000, "WAV", "FLOAT"),
    "gsm": (8000, "WAV", "GSM610"),
    "rf64": (11025, "RF64", "PCM_16"),
    "flac": (48000, "FLAC", "PCM_24"),
    "mp3": (44100, "MP3", None),
    "low mp3": (8000, "MP3", None),
    "vorbis": (22050, "OGG", "VORBIS"),
    "opus": (16000, "OGG", "OPUS"),
}
FILES = {name: encoded(*form, 3, 1 + (form[0] > 16000)) for name, form in FORMS.items()}
WAV, FLAC, MP3 = encoded(), FILES["flac"], FILES["mp3"]
ID3, ID3_V1 = b"ID3\3\0\0\0\0\1\0" + bytes(128), b"TAG" + bytes(125)


def decoded(file, start=0, count=None, rate=16000):
    opened = _files.AudioFile(memoryview(file), rate)
    opened.read(start, samples := np.full(count or opened.length, np.nan, np.float32))
    return samples


def wav_claiming(size):
    return WAV[:40] + struct.pack("<I", size) + WAV[44:]


def flac_claiming(frames):
    return FLAC[:22] + struct.pack(">I", frames) + FLAC[26:]


def with_hole(file):
    return file[: len(file) // 2] + bytes(1200) + file[len(file) // 2 + 1200 :]


@pytest.mark.parametrize("name", FILES)
def test_a_file_and_any_crop_of_it_have_the_libraries_samples(name, capfd):
    whole = expected(FILES[name])
    assert_same(decoded(FILES[name]), whole)
    last = len(whole) - 900
    for start in [1, last, *np.random.default_rng(0).integers(0, last, 12).tolist()]:
        assert_same(decoded(FILES[name], start, 900), whole[start : start + 900])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("form", ["WAV", "FLAC", "MP3", "OGG"])
def test_a_crop_decodes_little_of_a_long_file(form, monkeypatch):
    file, frames, read = encoded(8000, form, seconds=60), [], _files._Decoder.read

    def counted(decoder, wanted, *others, **options):
        frames.append(wanted)
        return read(decoder, wanted, *others, **options)

    monkeypatch.setattr(_files._Decoder, "read", counted)
    assert_same(decoded(file, 400_000, 1000), expected(file)[400_000:401_000])
    assert 500 < sum(frames) < 60 * 8000 / 10


@pytest.mark.parametrize(
    ("file", "like"),
    [
        *((wav_claiming(size), WAV) for size in (0, 0x7FFFF000, 0xFFFFFFFF, len(WAV))),
        (WAV + b"LIST" + struct.pack("<I", 2000) + b"x" * 2000, WAV),
        (flac_claiming(0), FLAC),
        (ID3 + FLAC + ID3_V1, FLAC),
        (ID3 + bytes(50) + MP3 + ID3_V1, MP3),
        (FILES["vorbis"] + ID3_V1, FILES["vorbis"]),
    ],
    ids=range(9),
)
def test_tags_and_the_headers_of_streams_lose_no_sample(file, like):
    assert_same(decoded(file), expected(like))
    assert_same(decoded(file, 9000, 500), expected(like)[9000:9500])


def test_an_mp3_is_read_to_its_end_with_no_header_or_with_another_s():
    whole = expected(MP3, 44100)
    bare = MP3[MP3.index(MP3[:2], 100) :]
    assert len(expected(bare, 44100)) < 0.9 * len(whole)
    # Only the header tells of the encoder's delay.
    assert_same(decoded(bare, rate=44100)[576:][: len(whole)], whole)
    joined = decoded(MP3 + ID3_V1 + ID3 + MP3, rate=44100)
    assert 0 <= len(joined) - 2 * len(whole) < 4 * 1152
    assert_same(joined[-20000:], whole[-20000:])


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (b"", "it is empty"),
        (b"a transcript" * 50, "no WAV, FLAC, MP3 or Ogg"),
        (encoded(seconds=0), "no samples"),
        (WAV[:30], "truncated"),
        *((FILES[n][:-1500], "truncated") for n in ("24-bit", "rf64", "mp3", "vorbis", "opus")),
        (FLAC[: len(FLAC) // 2], "Cannot decode"),
        (wav_claiming(1000), "counts 1000 bytes of samples, and 32000 follow"),
        (flac_claiming(1000), "counts 1000 samples, and it has 144000"),
        (flac_claiming(2**32 - 1), "and it has 144000"),
        (WAV[:24] + struct.pack("<I", 1) + WAV[28:], "rate of 1 Hz"),
        (with_hole(MP3), "damaged at byte"),
        (MP3 + encoded(48000, "MP3", channels=2), "sample rate or its channels change"),
        (FILES["vorbis"] + encoded(8000, "OGG"), "several streams"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_whatever_the_crop(file, reason):
    with refused(reason, f"{len(file)} bytes"):
        decoded(file, 0, 100)


def test_damage_among_the_samples_is_refused_where_it_is_read():
    soundfile.write(nan := io.BytesIO(), np.array([0, np.nan]), 16000, "FLOAT", format="WAV")
    for file in (with_hole(FLAC), with_hole(FILES["vorbis"]), nan.getvalue()):
        with refused("Cannot decode"):
            decoded(file)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, _files.__name__)
    monkeypatch.setitem(sys.modules, "soxr", None)
    with refused("soxr", "spark-tensor[audio]"):
        _libraries.audio_file()
