"""Tunes DistilGPT2 on packed chats, from a checkpoint if there is one.

python tune.py SNAPSHOT CHECKPOINTS [STEP_TO_BE_KILLED_AT]
"""

import os
import signal
import sys
from pathlib import Path
from typing import Any

import spark_tensor as st
import transformers
from chats import MODEL, TEMPLATE, chats

snapshot, checkpoints, *kill_at = sys.argv[1:]
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
# Packed rows need no pad token. Only the batch of held-out prompts does.
tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
    MODEL, chat_template=TEMPLATE, pad_token="<|endoftext|>", padding_side="left"
)
model: Any = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
model.get_input_embeddings().requires_grad_(False)  # They are half of the weights.


class Report(transformers.TrainerCallback):
    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if "loss" in (logs := kwargs["logs"]):
            print(f"step {state.global_step}: loss {logs['loss']!r}", flush=True)
        if [str(state.global_step)] == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)


def share_answered(count: int = 24) -> float:
    """Returns the share of held-out instructions that get their answer, and nothing after it."""
    asked = chats(count, held_out=True)
    prompts = tokenizer.apply_chat_template(
        [chat[:1] for chat in asked], padding=True, return_tensors="pt", return_dict=True
    )
    ids = model.eval().generate(**prompts, max_new_tokens=4)[:, prompts.input_ids.shape[1] :]
    answers = tokenizer.batch_decode(ids, skip_special_tokens=True)
    right = sum(got.strip() == chat[1]["content"] for got, chat in zip(answers, asked, strict=True))
    print(f"Held out: {right} of {count} right. {asked[0][0]['content']!r} gets {answers[0]!r}")
    return right / count


if not (resumes := any(Path(checkpoints).glob("checkpoint-*"))):
    share_answered()

arguments = transformers.TrainingArguments(
    checkpoints, max_steps=20, learning_rate=2e-4, save_steps=10, logging_steps=1, disable_tqdm=True
)
loader = st.open(snapshot).loader(batch_size=2, shuffle_seed=1)
trainer = transformers.Trainer(model, arguments, train_dataset=loader, callbacks=[Report()])
trainer.remove_callback(transformers.PrinterCallback)
st.for_trainer(trainer).train(resume_from_checkpoint=resumes)

if share_answered() < 0.5:
    sys.exit("The model has not learned to follow the instructions.")
