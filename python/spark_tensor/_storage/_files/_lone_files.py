"""Finds a single Parquet file where nothing can be listed: on a web server, or with no right to."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from spark_tensor._storage._files._folders import File, Folder
from spark_tensor._storage._files._http import PARQUET
from spark_tensor._storage._files._obstore import Refused
from spark_tensor._storage._files._remote import RemoteFolder
from spark_tensor._tensor._errors import TensorError

Found = TypeVar("Found")


class LoneFile(NamedTuple):
    parent: Folder
    file: File


def is_denial(failure: TensorError) -> bool:
    return isinstance(failure.__cause__, Refused)


def or_else(path: Folder, as_folder: Callable[[Folder], Found]) -> LoneFile | Found:
    """Returns the file at a path if it must be found without a listing, or else calls `as_folder`."""
    if not isinstance(path, RemoteFolder):
        return as_folder(path)
    try:
        is_url = path.access.is_plain_http
    except TensorError as failure:
        raise TensorError(f"Cannot open {path.where}: {failure}") from failure
    # In a store, Spark gives a folder such a name too.
    is_file_first = is_url and path.name.lower().endswith(PARQUET)
    file = _file_at(path) if is_file_first else None
    if isinstance(file, LoneFile):
        return file
    try:
        return as_folder(path)
    except TensorError as failure:
        if not is_denial(failure):
            raise
        file = file if is_file_first else _file_at(path)
        if isinstance(file, LoneFile):
            return file
        raise _neither(path, file, failure, is_url) from failure.__cause__


def _file_at(path: RemoteFolder) -> LoneFile | TensorError | None:
    """Returns a denial, or None if the path is missing or holds no Parquet."""
    parent = path.parent()
    if parent is None:
        return None
    try:
        with parent.naming(path.name):
            file = parent.file(path.name)
            with parent.open(file) as source:
                is_named = file.size and path.name.lower().endswith(PARQUET)
                if is_named or bytes(source.read_buffer(4)) == b"PAR1":
                    return LoneFile(parent, file)
    except TensorError as failure:
        if is_denial(failure):
            return failure
        if not isinstance(failure.__cause__, FileNotFoundError):
            raise
    return None


def _neither(
    path: Folder, as_file: TensorError | None, as_folder: TensorError, is_url: bool
) -> TensorError:
    if is_url and as_file is None:
        return TensorError(
            f"{path.where} is missing, or is no Parquet file or snapshot. The server lists no "
            "folders, so give the URL of a file, or a list of them."
        )
    if is_url:
        return TensorError(f"{as_file} If the URL is signed, it may have expired.")
    if as_file is not None and path.name.lower().endswith(PARQUET):
        return TensorError(f"{as_file} With no right to list, a missing file is denied too.")
    return TensorError(f"{as_folder} With no right to list, name a file or give a list of files.")
