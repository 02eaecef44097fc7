"""Builds the command that starts Java from the server's jar."""

import os
import shutil
import sys
from pathlib import Path

from spark_tensor._tensor._errors import TensorError

_ARCHIVE = "spark-tensor-server.jar"


def command(main: str) -> list[str]:
    """Returns the command that runs the class `main`, with any options from JAVA_OPTS."""
    package = Path(__file__).resolve().parents[1]
    # In a wheel, or in a checkout.
    places = (package / "jars", package.parents[1] / "serving/target/spark-4")
    archive = next((each / _ARCHIVE for each in places if (each / _ARCHIVE).is_file()), None)
    if archive is None:
        raise TensorError(
            f"{_ARCHIVE} is not in {places[0]}. Install spark-tensor with pip, and not the reader "
            "alone; in a checkout, run mvn package -DskipTests."
        )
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
