"""The command `spark-tensor serve`. The server itself is Java's, and reads only a local saved model."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from spark_tensor._serving import _address, _java, _registry

_FLAGS = ("--trust-code", "--help")


def run(arguments: Sequence[str]) -> NoReturn:
    """Replaces this process with the server, so that signals reach it."""
    command, given = _java.command("Serve"), list(arguments)
    at = _model_position(given)
    if at is not None and "--help" not in given:
        given[at], name = _local(given[at])
        if name and not any(re.match("--name($|=)", each) for each in given):
            given.insert(0, f"--name={name}")
    os.execv(command[0], [*command, *given])


def _model_position(arguments: Sequence[str]) -> int | None:
    is_value = False
    for at, argument in enumerate(arguments):
        if not is_value and not argument.startswith("-"):
            return at
        is_value = not is_value and "=" not in argument and argument not in (*_FLAGS, "--")
    return None


def _local(address: str) -> tuple[str, str | None]:
    """Returns the saved model's folder, and the model's name if that folder has another."""
    path = _address.local_path(address)
    with _address.local_folder(address) as (folder, where):
        if path is not None:
            return str(folder), None if folder == path else path.name
        # File by file, since copytree would give the private copy its source's permissions.
        copy = _kept_folder()
        for file in filter(Path.is_file, folder.iterdir()):
            shutil.copyfile(file, Path(copy, file.name))
    if _registry.is_uri(address):
        return copy, _registry.name_of(address)
    return copy, where.rstrip("/").rpartition("/")[2]


def _kept_folder() -> str:
    """Makes a private folder that is deleted when this process ends, even after an exec or a kill."""
    folder = tempfile.mkdtemp(prefix="spark-tensor-")
    watched, held = os.pipe()
    os.set_inheritable(held, True)
    subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', folder],
        stdin=watched,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is meant for the server.
    )
    os.close(watched)
    return folder
