"""Tokenizes and packs chats with Spark, and writes a snapshot: python pack_chats.py FOLDER"""

import sys

import spark_tensor as st
from chats import MODEL, TEMPLATE, chats
from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
spark.sparkContext.setLogLevel("ERROR")
df = spark.createDataFrame([(chat,) for chat in chats(1000)], ["messages"])

examples = st.tokenize(df, "messages", MODEL, chat_template=TEMPLATE)
packed = st.pack(examples, ["input_ids", "labels"], 64)
print("Wrote", st.snapshot(packed, sys.argv[1], shuffle_seed=1))
