"""Builds the jar for each Spark line and the server's archive, and puts them into the wheel.

With no Maven on the PATH, the wheel has no jars, and its calls take the routes that need none.
"""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Maven's arguments, and the jars that they give.
BUILDS = {
    "-pl spark-plugin,serving": [
        "spark-plugin/target/spark-4/spark-tensor_2.13-{release}.jar",
        "serving/target/spark-4/spark-tensor-server.jar",
    ],
    "-pl spark-plugin -Pspark-3.5": [
        "spark-plugin/target/spark-3.5/spark-tensor_2.12-{release}.jar"
    ],
    "-pl spark-plugin -Pspark-3.5,scala-2.13": [
        "spark-plugin/target/spark-3.5_2.13/spark-tensor_3.5_2.13-{release}.jar"
    ],
}


class JarHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        checkout, maven = Path(self.root).parent, shutil.which("mvn")
        if not (checkout / "pom.xml").is_file():
            raise RuntimeError(
                "Building spark-tensor needs its whole repository. Install from a checkout, from a "
                "git URL, or from a wheel."
            )
        build_data["force_include"][str(checkout / "LICENSE")] = "spark_tensor/LICENSE"
        if maven is None:
            self.app.display_warning("There is no mvn on the PATH, so this build has no jars.")
            return
        release = self.metadata.version.replace(".dev0", "-SNAPSHOT")
        for arguments, names in BUILDS.items():
            command = [maven, "-B", "-q", *arguments.split(), "-am", "-Dmaven.test.skip", "package"]
            subprocess.run(command, cwd=checkout, check=True)
            # An editable install finds the jars where they were built.
            for name in names if version != "editable" else ():
                jar = checkout / name.format(release=release)
                build_data["force_include"][str(jar)] = f"spark_tensor/jars/{jar.name}"
