"""A saved model's manifest.json, as Java's `ModelManifest` has it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from spark_tensor._preprocess import _json, _stored
from spark_tensor._preprocess._functions import JavaFunction, PythonFunction
from spark_tensor._preprocess._outputs import Classify
from spark_tensor._preprocess._step import Declared, Step
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._columns import Stacked
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import TensorSpec

FILE = "manifest.json"
_NEWEST = 3
_WITH_OUTPUT_STEPS = 3
WEIGHTS_FILES = {"ONNX": "model.onnx", "TORCHSCRIPT": "model.pt", "DJL": "model.params"}
# The only file that an ONNX graph may name for its weights.
DATA_FILE = "model.onnx.data"


@dataclass(frozen=True)
class Port:
    """A column in a model's signature.

    Args:
        dtype: A tensor's dtype, or "string" or "binary".
        shape: That of a row: empty for one value, and with -1 for a length that varies.
    """

    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def spec(self) -> TensorSpec | None:
        """None for strings and bytes."""
        if self.dtype in ("string", "binary"):
            return None
        return TensorSpec("ragged" if -1 in self.shape else "fixed", self.dtype, self._lengths)

    @property
    def signature(self) -> str:
        """Text such as `int64[?]`, or for one value, the dtype alone."""
        return _arrays.signature(self.dtype, self._lengths) if self.shape else self.dtype

    @property
    def _lengths(self) -> list[int | None]:
        return [None if length < 0 else length for length in self.shape]

    def __str__(self) -> str:
        text = self.dtype if self.spec is None else _arrays.signature(self.dtype, self._lengths)
        return f"{self.name}: {text}"


@dataclass(frozen=True)
class Embedding:
    """Marks a model that embeds text. Its steps are a `Prefix`, a `Tokenize` and a `Pad`.

    Args:
        prompts: By name, the texts that the prefix may have. The network depends on none.
        normalized: Whether each vector has a length of 1.
    """

    prompts: dict[str, str]
    normalized: bool


@dataclass(frozen=True)
class Manifest:
    """Its version is the lowest that can hold it: 2 with Python code, 3 with any optional field.

    Args:
        network_outputs: What the `output_steps` turn into the outputs; empty if there are none.
        data_sha256: The checksum of an ONNX graph's external data; empty if it has none.
    """

    version: int
    inputs: tuple[Port, ...]
    steps: tuple[Step, ...]
    features: tuple[Port, ...]
    outputs: tuple[Port, ...]
    weights: Literal["ONNX", "TORCHSCRIPT", "DJL"]
    block_class: str
    sha256: str
    classes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    network_outputs: tuple[Port, ...] = ()
    output_steps: tuple[Step, ...] = ()
    embedding: Embedding | None = None
    data_sha256: str = ""

    @staticmethod
    def parse(text: str | bytes, where: str) -> "Manifest":
        """Runs none of the model's code. `where` names the model in errors."""
        what = f"The manifest of {where}"
        with _json.reading(what):
            stored = _json.versioned(what, text, _NEWEST)
            manifest: Manifest = _json.record(Manifest, stored, _stored.READERS)
        return manifest

    @staticmethod
    def read(folder: Path, where: str) -> "Manifest":
        if folder.is_file():
            raise TensorError(
                f"{where} is a file, and a saved model is a folder. Give the folder that save_model made."
            )
        try:
            return Manifest.parse((folder / FILE).read_bytes(), where)
        except (FileNotFoundError, NotADirectoryError) as failure:
            raise missing(where, FILE) from failure
        except OSError as failure:
            raise TensorError(f"{FILE} in {where} cannot be read: {failure.strerror}.") from failure

    def to_json(self) -> str:
        return _json.dumps(self)

    def with_output_steps(self, steps: Sequence[Declared]) -> "Manifest":
        """Maps the outputs back. A run on a row of zeros refuses a step that does not fit."""
        if not steps:
            return self
        ports = {port.name: port for port in self.outputs}
        names = list(ports)
        for step in steps:
            if step.reads[0] not in names:
                raise TensorError(
                    f'The network has no output "{step.reads[0]}". Use one of {names}.'
                )
            read = ports[step.reads[0]]
            shape = [1, *(1 if length < 0 else length for length in read.shape)]
            step.compute(Stacked(np.zeros(shape, _arrays.dtype_of(read.dtype))))
            if not isinstance(step, Classify):
                ports[read.name] = Port(read.name, "float64", read.shape)
            elif step.output in ports or -1 in read.shape:
                raise TensorError(
                    f'Cannot add "{step.output}" to the outputs [{", ".join(map(str, ports.values()))}]. '
                    "A class is named once, from an output of one shape."
                )
            else:
                ports[step.output] = Port(step.output, "string", ())
        return replace(
            self,
            version=_WITH_OUTPUT_STEPS,
            outputs=tuple(ports.values()),
            network_outputs=self.outputs,
            output_steps=tuple(steps),
        )

    @property
    def checksums(self) -> dict[str, str]:
        """Those of the network's files, by name."""
        data = {DATA_FILE: self.data_sha256} if self.data_sha256 else {}
        return {WEIGHTS_FILES[self.weights]: self.sha256, **data}

    def files_in(self, folder: Path) -> dict[str, Path]:
        """Returns the network's files, by name."""
        return {name: folder / name for name in self.checksums}

    @property
    def functions(self) -> list[PythonFunction]:
        return [step for step in self.steps if isinstance(step, PythonFunction)]

    @property
    def needs_jvm(self) -> bool:
        return self.weights != "ONNX" or any(isinstance(step, JavaFunction) for step in self.steps)

    def require_trust(self, trust_code: bool) -> None:
        if self.functions and trust_code is not True:
            raise TensorError(
                f"This model has Python code, [{', '.join(each.name for each in self.functions)}], "
                "which can do anything that you can. If you trust where it came from, give "
                "trust_code=True, or --trust-code to the server."
            )


def missing(where: str, file: str) -> TensorError:
    return TensorError(
        f"{where} is no saved model: a file is missing, {file}. Give the folder that save_model made."
    )
