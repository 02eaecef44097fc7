"""Collates the rows of several batches at once, and cuts the batches from the result."""

import functools
import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from spark_tensor._audio._batches import AudioBatcher
from spark_tensor._block._gather import RowSelection
from spark_tensor._load import _limits, _sequence_axis
from spark_tensor._load._batch_samplers import PlannedBatch
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._order import _shuffle
from spark_tensor._tensor import _collate, _columns, _lists, _number_coercion, _ragged, _results
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._collate import ColumnRule
from spark_tensor._tensor._columns import Check, Column, Field, Plain, Tensors
from spark_tensor._tensor._errors import BadRows, TensorError, in_column
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import TensorSpec

if TYPE_CHECKING:
    from spark_tensor._images._batches import ImageBatcher

# Gives a buffer of bytes for each size.
Allocator: TypeAlias = Callable[[Sequence[int]], list[Array]]
# Gives the function that converts each batch's part of a column.
Viewer: TypeAlias = Callable[[Any], Callable[[Any], Any]]


class PerBatch(list[Any]):
    """A column that had to be collated batch by batch: an item for each."""


@dataclass
class BatchGroup:
    """The collated columns of several batches. `starts` has the first row of each, and then the end.

    A Ragged's offsets restart from 0 for each batch, and `elements` has where its values start.
    """

    starts: list[int]
    sequence_length: int | None = None
    """If the batches are of sequences, `starts` counts the rows in those."""
    added: Collection[str] = ()
    """The columns that the loader adds, which have one value for a sequence."""
    columns: dict[str, Any] = field(default_factory=dict)
    elements: dict[str, list[int]] = field(default_factory=dict)
    bytes: int = 0
    enlarged_bytes: int = 0
    finish: Callable[[dict[str, Any]], dict[str, Any]] = dict
    """Does what is left to do once the columns are on a GPU."""

    def cut(
        self, moved: dict[str, Any] | None = None, viewer: Viewer | None = None
    ) -> Iterator[dict[str, Any]]:
        """Gives the batches. `moved` has the columns on a device."""
        columns = self.columns if moved is None else self.finish(moved)
        rows = _slices(self.starts)

        # Python's own iterators do the work for each batch, which is much of a small batch's time.
        def parts(whole: Any, places: Iterable[Any]) -> Iterator[Any]:
            found = map(whole.__getitem__, places)
            return found if viewer is None else map(viewer(whole), found)

        def column(name: str) -> Iterator[Any]:
            whole = columns[name]
            if type(whole) is Ragged:
                edges = (slice(each.start + i, each.stop + i + 1) for i, each in enumerate(rows))
                values = parts(whole.values, _slices(self.elements[name]))
                own: Iterator[Any] = map(
                    _ragged.trusted, values, parts(whole.offsets, edges), parts(whole.shapes, rows)
                )
            else:
                own = parts(whole, range(len(rows)) if type(whole) is PerBatch else rows)
            if self.sequence_length is None or name in self.added:
                return own
            return map(_sequence_axis.folded, own, itertools.repeat(self.sequence_length))

        batches = zip(*map(column, columns), strict=True) if columns else [()] * len(rows)
        return map(dict, map(zip, itertools.repeat(list(columns)), batches))


def _slices(starts: list[int]) -> list[slice]:
    return list(map(slice, starts, starts[1:]))


class Collator:
    """Gathers and collates columns, and checks their dtypes and shapes. It is thread-safe."""

    def __init__(
        self,
        spec: LoaderSpec,
        epoch: int = 0,
        images: "ImageBatcher | None" = None,
        first_tensor: Callable[[str], Ragged | None] = lambda _: None,
        audio: AudioBatcher | None = None,
    ) -> None:
        """`first_tensor` looks ahead, for a column with no hint that starts with nulls."""
        self._first_tensor = functools.cache(first_tensor)
        self._spec, self._epoch, self._images, self._audio = spec, epoch, images, audio
        self._lock = threading.Lock()
        self.row_bytes: float | None = None
        """The most that a row of a group has taken by padding, fills and dense vectors."""
        self._rules = {
            each.name: spec.rule(
                each.name, each.is_numeric or each.name in (*spec.images, *spec.audio)
            )
            for each in spec.fields
        }
        self._checks = {
            each.name: Check(
                each.spec,
                "the column is declared",
                "Resize it, or declare the column as ragged; with the jar, by "
                f'tensor_as_ragged("{each.name}").',
            )
            for each in spec.fields
            if each.spec is not None
        }
        self._stacked = {
            name: Check(
                TensorSpec("fixed"), "", f'Give the rows one length, or ask for ragged=["{name}"].'
            )
            for name in spec.names
        }

    def columns(self, picked: RowSelection, steps: list[PlannedBatch]) -> dict[str, Column]:
        """Returns the rows as they are, for a transform or a table."""
        columns = {}
        for each in self._spec.fields:
            with in_column(each.name):
                columns[each.name] = self._column(each, picked)
        for name, added in self._added(picked, steps).items():
            columns[name] = Plain(_lists.flat(added))
        return columns

    def group(
        self, picked: RowSelection, steps: list[PlannedBatch], stage: Allocator | None
    ) -> BatchGroup:
        """Collates the batches `steps`. Dense columns go straight into the buffers from `stage`."""
        starts = [0, *itertools.accumulate(len(step.rows) for step in steps)]
        group = BatchGroup([each * picked.length for each in starts], self._spec.sequence_length)
        sizes = {
            each.name: size
            for each in self._spec.fields
            if (each.spec is None or each.spec.kind == "fixed")
            and self._rules[each.name] == ColumnRule()
            and each.name not in self._spec.images
            and each.name not in self._spec.audio
            and (size := picked.dense_bytes(each.name)) is not None
        }
        # These travel as uint8.
        raw = [name for name in self._spec.images if stage and self._rules[name] == ColumnRule()]
        if raw and (images := self._images):
            for name in raw:
                with in_column(name):
                    if size := images.pixel_bytes(name, picked.rows):
                        sizes[name] = size
            group.finish = lambda columns: images.finish(columns, raw)
        staged = (
            dict(zip(sizes, stage(list(sizes.values())), strict=True)) if stage and sizes else {}
        )
        for each in self._spec.fields:
            with in_column(each.name):
                if each.name in self._spec.images and self._rules[each.name] == ColumnRule():
                    pixels = self._image_batch(each, picked, bool(raw), staged.get(each.name))
                    group.columns[each.name] = pixels
                    group.bytes += pixels.nbytes
                elif each.name in sizes:
                    group.columns[each.name] = self._dense(each, picked, staged.get(each.name))
                    group.bytes += sizes[each.name]
                else:
                    self._add(group, each, self._column(each, picked))
        group.added = added = self._added(picked, steps)
        for name, whole in added.items():
            is_flat = picked.length == 1
            group.columns[name] = whole if is_flat else PerBatch(np.split(whole, starts[1:-1]))
        self.row_bytes = max(self.row_bytes or 0, group.enlarged_bytes / picked.items)
        return group

    def seeds(self, picked: RowSelection) -> Array:
        return _shuffle.row_seeds(self._spec.seed, self._epoch, picked.ids())

    def _image_batch(
        self, column: Field, picked: RowSelection, raw: bool, out: Array | None
    ) -> Any:
        assert self._images is not None
        rows = picked.tensors(column.name) if column.spec else _files(column, picked)
        batch = functools.partial(self._images.batch, column.name, raw=raw, out=out)
        return self._through_steps(batch, rows, picked)

    def _audio_batch(self, audio: AudioBatcher, column: Field, picked: RowSelection) -> Any:
        rows: Any
        if column.spec:
            rows = picked.tensors(column.name)
        elif column.is_numeric:
            rows = Plain(picked.plain(column.name), column.is_vector).rows()
        else:
            rows = _files(column, picked)
        return self._through_steps(functools.partial(audio.batch, column.name), rows, picked)

    def _through_steps(
        self, batch: Callable[[list[Any], Array], Any], rows: Any, picked: RowSelection
    ) -> Any:
        rows = [None] * picked.rows if rows is None else list(rows)
        try:
            # The frames of a sequence share a seed, and so their crop and flip.
            return batch(rows, self.seeds(picked).repeat(picked.length))
        except BadRows as bad:
            failures = sorted(bad.failures.items(), reverse=True)
            raise BadRows({row // picked.length: each for row, each in failures}) from None

    def _added(self, picked: RowSelection, steps: list[PlannedBatch]) -> dict[str, Array]:
        added = dict([picked.labels] if picked.labels else [])
        if (name := self._spec.options.get("fill_uneven")) is not None:
            added[name] = np.concatenate([np.arange(len(step.rows)) < step.real for step in steps])
        return added

    def _dense(self, column: Field, picked: RowSelection, out: Array | None) -> Array:
        values = picked.dense(column.name, out)
        check = self._checks.get(column.name)
        if check and (check.spec.dtype, check.spec.shape) != (values.dtype, values.shape[1:]):
            self._checked(check, _ragged.of_stacked(values[:1]))
        return values

    def _column(self, column: Field, picked: RowSelection) -> Column:
        if self._audio is not None and column.name in self._audio.programs:
            clips: Column = self._audio_batch(self._audio, column, picked)
            return clips
        if column.name in self._spec.images:
            return _results.stacked(self._image_batch(column, picked, False, None))
        if column.spec is None:
            return Plain(picked.plain(column.name), column.is_vector, column.nesting)
        if column.spec.kind == "fixed" and picked.dense_bytes(column.name) is not None:
            return _results.stacked(self._dense(column, picked, None))
        check, rows = self._checks[column.name], picked.tensors(column.name)
        if rows is None or (not len(rows.values) and not _ragged.present(rows).any()):
            is_open = check.spec.dtype is None or (check.spec.kind, check.spec.shape) == (
                "fixed",
                None,
            )
            if is_open and (first := self._first_tensor(column.name)) is not None:
                self._checked(check, first)
            dtype = check.spec.dtype or (None if rows is None else rows.dtype)
            if dtype is None:
                raise TensorError(_columns.UNKNOWN_DTYPE)
            known = check.spec.shape
            rank = len(known) if known is not None else 1 if rows is None else rows.shapes.shape[1]
            rows = _ragged.nulls(picked.rows, dtype, rank)
        return self._checked(check, rows)

    def _checked(self, check: Check, rows: Ragged) -> Tensors:
        with self._lock:
            return check(rows)

    def _count_enlarged(self, group: BatchGroup, rows: int, size: int) -> None:
        _limits.check(self._spec, rows, size)
        group.enlarged_bytes += size

    def _add(self, group: BatchGroup, declared: Field, column: Column) -> None:
        name, rule = declared.name, self._rules[declared.name]
        group.bytes += (column.array if isinstance(column, Plain) else column.rows.values).nbytes
        column = _number_coercion.as_numbers(column, rule.dtype)
        if isinstance(column, Plain) and column.is_numeric:
            self._count_enlarged(group, len(column.array), _limits.dense_bytes(column))
            column = _collate.as_tensors(column, rule)
        by_batch = rule.fill is not None
        if isinstance(column, Tensors):
            stacks = rule.form == "stacked" or (rule.form == "by_kind" and column.kind == "fixed")
            if stacks and column.shape is None:
                column = self._checked(self._stacked[name], column.rows)
            # With nulls or mixed ranks, a batch would take its rank from rows that are not its own.
            by_batch |= column.rows.shapes.min(initial=0) < 0 or rule.form in ("padded", "rows")
        if by_batch:
            parts = [_part(column, start, end) for start, end in itertools.pairwise(group.starts)]
            for part in parts:
                self._count_enlarged(group, _columns.length(part), _limits.filled_bytes(part, rule))
            group.columns[name] = PerBatch(_collate.collate(part, rule) for part in parts)
            return
        whole = group.columns[name] = _collate.collate(column, rule)
        if isinstance(whole, Ragged):
            starts = np.array(group.starts)
            elements = whole.offsets[starts]
            # Each border between two batches ends one and starts the next.
            offsets = np.insert(whole.offsets, starts[1:-1], elements[1:-1])
            offsets -= np.repeat(elements[:-1], np.diff(starts) + 1)
            group.columns[name] = _ragged.trusted(whole.values, offsets, whole.shapes)
            group.elements[name] = elements.tolist()


def _files(column: Field, picked: RowSelection) -> list[memoryview | None]:
    """Hugging Face's files that have a path and no bytes are bad rows, with a remedy of their own.

    Such a path is of the machine that made the dataset, so it is not opened.
    """
    files = picked.files(column.name)
    missing = [row for row, file in enumerate(files) if file is None]
    if not missing:
        return files
    rows = picked.plain(column.name)
    if not pa.types.is_struct(rows.type) or rows.type.get_field_index("path") < 0:
        return files
    failures = {
        row // picked.length: TensorError(
            f'Column "{column.name}": A file has the path {file["path"]!r} and no bytes. Write the '
            "dataset with save_to_disk, which embeds the files, or read them with read_images or "
            "read_audio."
        )
        for row in reversed(missing)
        if (file := rows[row].as_py()) is not None and file["path"] is not None
    }
    if failures:
        raise BadRows(failures)
    return files


def _part(column: Column, start: int, end: int) -> Column:
    if isinstance(column, Plain):
        return _columns.part(column, start, end - start)
    rows = column.rows[start:end]
    rank = int((rows.shapes >= 0).any(0).sum())
    if rank < rows.shapes.shape[1] and _ragged.present(rows).any():
        rows = _ragged.trusted(rows.values, rows.offsets, rows.shapes[:, :rank])
    return Tensors(column.kind, rows, column.shape)
