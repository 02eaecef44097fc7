"""Transcribes a folder of speech on Spark's executors, and checks that against the transcripts."""

import re
import sys
from pathlib import Path
from typing import Any

import spark_tensor as st
from pyspark.sql import SparkSession

MODEL, RATE = "openai/whisper-tiny", 16000
MOST_ERRORS = 0.1


class Whisper:
    """Transcribes clips of up to 30 seconds. Each Python worker builds one."""

    def __init__(self) -> None:
        from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self.processor: Any = WhisperProcessor.from_pretrained(MODEL)
        self.model: Any = WhisperForConditionalGeneration.from_pretrained(MODEL)

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        heard = self.processor(list(batch["audio"]), sampling_rate=RATE, return_tensors="pt")
        ids = self.model.generate(heard.input_features, language="en")
        return {"text": self.processor.batch_decode(ids, skip_special_tokens=True)}


def words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def edit_distance(said: list[str], heard: list[str]) -> int:
    """Counts the words that were replaced, dropped or added."""
    costs = list(range(len(heard) + 1))
    for row, word in enumerate(said, 1):
        above, costs = costs, [row]
        for at, other in enumerate(heard):
            costs.append(min(above[at] + (word != other), above[at + 1] + 1, costs[at] + 1))
    return costs[-1]


folder = Path(sys.argv[1])
builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
spark = builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
spark.sparkContext.setLogLevel("ERROR")

clips = st.read_audio(spark, folder, sample_rate=RATE, chunk_length=30 * RATE)
kept, schema = ["path", "class", "label", "chunk_start"], "text string"
transcripts = st.map_batches(clips, Whisper, batch_size=8, passthrough=kept, schema=schema)

heard: dict[Path, str] = {}
for row in sorted(transcripts.collect(), key=lambda row: (row.path, row.chunk_start)):
    path = Path(row.path.removeprefix("file:"))
    heard[path] = heard.get(path, "") + row.text
spark.stop()

said = {path: words(path.with_suffix(".txt").read_text()) for path in heard}
for path, text in heard.items():
    print(f"{path.parent.name}/{path.name}:{text}")
errors = sum(edit_distance(said[path], words(text)) for path, text in heard.items())
total = sum(map(len, said.values()))
print(f"Word error rate: {errors / total:.1%}, or {errors} of {total} words in {len(heard)} files")
if len(heard) != len(list(folder.rglob("*.txt"))) or errors > MOST_ERRORS * total:
    sys.exit(f"Every file should be transcribed, with at most {MOST_ERRORS:.0%} of errors.")
