"""Statistics, and mapping predictions back, with no session."""

import json

import numpy as np
import pyarrow as pa
import pytest
import spark_tensor as st
from helpers import refused
from spark_tensor import ml
from spark_tensor._preprocess import _java_text
from spark_tensor._preprocess._moments import Moments
from spark_tensor._tensor._columns import Numbers, Plain, Stacked


def stored(*steps):
    return ml.PreprocessorModel([json.dumps({"version": 1, "steps": steps})])


FITTED = ml.chain(
    ml.TensorNormalizer("sales", outputCol="y", mean=50, std=5),
    ml.TensorNormalizer("y", mean=10, std=2),
    ml.TensorNormalizer("planes", mean=[1, 2], std=[10, 100], axis=0),
    stored(
        {"step": "concatenate", "inputs": ["price", "y"], "widths": [1, 1]}
        | {"output": "both", "dtype": "FLOAT32"},
        {"step": "encode", "input": "kind", "output": "kind", "kind": "STRINGS"}
        | {"categories": ["cat", "dog"], "oneHot": False, "keepUnknown": True},
    ),
)


@pytest.mark.parametrize(
    ("shape", "axis"), [((3,), None), ((9, 8), None), ((2, 5), 0), ((5, 2), -1)]
)
def test_merged_moments_are_those_of_all_the_rows(shape, axis):
    values = np.random.default_rng(0).normal(1e9, 1, (50, *shape))
    values[values > 1e9 + 1] = np.nan
    total = Moments("x", axis)
    for part in np.split(values, [0, 1, 20]):
        partial = Moments("x", axis)
        partial.add(Stacked(part))
        total.merge(partial)
    over = 0 if axis is None else (0, 2 - axis % 2)
    found, small = total.summary(), values - 1e9
    assert np.allclose(np.subtract(found.mean, 1e9), np.nanmean(small, over).ravel(), 0, 1e-6)
    assert np.allclose(found.std, np.nanstd(small, over).ravel(), 1e-6)
    assert found.max == tuple(np.nanmax(values, over).ravel())


def test_a_constant_s_mean_is_exact_and_nothing_but_nulls_is_refused():
    moments = Moments("x", None)
    moments.add(Plain(pa.array([None], pa.float64())))
    with refused('"x" has no rows'):
        moments.summary()
    moments.add(Numbers(np.full(3, 0.1)))
    assert moments.standardizing("x", np.dtype("float32")).shift == (0.1,)


def test_a_stage_refuses_rows_that_are_not_spark_s():
    rows = pa.table({"x": [1.0]}).to_pandas()
    for call in (
        ml.TensorStandardScaler(["x"]).fit,
        ml.TensorNormalizer(["x"], mean=[0], std=[1]).transform,
    ):
        with refused("pandas", "from_numpy"):
            call(rows)


def test_stages_are_stored_under_their_public_module_and_a_subclass_under_its_own():
    class Own(ml.TensorNormalizer):
        def __init__(self, shift=0.0):
            super().__init__("x", mean=shift, std=1)

    assert {getattr(ml, name).__module__ for name in ml.__all__} == {"spark_tensor.ml"}
    assert Own.__module__ == __name__ and not Own().hasParam("shift")


def test_text_is_java_s():
    numbers = [1e7, 9999999.0, 0.001, -0.00012, -0.0, 12345678.5]
    expected = ["1.0E7", "9999999.0", "0.001", "-1.2E-4", "-0.0", "1.23456785E7"]
    assert list(map(_java_text.of_double, numbers)) == expected
    assert _java_text.hash_code("polygenelubricants") == -(2**31)


def test_scalers_are_undone_on_arrays():
    scaled = np.array([[[1, 2], [3, 4]]], np.float32)
    found = FITTED.inverse_transform(scaled, "y")
    assert (found.dtype, found.tolist()) == (np.float64, [[[110, 120], [130, 140]]])
    assert FITTED.inverse_transform(scaled, "both").tolist() == [[[1, 120], [3, 140]]]
    assert FITTED.inverse_transform(scaled, "planes").tolist() == [[[11, 21], [302, 402]]]
    ragged = st.Ragged.from_rows([np.ones(1), np.zeros(2)])
    assert FITTED.inverse_transform(ragged, "y").values.tolist() == [110, 100, 100]
    with refused("[4]", "[2]"):
        FITTED.inverse_transform(scaled.reshape(1, 4), "both")
    with refused('"sales"', "['both', 'kind', 'planes', 'y']"):
        FITTED.inverse_transform(scaled, "sales")


def test_classes_are_named_from_scores_or_ids():
    scores = np.array([[0, 1], [2, 2], [np.nan, 0]])
    assert FITTED.inverse_transform(scores, "kind").tolist() == ["dog", "cat", None]
    assert FITTED.inverse_transform([1, 2], "kind").tolist() == ["dog", None]
    with refused("0 to 2"):
        FITTED.inverse_transform([-1], "kind")
    with refused("a score for each class"):
        FITTED.inverse_transform([0.7], "kind")
