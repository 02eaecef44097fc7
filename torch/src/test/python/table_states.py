"""Holds Python's epochs of tables to Java's, resumes Java's states, and leaves its own."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[4] / "python"))
import spark_tensor as st

CASES = Path(sys.argv[1])
states = []
for case in json.loads(CASES.read_text()):
    data = st.open(case["path"], columns=["id"], cache_dir=CASES.parent)
    options = {"batch_size": 2, "shuffle_seed": 5, "window_bytes": case["window"]}
    with data.loader(use_torch=False, **options) as loader:
        assert [batch["id"].tolist() for batch in loader] == case["steps"], case
        loader.load_state_dict(case["state"])
        batches = iter(loader)
        assert next(batches)["id"].tolist() == case["steps"][1], case
        states.append(loader.state())
CASES.write_text(json.dumps(states))
