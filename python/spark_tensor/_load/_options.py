"""The one table of loader options: each one's type, checks and documentation."""

import ast
import contextlib
import dataclasses
import difflib
import functools
import inspect
import itertools
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypedDict, cast

from spark_tensor._load import _states
from spark_tensor._tensor import _arrays, _columns
from spark_tensor._tensor._collate import ColumnRule
from spark_tensor._tensor._errors import TensorError, UnknownOption
from spark_tensor._tensor._formats import BatchFormat
from spark_tensor._tensor._numbers import at_least, flag
from spark_tensor._tensor._padding import Padding
from spark_tensor.audio import Step as AudioStep
from spark_tensor.images import Step

# Takes an option's name and value, and returns the value in its normal form or raises.
_Check: TypeAlias = Callable[[str, Any], Any]
_POSITIVE = functools.partial(at_least, lowest=1)
_NOT_NEGATIVE = functools.partial(at_least, lowest=0)
_SEED = functools.partial(at_least, lowest=-(2**63))
# What PyTorch and Ray call our options.
_OTHERS_NAMES = {
    "num_workers": "threads",
    "shuffle": "shuffle_seed",
    "local_shuffle_seed": "shuffle_seed",
    "local_shuffle_buffer_size": "shuffle_buffer_bytes",
}


class _FramesOnly(NamedTuple):
    advice: str


class _DatasetsOnly(NamedTuple):
    advice: str = "Remove it"


def _one_of(*choices: str) -> _Check:
    def check(name: str, value: Any) -> Any:
        if value not in choices:
            raise TensorError(f"{name} is {value!r}. Use one of {list(choices)}.")
        return value

    return check


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TensorError(f"{name} is {value!r}. Give text, or None.")
    return value


def _state(name: str, value: Any) -> str:
    if not isinstance(value, str | Mapping):
        raise TensorError(f"{name} is {value!r}. Give what state_dict() or state() gave, or None.")
    if isinstance(value, str):
        return value
    return _states.text({k: v for k, v in _states.parse(value).items() if k != _states.LIGHTNING})


def _budget(name: str, value: Any) -> Any:
    if not isinstance(value, tuple | list) or len(value) not in (2, 3):
        raise TensorError(f"{name} is {value!r}. Give (column, elements).")
    return value


class Options(TypedDict, total=False):
    """The keyword arguments that every loader takes. An option that is None has its default.

    Give them to `Dataset.loader`, `Recipe.loader`, `spool`, `iter_batches`, `iter_torch_batches`
    or `run_workers`. A dataset is what `open`, `snapshot` or `mix` returns.
    """

    batch_size: Annotated[int | None, _POSITIVE]
    """The rows in a batch of one rank. The default is 256, or no limit with an `element_budget`."""
    element_budget: Annotated[tuple[str, int] | tuple[str, int, Sequence[int]] | None, _budget]
    """`(column, elements)`: batches rows of similar length together, so that the column has at
    most that many elements once padded. A third item lists the lengths at which buckets end.
    A dataset's loader first reads the length of every row. Off by default."""
    drop_last: Annotated[bool, flag]
    """Whether to leave out batches that are not full. The default is False."""
    max_batch_bytes: Annotated[int, _POSITIVE]
    """The size above which a batch is an error, also after decoding or padding. The default is
    1 GiB."""
    dtypes: Any
    """One dtype for all numeric columns, which may round floats and is refused if it would change
    any other value. Or a dict by column, which converts as `tensor_cast` does, and also takes
    decimals, dates and timestamps. By default, columns keep their dtypes."""
    fill: Mapping[str, Any]
    """By column, a value for its nulls; the column then comes as `Masked`. By default, a null in a
    numeric or tensor column is an error."""
    ragged: Collection[str]
    """The columns to get as a `Ragged`. By default, only ragged tensor columns are."""
    pad: Mapping[str, float | Padding]
    """By column, a fill or a `Padding`; the column then comes as `Padded`. None by default."""
    per_row: Collection[str]
    """The columns to get as a list with an array for each row. None by default."""
    stack: Collection[str]
    """Ragged columns to stack into one array, which needs rows of one shape. None by default."""
    images: Mapping[str, Sequence[Step | Callable[[Any], Any]]]
    """By column, the steps from `spark_tensor.images` that decode and augment it, among which may
    be functions of yours. None by default."""
    decode: Annotated[Literal["cpu", "gpu"], _one_of("cpu", "gpu")]
    """Where `images` decodes JPEGs: "cpu", the default, or "gpu", with torchvision's nvJPEG."""
    audio: Mapping[str, Sequence[AudioStep]]
    """By column, the steps from `spark_tensor.audio` that decode and crop it. None by default."""
    on_error: Annotated[Literal["raise", "skip"], _one_of("raise", "skip")]
    """What to do with a row whose images, audio or transform fail: "raise", the default, or "skip",
    which leaves it out of its batch and warns."""
    max_errors: Annotated[int, _NOT_NEGATIVE]
    """How many rows a rank may skip in an epoch before the loader fails. The default is 100."""
    transform: Callable[[Any], Any] | None
    """A function that runs on every row in every epoch, in other processes, with random generators
    seeded from the seed, the epoch and the row. It takes a dict of NumPy values and returns the
    columns to replace or add; for a pure tensor dataset, an array. None by default."""
    collate_fn: Callable[[Any], Any] | None
    """A function that gets each batch in the `batch_format`, and returns what the loader gives.
    Tensors and numeric arrays in its result move to the device, at any depth. None by default."""
    batch_format: BatchFormat
    """The form of a batch: "numpy" (a dict), "pyarrow" or "pandas". The default is a dict, or the
    bare column of a pure tensor dataset."""
    shuffle_seed: Annotated[int | None, _SEED]
    """Shuffles the rows anew in each epoch, from this seed. By default, nothing is shuffled."""
    shuffle_buffer_bytes: Annotated[
        int | None,
        _FramesOnly("it shuffles windows of blocks. Use shuffle_seed and window_bytes"),
        _POSITIVE,
    ]
    """Shuffles through a buffer of this size, in place of a full shuffle. Off by default, and for
    DataFrames only."""
    shuffle_partitions: Annotated[
        bool, _FramesOnly("it shuffles its blocks. Use shuffle_seed"), flag
    ]
    """Whether to read the input's files in a new order in each epoch, with each file's rows in
    their order. The default is False; for DataFrames only."""
    seed: Annotated[int, _SEED]
    """The seed of all that is random, where there is no `shuffle_seed`. The default is 0."""
    key: Annotated[
        str | None, _FramesOnly("its order depends on its blocks alone. Remove it"), _text
    ]
    """A unique integer, string or binary column, which makes the order independent of the query's
    partitions, so that a state still resumes after a join. None by default; for DataFrames only."""
    resume: Annotated[Mapping[str, Any] | str | None, _state]
    """What `state_dict()` or `state()` gave. The loader goes on with the batch after it. By
    default, it starts at the beginning."""
    exchange: Annotated[bool, _FramesOnly("each worker reads its own blocks. Remove it"), flag]
    """Whether `run_workers` deals the rows out evenly, by a seeded hash. With False, each worker
    takes whole partitions of the input. The default is True; for DataFrames only."""
    tensor_parallel: Annotated[int | None, _DatasetsOnly("Load st.snapshot(df, path)"), _POSITIVE]
    """How many neighbouring ranks get the same batches. The default is 1; for datasets only."""
    lanes: Annotated[int | None, _DatasetsOnly(), _POSITIVE]
    """How many parts an epoch is cut into, so that each machine reads its own. All ranks must agree.
    The default is the number of machines in the first run; for datasets only."""
    window_bytes: Annotated[int | None, _DatasetsOnly(), _POSITIVE]
    """The size of the rows that are shuffled together. The default is 1 GiB; with no shuffle it is
    the read-ahead, 256 MiB. For datasets only."""
    span_blocks: Annotated[int | None, _DatasetsOnly(), _POSITIVE]
    """How many blocks a shuffle window takes rows from. Fewer need less cache and start sooner, but
    mix sorted rows less; 1 takes whole blocks. The default is 640; for datasets only."""
    drop_uneven: Annotated[bool, flag]
    """Whether to drop rows to give all ranks the same number of steps. By default, the last batches
    are made smaller instead, and every row comes once."""
    fill_uneven: Annotated[str | None, _text]
    """Repeats rows so that every batch is full, and adds a bool column of this name that is false
    for the repeats. Off by default."""
    device: Any
    """The torch device for the batches. The default, "auto", is the GPU that Spark or the launcher
    gave this process, or else the CPU."""
    pin_memory: Annotated[bool, flag]
    """Whether to pin batches that stay on the CPU. The default is False. Batches for a GPU always
    pass through pinned memory."""
    prefetch_batches: Annotated[int, _NOT_NEGATIVE]
    """How many finished batches, or groups of small ones, wait for you. The default is 2."""
    threads: Annotated[int, _POSITIVE]
    """The threads for gathering, image and audio steps and `collate_fn`, and the processes for a
    `transform` and for functions among the image steps.
    The default follows this rank's share of the machine's cores."""
    progress: Annotated[bool | None, flag]
    """Whether to show a tqdm bar. By default, a DataFrame's loader on the driver shows one after
    two seconds, in a terminal or a notebook."""


def _attribute_docs(owner: type) -> Iterable[str]:
    """Python drops the docstrings of attributes, so `help` needs them read from the source."""
    (parsed,) = ast.parse(inspect.getsource(owner)).body
    for field, doc in itertools.pairwise(vars(parsed)["body"]):
        if isinstance(field, ast.AnnAssign) and isinstance(doc, ast.Expr):
            text = textwrap.indent(inspect.cleandoc(ast.literal_eval(doc.value)), " " * 4)
            yield f"{ast.unparse(field.target)}\n{text}"


with contextlib.suppress(OSError):  # Installed with no sources.
    Options.__doc__ = "\n\n".join([inspect.getdoc(Options) or "", *_attribute_docs(Options)])


def check_known(given: Mapping[str, Any]) -> None:
    for name in given.keys() - Options.__annotations__.keys():
        close = difflib.get_close_matches(name, Options.__annotations__, 1, 0)
        raise UnknownOption(
            f'A loader has no option "{name}". Did you mean {_OTHERS_NAMES.get(name, close[0])}?'
        )


def checked(given: Options, is_dataset: bool) -> Options:
    """Returns the options that are not None, each passed through the checks in its annotation."""
    check_known(given)
    options: Any = {name: value for name, value in given.items() if value is not None}
    for name in options:
        for check in getattr(Options.__annotations__[name], "__metadata__", ()):
            if isinstance(check, _FramesOnly) and is_dataset:
                raise TensorError(f"A dataset takes no {name}: {check.advice}.")
            if isinstance(check, _DatasetsOnly) and not is_dataset:
                raise TensorError(
                    f"{name} is for a dataset, and this is a DataFrame. {check.advice}."
                )
            if callable(check):
                options[name] = check(name, options[name])
    return cast(Options, options)


def names(given: Collection[str]) -> list[str]:
    """Returns column names as a list. One name may be given alone."""
    found: list[Any] = (
        list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )
    if not all(isinstance(name, str) for name in found):
        raise TensorError(f"The columns are given as {given!r}. Give a list of their names.")
    return found


def rules(options: Options, columns: Sequence[str] = ()) -> dict[str, ColumnRule]:
    """Returns how to collate each column that the options name. `columns` match in any case."""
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
