"""The manifest that a write makes or extends, as Java's Manifest has it."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from spark_tensor._storage import _snapshot
from spark_tensor._storage._files._folders import Folder
from spark_tensor._storage._request import Request
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import TensorSpec, parse


class ColumnEntry(NamedTuple):
    """One column. The names of the fields are the keys in the stored JSON."""

    name: str
    kind: str
    signature: str

    @property
    def spec(self) -> TensorSpec | None:
        """None unless it holds tensors."""
        if self.kind not in ("fixed", "ragged"):
            return None
        return parse("fixed" if self.kind == "fixed" else "ragged", self.signature)

    def joined(self, other: "ColumnEntry") -> "ColumnEntry":
        """Merges this with another part's column. A part of only nulls may lack dtype or shape."""
        if self == other or not self._is_settled():
            return other
        if other._is_settled():
            raise TensorError(
                f'Column "{self.name}" has rows of {self.signature} and of {other.signature}. Give '
                "it one dtype; if shapes differ, declare it as ragged, where it is made."
            )
        return self

    def _is_settled(self) -> bool:
        spec = self.spec
        return spec is None or (
            spec.dtype is not None and (spec.shape is not None or spec.kind == "ragged")
        )


class BlockEntry(NamedTuple):
    """One block, with its file's path in the snapshot's folder."""

    file: str
    rows: int
    bytes: int
    crc32: int


class Part(NamedTuple):
    """Some neighbouring blocks, with the dtypes and shapes of their rows."""

    columns: list[ColumnEntry]
    blocks: list[BlockEntry]

    @staticmethod
    def from_json(stored: Sequence[Any]) -> "Part":
        columns, blocks = stored
        return Part([*map(ColumnEntry._make, columns)], [*map(BlockEntry._make, blocks)])


@dataclasses.dataclass(frozen=True)
class Manifest:
    columns: list[ColumnEntry]
    fields: list[dict[str, Any]]
    """Those of the DataFrame's schema, as Spark's JSON."""
    blocks: list[BlockEntry]
    shuffled: bool = False

    @staticmethod
    def parse(folder: Folder, text: bytes) -> "Manifest":
        """Takes only a manifest that this release could open and append to."""
        try:
            _snapshot.Snapshot(folder, text, Request())
            stored = json.loads(text)
            manifest = Manifest(
                [ColumnEntry(*(c[key] for key in ColumnEntry._fields)) for c in stored["columns"]],
                list(stored["spark_schema"]["fields"]),
                [BlockEntry(*(b[key] for key in BlockEntry._fields)) for b in stored["blocks"]],
                stored.get("shuffled") is True,
            )
            names = [field["name"] for field in manifest.fields]
            if stored["version"] < 1 or not names or names != manifest.names:
                raise ValueError("It lacks its version or its columns.")
        except (ValueError, KeyError, TypeError) as failure:
            raise TensorError(
                f"{folder.where} holds a {_snapshot.MANIFEST} that is someone else's, damaged, or "
                "from a later release, so no mode writes there. Delete the folder, or use another "
                "path."
            ) from failure
        return manifest

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def to_bytes(self) -> bytes:
        stored = {
            "version": _snapshot.VERSION,
            "columns": [column._asdict() for column in self.columns],
            "spark_schema": {"type": "struct", "fields": self.fields},
            **({"shuffled": True} if self.shuffled else {}),
            "blocks": [block._asdict() for block in self.blocks],
        }
        return json.dumps(stored, separators=(",", ":")).encode()

    def followed_by(self, parts: Sequence[Part], parts_are_shuffled: bool) -> "Manifest":
        """Returns these blocks and then the parts'. Two writes were never shuffled together."""
        columns = self.columns
        for part in parts:
            columns = [a.joined(b) for a, b in zip(columns, part.columns, strict=True)]
        more = [block for part in parts for block in part.blocks]
        together = self.shuffled and not more if self.blocks else parts_are_shuffled
        return Manifest(columns, self.fields, self.blocks + more, together)
