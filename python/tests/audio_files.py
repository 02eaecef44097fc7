"""Seeded sounds, and their files."""

import io

import numpy as np
import soundfile
import soxr


def sound(rate, seconds=1.0, channels=1):
    """A rising tone, with noise at its start, so that no two crops are alike and bit rates vary."""
    time = np.arange(int(rate * seconds))[:, None] / rate
    noise = np.random.default_rng(0).normal(0, 0.1, (len(time), channels)) * (time < seconds / 3)
    return (0.3 * np.sin(2 * np.pi * (200 + 100 * time) * time) + noise).astype(np.float32)


def encoded(rate=16000, form="WAV", encoding=None, seconds=1.0, channels=1):
    file = io.BytesIO()
    soundfile.write(file, sound(rate, seconds, channels), rate, encoding, format=form)
    return file.getvalue()


def expected(file, rate=16000):
    """What the two libraries give for a whole file, in one call each."""
    with soundfile.SoundFile(io.BytesIO(file)) as opened:
        mono = opened.read(opened.frames, "float32", always_2d=True).mean(1)
        return mono if opened.samplerate == rate else soxr.resample(mono, opened.samplerate, rate)


def assert_same(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=0)
