"""Starts the server that the arguments name, and finds the nearest texts to a few questions."""

import subprocess
import sys

import numpy as np
import openai
import pyarrow.parquet as pq

# Each question, and a function that answers it.
QUESTIONS = {
    "Remove the spaces at both ends of a string": "trim",
    "How many days lie between two dates?": "datediff",
    "Drop the repeated items of a list": "array_distinct",
}

table, *serve = sys.argv[1:]
functions = pq.read_table(table).to_pydict()
names, vectors = np.array(functions["name"]), np.array(functions["embedding"])

with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
    try:
        assert server.stdout is not None
        address = server.stdout.readline().split("/")[2]
        client = openai.OpenAI(base_url=f"http://{address}/v1", api_key="unused")
        answer = client.embeddings.create(model="minilm", input=list(QUESTIONS))
        again = client.embeddings.create(model="minilm", input=functions["text"][:64])
    finally:
        server.terminate()

for (question, wanted), query in zip(QUESTIONS.items(), answer.data, strict=True):
    cosines = vectors @ query.embedding
    nearest = np.argsort(-cosines)[:3]
    print(question, "->", ", ".join(f"{names[n]} ({cosines[n]:.2f})" for n in nearest))
    assert wanted in names[nearest], f"{wanted} is not among them."

difference = np.abs(vectors[:64] - [each.embedding for each in again.data]).max()
print(f"For 64 of the texts, the server's vectors are within {difference:.0e} of Spark's.")
assert difference < 1e-4
