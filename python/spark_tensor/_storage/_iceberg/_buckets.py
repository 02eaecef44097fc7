"""A table's files, which Iceberg names by whole addresses that may be in several buckets."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from spark_tensor._storage._files import _remote
from spark_tensor._storage._files._folders import File, Folder
from spark_tensor._tensor._errors import TensorError

_IN_STORE = re.compile(r"(?!(?:file|dbfs):)(\w+)://([^/]*)/?(.*)", re.DOTALL | re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|\w+:/")
# An endpoint's host may start with the bucket, whose name must then not end that host early.
_BUCKET = re.compile(r"([\w$.-]+@)?[\w.-]+", re.ASCII)
_STORES = dict.fromkeys(("s3", "s3a", "s3n"), "s3") | dict.fromkeys(("gs", "gcs"), "gs")
_STORES |= dict.fromkeys(("abfs", "abfss", "wasb", "wasbs"), "abfss")


def bucket_of(path: str) -> tuple[str, str]:
    """Returns the scheme that stands for a path's store, and its host. Both are empty if local."""
    found = _IN_STORE.fullmatch(path)
    if found is None:
        return "", ""
    scheme = _STORES.get(found[1].lower(), found[1].lower())
    return scheme, found[2].replace(".blob.", ".dfs.") if scheme == "abfss" else found[2]


class Buckets(Folder):
    """A file's name is relative to the table's location if it lies there, and else its address."""

    def __init__(
        self, location: str, source: str, options: Callable[[str, str], Mapping[str, Any]]
    ) -> None:
        """`source` is where the metadata is from. `options` gives those of a scheme and a host."""
        super().__init__(location.rstrip("/"))
        self._source, self._options = source, options
        self._roots: dict[tuple[str, str], Folder] = {}
        with self.naming("The location"):
            root, _ = self._place("")
        self.is_remote, self.origin = root.is_remote, f"{root.origin} {self.where}"

    def name_of(self, path: str) -> str:
        inside = path.removeprefix(self.where + "/")
        if inside != path and not _ABSOLUTE.match(inside):
            return inside
        return path if _ABSOLUTE.match(path) else os.path.abspath(path)

    def _place(self, name: str) -> tuple[Folder, str]:
        """Returns the top of a file's bucket or disk, and the file's name from there."""
        path = name if _ABSOLUTE.match(name) else f"{self.where}/{name}"
        scheme, host = bucket_of(path)
        self._require_allowed(scheme, host)
        if not scheme:
            return Folder("/"), _remote.folder_at(path, None).where.lstrip("/")
        if (scheme, host) not in self._roots:
            root = _remote.folder_at(f"{scheme}://{host}", self._options(scheme, host))
            self._roots.setdefault((scheme, host), root)
        return self._roots[scheme, host], _IN_STORE.findall(path)[0][2]

    def _require_allowed(self, scheme: str, host: str) -> None:
        """Whoever can write a remote table must not reach this machine's files or network by it."""
        source, home = bucket_of(self._source), bucket_of(self.where)[0]
        if scheme in ("http", "https"):
            is_allowed = (scheme, host) == source
        elif scheme:
            is_allowed = home in ("", scheme) and _BUCKET.fullmatch(host) is not None
        else:
            is_allowed = not (source[0] or home)
        if not is_allowed:
            place = f"at {scheme}://{host}" if scheme else "on this machine"
            raise TensorError(
                f"It is {place}, outside the table's store, so it is not read. Move it to that "
                "store, or read the table with Spark."
            )

    def file(self, name: str) -> File:
        root, inside = self._place(name)
        return root.file(inside)._replace(name=name)

    def read(self, name: str) -> pa.Buffer:
        root, inside = self._place(name)
        return root.read(inside)

    def open(self, file: File) -> Any:
        root, inside = self._place(file.name)
        return root.open(file._replace(name=inside))

    def require_unchanged(self, file: File) -> None:
        root, inside = self._place(file.name)
        root.require_unchanged(file._replace(name=inside))
