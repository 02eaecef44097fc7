"""A list of audio steps that has been checked as a whole."""

from dataclasses import dataclass
from typing import Any

from spark_tensor import audio
from spark_tensor._tensor._columns import Field
from spark_tensor._tensor._errors import TensorError


@dataclass(frozen=True)
class AudioProgram:
    sample_rate: int | None
    """None for a column of samples, which are not decoded."""
    length: int | None
    """None where clips stay whole."""
    is_random: bool

    @staticmethod
    def of(steps: Any, column: Field) -> "AudioProgram":
        rest: list[Any] = list(steps) if isinstance(steps, list | tuple) else [None]
        decode = rest.pop(0) if rest and isinstance(rest[0], audio.Decode) else None
        crop = rest.pop() if rest and isinstance(rest[-1], audio.Crop | audio.RandomCrop) else None
        if rest:
            raise TensorError(
                f"Its audio steps are {steps!r}. Give a list of those in spark_tensor.audio: Decode "
                "first, and then one Crop or RandomCrop. Other functions go into a transform."
            )
        if decode and column.is_numeric:
            raise TensorError(
                "It holds samples, whose rate is unknown, so they cannot be resampled. Leave Decode "
                "out, or keep the files with read_audio(decode=False)."
            )
        if not decode and not column.is_numeric:
            raise TensorError(
                "Its files may differ in their sample rates. Start its steps with "
                "audio.Decode(sample_rate), which gives them one."
            )
        return AudioProgram(
            decode.sample_rate if decode else None,
            crop.length if crop else None,
            isinstance(crop, audio.RandomCrop),
        )

    def span(self, samples: int, uniform: float) -> tuple[int, int]:
        """Returns the start and the end of what is kept of a clip, for a draw below 1."""
        kept = min(samples, self.length or samples)
        start = int(uniform * (samples - kept + 1)) if self.is_random else 0
        return start, start + kept
