"""Builds the jar for each Spark line, and puts both into the wheel."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LINES = {"4": ("2.13", []), "3.5": ("2.12", ["-Pspark-3.5"])}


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
        for line, (scala, profile) in LINES.items():
            command = [maven, "-B", "-q", *profile, "-pl", "spark-plugin", "-am"]
            subprocess.run([*command, "-Dmaven.test.skip", "package"], cwd=checkout, check=True)
            jar = checkout / f"spark-plugin/target/spark-{line}/spark-tensor_{scala}-{release}.jar"
            if version != "editable":  # An editable install finds the jars where they were built.
                build_data["force_include"][str(jar)] = f"spark_tensor/jars/{jar.name}"
