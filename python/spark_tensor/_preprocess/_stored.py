"""Steps as the JSON that pipelines and saved models hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from spark_tensor._images._program import ImageProgram
from spark_tensor._preprocess import _image_steps, _json
from spark_tensor._preprocess._concatenate import Concatenate
from spark_tensor._preprocess._encode import CategoryEncoder, Encode, EncodeEach, Hash
from spark_tensor._preprocess._functions import JavaFunction, PythonFunction
from spark_tensor._preprocess._image_steps import ImageParams, RunImageSteps
from spark_tensor._preprocess._impute import Impute
from spark_tensor._preprocess._moments import Summary
from spark_tensor._preprocess._outputs import Classify, Unscale
from spark_tensor._preprocess._pad import Pad
from spark_tensor._preprocess._prefix import Prefix
from spark_tensor._preprocess._scale import Scale
from spark_tensor._preprocess._step import Step
from spark_tensor._preprocess._tokenize import Tokenize

_VERSION = 1
_STEPS: dict[str, type[Step]] = {
    kind.NAME: kind
    for kind in (
        *(Concatenate, Scale, Impute, Encode, Hash, EncodeEach, Prefix, Tokenize),
        *(RunImageSteps, JavaFunction, PythonFunction, Pad, Unscale, Classify),
    )
}


@dataclass(frozen=True)
class _Preprocessor:
    version: int
    steps: tuple[Step, ...]
    statistics: dict[str, Summary] = field(default_factory=dict)


def parse(text: str) -> tuple[Step, ...]:
    """Reads what `to_json`, or Java's `Preprocessor.toJson`, wrote."""
    return _read(text).steps


def statistics(text: str) -> dict[str, Summary]:
    """Returns what is stored beside the steps of scalers, by the column that each writes."""
    return _read(text).statistics


def _read(text: str) -> _Preprocessor:
    what = "This preprocessor"
    with _json.reading(what):
        stored: _Preprocessor = _json.record(
            _Preprocessor, _json.versioned(what, text, _VERSION), READERS
        )
    return stored


def to_json(steps: Sequence[Step], statistics: dict[str, Summary] | None = None) -> str:
    return _json.dumps(_Preprocessor(_VERSION, tuple(steps), statistics or {}))


def step_of(stored: Any) -> Step:
    """Reads one step. The step "image" of earlier releases becomes the image steps that equal it."""
    fields = dict(stored)
    name = fields.pop("step", None)
    if name == "image":
        params: ImageParams = _json.record(ImageParams, fields, READERS)
        return params.to_step()
    if name not in _STEPS:
        raise ValueError(f'it has the unknown step "{name}"')
    step: Step = _json.record(_STEPS[name], fields, READERS)
    return step


def _encoder_of(stored: Any) -> Step:
    if not isinstance(step := step_of(stored), CategoryEncoder):
        raise TypeError(f'"{step.NAME}" is no encoder')
    return step


READERS: _json.Readers = {
    Step: step_of,
    CategoryEncoder: _encoder_of,
    ImageProgram: _image_steps.program_of,
}
