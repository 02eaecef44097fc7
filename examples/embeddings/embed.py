"""Saves MiniLM as a folder, and writes the embeddings of some texts as Parquet.

The texts are the descriptions of Apache Spark's SQL functions, by Spark's contributors.
"""

import sys

import spark_tensor as st
from pyspark.sql import SparkSession

model, table = sys.argv[1:]
spark = SparkSession.builder.master("local[2]").config("spark.log.level", "ERROR").getOrCreate()
described = [(each.name, each.description) for each in spark.catalog.listFunctions()]
functions = spark.createDataFrame(described, "name string, text string")

st.save_embedder(model, "sentence-transformers/all-MiniLM-L6-v2")
st.embed(functions, "text", model, as_arrays=True).write.parquet(table)

print(f"Embedded {spark.read.parquet(table).count()} texts.")
spark.stop()
