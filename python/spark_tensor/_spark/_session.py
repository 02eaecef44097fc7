"""Gets the jar into a SparkSession, and checks that it is the right one."""

import contextlib
import inspect
import os
import re
import sys
import uuid
import weakref
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pyspark
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

import spark_tensor
from spark_tensor._tensor._errors import TensorError

_BRIDGE = "io.sparktensor.spark.internal.python.Bridge"
_PAGE_CHECKS = "parquet.page.verify-checksum.enabled"
# Each engine's Maven artifact, and a class in it.
_ENGINES = {
    "onnx": ("onnxruntime:onnxruntime-engine", "onnxruntime/engine/OrtEngine"),
    "torchscript": ("pytorch:pytorch-engine", "pytorch/engine/PtEngine"),
}
# The jars that `register` gave the driver's JVM, which keeps them when their session stops.
_ADDED: set[str] = set()
_CHECKED: "weakref.WeakSet[Any]" = weakref.WeakSet()

Builder = TypeVar("Builder")


def jar_path() -> str:
    """Returns the jar for the installed PySpark, to give to spark-submit or a Connect server."""
    line, scala = ("3.5", "2.12") if pyspark.__version__.startswith("3.") else ("4", "2.13")
    package = Path(__file__).resolve().parents[1]
    name = f"spark-tensor_{scala}-{spark_tensor.__version__.replace('.dev0', '-SNAPSHOT')}.jar"
    # In a wheel, as the jar's own sources, or in a checkout.
    built = package.parent.parent / "spark-plugin" / "target" / f"spark-{line}" / name
    for path in (package / "jars" / name, package.parent, built):
        if path.is_file():
            return str(path)
    raise TensorError(
        f"{name} is not in {package / 'jars'}. Install spark-tensor with pip, which builds it; "
        "in a checkout, run mvn package -DskipTests."
    )


def configure(builder: Builder, *, engines: Collection[str] = ()) -> Builder:
    """Adds the jar, and with it this package, to a session's driver and executors.

    Call it after any `config` of spark.jars or spark.submit.pyFiles, which it adds to. If a session
    is running, `getOrCreate` returns that one, so it is registered now.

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
    ):
        # The JVM is up, as under spark-submit, and takes no more jars from settings.
        _register_on_creation(untyped, wanted)
    else:
        for key in ("spark.jars", "spark.submit.pyFiles"):
            _append(untyped, key, jar_path())
    return builder


def _append(builder: Any, key: str, value: str) -> None:
    listed = [each for each in str(builder._options.get(key, "")).split(",") if each]
    builder.config(key, ",".join(dict.fromkeys([*listed, value])))


def _artifact(engine: str) -> str:
    return f"ai.djl.{_ENGINES[engine][0]}:0.36.0"


def _register_with(spark: SparkSession, engines: list[str]) -> None:
    register(spark)
    for engine in [] if is_connect(spark) else engines:
        if _driver_loader(spark).getResource(f"ai/djl/{_ENGINES[engine][1]}.class") is None:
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
    """Adds the jar and the SQL functions to `spark`, a session that is running, as in a notebook."""
    if not is_connect(spark):
        if _load_bridge(spark) is None:
            _ADDED.add(jar_path())
            jvm: Any = spark._jvm
            _driver_loader(spark).addURL(jvm.java.io.File(jar_path()).toURI().toURL())
        _load_bridge(spark).register(spark._jsparkSession)
    require(spark)


def require(spark: SparkSession) -> None:
    """Refuses a session that lacks the jar, or has another version of it."""
    if spark in _CHECKED:
        return
    bridge = None if is_connect(spark) else _load_bridge(spark)
    if bridge is not None:
        bridge.register(spark._jsparkSession)
        for jar in _ADDED:
            if Path(jar).name not in spark.sparkContext._jsc.sc().listJars().toString():
                spark.sparkContext._jsc.addJar(jar)
    try:
        version = (
            None
            if bridge is None and not is_connect(spark)
            else spark.sql("SELECT tensor_version()").collect()[0][0]
        )
    except AnalysisException:
        version = None
    if version is None:
        remedy = (
            "Start the Connect server with --jars and the file that spark_tensor.jar_path() names."
            if is_connect(spark)
            else "Build the session with spark_tensor.configure(builder), or call spark_tensor.register(spark)."
        )
        raise TensorError(
            f"This session lacks spark-tensor's jar, so tensor columns would read as binary. {remedy}"
        )
    if re.sub("-SNAPSHOT$", ".dev0", version) != spark_tensor.__version__:
        raise TensorError(
            f"The session's spark-tensor jar has version {version}, and this package "
            f"{spark_tensor.__version__}. Install one version of both, and restart the session."
        )
    if bridge is not None:
        _ship(spark, bridge.location())
        if (
            str(spark.sparkContext.master).startswith("local")
            and "PYSPARK_PYTHON" not in os.environ
        ):
            # PySpark would take the PATH's python3, which outside an activated venv lacks PyArrow.
            spark.sparkContext.pythonExec = sys.executable
    _check_pages(spark)
    _CHECKED.add(spark)


def bridge(spark: SparkSession, call: str, instead: str = "") -> Any:
    """Returns Java's Bridge, through which this package calls into the driver's JVM.

    Under Spark Connect it refuses `call`, and suggests what to do `instead`.
    """
    if is_connect(spark):
        raise TensorError(
            f"{call} works inside the driver's JVM, which Spark Connect does not reach. Run it in "
            "a classic session; snapshots, the driver's loaders, files and map_batches work here."
            + (instead and f" {instead}.")
        )
    require(spark)
    return _load_bridge(spark)


def _ship(spark: SparkSession, jar: str) -> None:
    """Lets executors import this package from the jar, if nothing else has."""
    context = spark.sparkContext
    if Path(jar).is_file() and Path(jar).name not in (context._python_includes or []):
        before = list(sys.path)
        context.addPyFile(jar)
        sys.path[:] = before


def _load_bridge(spark: SparkSession) -> Any:
    loader = _driver_loader(spark)
    found = loader.getResource(_BRIDGE.replace(".", "/") + ".class")
    return None if found is None else loader.loadClass(_BRIDGE).newInstance()


def _driver_loader(spark: SparkSession) -> Any:
    """Returns the class loader of --jars. ADD JAR would load our classes twice, in two below it."""
    jvm: Any = spark._jvm
    loader = jvm.java.lang.Thread.currentThread().getContextClassLoader()
    added = spark._jsparkSession.sharedState().jarClassLoader()
    return added.getParent() if added.equals(loader) else loader


def is_case_sensitive(spark: SparkSession) -> bool:
    return str(spark.conf.get("spark.sql.caseSensitive")).lower() == "true"


def loose_names(df: DataFrame) -> list[str]:
    """Returns the columns that an option may name in any case, as a query may."""
    return [] if is_case_sensitive(df.sparkSession) else df.columns


def verified(df: DataFrame) -> DataFrame:
    """Returns the query to be planned anew, with the checksums of its Parquet pages compared."""
    _check_pages(df.sparkSession)
    return df.select("*")


def _check_pages(spark: SparkSession) -> None:
    """Has Spark compare page checksums, as Java's side does, or it would read damage as values."""
    if spark.conf.get(_PAGE_CHECKS, None) is None:
        spark.conf.set(_PAGE_CHECKS, "true")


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


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")
