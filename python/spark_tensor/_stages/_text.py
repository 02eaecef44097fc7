"""`tokenize`: texts, their chunks, or chats, to token ids."""

import functools
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, IntegerType, MapType, StringType, StructField, StructType

from spark_tensor._preprocess._tokenize import IDS, Tokenize
from spark_tensor._spark import _fields, _passthrough, _session, _step_schemas, _writer
from spark_tensor._stages import _chat, _chunks, _pretrained, _transform
from spark_tensor._tensor import _columns, _numbers
from spark_tensor._tensor._errors import TensorError, refusals

# Chunks and labels are Python's lists until their batch ends.
_BATCH_ROWS = 256


def tokenize(
    df: DataFrame,
    column: str,
    tokenizer: Any,
    *,
    output: str = "input_ids",
    max_length: int | None = None,
    special_tokens: bool = True,
    chunk_length: int | None = None,
    overlap: int = 0,
    chat_template: str | None = None,
) -> DataFrame:
    """Adds the token ids of a column of texts or chats, as ragged int32. A null stays null.

    The ids are those that `transformers` gives. A chat also gets `labels`, which are its ids in the
    assistant's turns, and -100 elsewhere.

    Args:
        df: The rows.
        column: Strings; or chats, which are arrays of structs or maps with a `role` and a `content`.
        tokenizer: A name on the Hugging Face Hub, a folder on the driver, or a tokenizer of
            `transformers`. Only the driver fetches it.
        output: The name of the ids' column.
        max_length: Truncates a row to this many ids, special tokens included. By default nothing is
            truncated, whatever the tokenizer's files say.
        special_tokens: Whether the tokenizer adds its own tokens around a text, such as `[CLS]`. A
            chat has those that its template writes.
        chunk_length: Cuts each text into rows of at most this many ids. `column` then holds the
            chunk's text, and `chunk_index`, `chunk_start` and `chunk_end` give its place.
        overlap: How many tokens each chunk shares with the one before it.
        chat_template: A Jinja template to use in place of the tokenizer's own.
    """
    if not isinstance(column, str) or not isinstance(output, str):
        raise TensorError(f"column is {column!r}, and output {output!r}. Give one name for each.")
    overlap = _numbers.length("overlap", overlap)
    if (chunk_length is None and overlap) or None not in (chunk_length, max_length):
        raise TensorError("Give either max_length, or chunk_length with any overlap.")
    limit = ("max_length", max_length) if chunk_length is None else ("chunk_length", chunk_length)
    most = 0 if limit[1] is None else _numbers.length(*limit, 1)
    adds = _numbers.flag("special_tokens", special_tokens)
    df = _writer.adopted(df)
    wider = _fields.added(df, [column])
    column, output = (_columns.spelled(n, _session.loose_names(wider)) for n in (column, output))
    _columns.check_names([column], wider.columns)
    kind = wider.schema[column].dataType
    is_chat = isinstance(kind, ArrayType) and isinstance(kind.elementType, StructType | MapType)
    if (chunk_length if is_chat else chat_template) is not None:
        raise TensorError(
            f'Column "{column}" is {kind.simpleString()}. chunk_length is for strings, and '
            "chat_template for arrays of messages. Remove it."
        )
    found = _pretrained.fetch(tokenizer)
    step = Tokenize(column, output, found.definition, adds, most, found.truncate_left)
    compute: _passthrough.Compute
    if is_chat:
        if not (template := chat_template or found.chat_template):
            raise TensorError("This tokenizer has no chat template. Give one as chat_template.")
        _require_free(wider, [_chat.LABELS], output)
        written = [IDS.field(output), IDS.field(_chat.LABELS)]
        compute = _chat.ChatTokenizer(step, template, found.named_tokens)
    else:
        step.result(_step_schemas.type_of(wider.schema[column]))
        if most and (room := step.room(found.added * adds)) <= overlap:
            raise TensorError(
                f"The overlap is {overlap}, and a chunk has {room} tokens of text. Give a smaller one."
            )
        if chunk_length is None:
            with refusals():
                return _transform.transform(df, [step])
        _require_free(wider, _chunks.PLACES, output)
        written = [
            *([StructField(column, StringType())] if column != output else []),
            IDS.field(output),
            *(StructField(name, IntegerType()) for name in _chunks.PLACES),
        ]
        compute = functools.partial(_chunks.chunked, step, overlap)
    return _passthrough.with_columns(
        wider, [column], StructType(written), compute, rows=_BATCH_ROWS, keep=df.columns
    )


def _require_free(df: DataFrame, added: Sequence[str], output: str) -> None:
    for name in (*df.columns, output):
        if name.lower() in added:
            raise TensorError(f'tokenize adds a column "{name}" of its own. Rename or drop yours.')
