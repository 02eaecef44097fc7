"""PySpark's daemon, which forks its workers, with the large libraries imported before any fork.

Spark replaces a worker after each task that fails or is cut short. Each new one would compile
PySpark from its zip file and import torch, and then collect garbage among their objects after every
task. The tests marked `deployed` that start a Spark of their own run PySpark's daemon as it is.
"""

import gc
import importlib
import sys

if __name__ == "__main__":
    # The installed PySpark is the same, and has its bytecode cached.
    sys.path[:] = [each for each in sys.path if not each.endswith((".zip", ".jar"))]
    for name in ("pyspark.worker", "pyspark.ml", "pandas", "pyarrow.compute", "torch"):
        importlib.import_module(name)
    gc.freeze()
    importlib.import_module("pyspark.daemon").manager()
