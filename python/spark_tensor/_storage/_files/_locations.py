"""Finds the files that a table's log names, which may lie anywhere in the table's own store.

They are always read through the table's folder or one above it. So a log cannot send us to another
host, or from a remote table to this machine.
"""

import os
import posixpath
import re
from collections.abc import Sequence

from spark_tensor._storage._files._folders import Folder
from spark_tensor._tensor._errors import TensorError

_OUTSIDE = re.compile(r"/|[\w+.-]+:/|(.*/)?\.\./", re.DOTALL)
_ADDRESS = re.compile(r"(?:([\w+.-]+):(?=/))?(?://([^/]*))?(.*)", re.DOTALL)
_SCHEMES = dict.fromkeys(("s3a", "s3n"), "s3")
_SCHEMES |= dict.fromkeys(("abfs", "abfss", "wasb", "wasbs", "azure", "adl"), "az")
_DATABRICKS = ("/dbfs/", "/Volumes/")


def canonical(path: str) -> str:
    """Returns one spelling for `/a`, `file:/a` and `file:///a`, and likewise in other stores."""
    if not _OUTSIDE.match(path):
        return path
    scheme, host, key = _split(path)
    return f"{scheme}://{host}{key}" if host else key


def located(table: Folder, paths: Sequence[str]) -> tuple[Folder, list[str]]:
    """Returns the deepest folder that holds a table and some of its files, and their names in it."""
    if not any(map(_OUTSIDE.match, paths)):
        return table, list(paths)
    folders = [table]
    while (parent := folders[-1].parent()) is not None:
        folders.append(parent)
    home = "".join(f"/{each.name}" for each in reversed(folders[:-1])) + "/"
    store = _split(folders[-1].where)[:2] if table.is_remote else ("file", "")
    keys = [_key(table, store, home, path) for path in paths]
    shared = os.path.commonprefix([home, *keys]).rpartition("/")[0] + "/"
    return folders[home.count("/") - shared.count("/")], [key[len(shared) :] for key in keys]


def _key(table: Folder, store: tuple[str, str], home: str, path: str) -> str:
    """Returns a file's path from the top of the store. `home` is the table's."""
    scheme, host, key = _split(path)
    if scheme == "dbfs" and not table.is_remote:
        scheme, key = "file", key if key.startswith("/Volumes/") else f"/dbfs{key}"
    key = posixpath.normpath(re.sub("/+", "/", posixpath.join(home, key)))
    is_near = scheme in ("", store[0]) and (not host or _is_one_host(host, store[1]))
    # These mounts are a remote store, although they look like a part of this machine.
    if not table.is_remote and home.startswith(_DATABRICKS):
        is_near &= key.startswith(_DATABRICKS)
    if not is_near:
        shown = re.sub(r"//[^/@]*:[^/@]*@", "//", path)
        raise TensorError(
            f"The table {table.where} has a file in another store, {shown}, as a shallow clone may. "
            "Make a deep clone, or read it with Spark and make a snapshot of that."
        )
    return key


def _split(path: str) -> tuple[str, str, str]:
    """Returns the scheme, the host and the rest, each in one spelling."""
    scheme, host, key = _ADDRESS.findall(path)[0]
    scheme = _SCHEMES.get(scheme.lower(), scheme.lower())
    if scheme == "az":  # It is container@account, with one domain for blobs and one for files.
        host = re.sub(r"(@[^.]*)\..*", r"\1", host)
    return scheme, "" if scheme == "file" and host == "localhost" else host, key


def _is_one_host(named: str, own: str) -> bool:
    """An address such as az://container leaves Azure's account to the settings."""
    return named == own or (bool(own) and named.partition("@")[0] == own)
