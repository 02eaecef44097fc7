"""A saved model on a device, in this process: its preprocessing and its network."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from spark_tensor._preprocess import _encode, _pad, _step
from spark_tensor._preprocess._functions import PythonFunction
from spark_tensor._preprocess._step import Columns, Step
from spark_tensor._serving import _arguments, _parts
from spark_tensor._serving._length_batching import LengthBatching
from spark_tensor._serving._manifest import Manifest
from spark_tensor._serving._network import Network
from spark_tensor._tensor import _arrays, _columns, _results
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Column, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError

# Bounds the one-hot rows of one run. With a million categories, each row takes 4 MB.
_ONE_HOT_BYTES = 32 << 20


class Scorer:
    """Takes raw columns and gives the outputs, as Java's `Scorer` does. Threads may share it.

    Args:
        manifest: One that does not need a JVM.
        files: The network's files or their bytes, by name, which are checked against the manifest.
        trust_code: Whether the Python functions may run. Without it, a model with any is refused.
        gpu: A CUDA ordinal, or None for the CPU.
        threads: How many cores the network may use; 0 for all.
        where: Names the model in errors.
        in_place: Whether the files never change, so that processes may share their memory.
    """

    def __init__(
        self,
        manifest: Manifest,
        files: Mapping[str, Path | bytes],
        *,
        trust_code: bool = False,
        gpu: int | None = None,
        threads: int = 0,
        where: str = "this model",
        in_place: bool = False,
    ) -> None:
        if manifest.needs_jvm:
            raise TensorError(
                f"Only a JVM runs {where}, which has DJL or TorchScript weights, or a Java mapper. "
                "Use a session with the jar, or save it as ONNX with no Java mapper."
            )
        manifest.require_trust(trust_code)
        self.manifest = manifest
        self._results = manifest.network_outputs or manifest.outputs
        self._network = Network(files, manifest.checksums, gpu, threads, where, in_place)
        steps, self._pad = _pad.split(manifest.steps)
        self._steps = runnable(steps)
        size = self._network.size
        self._batching = LengthBatching.of(size, gpu is not None, manifest.embedding is not None)
        encoders = [
            own for own in map(_encode.encoder_in, steps) if isinstance(own, _encode.Encode)
        ]
        row_bytes = 1 + sum(4 * own.cardinality for own in encoders if own.one_hot)
        self._max_rows = max(1, _ONE_HOT_BYTES // row_bytes)

    def __call__(self, columns: Columns) -> dict[str, Column]:
        """Returns each output as `Stacked`, or as ragged `Tensors` if its length varies.

        The names of classes are `Plain` strings.

        The columns have the names of the model's inputs; others are ignored. Raises `BadRows`, with a
        `TensorError` for each, if certain rows fail: the rest may then be run again. Any other fault
        is a `TensorError`.
        """
        names = [port.name for port in self.manifest.inputs]
        _columns.check_names(names, list(columns))
        raw = {name: _columns.densified(columns[name]) for name in names}
        return _parts.in_parts(self._scored, raw, self._max_rows)

    def _scored(self, raw: Columns) -> dict[str, Column]:
        count = _results.same_length(raw)
        if not count:
            empty = [
                np.empty([0, *(max(0, n) for n in p.shape)], _arrays.dtype_of(p.dtype))
                for p in self._results
            ]
            return self._outputs({}, 0, empty)
        prepared = _step.apply(self._steps, raw)
        if (left := _results.same_length(prepared)) != count:
            raise TensorError(
                f"The preprocessor gave {left} rows for {count}. A model's mapper must give one for each."
            )
        _arguments.require_whole(prepared, self.manifest.features, self._pad, self._steps)
        groups = self._runs(prepared, count)
        if len(groups) <= 1:
            return self._run(prepared, count)
        sources = {self._pad.source(port.name) for port in self.manifest.features}
        sources |= {each.column for each in self._pad.columns}
        needed = {name: prepared[name] for name in sources}
        parts = [self._run(_parts.take(needed, rows), len(rows)) for rows in groups]
        return _parts.take(_parts.joined(parts), np.concatenate(groups).argsort())

    def _runs(self, prepared: Columns, count: int) -> list[Array]:
        """Returns the rows that go through the network together, or nothing if none is padded."""
        if not self._pad.columns:
            return []
        groups = self._pad.groups(prepared) if self._pad.by_length else [np.arange(count)]
        sizes = self._pad.sizes(prepared)
        return [run for rows in groups for run in self._batching.runs(rows, sizes)]

    def _run(self, prepared: Columns, count: int) -> dict[str, Column]:
        arguments = _arguments.of(self._pad.apply(prepared), self.manifest.features, self._pad)
        return self._outputs(prepared, count, self._network(arguments))

    def _outputs(self, prepared: Columns, count: int, results: list[Array]) -> dict[str, Column]:
        ports = self._results
        if len(results) < len(ports):
            raise TensorError(
                f"The network gave {len(results)} outputs, and its signature has {len(ports)}. "
                "Save the model again."
            )
        outputs: dict[str, Column] = {}
        for port, result in zip(ports, results, strict=False):
            fits = _arguments.matches(result.shape, (count, *port.shape))
            if not fits or _arrays.name_of(result.dtype) != port.dtype:
                raise TensorError(
                    f"For {count} rows, the network gave {_arrays.signature(result.dtype, result.shape)}, "
                    f"and its signature has {port} for each. Export it with a first axis that varies, "
                    "and no other unless a feature is padded."
                )
            outputs[port.name] = (
                Tensors("ragged", self._pad.rows_of(port.name, result, prepared))
                if -1 in port.shape
                else Stacked(result)
            )
        return _step.apply(self.manifest.output_steps, outputs)


def runnable(steps: Sequence[Step]) -> list[Step]:
    """Returns the steps with each Python function loaded, which runs its code: trust it first."""
    if not any(isinstance(step, PythonFunction) for step in steps):
        return list(steps)
    # It imports PyArrow's kernels, which a model without functions can load without.
    from spark_tensor._serving._functions import LoadedFunction

    return [LoadedFunction(step) if isinstance(step, PythonFunction) else step for step in steps]
