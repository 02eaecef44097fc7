"""A base for objects that a user closes, by a call or with `with`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import Self


class Closing:
    _finish: Callable[[], Any]

    def close(self) -> None:
        """Stops any work and frees what this holds. The end of a `with` block calls it."""
        self._finish()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()
