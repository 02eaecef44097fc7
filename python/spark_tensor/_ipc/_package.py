"""This package's sources as an archive, for a process that has not installed it."""

import importlib.resources
import os
import zipfile


def write_archive(path: str | os.PathLike[str]) -> None:
    """Writes a zip file that Python can import from. It has no jars."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        # This copy may itself be in an archive.
        left = [("spark_tensor", importlib.resources.files("spark_tensor"))]
        while left:
            name, entry = left.pop()
            if entry.is_file():
                archive.writestr(name, entry.read_bytes())
            elif entry.name not in ("jars", "__pycache__"):
                left += [(f"{name}/{each.name}", each) for each in entry.iterdir()]
