"""Fetches a tokenizer on the driver, and keeps only its data.

`transformers` builds a tokenizer from several files and from its class, so it does that here too.
Its object may hold the user's access token, and so never leaves the driver.
"""

import json
import math
import os
import re
from typing import Any, NamedTuple

from spark_tensor._preprocess import _json, _tokenize
from spark_tensor._tensor._errors import TensorError

_PROBE = "Héllo,  World 123!\n你好 🙂"
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


class Pretrained(NamedTuple):
    """A tokenizer's data.

    Args:
        definition: As the step `Tokenize` holds it.
        added: How many tokens it adds around a text.
        named_tokens: Such as `eos_token`, which a chat template may use.
    """

    definition: str
    truncate_left: bool
    added: int
    chat_template: str | None
    named_tokens: dict[str, Any]


def fetch(given: Any) -> Pretrained:
    """Takes a name on the Hugging Face Hub, a folder, or a tokenizer of `transformers`."""
    own = _opened(given) if isinstance(given, str | os.PathLike) else given
    if not hasattr(own, "backend_tokenizer"):
        raise TensorError(
            f"The tokenizer is a {type(own).__name__}. Give a name, a folder, or a tokenizer of "
            "transformers that the tokenizers library backs."
        )
    if getattr(own, "split_special_tokens", False):
        raise TensorError(
            "This tokenizer has split_special_tokens, which a tokenizer.json cannot hold. Load it "
            "with that off."
        )
    # The call comes first, since some classes set their special tokens only then.
    expected = own(_PROBE)["input_ids"]
    definition = _tokenize.packed(_definition(json.loads(own.backend_tokenizer.to_str())))
    backend = _tokenize.loaded(definition)
    if backend.encode(_PROBE).ids != expected:
        raise TensorError(
            f"A {type(own).__name__} changes the text or the ids in Python, so it cannot be stored "
            "as data. Call it in map_batches."
        )
    template = own.chat_template
    return Pretrained(
        definition,
        own.truncation_side == "left",
        backend.num_special_tokens_to_add(False),
        template.get("default") if isinstance(template, dict) else template,
        dict(own.special_tokens_map),
    )


def is_hub_name(given: object) -> bool:
    """Tells whether it could be one. A `Path` never is."""
    return isinstance(given, str) and _HUB_NAME.fullmatch(given) is not None


def not_found(what: str, given: str, hub_failure: Exception | None = None) -> TensorError:
    """Says where a model or a tokenizer was looked for, since a path may look like a name."""
    path = given if "://" in given else os.path.abspath(os.path.expanduser(given))
    problem = f"{path} is a file" if os.path.isfile(path) else f"the driver has no folder {path}"
    asked = "" if hub_failure is None else ", and the Hugging Face Hub does not give it"
    answer = "" if hub_failure is None else f" The Hub's client says: {hub_failure}"
    return TensorError(
        f'Cannot find the {what} "{given}": {problem}{asked}. Give a folder on the driver, or a '
        f"name on the Hub, with HF_TOKEN set if it is private.{' '.join(['', *answer.split()])}"
    )


def _definition(parts: dict[str, Any]) -> str:
    """Returns a `tokenizer.json` that neither truncates nor pads, nor trims its tokens' offsets."""
    parts |= {"truncation": None, "padding": None}
    last = parts["post_processor"] or {}
    for each in (last, *last.get("processors", ())):
        if "trim_offsets" in each:
            each["trim_offsets"] = False
    if parts["model"]["type"] != "Unigram":
        return _json.dumps(parts)
    model = parts.pop("model")
    pieces = (f"[{json.dumps(piece)},{_exact(score)}]" for piece, score in model.pop("vocab"))
    return f'{_json.dumps(parts)[:-1]},"model":{_json.dumps(model)[:-1]},"vocab":[{",".join(pieces)}]}}}}'


def _exact(score: float) -> str:
    """Spells a score so that the library reads the same bits, where some spelling does.

    Its parser rounds the digits to a float, and then divides by a power of ten. A score that is off
    by one bit breaks ties differently, such as those in a run of dashes.
    """
    for places in range(14, 23):
        power = float(10**places)
        near = float(round(score * power))
        for digits in (near, math.nextafter(near, -math.inf), math.nextafter(near, math.inf)):
            if digits / power == score and digits.is_integer() and abs(digits) < 2**64:
                return f"{int(digits)}e-{places}"
    return repr(score)


def _opened(given: str | os.PathLike[str]) -> Any:
    name = os.fspath(given)
    is_folder = os.path.isdir(os.path.expanduser(name))
    if not is_folder and not is_hub_name(given):
        raise not_found("tokenizer", name)
    auto = _tokenize.library("transformers").AutoTokenizer
    try:
        own = auto.from_pretrained(os.path.expanduser(name), trust_remote_code=False)
    except (OSError, ValueError) as failure:
        if not is_folder and isinstance(failure, OSError):
            raise not_found("tokenizer", name, failure) from failure
        raise TensorError(
            f'Cannot load the tokenizer "{name}". Give a folder or a name on the Hugging Face Hub '
            f"that has a tokenizer's files. {' '.join(str(failure).split())}"
        ) from failure
    # For a folder with only a model's config, transformers makes a tokenizer with no vocabulary.
    if len(own) <= len(own.added_tokens_decoder) + 1:
        raise TensorError(f'"{name}" has no vocabulary. Save the tokenizer there too.')
    return own
