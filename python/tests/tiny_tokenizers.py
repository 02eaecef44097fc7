"""Small tokenizers that need no download."""

import tokenizers
import transformers
from tokenizers import pre_tokenizers, processors

TEXTS = ["the cat sat on the mat", None, "", "🙂 the 𝒳 cat é\0 " * 3, "the cat " * 400]
TURN = "<s>{{ m.role }}\n{{ m.content }}</s>\n"
PROMPT = "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
TEMPLATE = "{% for m in messages %}" + TURN + "{% endfor %}" + PROMPT


def byte_level(**options):
    """Its tokenizer.json truncates and pads, and trims the offsets of spaces."""
    merges = [("t", "h"), ("th", "e"), ("Ġ", "the"), ("a", "t"), ("Ġ", "c"), ("Ġc", "at")]
    tokens = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    own = tokenizers.Tokenizer(tokenizers.models.BPE({t: n for n, t in enumerate(tokens)}, merges))
    own.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    own.decoder = tokenizers.decoders.ByteLevel()
    own.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0), True, False)
    own.enable_truncation(5)
    own.enable_padding(length=9, pad_id=1, pad_token="</s>")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=own, bos_token="<s>", eos_token="</s>", **options
    )
