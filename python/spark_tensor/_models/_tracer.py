"""Learns a model's signature from trial runs on example rows, as Java's `ModelTracer` does."""

from collections.abc import Sequence

import numpy as np

from spark_tensor._models import _example, _signature, _steps, _trials
from spark_tensor._models._example import Example
from spark_tensor._preprocess import _numeric
from spark_tensor._preprocess._functions import PythonFunction
from spark_tensor._preprocess._pad import Cut, Pad
from spark_tensor._preprocess._step import Columns, Step
from spark_tensor._serving import _arguments, _parts
from spark_tensor._serving._manifest import Port
from spark_tensor._tensor import _arrays, _results
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Plain
from spark_tensor._tensor._errors import TensorError


class ModelTracer:
    """Finds the outputs' dtypes, which of their axes vary, and whether padding changes them.

    The caller runs the network on `arguments`, and passes the results to `finish`.

    Args:
        steps: Those that made `prepared` of `raw`, with their functions loaded.
        pad: The padded columns, with no cuts yet.
    """

    def __init__(
        self,
        raw: Example,
        steps: Sequence[Step],
        prepared: Example,
        pad: Pad,
        features: Sequence[str],
    ) -> None:
        self._pad = pad
        self.features = _signature.features(prepared, features, pad)
        self.inputs = _signature.inputs(raw, steps, pad)
        together = {name: prepared.columns[name] for name in map(pad.source, features)}
        whole = self._without_nulls(together)
        if any(step.NAME == PythonFunction.NAME for step in steps):
            _require_row_by_row(raw.columns, steps, together)
        self._trials = _trials.of(whole, pad)

    def arguments(self) -> list[list[Array]]:
        """Returns the network's arguments for each trial."""
        return [_arguments.of(each.padded, self.features, self._pad) for each in self._trials]

    def finish(
        self, names: Sequence[str], results: Sequence[Sequence[Array]]
    ) -> tuple[tuple[Port, ...], Pad]:
        """Returns the outputs, and the padding with their cuts. `results` are those of each trial."""
        for trial, result in zip(self._trials, results, strict=True):
            if len(result) != len(names) or any(each.shape[:1] != (trial.rows,) for each in result):
                gives = ", ".join(_arrays.signature(each.dtype, each.shape) for each in result)
                raise TensorError(
                    f"For {trial.rows} rows, the network gives [{gives}], and the outputs are named "
                    f"[{', '.join(names)}]. Name each, and give each a first axis of the rows."
                )
        outputs: list[Port] = []
        cuts: list[Cut] = []
        # Without a mask, padding may change any row's answer, even if the few trial rows agree.
        has_mask = any(each.mask or each.column.endswith("mask") for each in self._pad.columns)
        by_length = len(self._trials) > 1 and not has_mask
        for name, per_trial in zip(names, zip(*results, strict=True), strict=True):
            outputs.append(self._output(name, per_trial, cuts))
            by_length = by_length or self._changes_with_padding(name, per_trial, cuts)
        _signature.require_numbers(self.features, outputs)
        return tuple(outputs), Pad(self._pad.columns, tuple(cuts), by_length)

    def _output(self, name: str, results: Sequence[Array], cuts: list[Cut]) -> Port:
        """Returns an output's port, and adds the cuts of its axes."""
        if len({each.ndim for each in results}) > 1:
            raise TensorError(
                f'The number of axes of "{name}" depends on the rows\' lengths. Give it one rank.'
            )
        shape = []
        for axis in range(results[0].ndim - 1):
            lengths = [each.shape[axis + 1] for each in results]
            varies = len(set(lengths)) > 1
            shape.append(-1 if varies else lengths[0])
            alike = [
                Cut(name, axis, each.column, own)
                for each in self._pad.columns
                for own in self._trials[0].free_axes(each)
                if varies and lengths == [trial.shape(each.column)[own] for trial in self._trials]
            ]
            cuts += alike[:1]
        return Port(name, _arrays.name_of(results[0].dtype), tuple(shape))

    def _changes_with_padding(self, name: str, results: Sequence[Array], cuts: list[Cut]) -> bool:
        """Tells whether a row's output alone differs from its output with more padding."""
        together = self._trials[-1].rows_of(name, results[-1], cuts)
        return not all(
            _agree(trial.rows_of(name, result, cuts)[0], among)
            for trial, result, among in zip(self._trials[1:-1], results[1:], together, strict=False)
        )

    def _without_nulls(self, columns: Columns) -> Columns:
        """Returns the rows that have no null feature, since a network cannot be run on one."""
        ragged = {each.name for each in self.features if _arguments.is_ragged(each, self._pad)}
        for name, column in columns.items():
            if isinstance(column, Plain) and self._pad.of(name) is None and name not in ragged:
                sizes = np.diff(_numeric.rows_of(name, column).offsets)[_example.present(column)]
                if len(set(sizes)) > 1:
                    raise TensorError(
                        f'The arrays in column "{name}" differ in length. Give it a padding; or in the '
                        "example, make it ragged: a Ragged, or with the jar, tensor_as_ragged(column)."
                    )
        whole = np.flatnonzero(np.all(list(map(_example.present, columns.values())), 0))
        if not len(whole):
            raise TensorError("No row of the example has all of the features. Give other rows.")
        return _parts.take(columns, whole)


def _require_row_by_row(raw: Columns, steps: Sequence[Step], together: Columns) -> None:
    """Requests are merged, so a function that looks at other rows would give wrong answers."""
    for row in range(_results.same_length(raw)):
        alone = _steps.applied(steps, _parts.between(raw, row, row + 1))
        for name, column in together.items():
            if not _agree(
                _numeric.rows_of(name, alone[name])[0], _numeric.rows_of(name, column)[row]
            ):
                raise TensorError(
                    f'The feature "{name}" differs when row {row} of the example is prepared alone. '
                    "Use functions that draw nothing at random, and look at no other row: fit "
                    "statistics in a stage, and leave padding to pad."
                )


def _agree(left: Array | None, right: Array | None) -> bool:
    """Compares two rows, with a tolerance for floats that were summed in another order."""
    if left is None or right is None:
        return left is right
    if left.shape != right.shape or not _numeric.is_floating(left.dtype):
        return np.array_equal(left, right)
    ones, others = left.astype(np.float64), right.astype(np.float64)
    most = np.abs(ones[np.isfinite(ones)]).max(initial=0)
    noise = most * (1e-2 if left.dtype.itemsize == 2 else 2e-5)
    return np.allclose(ones, others, rtol=0, atol=noise, equal_nan=True)
