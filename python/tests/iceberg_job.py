"""Has Spark change Iceberg tables at random, and keeps the rows that it reads from them.

The arguments are a folder, Iceberg's jar and a seed. The tables go to `db`. The rows of each are in
`rows/<table>/<snapshot id>`, as of that snapshot, and in `rows/<table>/current`.
"""

import random
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

ROOT, JAR, RANDOM = Path(sys.argv[1]), sys.argv[2], random.Random(int(sys.argv[3]))
spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.jars", JAR)
    .config("spark.ui.enabled", "false")
    .config("spark.ui.showConsoleProgress", "false")
    .config("spark.log.level", "FATAL")
    .config("spark.sql.shuffle.partitions", "1")
    .config("spark.sql.adaptive.enabled", "false")
    .config("spark.sql.codegen.wholeStage", "false")
    .config("spark.sql.session.timeZone", "UTC")
    .config("spark.sql.warehouse.dir", str(ROOT / "warehouse"))
    .config(
        "spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
    )
    .config("spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog")
    .config("spark.sql.catalog.lake.type", "hadoop")
    .config("spark.sql.catalog.lake.warehouse", ROOT.as_uri())
    .config("spark.sql.catalog.lake.cache-enabled", "false")
    # Iceberg caches a file of deletes until a garbage collection. Keys that it has cached as int match
    # no row once their column is long, and Spark would then give deleted rows.
    .config("spark.sql.iceberg.executor-cache.enabled", "false")
    .config("spark.sql.defaultCatalog", "lake")
    .getOrCreate()
)
iceberg = spark._jvm.org.apache.iceberg


class Table:
    def __init__(self, name, version, columns, partitioning, **properties):
        """`columns` has an expression of `id` for each."""
        self.name, self.columns, self.end = name, {"id": "CAST(id AS INT)"} | columns, 0
        properties |= {"format-version": version, "write.parquet.row-group-size-bytes": 100}
        properties |= {f"write.{m}.mode": "merge-on-read" for m in ("delete", "update", "merge")}
        settings = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
        spark.sql(
            f"CREATE TABLE db.{name} USING iceberg {partitioning} TBLPROPERTIES ({settings}) "
            f"AS {self.rows(0)}"
        )

    def java(self):
        return iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, f"db.{self.name}")

    def rows(self, overlap):
        start, self.end = self.end - overlap, self.end + RANDOM.randrange(500, 900)
        columns = ", ".join(f"{value} AS {name}" for name, value in self.columns.items())
        return f"SELECT {columns} FROM range({start}, {self.end})"

    def some(self):
        return f"pmod(hash(id, {RANDOM.randrange(1000)}), {RANDOM.randrange(3, 9)}) = 0"

    def append(self):
        spark.sql(f"INSERT INTO db.{self.name} BY NAME {self.rows(0)}")

    def delete(self):
        spark.sql(f"DELETE FROM db.{self.name} WHERE {self.some()}")

    def update(self):
        spark.sql(f"UPDATE db.{self.name} SET x = x + 1 WHERE {self.some()}")

    def merge(self):
        spark.sql(
            f"MERGE INTO db.{self.name} t USING ({self.rows(300)}) s ON t.id = s.id "
            "WHEN MATCHED AND s.id % 3 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET * "
            "WHEN NOT MATCHED THEN INSERT *"
        )

    def change(self):
        for step in RANDOM.sample([self.append, self.delete, self.update, self.merge], 4):
            step()
        self.keep(self.java().currentSnapshot().snapshotId())

    def alter(self, *changes):
        for change in changes:
            spark.sql(f"ALTER TABLE db.{self.name} {change}")

    def delete_equal(self, keys, partition=None):
        """Spark only reads equality deletes, so this commits a file of them as Flink would."""
        table = self.java()
        ids = [table.schema().findField(name).fieldId() for name in keys.column_names]
        fields = [
            field.with_metadata({"PARQUET:field_id": str(number)})
            for field, number in zip(keys.schema, ids, strict=True)
        ]
        path = ROOT / f"keys-{RANDOM.getrandbits(64)}.parquet"
        pq.write_table(keys.cast(pa.schema(fields)), path)
        numbers = spark.sparkContext._gateway.new_array(spark._jvm.int, len(ids))
        for at, number in enumerate(ids):
            numbers[at] = number
        file = iceberg.FileMetadata.deleteFileBuilder(table.spec()).ofEqualityDeletes(numbers)
        file = file.withPath(str(path)).withFileSizeInBytes(path.stat().st_size)
        file = file.withPartitionPath(partition) if partition else file
        table.newRowDelta().addDeletes(file.withRecordCount(len(keys)).build()).commit()

    def keep(self, snapshot=None, columns="*"):
        when = f"VERSION AS OF {snapshot}" if snapshot else ""
        rows = spark.sql(f"SELECT {columns} FROM db.{self.name} {when}")
        rows.write.parquet(str(ROOT / "rows" / self.name / str(snapshot or "current")))


def evolving(name, version, **properties):
    columns = {
        "x": "CAST(id / 7 AS FLOAT)",
        "kind": "elt(id % 3 + 1, 'a/b c', 'é:#?', NULL)",
        "at": "timestamp_seconds(id * 120 - 40000)",
        "price": "CAST(id / 100 AS DECIMAL(7, 2))",
        "gone": "id * 2",
        "tokens": "sequence(CAST(id AS INT), CAST(id + id % 3 AS INT))",
        "point": "IF(id % 5 = 0, NULL, named_struct('a', CAST(id AS INT), 'b', string(id)))",
        "visits": "array(named_struct('p', id, 'q', -id))",
        "tags": "map(string(id % 4), named_struct('m', CAST(id AS INT), 'n', id % 2 = 0))",
    }
    table = Table(name, 2, columns, "PARTITIONED BY (kind)", **properties)
    table.change()
    table.alter(
        "ALTER COLUMN id TYPE BIGINT",
        "ALTER COLUMN x TYPE DOUBLE",
        "ALTER COLUMN price TYPE DECIMAL(20, 2)",
        "ALTER COLUMN tokens.element TYPE BIGINT",
        "DROP COLUMN gone",
        "ADD COLUMN gone STRING FIRST",
        "RENAME COLUMN point.a TO c",
        "DROP COLUMN point.b",
        "ADD COLUMN point.b STRING",
        "RENAME COLUMN point TO `the place`",
        "RENAME COLUMN visits.element.p TO was",
        "RENAME COLUMN visits.element.q TO p",
        "ALTER COLUMN tags.value.m TYPE BIGINT",
        "RENAME COLUMN tags.value.n TO even",
        "DROP PARTITION FIELD kind",
        "ADD PARTITION FIELD days(at)",
        "ADD PARTITION FIELD bucket(2, id)",
    )
    del table.columns["point"]
    table.columns |= {
        "gone": "string(id)",
        "`the place`": "named_struct('c', CAST(id AS INT), 'b', 'new')",
        "visits": "array(named_struct('was', id, 'p', -id))",
        "tags": "map('k', named_struct('m', id, 'even', id % 2 = 0))",
    }
    # In version 3, the older position deletes stay beside the deletion vectors.
    table.alter(f"SET TBLPROPERTIES ('format-version' = '{version}')")
    table.change()
    table.alter("RENAME COLUMN price TO cost")
    table.keep()


def with_equality_deletes():
    columns = {"x": "id / 2", "kind": "string(id % 2)", "word": "nullif(string(id % 7), '0')"}
    table = Table("equality", 2, columns | {"n": "CAST(id % 5 AS INT)"}, "")
    table.delete_equal(pa.table({"id": pa.array(RANDOM.sample(range(1200), 200), pa.int32())}))
    table.alter("ADD PARTITION FIELD kind")
    table.append()
    table.delete_equal(pa.table({"word": ["1", None], "n": pa.array([2, 3], pa.int32())}), "kind=1")
    table.append()
    table.delete()
    table.alter("ALTER COLUMN id TYPE BIGINT", "DROP PARTITION FIELD kind")
    table.delete_equal(pa.table({"id": RANDOM.sample(range(3000), 200)}))
    table.alter("RENAME COLUMN word TO text")
    table.keep()


def with_defaults():
    columns = {"x": "id / 2", "v": "parse_json(string(id))", "s": "named_struct('a', id)"}
    table = Table("defaults", 3, columns, "", **{"write.metadata.compression-codec": "gzip"})
    types, literal = iceberg.types.Types, iceberg.expressions.Expressions.lit
    update = table.java().updateSchema()
    for parent, name, kind, value in [
        (None, "n", types.IntegerType.get(), literal(7)),
        (None, "day", types.DateType.get(), literal(19_000)),
        (None, "at", types.TimestampType.withZone(), literal(1 << 50)),
        (None, "raw", types.BinaryType.get(), literal(bytearray(b"\x00\xff"))),
        ("s", "b", types.StringType.get(), literal("none")),
    ]:
        update.addColumn(parent, name, kind, None, value)
    update.commit()
    table.columns |= {"s": "named_struct('a', id, 'b', 'some')", "n": "1"}
    table.columns |= {"day": "NULL", "at": "NULL", "raw": "NULL"}
    table.append()
    table.keep(columns="* EXCEPT (v)")


def imported():
    """Its first files have no field ids, and their folders hold a column."""
    columns = {"x": "id / 2", "at": "timestamp_seconds(id)", "kind": "string(id % 2)"}
    columns |= {"s": "named_struct('a', array(named_struct('b', id)))"}
    table = Table("imported", 1, columns, "PARTITIONED BY (kind)")
    spark.sql(table.rows(0)).write.partitionBy("kind").parquet(str(ROOT / "hive"))
    spark.sql(f"CALL system.add_files('db.imported', '`parquet`.`{ROOT / 'hive'}`')")
    table.alter("RENAME COLUMN x TO y", "RENAME COLUMN s.a.element.b TO c")
    table.keep()


Table("orc", 2, {}, "", **{"write.format.default": "orc"})
with_equality_deletes()
with_defaults()
imported()
evolving("positions", 2, **{"write.data.path": str(ROOT / "elsewhere")})
evolving("vectors", 3, **{"write.delete.granularity": "partition"})
