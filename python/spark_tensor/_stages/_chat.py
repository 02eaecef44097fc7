"""Turns chats into ids by the model's template, with labels for the assistant's turns."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._preprocess import _tokenize
from spark_tensor._preprocess._tokenize import Tokenize
from spark_tensor._tensor._columns import Column, Plain
from spark_tensor._tensor._errors import BadRows, TensorError

LABELS = "labels"
_IGNORED = -100
_OPENS = re.compile(r"\{%([-+]?)\s*generation\s*([-+]?)%\}")
_CLOSES = re.compile(r"\{%([-+]?)\s*endgeneration\s*([-+]?)%\}")
# A marked template writes this at both edges of a turn. Unicode keeps U+FDD0 out of texts.
_EDGE = "\ufdd0turn\ufdd0"
_PROMPT_ROLES = ("system", "developer", "user", "human", "tool")
_MARK_IT = "Give a chat_template with {% generation %} and {% endgeneration %} around the assistant's text."

Spans = list[tuple[int, int]]


@dataclass(frozen=True)
class ChatTokenizer:
    """Gives `step.output` and the labels, which are not shifted. A null chat stays null."""

    step: Tokenize
    template: str
    named_tokens: dict[str, Any]

    def __call__(self, columns: dict[str, Column]) -> dict[str, Column]:
        column = columns[self.step.input]
        assert isinstance(column, Plain)
        texts: list[str | None] = []
        turns: list[Spans] = []
        for row, given in enumerate(column.values()):
            chat = _as_json(given, column.array.type)
            try:
                text, spans = (None, []) if chat is None else self._rendered(_messages(chat))
            except TensorError as refusal:
                failure = TensorError(f'Column "{self.step.input}": {refusal}')
                raise BadRows({row: failure}) from None
            texts.append(text)
            turns.append(spans)
        # The template writes the special tokens itself.
        found = _tokenize.encoded(_tokenize.loaded(self.step.tokenizer), texts, False, True)
        most = self.step.max_length or None
        kept = slice(-most, None) if most and self.step.truncate_left else slice(most)
        ids: list[list[int] | None] = []
        labels: list[list[int] | None] = []
        for text, encoding, spans in zip(texts, found, turns, strict=True):
            ids.append(None if text is None else encoding.ids[kept])
            labels.append(None if text is None else _labels(text, encoding, spans)[kept])
        return {self.step.output: _tokenize.column_of(ids), LABELS: _tokenize.column_of(labels)}

    def _rendered(self, messages: list[dict[str, Any]]) -> tuple[str, Spans]:
        """Returns a chat's text, and where the assistant's turns are in it."""
        whole = self._text(self.template, messages)
        find = self._by_markers if _OPENS.search(self.template) else self._by_prefixes
        spans = find(whole, messages)
        others = [each["role"] for each in messages if each["role"] not in _PROMPT_ROLES]
        if others and not spans:
            raise TensorError(
                f'No turn would be learned, and a message has the role "{others[0]}". If that is '
                'the model, name it "assistant".'
            )
        return whole, spans

    def _by_markers(self, whole: str, messages: list[dict[str, Any]]) -> Spans:
        parts = self._text(_marked(self.template), messages).split(_EDGE)
        if "".join(parts) != whole:
            raise TensorError(
                "The template changes a turn after it has marked it, as a filter does. Put the "
                "filter inside the generation markers."
            )
        ends = np.cumsum([len(part) for part in parts]).tolist()
        if len(parts) % 2 == 0 or (len(parts) == 1 and any(map(_is_answer, messages))):
            raise TensorError(f"The template's markers miss the assistant's turns. {_MARK_IT}")
        return list(zip(ends[::2], ends[1::2], strict=False))

    def _by_prefixes(self, whole: str, messages: list[dict[str, Any]]) -> Spans:
        """A turn is what its message adds to the prompt that the model would have answered."""
        spans = []
        for at in (at for at, message in enumerate(messages) if _is_answer(message)):
            if not at:
                raise TensorError(f"The assistant speaks first, so it has no prompt. {_MARK_IT}")
            prompt = self._text(self.template, messages[:at], prompts=True)
            is_last = at == len(messages) - 1
            answered = whole if is_last else self._text(self.template, messages[: at + 1])
            if not (whole.startswith(answered) and answered.startswith(prompt)):
                raise TensorError(
                    "The template writes the start of a chat differently once more follows, so "
                    f"message {at} cannot be found in its text. {_MARK_IT}"
                )
            if answered == prompt:
                raise TensorError(f"The template leaves message {at} out. Give another template.")
            spans.append((len(prompt), len(answered)))
        return spans

    def _text(self, template: str, messages: list[dict[str, Any]], prompts: bool = False) -> str:
        renderer, errors = _renderer(), _tokenize.library("jinja2").TemplateError
        try:
            text: str = renderer.apply_chat_template(
                messages,
                chat_template=template,
                tokenize=False,
                add_generation_prompt=prompts,
                **self.named_tokens,
            )
        except (errors, TypeError, ValueError) as failure:
            said = " ".join(str(failure).split()).rstrip(".")
            raise TensorError(f"The chat template fails: {said}. Mend or drop the chat.") from None
        return text


def _as_json(value: Any, kind: pa.DataType) -> Any:
    """Makes dicts of maps, which Arrow gives as pairs, and leaves a struct's null fields out.

    A struct has every field that any row has, and a template would write them all into a tool call.
    """
    if value is None or not kind.num_fields:
        return value
    if pa.types.is_map(kind):
        return {key: _as_json(each, kind.item_type) for key, each in dict(value).items()}
    if pa.types.is_struct(kind):
        return {f.name: _as_json(value[f.name], f.type) for f in kind if value[f.name] is not None}
    return [_as_json(each, kind.value_type) for each in value]


def _messages(chat: list[Any]) -> list[dict[str, Any]]:
    messages = [{k: v for k, v in (each or {}).items() if v is not None} for each in chat]
    if not messages:
        raise TensorError("A chat has no messages. Filter it out.")
    for at, message in enumerate(messages):
        if "role" not in message or not message.keys() & {"content", "tool_calls"}:
            raise TensorError(f"Message {at} has {list(message)}. Give it a role and a content.")
    return messages


def _is_answer(message: dict[str, Any]) -> bool:
    return bool(message["role"] == "assistant")


def _labels(text: str, encoding: Any, spans: Spans) -> list[int]:
    """A token counts if any of it is in a turn, as a first word with the space before it is.

    But a role's token may swallow the white space beside it, and that does not make it count.
    """
    starts, ends = np.array(encoding.offsets, np.int64).reshape(-1, 2).T
    inside = np.zeros(len(starts), bool)
    for start, end in spans:
        touches = np.maximum(starts, start) < np.minimum(ends, end)
        for at in np.flatnonzero(touches & ((starts < start) | (ends > end))):
            token, part = (
                text[starts[at] : ends[at]],
                text[max(starts[at], start) : min(ends[at], end)],
            )
            touches[at] = token.isspace() or not part.isspace()
        inside |= touches
    return list(np.where(inside, encoding.ids, _IGNORED).tolist())


@functools.lru_cache(8)
def _marked(template: str) -> str:
    """Makes the markers write `_EDGE`. An empty `if` trims the white space that each tag did."""
    edge = "{{ '" + _EDGE + "' }}"
    opened = _OPENS.sub(r"{%\1 generation %}" + edge + r"{% if true %}{% endif \2%}", template)
    return _CLOSES.sub(r"{%\1 if true %}{% endif %}" + edge + r"{% endgeneration \2%}", opened)


@functools.cache
def _renderer() -> Any:
    """Returns a tokenizer with no vocabulary, since only those render templates publicly."""
    tokenizers = _tokenize.library("tokenizers")
    empty = tokenizers.Tokenizer(tokenizers.models.BPE())
    return _tokenize.library("transformers").PreTrainedTokenizerFast(tokenizer_object=empty)
