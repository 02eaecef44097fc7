"""Finds the classes of a folder of files, by the rules of Java's ImageClasses and SplitName.

A subpath is the folders between the listed one and a file.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from spark_tensor._spark._media import Media
from spark_tensor._tensor._errors import TensorError

Subpath: TypeAlias = tuple[str, ...]

TRAINING, VALIDATION, TEST = range(3)
_WORD = re.compile(
    r"(?<![a-z])(?:(train(?:ing)?)|(val(?:id(?:ation)?)?|dev|eval(?:uation)?)|(test(?:ing)?|holdout))"
    r"(?![a-z])"
)


class Split(NamedTuple):
    """A folder such as `val` or `train2017`. Training sorts first, since its classes come first."""

    role: int
    order: bytes
    name: str
    rest: str
    """The name without its word for the split, which the splits of one data set share."""


class Classes(NamedTuple):
    names: list[str]
    """A label is an index into these."""
    by_subpath: dict[Subpath, str]


def split_of(name: str) -> Split | None:
    word = _WORD.search(name.lower())
    if word is None:
        return None
    return Split((word.lastindex or 0) - 1, _order(name), name, _WORD.sub("", name.lower(), 1))


def before(own: Split, folders: Collection[str]) -> list[str]:
    """Returns the splits among some folders whose classes come before those of `own`.

    A split such as `test_hard` that has no training split of its own follows the plain one.
    """
    splits = sorted(split for split in map(split_of, folders) if split and split < own)
    has_training = any(each.role == TRAINING and each.rest == own.rest for each in splits)
    return [
        each.name for each in splits if each.rest == own.rest or not (has_training or each.rest)
    ]


def inferred(subpaths: Collection[Subpath], known: Sequence[str]) -> Classes:
    """Takes each class from the first level that tells files apart, and is not one of splits.

    The `known` classes are those of other splits, which keep their numbers.
    """
    level, splits = _class_level(subpaths, set(known)), _split_level(subpaths)
    by_subpath = {subpath: subpath[level] for subpath in subpaths if len(subpath) > level}

    def place(subpath: Subpath) -> tuple[int, bytes, bytes]:
        split = split_of(subpath[splits]) if splits >= 0 else None
        return *(split[:2] if split else (TEST + 1, b"")), _order(subpath[level])

    found = (subpath[level] for subpath in sorted(by_subpath, key=place))
    return Classes(list(dict.fromkeys([*known, *found])), by_subpath)


def named(subpaths: Collection[Subpath], root: str, names: list[str], media: Media) -> Classes:
    """Takes each class from the outermost folder that has one of the names."""
    wanted, first = set(names), _split_level(subpaths) + 1
    found = {each: next((n for n in each[first:] if n in wanted), None) for each in subpaths}
    by_subpath = {subpath: name for subpath, name in found.items() if name}
    if not by_subpath and root in wanted and split_of(root) is None:
        by_subpath = dict.fromkeys(subpaths, root)
    level = _class_level(subpaths, wanted)
    others = ["/".join(each) for each in subpaths if len(each) > level and each not in by_subpath]
    if others:
        raise TensorError(
            f"The {media.plural} in [{', '.join(sorted(others))}] are in none of the classes "
            f"[{', '.join(names)}]. Add their class to classes, or move them."
        )
    return Classes(names, by_subpath)


def _order(name: str) -> bytes:
    """Sorts as Java's strings do."""
    return name.encode("utf-16-be", "surrogatepass")


def _class_level(subpaths: Collection[Subpath], known: set[str]) -> int:
    """It skips splits, and folders that hold everything, as `images` may."""
    level = first = _split_level(subpaths) + 1
    while len(names := _names_at(subpaths, level)) <= 1 and not names & known:
        if not _only_wraps(subpaths, level):
            return first
        level += 1
    return level


def _split_level(subpaths: Collection[Subpath]) -> int:
    """Returns the level whose folders are splits with classes in them, or -1."""
    level = 0
    while _names_at(subpaths, level + 1):
        names = _names_at(subpaths, level)
        if _are_splits(names):
            return level
        if len(names) > 1 or not _only_wraps(subpaths, level):
            break
        level += 1
    return -1


def _are_splits(names: Collection[str]) -> bool:
    """One such word is not enough, since classes have names such as `bullet_train`."""
    splits = [split for split in map(split_of, names) if split]
    if len(names) == 1:
        return bool(splits) and not splits[0].rest
    return 2 * len(splits) > len(names) and len({split.role for split in splits}) > 1


def _only_wraps(subpaths: Collection[Subpath], level: int) -> bool:
    """Tells whether the folders of a level have folders in them, and no files of their own."""
    return bool(_names_at(subpaths, level + 1)) and all(len(each) != level + 1 for each in subpaths)


def _names_at(subpaths: Collection[Subpath], level: int) -> set[str]:
    return {subpath[level] for subpath in subpaths if len(subpath) > level}
