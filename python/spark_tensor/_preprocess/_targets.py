"""Finds the steps that map a prediction back, from the steps that made the column it predicts."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from spark_tensor._preprocess._concatenate import Concatenate
from spark_tensor._preprocess._encode import Encode
from spark_tensor._preprocess._impute import Impute
from spark_tensor._preprocess._layout import StatisticLayout
from spark_tensor._preprocess._outputs import Classify, Unscale
from spark_tensor._preprocess._scale import NOISY_CONSTANT, Scale
from spark_tensor._preprocess._step import Declared, Step
from spark_tensor._tensor._errors import TensorError

Classes = Mapping[str, Sequence[str]]


def checked(targets: Any) -> Mapping[str, str]:
    """Takes a user's argument, in which None stands for no targets."""
    if targets is None:
        return {}
    if not isinstance(targets, Mapping) or not all(
        isinstance(name, str) for pair in targets.items() for name in pair
    ):
        raise TensorError(
            f"targets is {targets!r}. Give a dict with the column that each output predicts."
        )
    return targets


def steps(fitted: Sequence[Step], classes: Classes, targets: Mapping[str, str]) -> list[Declared]:
    """Returns the steps for `targets`, which has the column that each output predicts.

    They undo that column's scalers in place, or add its class name as `predicted_COLUMN`.
    """
    declared = [step for step in fitted if isinstance(step, Declared)]
    found: list[Declared] = []
    for output, target in targets.items():
        own = _mapping(declared, classes, output, target)
        if not own:
            names = {*classes, *(step.output for step in declared)}
            known = sorted(name for name in names if _mapping(declared, classes, output, name))
            raise TensorError(
                f'Cannot map "{output}" back: no scaler or encoder of single categories writes '
                f'"{target}", and it has no class names. The columns that can be targets are {known}.'
            )
        if own[0].output in {step.output for step in found}:
            raise TensorError(f'Two of the targets would write "{own[0].output}". Leave one out.')
        found += own
    return found


def _mapping(
    fitted: list[Declared], classes: Classes, output: str, target: str
) -> Sequence[Declared]:
    if undone := _unscaling(fitted, output, target):
        return undone
    name, column = f"predicted_{target}", target
    for step in reversed(fitted):
        if step.output != column:
            continue
        if isinstance(step, Encode):
            names = _names(step, classes.get(step.input, ()))
            return [Classify(output, name, names, step.keep_unknown and not step.one_hot)]
        if not isinstance(step, Impute):
            return []
        column = step.input
    return [Classify(output, name, tuple(classes[column]), False)] if classes.get(column) else []


def _names(encoder: Encode, classes: Sequence[str]) -> tuple[str, ...]:
    """Returns an encoder's categories. One that numbers a class is replaced by that class's name."""
    if encoder.kind != "NUMBERS" or not classes:
        return encoder.categories
    return tuple(
        classes[int(each)] if re.fullmatch(r"\d+", each) and int(each) < len(classes) else each
        for each in encoder.categories
    )


def _unscaling(fitted: list[Declared], output: str, column: str) -> list[Unscale]:
    """Follows a column back through scalers, imputers and a concatenation."""
    found = []
    for at, step in reversed(list(enumerate(fitted))):
        if step.output != column:
            continue
        if isinstance(step, Scale):
            scale = tuple(1.0 if each == NOISY_CONSTANT else each for each in step.scale)
            found.append(Unscale(output, output, step.layout, step.shift, scale))
        elif isinstance(step, Concatenate):
            return found + _of_parts(fitted[:at], output, step)
        elif not isinstance(step, Impute):
            break
        column = step.reads[0]
    return found


def _of_parts(before: list[Declared], output: str, joining: Concatenate) -> list[Unscale]:
    """Returns one step that undoes the scalers of all joined columns, or none if they have none."""
    shift: list[float] = []
    scale: list[float] = []
    scaled = False
    for name, width in zip(joining.inputs, joining.widths, strict=True):
        shifts, scales = np.zeros(width), np.ones(width)
        for step in _unscaling(before, output, name):
            if step.layout.size > 1 and step.layout.axis not in (None, -1):
                # Flattening has lost which elements share a channel.
                return []
            scaled, factors = True, np.resize(step.scale, width)
            shifts, scales = shifts * factors + np.resize(step.shift, width), scales * factors
        shift += shifts.tolist()
        scale += scales.tolist()
    layout = StatisticLayout(None, (len(shift),))
    return [Unscale(output, output, layout, tuple(shift), tuple(scale))] if scaled else []
