"""Turns chats into ids by the model's template, with labels for the assistant's turns."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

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
        for row, chat in enumerate(column.values()):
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
        for encoding, spans in zip(found, turns, strict=True):
            ids.append(None if encoding is None else encoding.ids[kept])
            labels.append(None if encoding is None else _labels(encoding, spans)[kept])
        return {self.step.output: _tokenize.column_of(ids), LABELS: _tokenize.column_of(labels)}

    def _rendered(self, messages: list[dict[str, Any]]) -> tuple[str, Spans]:
        """Returns a chat's text, and where the assistant's turns are in it."""
        if not _OPENS.search(self.template):
            return self._by_prefixes(messages)
        parts = self._text(_marked(self.template), messages).split(_EDGE)
        ends = np.cumsum([len(part) for part in parts]).tolist()
        if len(parts) % 2 == 0 or (len(parts) == 1 and any(map(_is_answer, messages))):
            raise TensorError(f"The template's markers miss the assistant's turns. {_MARK_IT}")
        return "".join(parts), list(zip(ends[::2], ends[1::2], strict=False))

    def _by_prefixes(self, messages: list[dict[str, Any]]) -> tuple[str, Spans]:
        """A turn is what its message adds to the prompt that the model would have answered."""
        whole, spans = self._text(self.template, messages), []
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
        return whole, spans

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


def _messages(chat: list[Any]) -> list[dict[str, Any]]:
    """Leaves null fields out, since a struct has every field that any message has."""
    messages = [{k: v for k, v in dict(each or {}).items() if v is not None} for each in chat]
    if not messages:
        raise TensorError("A chat has no messages. Filter it out.")
    for at, message in enumerate(messages):
        if "role" not in message or not message.keys() & {"content", "tool_calls"}:
            raise TensorError(f"Message {at} has {list(message)}. Give it a role and a content.")
    if roles := {each["role"] for each in messages} & {"gpt", "bot", "model", "Assistant"}:
        raise TensorError(f'A message has the role "{min(roles)}". Name it "assistant".')
    return messages


def _is_answer(message: dict[str, Any]) -> bool:
    return bool(message["role"] == "assistant")


def _labels(encoding: Any, spans: Spans) -> list[int]:
    """A token counts if any of it is in a turn, as a first word with the space before it is."""
    starts, ends = np.array(encoding.offsets, np.int64).reshape(-1, 2).T
    inside = np.zeros(len(starts), bool)
    for start, end in spans:
        inside |= np.maximum(starts, start) < np.minimum(ends, end)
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
