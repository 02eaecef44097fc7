"""Fine-tunes DistilGPT2 with Hugging Face's Trainer on two packed sources, mixed 2 to 1.

The prose is Python's language reference, and the code its standard library. Both come with Python,
and are under the Python Software Foundation's License.
"""

import sysconfig
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import spark_tensor as st
import transformers
from pyspark.sql import SparkSession

MODEL, LENGTH = "distilbert/distilgpt2", 64

spark = st.configure(SparkSession.builder.config("spark.ui.enabled", "false")).getOrCreate()
spark.sparkContext.setLogLevel("ERROR")
tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL).backend_tokenizer
folder = tempfile.TemporaryDirectory()


def tokenize(batch: dict[str, Any]) -> dict[str, Any]:
    return {"input_ids": [np.array(tokenizer.encode(text).ids, np.int64) for text in batch["text"]]}


def packed(name: str, files: list[str]) -> st.Dataset:
    texts = [(" ".join(part.split()),) for file in files for part in file.split("\n\n")]
    tokens = st.map_batches(spark.createDataFrame(texts, "text string"), tokenize)
    return st.snapshot(
        st.pack(tokens, "input_ids", LENGTH), f"{folder.name}/{name}", shuffle_seed=1
    )


modules = [file.read_text() for file in sorted(Path(sysconfig.get_path("stdlib")).glob("c*.py"))]
prose = [topics["specialnames"], topics["compound"], topics["types"]]
mixed = st.mix([packed("prose", prose), packed("code", modules[1:])], [2, 1], until=60)
held_out = st.mix(
    [packed("held-out", [topics["exceptions"], topics["import"], modules[0]])], until=24
)
spark.stop()

trainer = transformers.Trainer(
    transformers.AutoModelForCausalLM.from_pretrained(MODEL),
    transformers.TrainingArguments(
        folder.name, num_train_epochs=1, learning_rate=1e-4, save_strategy="no", disable_tqdm=True
    ),
    train_dataset=mixed.loader(batch_size=6, shuffle_seed=1),
    eval_dataset=held_out.loader(batch_size=8),
)
st.for_trainer(trainer)
before = trainer.evaluate()["eval_loss"]
trainer.train()
print(f"Held-out loss: {before:.3f} before, {trainer.evaluate()['eval_loss']:.3f} after")
folder.cleanup()
