"""Gets the jar into a SparkSession, and readies a session with or without it."""

import contextlib
import inspect
import os
import re
import sys
import uuid
import warnings
import weakref
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pyspark
from pyspark.sql import DataFrame, SparkSession

import spark_tensor
from spark_tensor import _jar, _jar_files
from spark_tensor._spark import _executors, _settings
from spark_tensor._tensor._errors import TensorError

# Each engine's Maven artifact, and a class in it.
_ENGINES = {
    "onnx": ("onnxruntime:onnxruntime-engine", "onnxruntime/engine/OrtEngine"),
    "torchscript": ("pytorch:pytorch-engine", "pytorch/engine/PtEngine"),
}
# The jars that `register` gave the driver's JVM, which keeps them when their session stops.
_ADDED: set[str] = set()
# Whether each session had the jar when it was readied.
_READIED: "weakref.WeakKeyDictionary[Any, bool]" = weakref.WeakKeyDictionary()

Builder = TypeVar("Builder")
is_connect = _jar.is_connect


def jar_path() -> str:
    """Returns the jar for the installed Spark and its Scala, for spark-submit or a Connect server."""
    line, suffix = "4", "2.13"
    if pyspark.__version__.startswith("3."):
        line, suffix = ("3.5_2.13", "3.5_2.13") if _has_scala_2_13() else ("3.5", "2.12")
    name = f"spark-tensor_{suffix}-{spark_tensor.__version__.replace('.dev0', '-SNAPSHOT')}.jar"
    archive = Path(__file__).resolve().parents[2]
    if archive.suffix == ".jar":  # This package was imported from it.
        return str(archive)
    return str(_jar_files.find(name, f"spark-plugin/target/spark-{line}"))


def _has_scala_2_13() -> bool:
    """Asks the JVM if there is one, since a platform may keep its jars anywhere."""
    jvm: Any = pyspark.SparkContext._jvm
    if jvm is not None:
        return str(jvm.scala.util.Properties.versionNumberString()).startswith("2.13.")
    package = Path(pyspark.__file__).parent
    # With no SPARK_HOME, PySpark takes the distribution that it is part of, or pip's own jars.
    homes = [Path(home)] if (home := os.getenv("SPARK_HOME")) else [package.parents[1], package]
    return any(any(each.glob("jars/scala-library-2.13.*")) for each in homes)


def _why_no_jar() -> str | None:
    try:
        jar_path()
    except TensorError as missing:
        return str(missing)
    return None


def configure(builder: Builder, *, engines: Collection[str] = ()) -> Builder:
    """Adds the jar, and with it this package, to a session's driver and executors.

    Call it after any `config` of spark.jars or spark.submit.pyFiles, which it adds to. If a session
    is running, `getOrCreate` returns that one, so it is registered now. A package that was built
    with no Maven has no jar to add, and warns of that.

    Args:
        builder: A `SparkSession.builder`, which is returned.
        engines: What `predict` needs to run networks: "onnx", "torchscript" or both. Spark fetches
            them as it starts.
    """
    untyped: Any = builder
    wanted = [engines] if isinstance(engines, str) else list(engines)
    for engine in wanted:
        if engine not in _ENGINES:
            raise TensorError(f'There is no engine "{engine}". Use one of {list(_ENGINES)}.')
        _append(untyped, "spark.jars.packages", _artifact(engine))
    running = SparkSession._instantiatedSession
    if running is not None and running.sparkContext._jsc is not None:
        _register_with(running, wanted)
    elif (
        "PYSPARK_GATEWAY_PORT" in os.environ
        or getattr(pyspark, "SparkContext", None) is None
        or pyspark.SparkContext._gateway
        or _why_no_jar()
    ):
        # A JVM that is up, as under spark-submit, takes no more jars from settings. And where
        # this package has none, the session may have its own.
        _register_on_creation(untyped, wanted)
    else:
        for key in ("spark.jars", "spark.submit.pyFiles"):
            _append(untyped, key, jar_path())
        if pyspark.__version__.startswith("3."):  # Its sessions look for no extension in the jars.
            _append(untyped, "spark.sql.extensions", "io.sparktensor.spark.TensorExtensions")
    return builder


def _append(builder: Any, key: str, value: str) -> None:
    listed = [each for each in str(builder._options.get(key, "")).split(",") if each]
    builder.config(key, ",".join(dict.fromkeys([*listed, value])))


def _artifact(engine: str) -> str:
    return f"ai.djl.{_ENGINES[engine][0]}:0.36.0"


def _register_with(spark: SparkSession, engines: list[str]) -> None:
    if not is_connect(spark) and not has_jar(spark) and (reason := _why_no_jar()):
        warnings.warn(f"The session goes on without the jar. {reason}", stacklevel=3)
        return
    register(spark)
    for engine in [] if is_connect(spark) else engines:
        if _jar.driver_loader(spark).getResource(f"ai/djl/{_ENGINES[engine][1]}.class") is None:
            raise TensorError(
                f'The JVM is running already, and lacks the engine "{engine}". Restart Python, or '
                f"start Spark with --packages {_artifact(engine)}."
            )


def _register_on_creation(builder: Any, engines: list[str]) -> None:
    create = builder.getOrCreate

    def get_or_create() -> SparkSession:
        spark: SparkSession = create()
        _register_with(spark, engines)
        return spark

    builder.getOrCreate = get_or_create


def register(spark: SparkSession) -> None:
    """Adds the jar and the SQL functions to `spark`, a session that is running, as in a notebook.

    A Spark Connect server takes no jar from its client, so there it only checks the version of any.
    """
    if not is_connect(spark):
        if not _jar.is_in(spark):
            _ADDED.add(jar_path())
            _jar.add(spark, jar_path())
        _jar.load_bridge(spark).register(spark._jsparkSession)
    has_jar(spark)


def has_jar(spark: SparkSession) -> bool:
    """Readies a session, and tells whether it has the jar. It refuses a jar of another version."""
    found = _jar.is_in(spark)
    if _READIED.get(spark) != found:
        if found:
            _ready_jar(spark)
        if (
            not is_connect(spark)
            and str(spark.sparkContext.master).startswith("local")
            and "PYSPARK_PYTHON" not in os.environ
        ):
            # PySpark would take the PATH's python3, which outside an activated venv lacks PyArrow.
            spark.sparkContext.pythonExec = sys.executable
        _settings.check_pages(spark)
        _READIED[spark] = found
    return found


def profile_argument(resources: Any) -> dict[str, Any]:
    """Returns the keyword argument that gives `mapInArrow` a `ResourceProfile`, if there is one."""
    if resources is not None and pyspark.__version__.startswith("3."):
        raise TensorError(
            "These rows go by mapInArrow, which takes resources from Spark 4. Remove them."
        )
    return {} if resources is None else {"profile": resources}


def in_jvm(spark: SparkSession) -> bool:
    """Readies a session, and tells whether `bridge` reaches the jar in it."""
    return has_jar(spark) and not is_connect(spark)


def require(spark: SparkSession) -> None:
    """Readies a session for a call whose Python code runs on executors."""
    if not in_jvm(spark):
        with cancellable(spark):
            _executors.provide(spark, spark_tensor.__version__)


def _ready_jar(spark: SparkSession) -> None:
    bridge = None if is_connect(spark) else _jar.load_bridge(spark)
    if bridge is not None:
        bridge.register(spark._jsparkSession)
        for jar in _ADDED:
            if Path(jar).name not in spark.sparkContext._jsc.sc().listJars().toString():
                spark.sparkContext._jsc.addJar(jar)
    version = spark.sql("SELECT tensor_version()").collect()[0][0]
    if re.sub("-SNAPSHOT$", ".dev0", version) != spark_tensor.__version__:
        raise TensorError(
            f"The session's spark-tensor jar has version {version}, and this package "
            f"{spark_tensor.__version__}. Install one version of both, and restart the session."
        )
    if bridge is not None:
        _executors.add_to_path(spark, bridge.location())


def bridge(spark: SparkSession, call: str, instead: str = "") -> Any:
    """Returns Java's Bridge, through which this package calls into the driver's JVM.

    With no jar or under Spark Connect, it refuses `call`, and suggests what to do `instead`.
    """
    if is_connect(spark):
        raise TensorError(
            f"{call} works inside the driver's JVM, which Spark Connect does not reach. "
            f"{instead or 'Run it in a classic session'}."
        )
    if not has_jar(spark):
        raise missing_jar(spark, call, instead)
    return _jar.load_bridge(spark)


def missing_jar(spark: SparkSession, call: str, instead: str) -> TensorError:
    add = (
        "start the Connect server with --jars and the file that spark_tensor.jar_path() names"
        if is_connect(spark)
        else "add the jar with spark_tensor.register(spark)"
    )
    remedy = f"{instead}, or {add}" if instead else add[0].upper() + add[1:]
    return TensorError(f"{call} needs spark-tensor's jar, which this session lacks. {remedy}.")


def is_case_sensitive(spark: SparkSession) -> bool:
    if is_connect(spark):  # Its server may refuse to show the setting.
        return spark.range(0).drop("ID").columns == ["id"]
    return str(spark.conf.get("spark.sql.caseSensitive")).lower() == "true"


def loose_names(df: DataFrame) -> list[str]:
    """Returns the columns that an option may name in any case, as a query may."""
    return [] if is_case_sensitive(df.sparkSession) else df.columns


def verified(df: DataFrame) -> DataFrame:
    """Returns the query to be planned anew, with the checksums of its Parquet pages compared."""
    _settings.check_pages(df.sparkSession)
    return df.select("*")


@contextlib.contextmanager
def cancellable(spark: SparkSession) -> Iterator[None]:
    """Cancels the jobs of a call that is interrupted, as by a notebook's stop button."""
    if is_connect(spark):
        yield
        return
    context, tag = spark.sparkContext, f"spark-tensor-{uuid.uuid4()}"
    context.addJobTag(tag)
    try:
        yield
    except KeyboardInterrupt:
        context.cancelJobsWithTag(tag)
        raise
    except Exception as error:
        # On an interrupt, Py4J closes its connections, at times also the one that PySpark has
        # just opened to clean up. That error then takes the place of the interrupt.
        if not isinstance(interrupt := error.__context__, KeyboardInterrupt):
            raise
        context.cancelJobsWithTag(tag)
        raise interrupt from None
    finally:
        with contextlib.suppress(Exception):  # The JVM has ended.
            context.removeJobTag(tag)


def arrow_from_connect(df: Any, method: str) -> Any:
    """Runs a query by a method of the Connect client. Spark 3.5 has no public call for Arrow."""
    client = df.sparkSession.client
    fetch = getattr(client, method)
    observations: list[Any] = [{}] if "observations" in inspect.signature(fetch).parameters else []
    return fetch(df._plan.to_proto(client), *observations)
