"""Loads the decoder, whose libraries are an extra."""

from typing import TYPE_CHECKING

from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from spark_tensor._audio._files import AudioFile


def audio_file() -> "type[AudioFile]":
    """Call this outside the handling of bad files, so that a missing library skips none."""
    try:
        from spark_tensor._audio._files import AudioFile
    except (ImportError, OSError) as missing:  # soundfile raises OSError if it has no libsndfile.
        raise TensorError(
            f"Decoding audio needs soundfile and soxr: {missing}. Run pip install "
            '"spark-tensor[audio]" wherever files are decoded.'
        ) from missing
    return AudioFile
