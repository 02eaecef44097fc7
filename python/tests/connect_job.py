"""Prints what the loaders and writers give, which is the same in a classic session as under Connect."""

import sys

import pyarrow.parquet as pq
import spark_tensor as st
from pyspark.sql import SparkSession

builder = SparkSession.builder.config("spark.ui.enabled", "false")
remote, folder = sys.argv[1:]
spark = st.configure(builder.remote(remote) if remote else builder.master("local[2]")).getOrCreate()
spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 7)
df = spark.range(0, 41, 1, 3).selectExpr(
    "id",
    "'é' || id AS name",
    "id % 2 = 0 AS even",
    "map('k', id) AS entries",
    "tensor(array(id, 1), array(2), 'bfloat16') AS x",
    "tensor_as_ragged(sequence(0, id % 5)) AS bag",
)


def show(batches):
    for batch in batches:
        print({name: str(list(values)) for name, values in batch.items()})


for options in [
    {},
    {"drop_last": True},
    {
        "fill_uneven": "real",
        "transform": lambda row: {"r": __import__("random").random()},
        "threads": 1,
    },
    {"shuffle_seed": 1},
    {"key": "name", "shuffle_seed": 2},
    {"key": "id"},
    {"element_budget": ("bag", 12)},
]:
    with st.iter_batches(df, batch_size=6, **options) as batches:
        show([next(batches), next(batches)])
        state = batches.state()
    show(st.iter_batches(df, batch_size=6, resume=state, **options))
    try:
        list(st.iter_batches(df.where("id != 3"), batch_size=6, resume=state, **options))
    except st.TensorError as error:
        print("other data" in str(error))
with st.spool(df, batch_size=16, shuffle_seed=1) as loader:
    show([*loader, *loader])
    print(len(loader), loader.stats().stages["collate"].rows)
show(st.iter_torch_batches(df.limit(2)))
print(len(list(st.iter_batches(df.limit(0)))), len(st.spool(df.limit(0))))

unhinted = df.selectExpr(
    "id", "x", "bag", "tensor_as_fixed(tensor_from_cell(tensor_to_cell(x))) AS y"
)
print(st.to_plain(unhinted).schema.json(), st.to_plain(unhinted).take(2))
st.writer(df.coalesce(1)).parquet(f"{folder}/table")
group = next(pq.ParquetDataset(f"{folder}/table").fragments.__iter__()).metadata.row_group(0)
print([(each.compression, each.has_dictionary_page) for each in map(group.column, (5, 6))])
print(st.snapshot(df, f"{folder}/one", shuffle_seed=1)[:9]["id"])
df.write.format("tensor").option("format", "snapshot").save(f"{folder}/two")
print(spark.read.format("tensor").load(f"{folder}/two").take(1))
