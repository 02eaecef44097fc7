"""Writes a snapshot with Spark: python prepare.py FOLDER"""

import sys

import spark_tensor as st
from pyspark.sql import SparkSession

spark = st.configure(SparkSession.builder.config("spark.ui.enabled", "false")).getOrCreate()
spark.sparkContext.setLogLevel("ERROR")

# Noisy points around ten corners, sorted by their label as many tables are.
rows = spark.range(60_001).selectExpr("id", "id DIV 6001 AS label")
point = "transform(sequence(0, 15), axis -> if(axis = label, 4, 0) + randn(1))"
rows = rows.selectExpr("*", f"tensor({point}, array(16), 'float32') AS x")

print("Wrote", st.snapshot(rows, sys.argv[1], shuffle_seed=1))
