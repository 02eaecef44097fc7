"""A model's last step, which pads rows for the network and cuts its outputs back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spark_tensor._preprocess import _numeric
from spark_tensor._preprocess._step import Columns, Step
from spark_tensor._tensor import _arrays, _columns, _ragged
from spark_tensor._tensor._arrays import Array, DType
from spark_tensor._tensor._columns import Column, Stacked
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._padding import Padding
from spark_tensor._tensor._ragged import Ragged


@dataclass(frozen=True)
class PaddedColumn:
    """One column, and how it is padded.

    Args:
        axes: Those of a row; none for all.
        length: -1 for that of the longest row, rounded up to `multiple`.
        mask: The name of its mask's column; empty for none.
    """

    column: str
    fill: float
    axes: tuple[int, ...]
    left: bool
    length: int
    multiple: int
    mask: str
    mask_dtype: DType

    @property
    def padding(self) -> Padding:
        length, multiple = (None, self.multiple) if self.length < 0 else (self.length, 1)
        return Padding(self.fill, self.axes or None, self.left, length, multiple)

    def pads(self, axis: int) -> bool:
        return not self.axes or axis in self.axes

    def lengths_for(self, lengths: Array) -> Array:
        """Returns the length that each would be padded to, alone."""
        if self.length >= 0:
            return np.full_like(lengths, self.length)
        return np.asarray(lengths + -lengths % self.multiple)


@dataclass(frozen=True)
class Cut:
    """Says that an axis of an output's rows is as long as an axis of a padded column's rows."""

    output: str
    output_axis: int
    column: str
    axis: int


@dataclass(frozen=True)
class Pad(Step):
    """Pads columns, and adds their masks.

    Args:
        cuts: The axes of outputs that are as long as a padded one, and are cut back for each row.
        by_length: Whether padding would change the answers, so that only rows of one padded length
            may run together.
    """

    NAME = "pad"
    columns: tuple[PaddedColumn, ...]
    cuts: tuple[Cut, ...]
    by_length: bool

    def of(self, name: str) -> PaddedColumn | None:
        """Returns None unless the name is that of a padded column, or of its mask."""
        return next((each for each in self.columns if name in (each.column, each.mask)), None)

    def source(self, feature: str) -> str:
        """Returns the column that a feature is made from."""
        padded = self.of(feature)
        return feature if padded is None else padded.column

    def apply(self, columns: Columns) -> dict[str, Column]:
        _columns.check_names([each.column for each in self.columns], list(columns))
        result = dict(columns)
        for each in self.columns:
            rows = _numeric.rows_of(each.column, columns[each.column])
            with in_column(each.column):
                values, mask = rows.padded(each.padding)
            result[each.column] = Stacked(values)
            if each.mask:
                result[each.mask] = Stacked(mask.astype(each.mask_dtype, "C"))
        return result

    def groups(self, unpadded: Columns) -> list[Array]:
        """Groups the rows' indices by their padded lengths."""
        lengths = self._lengths(unpadded)
        keys = np.hstack([np.zeros((len(lengths[0]), 1), np.int64), *lengths])
        order = np.lexsort(keys.T)
        return np.split(order, np.flatnonzero(np.diff(keys[order], axis=0).any(1)) + 1)

    def sizes(self, unpadded: Columns) -> Array:
        """Returns how many positions each row has along the padded axes, if it is padded alone."""
        return np.asarray(sum(each.prod(1) for each in self._lengths(unpadded)))

    def _lengths(self, unpadded: Columns) -> list[Array]:
        lengths = []
        for each in self.columns:
            shapes = _numeric.rows_of(each.column, unpadded[each.column]).shapes
            padded = [axis for axis in range(shapes.shape[1]) if each.pads(axis)]
            lengths.append(each.lengths_for(shapes[:, padded]))
        return lengths

    def rows_of(self, output: str, stacked: Array, unpadded: Columns) -> Ragged:
        """Returns an output's rows, each cut back to its length before padding."""
        cuts = [each for each in self.cuts if each.output == output]
        if not cuts or not len(stacked):
            return _ragged.of_stacked(stacked)
        shapes = np.tile(np.array(stacked.shape[1:], np.int64), (len(stacked), 1))
        # Axes after the last one that is cut are taken whole, so the mask leaves them out.
        rank = max(each.output_axis for each in cuts) + 1
        kept = np.ones(stacked.shape[: rank + 1], bool)
        for cut in cuts:
            padded, length = self.of(cut.column), stacked.shape[cut.output_axis + 1]
            own = _numeric.rows_of(cut.column, unpadded[cut.column]).shapes[:, cut.axis]
            if padded is None or length != padded.lengths_for(own).max():
                raise TensorError(
                    f"The network gave {_arrays.signature(stacked.dtype, stacked.shape)} for "
                    f'"{output}", which was as long as "{cut.column}" in the example. Save it with '
                    "rows of more lengths."
                )
            inside = np.arange(length)[:: -1 if padded.left else 1] < own[:, None]
            kept &= np.expand_dims(inside, [1 + n for n in range(rank) if n != cut.output_axis])
            shapes[:, cut.output_axis] = own
        return _ragged.trusted(
            stacked[kept].reshape(-1), _ragged.offsets_of(shapes.prod(1)), shapes
        )


NONE = Pad((), (), False)


def split(steps: Sequence[Step]) -> tuple[list[Step], Pad]:
    """Returns a model's steps before its padding, and that padding or else `NONE`."""
    pad = steps[-1] if steps and isinstance(steps[-1], Pad) else NONE
    return [step for step in steps if not isinstance(step, Pad)], pad
