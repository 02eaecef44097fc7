"""Refuses subfolders that are no partitions, such as 2024/01, if they are probably not one table."""

import re
from collections.abc import Sequence

from spark_tensor._storage._files._folders import Folder
from spark_tensor._storage._parquet._file_schema import FileSchema
from spark_tensor._storage._parquet._footers import TableFile
from spark_tensor._storage._parquet_folder import _folder_checks, _merged_schema
from spark_tensor._tensor._errors import TensorError

_VERSION_OR_COPY = re.compile(
    r"(?i)v(ersion)?[-_ ]?\d+(\.\d+)*|(.*[^a-z])?(backup|bak|old|copy|tmp|temp)([^a-z].*)?"
)
# What tells the folders of one table apart: ids, months, numbers and the marks between those.
_COUNTER = re.compile(
    r"(?ai)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12,}|[-_ .:0-9]"
    r"|(?<![a-z])(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)(?![a-z])"
)


def refuse_by_names(folder: Folder, files: Sequence[str]) -> None:
    examples: dict[str, str] = {}
    for file in files:
        examples.setdefault(file.rpartition("/")[0], file)
    plain = {where: _plain(where) for where in examples}
    if not any(plain.values()):
        return
    for where, file in examples.items():
        while where:
            where = where.rpartition("/")[0]
            if where in examples:
                raise _refusal(folder, examples[where], file, "in a folder and in its subfolder")
    for what, marks in (
        ("of different splits", lambda name: _folder_checks.splits_in(name.lower())),
        ("of different versions or copies", lambda name: _VERSION_OR_COPY.fullmatch(name) and name),
        ("of different names, numbers and dates aside", lambda name: _COUNTER.sub("", name)),
    ):
        found = {tuple(filter(None, map(marks, plain[where]))): where for where in examples}
        if len(found) > 1:
            one, other, *_ = (examples[where] for where in found.values())
            raise _refusal(folder, one, other, f"in folders {what}")
    # Partitions may tell splits apart, since their rows then differ in a column.
    splits: dict[tuple[str, ...], tuple[str, str]] = {}
    for file in files:
        *folders, name = file.split("/")
        if split := _folder_checks.split_of(name)[0]:
            first = splits.setdefault(tuple(each for each in folders if "=" in each), (split, file))
            if first[0] != split:
                raise _refusal(folder, first[1], file, "named as different splits")


def refuse_by_columns(folder: Folder, parts: Sequence[TableFile]) -> None:
    """Refuses tables that lie side by side. Folders that are named as dates are may differ."""
    folders: dict[tuple[str, FileSchema], str] = {}
    for part in parts:
        folders.setdefault((part.file.name.rpartition("/")[0], part.schema), part.file.name)
    names = {schema: _merged_schema.column_names(schema) for schema in {key[1] for key in folders}}
    tables: dict[tuple[str, ...], tuple[str, set[str]]] = {}
    for (where, schema), file in folders.items():
        label = tuple(name for name in _plain(where) if any(map(str.isalpha, name)))
        tables.setdefault(label, (file, set()))[1].update(names[schema])
    (first, columns), *others = tables.values()
    for file, own in others:
        if own != columns:
            what = f"in folders of which only one has the columns {sorted(own ^ columns)}"
            raise _refusal(folder, first, file, what)


def _plain(where: str) -> list[str]:
    return [name for name in where.split("/") if name and "=" not in name]


def _refusal(folder: Folder, one: str, other: str, what: str) -> TensorError:
    return TensorError(
        f"{folder.where} has {one} and {other}, {what}, so they are probably not one table. Open "
        f"one subfolder, or choose the files with a glob, such as {folder.where}/* for all."
    )
