"""A function's result does not depend on whether its batch was cut from a dense block."""

import pyarrow as pa
import pytest
from spark_tensor._tensor import _columns
from spark_tensor._tensor._collate import ColumnRule
from spark_tensor._tensor._functions import BatchFunction


@pytest.mark.parametrize("rule", [ColumnRule(), ColumnRule("ragged"), ColumnRule(fill=0)])
def test_numbers_that_come_back_as_they_were_given_stay_numbers(rule):
    identity = BatchFunction(lambda: dict, "default", False, {"a": rule}, [])
    plain = _columns.Plain(pa.array([1, 2], pa.int16()))
    for given in (plain, _columns.densified(plain)):
        ((_, result),) = identity({"a": given}, {})
        assert isinstance(result["a"], _columns.Plain) and result["a"].array == plain.array
