"""Reads the class names of label columns from the schemas of Spark and of Hugging Face Datasets."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from spark_tensor._tensor._errors import TensorError

Classes = dict[str, list[str]]

SPARK_KEY = "sparktensor.classes"


def in_spark(fields: Iterable[Mapping[str, Any]]) -> Classes:
    """Takes the fields of Spark's JSON schema."""
    return _named({each["name"]: (each.get("metadata") or {}).get(SPARK_KEY) for each in fields})


def in_features(features: Any) -> Classes:
    """Takes Hugging Face's features, and finds each `ClassLabel`, alone or inside lists."""
    if not isinstance(features, dict):
        return {}
    return _named({name: _label_names(feature) for name, feature in features.items()})


def in_arrow(notes: Mapping[bytes, bytes] | None) -> Classes:
    """Takes the metadata of an Arrow schema or a Parquet file, where Hugging Face has its features."""
    # Other tools copy this note without reading it, so a damaged one does not stop the reading.
    try:
        return in_features(json.loads((notes or {})[b"huggingface"])["info"]["features"])
    except (ValueError, KeyError, TypeError):
        return {}


def _label_names(feature: Any) -> Any:
    if isinstance(feature, list) and len(feature) == 1:
        return _label_names(feature[0])
    if not isinstance(feature, dict) or not isinstance(feature.get("_type"), str):
        return None
    if feature["_type"] == "ClassLabel":
        return feature.get("names")
    return _label_names(feature.get("feature"))


def _named(found: Mapping[str, Any]) -> Classes:
    return {
        column: [str(name) for name in names]
        for column, names in found.items()
        if isinstance(names, list) and names
    }


def agreed(where: str, sources: Iterable[tuple[str, Classes]], columns: Iterable[str]) -> Classes:
    """Returns the names that the files of a table give some columns, and refuses any that differ."""
    wanted = set(columns)
    first: dict[str, tuple[str, list[str]]] = {}
    for source, classes in sources:
        for column in filter(wanted.__contains__, classes):
            other, names = first.setdefault(column, (source, classes[column]))
            if names != classes[column]:
                raise TensorError(
                    f'In {where}, column "{column}" has the classes {names} in {other}, and '
                    f"{classes[column]} in {source}, so a label would have two meanings. Write the "
                    "files with one list of classes, or leave it out of columns."
                )
    return {column: names for column, (_, names) in first.items()}
