"""Builds the jar for each Spark line and the server's archive, and puts them into the wheel."""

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
}


class JarHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        checkout, maven = Path(self.root).parent, shutil.which("mvn")
        if maven is None or not (checkout / "pom.xml").is_file():
            raise RuntimeError(
                "Building spark-tensor needs its whole repository, JDK 17, and Maven 3.8 or later "
                "on the PATH. Install those, or install a wheel that was built elsewhere."
            )
        release = self.metadata.version.replace(".dev0", "-SNAPSHOT")
        build_data["force_include"][str(checkout / "LICENSE")] = "spark_tensor/LICENSE"
        for arguments, names in BUILDS.items():
            command = [maven, "-B", "-q", *arguments.split(), "-am", "-Dmaven.test.skip", "package"]
            subprocess.run(command, cwd=checkout, check=True)
            # An editable install finds the jars where they were built.
            for name in names if version != "editable" else ():
                jar = checkout / name.format(release=release)
                build_data["force_include"][str(jar)] = f"spark_tensor/jars/{jar.name}"
