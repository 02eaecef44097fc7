"""A loader's audio steps."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from audio_files import assert_same, encoded, expected
from helpers import refused
from spark_tensor import audio

FILES = [
    encoded(44100, "WAV", "PCM_24", 1, 2),
    encoded(8000, "FLAC", seconds=0.25),
    encoded(22050, "MP3", seconds=2),
    encoded(16000, "OGG"),
]
WHOLE = [expected(file) for file in FILES]
DECODE = audio.Decode(16000)
RANDOM = {"x": [DECODE, audio.RandomCrop(6000)]}
LENGTHS = [6000, 4000, 6000, 6000]


def opened(folder, rows, **more):
    path = folder / f"{len(list(folder.iterdir()))}.parquet"
    pq.write_table(pa.table({"id": range(len(rows)), "x": rows, **more}), path)
    return st.open(path)


def batches(data, steps=RANDOM, epoch=0, **options):
    with data.loader(audio=steps, **{"use_torch": False} | options) as loader:
        return list(loader.epoch(epoch))


def start_of(crop, whole):
    (near,) = np.nonzero(np.abs(whole[: len(whole) - len(crop) + 1] - crop[0]) < 1e-5)
    (start,) = (at for at in near if np.allclose(whole[at : at + len(crop)], crop, atol=1e-5))
    return int(start)


def test_clips_come_whole_or_cropped_and_padded_with_their_lengths(tmp_path):
    data = opened(tmp_path, FILES)
    (batch,) = batches(data, {"X": [DECODE]})
    assert isinstance(batch["x"], st.Ragged) and batch["x"].dtype == np.float32
    for row, whole in zip(batch["x"], WHOLE, strict=True):
        assert_same(row, whole)
    first = {"x": [DECODE, audio.Crop(6000)]}
    (batch,) = batches(data, first, use_torch=True)
    assert batch["x"].lengths.tolist() == batch["x"].mask.sum(1).tolist() == LENGTHS
    assert_same(batch["x"].values.numpy(), [np.append(w, [0] * 6000)[:6000] for w in WHOLE])
    assert {b["x"].values.shape for b in batches(data, first, batch_size=1)} == {(1, 6000)}
    padding = st.Padding(length=7000, mask="attention_mask")
    (batch,) = batches(data, first, pad={"x": padding}, dtypes={"x": "float16"})
    assert (batch["x"].shape, batch["x"].dtype) == ((4, 7000), np.float16)
    assert batch["attention_mask"].sum(1).tolist() == LENGTHS


def test_random_crops_depend_on_the_seed_the_epoch_and_the_row_and_resume(tmp_path):
    data = opened(tmp_path, FILES * 3, clean=FILES * 3)
    steps = RANDOM | {"clean": RANDOM["x"]}

    def starts(found):
        places = {}
        for batch in found:
            assert (batch["x"].values == batch["clean"].values).all()
            for i, row, n in zip(batch["id"], batch["x"].values, batch["x"].lengths, strict=True):
                places[int(i)] = start_of(row[:n], WHOLE[i % 4])
        return places

    first = starts(batches(data, steps, seed=1))
    assert len(set(first.values())) == 10
    assert starts(batches(data, steps, shuffle_seed=1, batch_size=5, threads=1)) == first
    assert first not in (starts(batches(data, steps, e, seed=s)) for e, s in ((1, 1), (0, 2)))
    options = {"audio": steps, "shuffle_seed": 1, "batch_size": 5, "use_torch": False}
    with data.loader(**options) as loader:
        before = starts([next(iter(loader))])
        state = loader.state_dict()
    with data.loader(resume=state, **options) as loader:
        after = starts(loader)
    assert len(after) == 7 and before | after == first


def test_samples_and_hugging_face_s_audio_get_the_crops_of_files(tmp_path):
    (wanted,) = batches(opened(tmp_path, FILES))
    structs = [{"bytes": file, "path": "a.wav"} for file in FILES]
    (batch,) = batches(opened(tmp_path, structs))
    assert_same(batch["x"].values, wanted["x"].values)
    samples = opened(tmp_path, pa.array(WHOLE, pa.list_(pa.float32())))
    (batch,) = batches(samples, {"x": RANDOM["x"][1:]})
    assert_same(batch["x"].values, wanted["x"].values)
    partly = opened(tmp_path, [*structs, {"path": "b.wav"}])
    with refused('"x"', "'b.wav'", "no bytes", "read_audio", f"number {len(structs)}"):
        batches(partly)
    with pytest.warns(UserWarning, match="'b.wav' and no bytes"):
        (batch,) = batches(partly, on_error="skip")
    assert_same(batch["x"].values, wanted["x"].values)
    with refused('"x"', "rate is unknown"):
        batches(samples)
    with refused('"x"', "int64[2]", "float32"):
        batches(opened(tmp_path, [[1, 2]]), {"x": [audio.Crop(1)]})


def test_a_transform_a_table_and_a_sequence_get_the_real_samples(tmp_path):
    data = opened(tmp_path, FILES)
    (batch,) = batches(data, transform=lambda row: {"n": len(row["x"])}, threads=1)
    assert batch["n"].tolist() == [len(row) for row in batch["x"]] == LENGTHS
    (frame,) = batches(data, batch_format="pandas")
    assert [len(row) for row in frame["x"]] == LENGTHS
    (lengths,) = batches(data, collate_fn=lambda batch: batch["x"].lengths)
    assert lengths.tolist() == LENGTHS
    (batch,) = batches(data.sequences(2))
    assert (
        batch["x"].values.shape[1:] == (2, 6000) and batch["x"].lengths[0].tolist() == LENGTHS[:2]
    )


@pytest.mark.parametrize("options", [{}, {"use_torch": True}, {"collate_fn": dict}])
def test_a_bad_file_is_named_or_skipped(tmp_path, options):
    rows = [FILES[0][:-5000], None, FILES[1], b""]
    data = opened(tmp_path, rows, path=["cut.wav", "null.wav", "good.flac", "void.wav"])
    with refused('"x"', "truncated", "cut.wav"):
        batches(data, **options)
    with pytest.warns(UserWarning, match="A row is skipped") as caught:
        found = batches(data, on_error="skip", batch_size=2, **options)
    assert [tuple(b["x"].values.shape) for b in found] == [(0, 6000), (1, 6000)]
    assert found[1]["id"].tolist() == [2] and len(caught) == 3
    with pytest.warns(UserWarning, match="A row is skipped"):
        found = batches(data, {"x": [DECODE]}, on_error="skip", batch_size=2, **options)
    assert [len(b["x"]) for b in found] == [0, 1]


def test_a_batch_s_size_is_that_of_its_samples_and_not_of_its_files(tmp_path):
    data = opened(tmp_path, FILES)
    assert len(FILES[0]) > 200_000 and batches(data, max_batch_bytes=200_000)
    with refused("272000 bytes", "max_batch_bytes"):
        batches(data, {"x": [DECODE]}, max_batch_bytes=200_000)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ({"x": [audio.Crop(5)]}, "Decode(sample_rate)"),
        ({"x": [audio.Crop(5), DECODE]}, "Decode first"),
        ({"x": DECODE}, "Give a list"),
        ({"y": [DECODE]}, 'no column "y"'),
        ([DECODE], "Give a dict"),
    ],
)
def test_wrong_steps_are_refused(tmp_path, steps, words):
    with refused(words):
        opened(tmp_path, FILES).loader(audio=steps)
    with refused("Crop's length is 0.5"):
        audio.Crop(0.5)
