"""Holds the stored steps to Java's results. `GoldenColumns` in `core` describes the file."""

import base64
import json
import math
import zlib
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from spark_tensor import Ragged, TensorError, TensorSpec
from spark_tensor._preprocess import _step, _stored
from spark_tensor._tensor import _arrays, _columns, _lists, _ragged
from spark_tensor._tensor._columns import Check, Plain, Tensors
from spark_tensor._tensor._errors import BadRows

FILE = Path(__file__).parents[2] / "core/src/test/resources/golden-steps.jsonl"
CASES = {case["name"]: case for case in map(json.loads, FILE.read_bytes().splitlines())}
OTHERS = {
    "string": (pa.string(), str),
    "decimal": (pa.decimal128(30, 2), Decimal),
    "binary": (pa.binary(), base64.b64decode),
}


def tensor(row, dtype):
    shape, values = row
    if isinstance(values, int):
        values = np.arange(values, values + math.prod(shape)) ** 2 % 251
    numbers = [float(each) if isinstance(each, str) else each for each in values]
    return np.array(numbers, dtype).reshape(shape)


def column(stored):
    *forms, element = stored["type"].split()
    if forms in (["fixed"], ["ragged"]):
        dtype = _arrays.dtype_of(element)
        rows = Ragged.from_rows([row and tensor(row, dtype) for row in stored["rows"]], dtype)
        return Check(TensorSpec(forms[0], dtype), "", "")(rows)
    kind, parse = OTHERS.get(element) or (pa.from_numpy_dtype(element), float)
    for _ in forms:
        kind = pa.list_(kind)

    def value(own):
        if isinstance(own, list):
            return list(map(value, own))
        return parse(own) if isinstance(own, str) else own

    return Plain(pa.array(value(stored["rows"]), kind))


def numbers(values):
    if values.size > 64:
        return zlib.crc32(values.tobytes())
    listed = (values if values.dtype.kind in "iub" else values.astype(float)).ravel().tolist()
    return [each if math.isfinite(each) else json.dumps(each) for each in listed]


def written(own):
    if isinstance(own, Tensors):
        rows = [None if row is None else [list(row.shape), numbers(row)] for row in own.rows]
        return {"rows": rows, "type": f"{own.kind} {own.rows.dtype}"}
    if not own.is_numeric:
        return {"rows": own.values(), "type": str(own.array.type)}
    rows = [None if row is None else numbers(row)[0] for row in own.rows()]
    return {"rows": rows, "type": str(_lists.dtype(own.array.type))}


def parsed(case):
    return _stored.parse(json.dumps({"version": 1, "steps": case["steps"]}))


def outcome(case, given):
    try:
        result = _step.apply(parsed(case), given)
    except BadRows as bad:
        return "Row {}: {}".format(*min(bad.failures.items()))
    except TensorError as refusal:
        return str(refusal)
    return {name: written(own) for name, own in result.items() if own is not given.get(name)}


def after_other_rows(own):
    """Returns the same rows as a slice, whose buffers start before it."""
    count = _columns.length(own)
    if isinstance(own, Plain):
        return Plain(pa.concat_arrays([own.array] * 2)[count:])
    return Tensors(own.kind, _ragged.joined([own.rows] * 2)[count:], own.shape)


@pytest.mark.parametrize("name", CASES)
def test_a_step_gives_what_java_s_does(name):
    case = CASES[name]
    for form in (lambda own: own, _columns.densified, after_other_rows):
        given = {key: form(column(stored)) for key, stored in case["columns"].items()}
        found = outcome(case, given)
        if "refusal" in case:
            # Where a library words the refusal, the case has a part of Python's own message.
            assert isinstance(found, str) and case.get("python", case["refusal"]) in found
            continue
        # Arrow has no bfloat16, so float32 holds plain numbers of that.
        expected = json.dumps(case["gives"], sort_keys=True).replace('"bfloat16"', '"float32"')
        assert json.dumps(found, sort_keys=True) == expected
        for key, own in given.items():
            if isinstance(own, Tensors):
                assert written(own) == written(column(case["columns"][key]))


def test_a_step_knows_its_result_s_type_with_no_data():
    for case in (each for each in CASES.values() if "gives" in each):
        if case["name"] == "encode only nulls of another kind":
            with pytest.raises(TensorError, match="no category"):
                parsed(case)[0].result(pa.float64())
            continue
        columns = {name: column(stored) for name, stored in case["columns"].items()}
        for step in (each for each in parsed(case) if isinstance(each, _step.Declared)):
            kind = step.result(*(_step.type_of(columns[name]) for name in step.reads))
            columns = step.apply(columns)
            found = _step.type_of(columns[step.output])
            if isinstance(kind, TensorSpec):
                assert (found.kind, found.dtype) == (kind.kind, kind.dtype), case["name"]
                Check(kind, case["name"], "")(columns[step.output].rows)
            else:
                assert found == kind, case["name"]


def test_steps_are_written_as_they_were_stored():
    for name, case in CASES.items():
        if "gives" in case and name not in (
            "images with random steps",
            "images by the earlier step",
        ):
            stored = json.loads(_stored.to_json(parsed(case)))
            assert json.dumps(stored["steps"]) == json.dumps(case["steps"])


def test_an_image_that_is_resized_to_a_thread_keeps_only_its_crop():
    case = CASES["images bilinear"]
    row = np.full((1, 200_000, 3), 255, np.uint8)
    (step,) = parsed(case)
    pixels = step.compute(Tensors("ragged", Ragged.from_rows([row]))).dense
    mean, std = (np.array(case["steps"][0]["steps"][key]) for key in ("mean", "std"))
    assert pixels.shape == (1, 3, 13, 14)
    assert np.allclose(pixels[0].T, (1 - mean) / std)
