"""Holds splits to their stored rows, orders and states, which Java's tests read too."""

import json

import pytest
import spark_tensor as st
from snapshots import GOLDEN

OPTIONS = {"batch_size": 4, "shuffle_seed": 1, "window_bytes": 900, "span_blocks": 3, "lanes": 1}
CASES = [json.loads(line) for line in (GOLDEN / "splits.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES)
def test_every_stored_split_keeps_its_rows_and_its_order(case):
    data = st.open(GOLDEN / case["table"], columns=["id"])
    for split in case["splits"]:
        data = data.split(split["fractions"], split["by"] or None, split["seed"])[split["part"]]
    with data.loader(use_torch=False, **OPTIONS) as loader:
        steps = [(batch["id"].tolist(), loader.state()) for batch in loader]
    assert [each for ids, _ in steps for each in ids] == case["order"]
    assert steps[0][1] == json.dumps(case["state"], separators=(",", ":"))
