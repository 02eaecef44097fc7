"""Finds out whether a session has the jar, without making Spark log an error."""

import sys
import weakref
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

_BRIDGE = "io.sparktensor.spark.internal.python.Bridge"
_CONNECT = "pyspark.sql.connect.session"
_FOUND: "weakref.WeakKeyDictionary[Any, bool]" = weakref.WeakKeyDictionary()


def is_connect(spark: SparkSession) -> bool:
    """Platforms subclass PySpark's session, and importing its module would need gRPC."""
    return any(each.__module__ == _CONNECT for each in type(spark).__mro__)


def is_in(spark: SparkSession) -> bool:
    if spark not in _FOUND:
        _FOUND[spark] = _has_functions(spark) if is_connect(spark) else _has_classes(spark)
    return _FOUND[spark]


def is_in_any() -> bool:
    """Tells whether any session that has been asked, and is still alive, has the jar."""
    return any(_FOUND.values())


def is_missing_from_active_session() -> bool:
    """Returns False where there is no session, as on an executor."""
    connect: Any = getattr(sys.modules.get(_CONNECT), "SparkSession", None)
    spark = connect and (connect.getActiveSession() or connect._default_session)
    classic = SparkSession._instantiatedSession
    if not spark and classic is not None and classic.sparkContext._jsc is not None:
        spark = classic
    return bool(spark) and not is_in(spark)


def add(spark: SparkSession, path: str) -> None:
    """Gives the jar to the JVM of a classic session, and so to all sessions in it."""
    jvm: Any = spark._jvm
    driver_loader(spark).addURL(jvm.java.io.File(path).toURI().toURL())
    for each in [each for each in _FOUND if not is_connect(each)]:
        del _FOUND[each]


def load_bridge(spark: SparkSession) -> Any:
    return driver_loader(spark).loadClass(_BRIDGE).newInstance()


def driver_loader(spark: SparkSession) -> Any:
    """Returns the class loader of --jars. ADD JAR would load our classes twice, in two below it."""
    jvm: Any = spark._jvm
    loader = jvm.java.lang.Thread.currentThread().getContextClassLoader()
    added = spark._jsparkSession.sharedState().jarClassLoader()
    return added.getParent() if added.equals(loader) else loader


def _has_classes(spark: SparkSession) -> bool:
    return driver_loader(spark).getResource(_BRIDGE.replace(".", "/") + ".class") is not None


def _has_functions(spark: SparkSession) -> bool:
    try:
        return spark.catalog.functionExists("tensor_version")
    except PySparkException as failure:
        # Only a name that the session lacks is looked up in the catalog, which may be closed to
        # this user. A server that cannot be reached fails the next query too.
        try:
            spark.sql("SELECT 1").collect()
        except PySparkException:
            raise failure from None
        return False
