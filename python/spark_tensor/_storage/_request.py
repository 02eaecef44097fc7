"""What a caller asks of a table."""

from typing import NamedTuple

from spark_tensor._storage._row_filter import RowFilter
from spark_tensor._tensor._errors import TensorError


class Request(NamedTuple):
    """The arguments of `open` that a table format acts on."""

    columns: list[str] | None = None
    version: int | None = None
    filter: RowFilter | None = None
    """A format may leave out the files that this rules out. Their rows are filtered later."""
    revision: str | None = None
    """The `BlockIndex.revision` of an earlier opening, whose rows are wanted again."""
    partition_time_zone: str | None = None

    def revision_words(self, count: int) -> list[str]:
        """Returns the words of the revision, of which the first is a number."""
        words = (self.revision or "").split(" ")
        if len(words) != count or not words[0].isdecimal():
            raise TensorError("It was a table of another format then.")
        return words
