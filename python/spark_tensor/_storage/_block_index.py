"""What is known of a dataset before any block is read."""

import functools
import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from spark_tensor._storage._cache import Fetched
from spark_tensor._storage._files._folders import Folder
from spark_tensor._storage._row_filter import Facts, Rewrites
from spark_tensor._tensor import _columns, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Check, Column, Field, Plain
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from pyroaring import BitMap


class BlockIndex:
    """Lists and fetches a dataset's blocks. Each format has a subclass, which `open_index` chooses.

    The arrays have an entry for each block, and no block is empty. A subclass sets the attributes,
    and implements `name`, `fingerprint`, `key` and `fetch`; `path` and `check` are only for blocks
    that are `in_place`.
    """

    kind: str
    """The format, in words for messages, such as "a snapshot"."""
    folder: Folder
    identity: str
    """A digest that changes with the rows. Resume states store it, and Java's is the same."""
    revision = ""
    """What finds these rows again once more are appended. States store it, and Java's is the same."""
    names: list[str]
    """Those of all columns, also of those that are not read."""
    select: "Callable[[list[str]], BlockIndex]"
    """Returns an index of the same blocks that reads other columns."""
    fields: list[Field]
    types: list[pa.DataType]
    """Each field's Arrow type, as far as it is known without a block. Unused for tensors."""
    rows: Array
    """The rows that each block stores, deleted ones too."""
    kept: "Mapping[int, BitMap]" = MappingProxyType({})
    """For each block that has deleted rows, the others."""
    sizes: Array
    """The bytes that each block counts in a window, whichever columns are read."""
    footprints: Array
    """About the bytes that each block takes in the cache."""
    version: int | None = None
    resolved: Any = None
    """What opens the same table in place of its path, if a revision does not settle all of it."""
    zone_offsets: Sequence[int] = ()
    """The distinct offsets but 0, in seconds, that a time zone has given its partitions' times."""
    filter_rewrites: "Callable[[], Rewrites]" = dict
    """Returns what a filter needs to compare times that are stored as text."""
    own_values: "Callable[[str], Mapping[Any, pa.Array]] | None" = None
    """For a column whose type depends on all folders: the values that a split hashes in place of its."""
    is_shuffled = False
    """Whether all rows were shuffled together when they were written."""
    classes: Mapping[str, Sequence[str]] = {}
    """The class names of each chosen column that has some. A label is an index in them."""
    in_place = False
    """Whether the blocks are files of this machine, which need no cache."""

    @functools.cached_property
    def text_scale(self) -> int:
        """How many times `sizes` the blocks take with all text decoded, down to a power of two."""
        return 1

    def no_rows(self) -> dict[str, Column]:
        """Returns empty columns, for a dataset that has no block to show their forms."""
        columns: dict[str, Column] = {}
        for (name, spec, is_vector, *_), kind in zip(self.fields, self.types, strict=True):
            if spec is None:
                columns[name] = Plain(pa.nulls(0, pa.list_(pa.float64()) if is_vector else kind))
            else:
                columns[name] = Check(spec, "", "")(
                    _ragged.nulls(0, np.dtype(np.float32) if spec.dtype is None else spec.dtype)
                )
        return columns

    def name(self, index: int) -> str:
        """Names a block for error messages."""
        raise NotImplementedError

    def fingerprint(self, index: int) -> str:
        """Returns what seeds a block's random split. It is the same in Java, and for a copy."""
        raise NotImplementedError

    def facts(self, index: int) -> Facts:
        """Returns what is known of a block's values without reading it."""
        return {}

    def key(self, index: int) -> str:
        """Returns a block's key in the cache, which must differ whenever what `fetch` gives does."""
        raise NotImplementedError

    def fetch(self, index: int) -> Fetched:
        """Returns a block file that has been checked."""
        raise NotImplementedError

    def mappable_file(self, index: int) -> Path | None:
        """Returns a block's local file, if some columns could perhaps be gathered from that."""
        return None

    def fetch_mapped(self, index: int, file: pa.Buffer) -> Fetched:
        """Does what `fetch` does, but leaves what it can in the `mappable_file`, given as mapped."""
        raise NotImplementedError

    def path(self, index: int) -> Path:
        """Returns the local file of a block."""
        raise NotImplementedError

    def check(self, index: int, contents: pa.Buffer) -> None:
        """Raises FileChanged unless `contents` are what was written as that block."""
        raise NotImplementedError


def digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:32]


def chosen(names: list[str], columns: list[str] | None) -> list[str]:
    """Returns the names of the columns to read."""
    wanted = names if columns is None else columns
    _columns.check_names(wanted, names)
    counts = Counter(names)
    if not wanted or len(set(wanted)) < len(wanted) or any(counts[name] > 1 for name in wanted):
        raise TensorError(f"Cannot read the columns {wanted}. Name some of {names}, each once.")
    return wanted
