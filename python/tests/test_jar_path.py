"""The jar that `jar_path` picks for a Spark and its Scala."""

from pathlib import Path

import pyspark
import pytest
import spark_tensor as st
from spark_tensor import _jar_files


@pytest.mark.parametrize(
    "spark_version,scala,line,suffix",
    [
        ("3.5.2", "2.12.18", "3.5", "2.12"),
        ("3.5.2", "2.13.8", "3.5_2.13", "3.5_2.13"),
        ("4.0.5", "2.13.16", "4", "2.13"),
    ],
)
def test_it_follows_spark_s_home(tmp_path, monkeypatch, spark_version, scala, line, suffix):
    (tmp_path / "jars").mkdir()
    (tmp_path / f"jars/scala-library-{scala}.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    monkeypatch.setattr(pyspark, "__version__", spark_version)
    monkeypatch.setattr(pyspark.SparkContext, "_jvm", None)
    monkeypatch.setattr(_jar_files, "find", lambda name, folder: Path(folder, name))
    assert st.jar_path().startswith(f"spark-plugin/target/spark-{line}/spark-tensor_{suffix}-")


def test_it_is_the_jar_of_the_running_spark_wherever_that_keeps_its_own(spark, monkeypatch):
    monkeypatch.setenv("SPARK_HOME", "/nowhere")
    assert spark.conf.get("spark.jars").endswith(st.jar_path())
