"""What one loader is to do: its columns and checked options, and what follows from those."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from spark_tensor._audio._program import AudioProgram
from spark_tensor._images._program import ImageProgram
from spark_tensor._load import _cores, _options
from spark_tensor._load._options import Options
from spark_tensor._order._batching import ElementBudget, UnevenSteps
from spark_tensor._tensor import _arrays, _columns, _formats, _padding
from spark_tensor._tensor._collate import ColumnRule
from spark_tensor._tensor._columns import Field
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._numbers import at_least

# A process may hold torch, at some 300 MB.
_MOST_PROCESSES, _MOST_DECODING_THREADS = 16, 64


@dataclass(frozen=True)
class LoaderSpec:
    """One loader's columns and options. It is pickled to the process that takes the batches."""

    fields: list[Field]
    options: Options
    rules: dict[str, ColumnRule]
    use_torch: bool
    images: dict[str, ImageProgram]
    sequence_length: int | None = None
    """The rows of each sequence, for a dataset of those."""
    most_cores: int | None = None
    """The cores of a worker's executor, if Spark has set them."""
    audio: dict[str, AudioProgram] = dataclasses.field(default_factory=dict)

    @staticmethod
    def of(
        fields: list[Field],
        given: Options,
        use_torch: bool,
        is_dataset: bool = False,
        case_sensitive: bool = False,
    ) -> "LoaderSpec":
        """Checks the options: each alone, against each other, and against the columns."""
        options: Any = _options.checked(given, is_dataset)
        columns = [] if case_sensitive else [field.name for field in fields]
        if "key" in options:
            options["key"] = _columns.spelled(options["key"], columns)
        if budget := options.get("element_budget"):
            options["element_budget"] = (_columns.spelled(budget[0], columns), *budget[1:])
        # Beside a transform, a rule may be for a column that it adds.
        rules = _options.rules(options, [] if "transform" in options else columns)
        images, audio = (_steps(options, option, columns) for option in ("images", "audio"))
        for name, steps in images.items():
            with in_column(name):
                images[name] = ImageProgram.of(steps)
        by_name = {field.name: field for field in fields}
        _columns.check_names(list(audio), list(by_name))
        for name, steps in audio.items():
            with in_column(name):
                audio[name] = AudioProgram.of(steps, by_name[name])
        spec = LoaderSpec(fields, options, rules, use_torch, images, audio=audio)
        _formats.check_format(spec.batch_format)
        if conflict := spec._conflict():
            raise TensorError(conflict)
        _columns.check_names(list(images), spec.names)
        if spec.budget is not None:
            _columns.check_names([spec.budget.column], spec.names)
        if spec.transform is None:
            _columns.check_names(list(rules), spec.names)
        return dataclasses.replace(spec, rules=rules | spec._crop_rules()) if audio else spec

    def _crop_rules(self) -> dict[str, ColumnRule]:
        """Pads each cropped audio column that has no form yet. A transform may give it any shape."""
        rules = {}
        for name, program in self.audio.items():
            rule = self.rules.get(name, ColumnRule())
            if program.length and rule.form == "by_kind" and not self.keeps_columns:
                # A budget counts on batches that are no wider than their longest row.
                padding = _padding.Padding(length=None if self.budget else program.length)
                rules[name] = dataclasses.replace(rule, form="padded", padding=padding)
        return rules

    def _conflict(self) -> str | None:
        """Returns the message for the first options that cannot go together."""
        options, mask = self.options, self.options.get("fill_uneven")
        if "max_errors" in options and not self.skips:
            return 'max_errors limits the rows that are skipped. Give on_error="skip" too.'
        if self.decodes_on_gpu and (
            not (self.images and self.use_torch)
            or self.keeps_columns
            or "collate_fn" in options
            or any(self.rule(name, True) != ColumnRule() for name in self.images)
        ):
            return (
                'With decode="gpu", images never reach the host. Give images and torch batches, '
                "with no transform, collate_fn or rule for them."
            )
        if self.decodes_on_gpu and self.needs_processes:
            return (
                'With decode="gpu", images never reach the host, where a function among their steps '
                "runs. Remove one of the two, or call the function on the batch in your loop."
            )
        if both := sorted(self.images.keys() & self.audio.keys()):
            return f'Column "{both[0]}" is in both images and audio. Choose one.'
        if "seed" in options and "shuffle_seed" in options:
            return "There is one seed. Give seed or shuffle_seed."
        if mask is not None and options.get("drop_uneven"):
            return "Give drop_uneven or fill_uneven, not both."
        if mask is not None and self.drops_last:
            return "drop_last drops the rows that fill_uneven would fill up. Choose one of them."
        if mask in self.names:
            return f'There is a column "{mask}" already. Give fill_uneven a new name for its mask.'
        if not self.use_torch and {"device", "pin_memory"} & options.keys():
            return "device and pin_memory are for torch batches. Remove them."
        if self.gives_tables and self.use_torch and "collate_fn" not in options:
            return (
                f"A {self.batch_format} batch has no torch form. Give a collate_fn that makes one."
            )
        if self.gives_tables and any(r != ColumnRule(dtype=r.dtype) for r in self.rules.values()):
            return (
                f"A {self.batch_format} batch has nulls and lists as they are. Remove fill, ragged, "
                "pad, per_row and stack."
            )
        return None

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def copied_names(self) -> list[str]:
        """The columns whose stored bytes count towards a batch. Audio files are read where they lie."""
        return [n for n in self.names if n not in self.audio or not self.audio[n].sample_rate]

    @property
    def batch_format(self) -> _formats.BatchFormat:
        return self.options.get("batch_format", "default")

    @property
    def transform(self) -> Callable[[Any], Any] | None:
        return self.options.get("transform")

    @property
    def needs_processes(self) -> bool:
        """Whether there is a transform, or a function of the user's among the image steps."""
        return self.transform is not None or any(each.functions for each in self.images.values())

    @functools.cached_property
    def is_bare(self) -> bool:
        """Whether a batch, and a transform's row, is the one tensor column and not a dict."""
        return self.batch_format == "default" and _columns.is_pure(self.fields)

    @functools.cached_property
    def masks(self) -> dict[str, str | bool]:
        """Returns the padded columns that come as plain keys, each with its mask's name."""
        paddings = {name: rule.padding for name, rule in self.rules.items() if rule.padding}
        return {name: each.mask for name, each in paddings.items() if each.mask is not True}

    @property
    def seed(self) -> int:
        return self.options.get("shuffle_seed") or self.options.get("seed", 0)

    @property
    def skips(self) -> bool:
        return self.options.get("on_error") == "skip"

    @property
    def decodes_on_gpu(self) -> bool:
        return self.options.get("decode") == "gpu"

    @property
    def threads(self) -> int:
        """The number of threads that gather, which also wait for disks and devices."""
        return self._count(2, 8)

    @property
    def processes(self) -> int:
        return self._count(1, _MOST_PROCESSES)

    @property
    def decoding_threads(self) -> int:
        return self._count(1, _MOST_DECODING_THREADS)

    def _count(self, least: int, most: int) -> int:
        cores = min(_cores.available(), self.most_cores or most, most)
        return self.options.get("threads", max(least, cores))

    @property
    def batch_size(self) -> int:
        """Returns the most rows in a batch. A budget sets no limit of its own."""
        return self.options.get("batch_size") or (256 if self.budget is None else 2**31 - 1)

    @functools.cached_property
    def budget(self) -> ElementBudget | None:
        given: Any = self.options.get("element_budget")
        if given is None:
            return None
        column, elements, *bounds = given
        limits = sorted({at_least("A bucket's bound", n, 1) for each in bounds for n in each})
        return ElementBudget(column, at_least("The element budget", elements, 1), limits)

    @property
    def drops_last(self) -> bool:
        return bool(self.options.get("drop_last"))

    @property
    def uneven(self) -> UnevenSteps:
        if "fill_uneven" in self.options:
            return "fill"
        return "drop" if self.options.get("drop_uneven") else "shrink"

    @property
    def gives_tables(self) -> bool:
        return self.batch_format in _formats.TABLES

    @property
    def keeps_columns(self) -> bool:
        """Tells whether rows go to a transform or into a table as they are."""
        return self.transform is not None or self.gives_tables

    def rule(self, name: str, numeric: bool) -> ColumnRule:
        """Returns how to collate a column. A single `dtypes` applies if the column is `numeric`."""
        rule, dtype = self.rules.get(name, ColumnRule()), self.options.get("dtypes")
        if (
            dtype is None
            or isinstance(dtype, Mapping)
            or not numeric
            or name == self.options.get("fill_uneven")
        ):
            return rule
        return dataclasses.replace(rule, dtype=_arrays.dtype_of(dtype).name, is_exact=True)

    def finished(self, batch: Any) -> Any:
        """Returns a collated batch with its masks split off, and bare if it is to be."""
        batch = _padding.split_masks(batch, self.masks)
        bare = self.is_bare and len(batch) == 1 and _columns.VALUE in batch
        return batch[_columns.VALUE] if bare else batch

    def for_jvm(self) -> str:
        """Returns JSON for Java's PythonOptions, which picks what it needs of the scalar options."""
        written: dict[str, Any] = {
            name: value for name, value in self.options.items() if isinstance(value, int | str)
        }
        ruled = {
            field.name: self.rule(field.name, field.is_numeric)
            for field in (() if self.keeps_columns else self.fields)
            if field.name not in (*self.images, *self.audio)
            and (
                field.is_numeric
                or ((rule := self.rule(field.name, False)).fill is None and rule.dtype is None)
            )
        }
        written |= {
            "element_budget": self.budget,
            "collated": [name for name, each in ruled.items() if each != ColumnRule()],
            "nullable": [
                name
                for name, each in ruled.items()
                if each.fill is not None or each.form in ("padded", "rows")
            ],
        }
        return json.dumps(written)


def _steps(options: Any, option: str, columns: Sequence[str]) -> dict[str, Any]:
    given = options.get(option, {})
    if not isinstance(given, Mapping):
        raise TensorError(
            f"{option} is {given!r}. Give a dict, with a list of steps for each column."
        )
    return {_columns.spelled(name, columns): steps for name, steps in given.items()}
