"""The options of a loader, checked on the driver and written for the JVM."""

import dataclasses
import difflib
import functools
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from spark_tensor._block._batching import ElementBudget, Evening
from spark_tensor._images._program import ImageProgram
from spark_tensor._load import _cores
from spark_tensor._tensor import _arrays, _columns, _formats
from spark_tensor._tensor._collate import ColumnRule
from spark_tensor._tensor._columns import Field
from spark_tensor._tensor._errors import TensorError, UnknownOption, in_column
from spark_tensor._tensor._numbers import at_least, flag
from spark_tensor._tensor._padding import Padding
from spark_tensor.images import Step


class Options(TypedDict, total=False):
    """The keyword arguments of every loader. docs/python-loading.md describes each."""

    batch_size: int | None
    element_budget: tuple[str, int] | tuple[str, int, Sequence[int]] | None
    drop_last: bool
    max_batch_bytes: int
    dtypes: Any
    fill: Mapping[str, Any]
    ragged: Collection[str]
    pad: Mapping[str, float | Padding]
    per_row: Collection[str]
    stack: Collection[str]
    images: Mapping[str, Sequence[Step]]
    decode: Literal["cpu", "gpu"]
    on_error: Literal["raise", "skip"]
    max_errors: int
    transform: Callable[[Any], Any] | None
    collate_fn: Callable[[Any], Any] | None
    batch_format: _formats.BatchFormat
    shuffle_seed: int | None
    shuffle_buffer_bytes: int | None
    shuffle_partitions: bool
    seed: int
    key: str | None
    resume: str | None
    exchange: bool
    tensor_parallel: int | None
    lanes: int | None
    window_bytes: int | None
    span_blocks: int | None
    drop_uneven: bool
    fill_uneven: str | None
    device: Any
    pin_memory: bool
    prefetch_batches: int
    threads: int
    progress: bool | None


_LOWEST = {
    "batch_size": 1,
    "max_batch_bytes": 1,
    "shuffle_buffer_bytes": 1,
    "threads": 1,
    "tensor_parallel": 1,
    "lanes": 1,
    "window_bytes": 1,
    "span_blocks": 1,
    "prefetch_batches": 0,
    "max_errors": 0,
}
_CHOICES = {"decode": ("cpu", "gpu"), "on_error": ("raise", "skip")}
# A process may hold torch, at some 300 MB.
_MOST_PROCESSES, _MOST_IMAGE_THREADS = 16, 64
_LOWEST |= {"seed": -(2**63), "shuffle_seed": -(2**63)}
_OTHERS_NAMES = {
    "num_workers": "threads",
    "shuffle": "shuffle_seed",
    "local_shuffle_seed": "shuffle_seed",
    "local_shuffle_buffer_size": "shuffle_buffer_bytes",
}
# What opened data does not take, and why.
_NEEDS_SPOOL = {
    "element_budget": "its steps are counted in rows. Use batch_size, with pad or ragged",
    "shuffle_buffer_bytes": "it shuffles windows of blocks. Use shuffle_seed and window_bytes",
    "shuffle_partitions": "it shuffles its blocks. Use shuffle_seed",
    "key": "its order depends on its blocks alone. Remove it",
    "exchange": "each worker reads its own blocks. Remove it",
}
_AS_GIVEN = ("key", "resume", "exchange", "fill_uneven", "shuffle_partitions")
_FLAGS = ("drop_last", "drop_uneven", "exchange", "pin_memory", "progress", "shuffle_partitions")


def check_known(given: Mapping[str, Any]) -> None:
    for name in given.keys() - Options.__annotations__.keys():
        close = difflib.get_close_matches(name, Options.__annotations__, 1, 0)
        raise UnknownOption(
            f'A loader has no option "{name}". Did you mean {_OTHERS_NAMES.get(name, close[0])}?'
        )


def names(given: Collection[str]) -> list[str]:
    found: list[Any] = (
        list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )
    if not all(isinstance(name, str) for name in found):
        raise TensorError(f"The columns are given as {given!r}. Give a list of their names.")
    return found


def rules(options: Options, columns: Sequence[str] = ()) -> dict[str, ColumnRule]:
    """The names of `columns` may be given in any case."""
    found: dict[str, ColumnRule] = {}

    def change(name: str, **changes: Any) -> None:
        name = _columns.spelled(name, columns)
        rule = found.get(name, ColumnRule())
        if "form" in changes and rule.form != "by_kind":
            raise TensorError(
                f'Column "{name}" is in two of ragged, pad, per_row and stack. Choose one.'
            )
        found[name] = dataclasses.replace(rule, **changes)

    def entries(option: str) -> Any:
        given = options.get(option) or {}
        if not isinstance(given, Mapping) or options.get(option) == 0:
            raise TensorError(f"{option} is {options.get(option)!r}. Give a dict by column name.")
        return given.items()

    for option, form in {"ragged": "ragged", "per_row": "rows", "stack": "stacked"}.items():
        listed: Any = options.get(option, ())
        for name in names(listed):
            change(name, form=form)
    for name, padding in entries("pad"):
        change(
            name,
            form="padded",
            padding=padding if isinstance(padding, Padding) else Padding(padding),
        )
    for name, fill in entries("fill"):
        change(name, fill=fill)
    if isinstance(options.get("dtypes"), Mapping):
        for name, dtype in entries("dtypes"):
            change(name, dtype=_arrays.dtype_of(dtype).name)
    return found


def _programs(given: Any, columns: Sequence[str]) -> dict[str, ImageProgram]:
    if not isinstance(given, Mapping):
        raise TensorError(
            f"images is {given!r}. Give a dict, with a list of steps for each column."
        )
    programs = {}
    for name, steps in given.items():
        with in_column(name):
            programs[_columns.spelled(name, columns)] = ImageProgram.of(steps)
    return programs


@dataclass(frozen=True)
class LoaderSpec:
    """One loader's options and columns, as they travel to the process that takes its batches."""

    fields: list[Field]
    options: Options
    rules: dict[str, ColumnRule]
    use_torch: bool
    images: dict[str, ImageProgram]
    most_cores: int | None = None
    """Those of a worker's executor, if Spark has set them."""

    @staticmethod
    def of(
        fields: list[Field],
        given: Options,
        use_torch: bool,
        opened: bool = False,
        exact: bool = False,
    ) -> "LoaderSpec":
        """Unless `exact`, columns may be named in any case."""
        check_known(given)
        options: Any = {name: value for name, value in given.items() if value is not None}
        for name, value in options.items():
            if opened and name in _NEEDS_SPOOL:
                raise TensorError(f"Opened data takes no {name}: {_NEEDS_SPOOL[name]}.")
            if name in ("fill_uneven", "key", "resume") and not isinstance(value, str):
                raise TensorError(f"{name} is {value!r}. Give text, or None.")
            options[name] = at_least(name, value, _LOWEST[name]) if name in _LOWEST else value
            if name in _CHOICES and value not in _CHOICES[name]:
                raise TensorError(f"{name} is {value!r}. Use one of {list(_CHOICES[name])}.")
            if name in _FLAGS:
                options[name] = flag(name, value)
        columns = [] if exact else [field.name for field in fields]
        if "key" in options:
            options["key"] = _columns.spelled(options["key"], columns)
        if "element_budget" in options:
            budget = options["element_budget"]
            if not isinstance(budget, tuple | list) or len(budget) not in (2, 3):
                raise TensorError(f"element_budget is {budget!r}. Give (column, elements).")
            options["element_budget"] = (_columns.spelled(budget[0], columns), *budget[1:])
        # Beside a transform, a rule may be for a column that it adds.
        ruled = rules(options, [] if "transform" in options else columns)
        plan = LoaderSpec(
            fields, options, ruled, use_torch, _programs(options.get("images", {}), columns)
        )
        _formats.check_format(plan.batch_format)
        as_table = plan.batch_format in ("pyarrow", "pandas")
        conflicts = {
            'max_errors limits the rows that are skipped. Give on_error="skip" too.': "max_errors"
            in options
            and not plan.skips,
            'With decode="gpu", images never reach the host. Give images and torch batches, with no transform, collate_fn or rule for them.': plan.decodes_on_gpu
            and (
                not (plan.images and use_torch)
                or plan.keeps_columns
                or "collate_fn" in options
                or any(plan.rule(name, True) != ColumnRule() for name in plan.images)
            ),
            "There is one seed. Give seed or shuffle_seed.": {"seed", "shuffle_seed"}
            <= options.keys(),
            "Give drop_uneven or fill_uneven, not both.": options.get("drop_uneven")
            and "fill_uneven" in options,
            "drop_last drops the rows that fill_uneven would fill up. Choose one of them.": plan.drops_last
            and "fill_uneven" in options,
            f'There is a column "{options.get("fill_uneven")}" already. Give fill_uneven a new name for its mask.': options.get(
                "fill_uneven"
            )
            in plan.names,
            "lanes, window_bytes and span_blocks are for opened data, and this is a DataFrame. Remove them.": not opened
            and {"lanes", "window_bytes", "span_blocks"} & options.keys(),
            "tensor_parallel is for opened data, and this is a DataFrame. Load st.snapshot(df, path).": not opened
            and "tensor_parallel" in options,
            "device and pin_memory are for torch batches. Remove them.": not use_torch
            and {"device", "pin_memory"} & options.keys(),
            f"A {plan.batch_format} batch has no torch form. Give a collate_fn that makes one.": as_table
            and use_torch
            and "collate_fn" not in options,
            f"A {plan.batch_format} batch has nulls and lists as they are. Remove fill, ragged, pad, per_row and stack.": as_table
            and any(rule != ColumnRule(dtype=rule.dtype) for rule in plan.rules.values()),
        }
        for message, holds in conflicts.items():
            if holds:
                raise TensorError(message)
        _columns.check_names(list(plan.images), plan.names)
        if plan.transform is None:
            _columns.check_names(list(plan.rules), plan.names)
        return plan

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def hints(self) -> dict[str, str]:
        specs = {field.name: field.spec for field in self.fields if field.spec}
        return {name: _arrays.signature(spec.dtype, spec.shape) for name, spec in specs.items()}

    @property
    def batch_format(self) -> _formats.BatchFormat:
        return self.options.get("batch_format", "default")

    @property
    def transform(self) -> Callable[[Any], Any] | None:
        return self.options.get("transform")

    @property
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
        """Returns those that gather, which also wait for disks and devices."""
        return self._count(2, 8)

    @property
    def processes(self) -> int:
        return self._count(1, _MOST_PROCESSES)

    @property
    def image_threads(self) -> int:
        return self._count(1, _MOST_IMAGE_THREADS)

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
    def evening(self) -> Evening:
        if "fill_uneven" in self.options:
            return "fill"
        return "drop" if self.options.get("drop_uneven") else "shrink"

    @property
    def keeps_columns(self) -> bool:
        """Tells whether rows go to a transform or into a table as they are."""
        return self.transform is not None or self.batch_format in ("pyarrow", "pandas")

    def rule(self, name: str, numeric: bool) -> ColumnRule:
        """A single dtype is that of every column with numbers, and may only round floats."""
        rule, dtype = self.rules.get(name, ColumnRule()), self.options.get("dtypes")
        if (
            dtype is None
            or isinstance(dtype, Mapping)
            or not numeric
            or name == self.options.get("fill_uneven")
        ):
            return rule
        return dataclasses.replace(rule, dtype=_arrays.dtype_of(dtype).name, is_exact=True)

    def for_jvm(self) -> str:
        options: Any = self.options
        written = {name: options[name] for name in (*_LOWEST, *_AS_GIVEN) if name in options}
        ruled = {
            field.name: self.rule(field.name, field.is_numeric)
            for field in (() if self.keeps_columns else self.fields)
            if field.name not in self.images
            and (
                field.is_numeric
                or ((rule := self.rule(field.name, False)).fill is None and rule.dtype is None)
            )
        }
        written |= {
            "drop_last": self.drops_last,
            "drop_uneven": self.evening == "drop",
            "element_budget": self.budget,
            "collated": [name for name, each in ruled.items() if each != ColumnRule()],
            "nullable": [
                name
                for name, each in ruled.items()
                if each.fill is not None or each.form in ("padded", "rows")
            ],
        }
        return json.dumps(written)
