"""A folder of sound, as samples and as files for a loader."""

import pytest
import spark_tensor as st
from audio_files import assert_same, encoded, expected
from helpers import refused
from spark_tensor import audio

FILES = {
    "no/_a.WAV": encoded(44100, "WAV", "PCM_24", 0.5, 2),
    "no/b.flac": encoded(8000, "FLAC", seconds=1.25),
    "yes/c.mp3": encoded(22050, "MP3"),
}


@pytest.fixture
def folder(tmp_path):
    for name, contents in (FILES | {"yes/c.txt": b"yes", "covers/c.jpg": b"?"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(contents)
    return tmp_path


def test_files_of_any_rate_become_samples_of_one_and_a_bad_one_is_named(spark, folder):
    (folder / "yes/void.ogg").touch()
    df = st.read_audio(spark, folder, sample_rate=16000, on_error="null")
    assert df.columns == ["path", "class", "label", "audio"]
    assert str(st.describe(df)["audio"]) == "ragged float32[?]"
    assert df.schema["label"].metadata["sparktensor.classes"] == ["no", "yes"]
    *rows, void = df.collect()
    assert tuple(void) == (f"file:{folder}/yes/void.ogg", "yes", 1, None)
    for row, (name, file) in zip(rows, FILES.items(), strict=True):
        assert (row.path, row["class"]) == (f"file:{folder}/{name}", name.split("/")[0])
        assert_same(row.audio, expected(file))
    chunks = st.read_audio(spark, folder, sample_rate=16000, chunk_length=16000, on_error="skip")
    rows = chunks.collect()
    assert [(row.label, row.chunk_start) for row in rows] == [(0, 0), (0, 0), (0, 16000), (1, 0)]
    assert_same(rows[2].audio, expected(FILES["no/b.flac"])[16000:])
    with pytest.raises(Exception, match=r"yes/void\.ogg: Cannot decode .* it is empty"):
        st.read_audio(spark, folder, sample_rate=16000).collect()
    with refused("sample_rate"):
        st.read_audio(spark, folder)
    with refused("jpg=1", "holds the audio files"):
        st.read_audio(spark, folder / "covers", sample_rate=16000)


def test_a_missing_folder_of_sound_or_images_is_refused(spark, folder):
    with refused(f"{folder}/maybe", "does not exist", "audio files"):
        st.read_audio(spark, folder / "maybe", sample_rate=16000)
    with refused("covers/*.jpg", "does not exist", "images", "wildcards"):
        st.read_images(spark, folder / "covers/*.jpg")


def test_a_loader_crops_files_as_it_crops_their_samples(spark, folder):
    def loaded(df, *steps):
        (batch,) = st.iter_batches(df, audio={"audio": [*steps]}, key="path", seed=1)
        return batch["audio"].values[batch["path"].argsort()], sorted(batch["audio"].lengths)

    crop = audio.RandomCrop(9000)
    files = loaded(st.read_audio(spark, folder, decode=False), audio.Decode(16000), crop)
    samples = loaded(st.read_audio(spark, folder, sample_rate=16000), crop)
    assert files[1] == samples[1] == [8000, 9000, 9000]
    assert_same(files[0], samples[0])
