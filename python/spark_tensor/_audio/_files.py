"""Decodes a file with libsndfile, and resamples it with soxr. Both are the extra `audio`."""

import contextlib
import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import soundfile
import soxr

from spark_tensor._audio import _containers, _mp3
from spark_tensor._audio._containers import Container, Parts
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

# The frames that are decoded at once, so that a long file is never in memory at its own rate.
_BLOCK = 1 << 16
# soxr's filter fades below float32's precision within so many samples of the lower rate.
_FILTER_REACH = 128
# Beyond this, the header is taken to be wrong.
_MOST_RATIO = 1000


class AudioFile:
    """An encoded sound. `length` counts its samples at `sample_rate`."""

    def __init__(self, contents: memoryview, sample_rate: int) -> None:
        self._size, self._rate = len(contents), sample_rate
        with self._refusing():
            self._container = container = _checked(contents.cast("B"))
            with _Decoder(_Reader(container.parts)) as decoder:
                self._own_rate: int = decoder.samplerate
                self._frames: int = decoder.count() if container.needs_count else decoder.frames
            if container.claimed not in (0, self._frames):
                raise ValueError(
                    f"its header counts {container.claimed} samples, and it has {self._frames}"
                )
            if not 1 / _MOST_RATIO <= self._own_rate / sample_rate <= _MOST_RATIO:
                raise ValueError(f"its rate of {self._own_rate} Hz is too far from {sample_rate}")
            # soxr rounds to the nearest, too.
            self.length = (2 * self._frames * sample_rate + self._own_rate) // (2 * self._own_rate)
            if not self.length:
                raise ValueError("it has no samples")

    def read(self, start: int, out: Array) -> None:
        """Fills `out` with mono samples. They are those that the whole file has from `start` on."""
        first, end, skip = self._frames_for(start, start + len(out))
        filled = 0
        with self._refusing():
            for block in self._resampled(first, end):
                kept = block[skip : skip + len(out) - filled]
                out[filled : filled + len(kept)] = kept
                filled, skip = filled + len(kept), max(0, skip - len(block))
            # With a length that ends in a half, soxr's floats may round the other way.
            out[filled:] = 0
            if not np.isfinite([out.min(), out.max()]).all():
                raise ValueError("it has samples that are NaN or infinite")

    def _frames_for(self, start: int, end: int) -> tuple[int, int, int]:
        """Returns the frames that some samples depend on, and how many samples precede those."""
        if self._own_rate == self._rate:
            return start, end, 0
        common = math.gcd(self._own_rate, self._rate)
        frames, samples = self._own_rate // common, self._rate // common
        reach = math.ceil(_FILTER_REACH * max(1, samples / frames))
        # Resampling starts where a frame and a sample fall on the same instant.
        periods = max(0, start - reach) // samples
        last = min(self._frames, (end + reach) * frames // samples + 1)
        return periods * frames, last, start - periods * samples

    def _resampled(self, first: int, end: int) -> Iterator[Array]:
        if self._own_rate == self._rate:
            yield from self._mono(first, end)
            return
        stream = soxr.ResampleStream(self._own_rate, self._rate, 1)
        yield from map(stream.resample_chunk, self._mono(first, end))
        yield stream.resample_chunk(np.empty(0, np.float32), last=True)

    def _mono(self, first: int, end: int) -> Iterator[Array]:
        parts, seek, skip = self._container.at(first)
        with _Decoder(_Reader(parts)) as decoder:
            for _ in decoder.exactly(skip + seek - decoder.towards(seek)):
                pass
            for block in decoder.exactly(end - first):
                # NumPy's mean over so short an axis is several times slower.
                yield sum(block.T[1:], block.T[0]) / np.float32(decoder.channels)
            if "reports a hole" in decoder.extra_info:
                raise ValueError("a page of it is damaged")

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, RuntimeError) as failure:
            cause = str(getattr(failure, "error_string", failure)).removeprefix("Error : ")
            raise TensorError(
                f"Cannot decode an audio file of {self._size} bytes: {cause.rstrip('.')}. "
                "Repair or remove it."
            ) from failure


def _checked(file: memoryview) -> Container:
    if not len(file):
        raise ValueError("it is empty")
    start = _containers.after_id3(file)
    magic = bytes(file[start : start + 4])
    if magic in (b"RIFF", b"RIFX", b"RF64") and bytes(file[start + 8 : start + 12]) == b"WAVE":
        return _containers.wav(file[start:])
    if magic == b"fLaC":
        return _containers.flac(file[start:])
    if magic == b"OggS":
        return _containers.ogg(file[start:])
    if (mp3 := _mp3.found_in(file, start)) is None:
        raise ValueError("it is no WAV, FLAC, MP3 or Ogg")
    return mp3


class _Decoder(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """soundfile would otherwise seek after each read, which in an MP3 garbles what follows."""
        return False

    def towards(self, frame: int) -> int:
        """Seeks if the codec can, as a telephone's GSM cannot. Returns the frame that is next."""
        return int(self.seek(frame)) if frame and super().seekable() else 0

    def exactly(self, frames: int) -> Iterator[Array]:
        """Gives blocks of float32[frames, channels]."""
        for at in range(0, frames, _BLOCK):
            wanted = min(_BLOCK, frames - at)
            block = self.read(wanted, "float32", always_2d=True)
            if len(block) < wanted:
                raise ValueError("it is damaged, and has fewer samples than its header counts")
            yield block

    def count(self) -> int:
        return sum(iter(lambda: len(self.read(_BLOCK, "float32")), 0))


class _Reader:
    """A file over some buffers, end to end. BytesIO would copy hours of sound for one crop."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._size, self._at = parts, sum(map(len, parts)), 0

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, (0, self._at, self._size)[whence] + offset)
        return self._at

    def readinto(self, buffer: Any) -> int:
        at, filled = self._at, 0
        for part in self._parts:
            piece = part[at : at + len(buffer) - filled]
            buffer[filled : filled + len(piece)] = piece
            at, filled = max(0, at - len(part)), filled + len(piece)
        self._at += filled
        return filled
