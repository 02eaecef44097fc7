"""Builds the command that starts Java from the server's jar."""

import os
import shutil
import sys

from spark_tensor import _jar_files
from spark_tensor._tensor._errors import TensorError


def command(main: str) -> list[str]:
    """Returns the command that runs the class `main`, with any options from JAVA_OPTS."""
    archive = _jar_files.find("spark-tensor-server.jar", "serving/target/spark-4")
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    if java is None:
        raise TensorError(
            "The server, DJL's weights, TorchScript and Java mappers need a JVM, and there is no java. "
            "Install Java 17 or later, or correct JAVA_HOME."
        )
    return [
        java,
        "--add-opens=java.base/java.nio=ALL-UNNAMED",
        f"-Dspark.tensor.python={sys.executable}",
        *os.environ.get("JAVA_OPTS", "").split(),
        # Standard output carries the answers, and by default the JVM's own warnings too.
        *(
            ("-Xlog:disable", "-Xlog:all=warning:stderr", "-XX:+DisplayVMOutputToStderr")
            if main == "PipeServer"
            else ()
        ),
        *("-cp", str(archive), f"io.sparktensor.serving.internal.cli.{main}"),
    ]
