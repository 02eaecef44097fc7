"""Resume states, as dicts of the JSON that Java's ResumeState writes."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

from spark_tensor._tensor._errors import TensorError

State: TypeAlias = dict[str, Any]
# The versions of a dataset's states, which resume by a count of rows. In version 3, a window has
# whole blocks, and the sources of a recipe never start anew. A DataFrame's states are 1 and 2.
WHOLE_BLOCKS_VERSION, DATASET_VERSION = 3, 4
# In a Lightning checkpoint, the key for Lightning's epoch and the loader's length at that time.
LIGHTNING = "lightning"


def parse(given: str | bytes | Mapping[str, Any]) -> State:
    try:
        state = dict(given if isinstance(given, Mapping) else json.loads(given.strip()))
        version = state["version"]
        numbers = [version - 1, state["epoch"], state["step"]]
        numbers += [state["rows"]] if version >= WHOLE_BLOCKS_VERSION else []
        state["options"] = {name: str(value) for name, value in state["options"].items()}
        valid = isinstance(state["data"], str) and all(type(n) is int and n >= 0 for n in numbers)
        revisions = state.get("revisions", [])
        valid &= isinstance(revisions, list) and all(isinstance(each, str) for each in revisions)
    except (ValueError, KeyError, TypeError, AttributeError):
        version, valid = 0, False
    if version > DATASET_VERSION:
        raise TensorError(
            f"This loader state has version {version}, and this release reads up to {DATASET_VERSION}. "
            "Upgrade spark-tensor."
        )
    if not valid:
        raise TensorError(
            "This loader state is cut off, or lacks a valid version, epoch, step, rows, data or "
            "options. Give what state_dict() or state() gave, unchanged."
        )
    return state


def text(state: State) -> str:
    return json.dumps(state, ensure_ascii=False, separators=(",", ":"))


def at(state: State, epoch: int, step: int = 0, rows: int = 0) -> State:
    return state | {"epoch": epoch, "step": step} | ({"rows": rows} if "rows" in state else {})


def check_options(state: State, own: State) -> None:
    if (state["version"] >= WHOLE_BLOCKS_VERSION) != (
        is_dataset := own["version"] >= WHOLE_BLOCKS_VERSION
    ):
        made_on = "a DataFrame" if is_dataset else "a dataset, and this is a DataFrame"
        raise TensorError(
            f"Cannot resume from this state: it was made on {made_on}. Load the data as it was "
            "then, or start without it."
        )
    differences = [
        f"{name} was {state['options'].get(name)} and is now {value}"
        for name, value in own["options"].items()
        if state["options"].get(name) != value
    ]
    if differences:
        raise TensorError(
            f"Cannot resume from this state: {'; '.join(differences)}. Use the options and the call "
            "that made it, or start without it."
        )


def other_data(state: State, fingerprint: str, cause: str = "") -> TensorError:
    return TensorError(
        f"Cannot resume from this state: it was made on other data ({state['data']}), and this is "
        f"{fingerprint}. {cause and cause + ' '}Load the same rows in the same order, or start without it."
    )
