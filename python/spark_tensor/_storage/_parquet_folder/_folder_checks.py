"""Refuses files that are not all the rows of one table, each once."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Collection

from spark_tensor._storage._files._folders import File, Folder
from spark_tensor._tensor._errors import TensorError

# Only these tables' own logs tell which of their files count.
_LOGS = {
    "_delta_log": "a Delta table",
    "metadata": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a stream",
}
_IN_LOG = re.compile(rf"((?:.*?/)??)({'|'.join(map(re.escape, _LOGS))})(/|$)")
# Hugging Face names a shard so, and else tells a split by one of these words.
_SHARD = re.compile(r"(\w+(?:\.\w+)*)-\d{5}-of-(\d{5})(?!\d)", re.ASCII)
_SPLIT = re.compile(
    r"(?i)(?<![a-z])(train(?:ing)?|test(?:ing)?|val(?:id|idation)?|dev|eval(?:uation)?)(?![a-z])"
)
# What the AWS, Google and Hadoop tools, browsers and others add to a file that is on its way.
_UNFINISHED = re.compile(
    r"(?i)\.(parquet|parq|pq)(_\.gstmp|\.((?!\d+$)[0-9a-f]{8}|_COPYING_|part|partial|tmp"
    r"|incomplete|crdownload|download|aria2))$"
)
# What browsers and file managers add to the name of a second copy.
_COPY = re.compile(r"(?i)( ?\((copy|\d+)\)| copy( \d+)?| - copy( \(\d+\))?)(?=\.[^/]*$)")


def refuse_other_tables(folder: Folder, names: Collection[str]) -> None:
    if "dataset_dict.json" in names:
        splits = json.loads(folder.text("dataset_dict.json") or "{}").get("splits")
        raise TensorError(f"{folder.where} holds the splits {splits}. Open the folder of one.")
    for log, what in _LOGS.items():
        if any(_is_in(log, name) for name in names):
            raise TensorError(f"{folder.where} is {what}. Read it with Spark, and make a snapshot.")


def _is_in(log: str, file: str) -> bool:
    is_iceberg = log.rpartition("/")[2] == "metadata"
    return file.startswith(log + "/") and (not is_iceberg or file.endswith(".metadata.json"))


def _has_log(folder: Folder, log: str) -> bool:
    # The credentials may be for the inner folder alone.
    with folder.naming("The listing"), contextlib.suppress(OSError):
        return any(_is_in(log, file.name) for file in folder.files(log))
    return False


def refuse_part_of_table(folder: Folder, seen: Collection[str], files: Collection[str]) -> None:
    """Refuses files inside a table with a log, which may have removed them. `seen` has all names."""
    for inside, log in sorted({found.group(1, 2) for found in map(_IN_LOG.match, seen) if found}):
        file = next((file for file in files if file.startswith(inside)), None)
        if file is not None and _has_log(folder, inside + log):
            raise _part_of_table(f"{folder.where}/{file}", f"{folder.where}/{inside}".rstrip("/"))
    root: Folder | None = folder
    while root is not None and root.name.find("=") > 0:
        root = root.parent()
    # Iceberg keeps its files in "data", and Delta may in folders of two random characters.
    is_inner = root is not None and re.fullmatch(r"data|[A-Za-z0-9]{2}", root.name)
    for table in (root, root.parent() if root and is_inner else None):
        if table and table is not folder and any(_has_log(table, log) for log in _LOGS):
            raise _part_of_table(folder.where, table.where)


def _part_of_table(part: str, table: str) -> TensorError:
    return TensorError(
        f"{part} is part of the table {table}, of whose files only its log tells which count. Open "
        "the table, or make a snapshot of this part."
    )


def refuse_stale_files(folder: Folder, seen: Collection[str], files: Collection[str]) -> None:
    """Databricks leaves the files of replaced and failed writes, beside markers that say so."""
    markers = (re.fullmatch(r"(.*/|)_(started|committed)_(\w+)", name) for name in seen)
    for marker in filter(None, markers):
        where, kind, write = marker.groups()
        if kind == "committed":
            text = (folder.text(marker[0]) or b"").decode(errors="replace")
            removed = "".join(re.findall(r'"removed"\s*:\s*\[(.*?)]', text))
            stale = [where + n for n in re.findall(r'"([^"]+)"', removed) if where + n in files]
        elif f"{where}_committed_{write}" in seen:
            continue
        else:
            stale = [name for name in files if name.startswith(where) and f"-tid-{write}-" in name]
        if stale:
            raise TensorError(
                f"{folder.where} holds {stale[0]}, from a write that was replaced or has not ended. "
                "Run VACUUM on it, or read it with Spark and make a snapshot."
            )


def refuse_copies(folder: Folder, visible: Collection[str], files: Collection[str]) -> None:
    """A download that has not ended may lack rows, and a copy beside its file would repeat them."""
    remedy = "Finish or delete it, or choose the files with a glob such as *.parquet."
    for name in filter(_UNFINISHED.search, visible):
        raise TensorError(f"{folder.where} holds {name}, which is an unfinished copy. {remedy}")
    for name in files:
        for suffix in re.finditer(r"(?=_?\.[^/]*$|~$)", name):
            if (original := name[: suffix.start()]) in files:
                raise TensorError(f"{folder.where} holds {name}, a copy of {original}. {remedy}")
        if (original := _COPY.sub("", name)) != name and original in files:
            raise TensorError(
                f"{folder.where} holds {name}, which is named as a copy of {original}. Delete it, "
                "or choose the files with a glob or a list."
            )


def refuse_placeholders(folder: Folder, seen: Collection[str], files: Collection[File]) -> None:
    """Some downloads make an empty file first, and write beside it. A glob may match only the first."""
    empty = {file.name for file in files if not file.size}
    for name in seen if empty else ():
        if (found := _UNFINISHED.search(name)) and name[: found.end(1)] in empty:
            raise TensorError(
                f"{folder.where} holds {name}, which is an unfinished copy of the empty "
                f"{name[: found.end(1)]}. Finish it, or delete both."
            )


def without_empty_files(folder: Folder, files: list[File]) -> list[File]:
    """Skips files of no bytes, as Spark does, unless they should have had rows."""
    found = [file for file in files if file.size]
    for name in (file.name for file in files if not file.size):
        if not found or _SHARD.match(name.rpartition("/")[2]):
            raise TensorError(
                f"{name} in {folder.where} has no bytes, as after a write or a download that has "
                "not ended. Copy or write it again."
            )
    return found


def splits_in(name: str) -> str:
    """Returns the words of a name that tell a split, such as "train"."""
    return "-".join(_SPLIT.findall(name))


def split_of(file: str) -> tuple[str, str]:
    """Returns the split that a file's own name shows, and its number of shards. Each may be empty."""
    shard = _SHARD.match(file)
    return (shard[1], shard[2]) if shard else (splits_in(file), "")


def refuse_splits(folder: Folder, files: Collection[str]) -> None:
    """Refuses a folder whose file names show several splits, or an incomplete set of shards."""
    folders: dict[str, dict[tuple[str, str], str]] = {}
    shards: Counter[str] = Counter()
    for file in sorted(files):
        where, _, name = file.rpartition("/")
        split = split_of(name)
        shards[where] += bool(split[1])
        if split[0]:
            folders.setdefault(where, {}).setdefault(split, file)
    for where, found in folders.items():
        splits = sorted({split for split, _ in found})
        start = f"{folder.where}/{where}".rstrip("/")
        if len(splits) > 1:
            example = "train" if "train" in splits else splits[0]
            raise TensorError(
                f"{start} holds the splits {splits}. Choose one with a glob, such as "
                f"{start}/*{example.replace('-', '*')}*, or with a list of files."
            )
        counts = sorted(count for _, count in found if count)
        if len(counts) > 1:
            raise TensorError(
                f'{start} holds "{splits[0]}" in {int(counts[0])} and in {int(counts[1])} shards. '
                f"Choose one set with a glob, such as {start}/*-of-{counts[0]}*."
            )
        if counts and shards[where] < int(counts[0]):
            raise TensorError(
                f'{start} holds {shards[where]} of the {int(counts[0])} shards of "{splits[0]}". '
                f"Add the others, or open these alone with a glob, such as {start}/*-of-*."
            )
