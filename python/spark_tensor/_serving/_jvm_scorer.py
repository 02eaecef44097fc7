"""Runs a model that only Java can, in a process of its own."""

import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spark_tensor._ipc._channel import MessageChannel
from spark_tensor._preprocess._step import Columns
from spark_tensor._serving import _java, _messages
from spark_tensor._tensor._columns import Column
from spark_tensor._tensor._errors import RemoteError, TensorError


class JvmScorer:
    """Java's `Scorer`, behind a pipe. The folder may go once this is made."""

    def __init__(self, folder: Path, trust_code: bool, device: str, jars: Sequence[Path]) -> None:
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            _java.command("PipeServer"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # The functions' workers find the modules that this process does.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # A notebook's stop button is not meant for it.
        )
        self._channel = MessageChannel(self._process.stdout, self._process.stdin)
        self.close: weakref.finalize[..., JvmScorer] = weakref.finalize(
            self, _end, self._process, os.getpid()
        )
        options = {"folder": str(folder), "device": device, "jars": list(map(str, jars))}
        try:
            self._ask(options | {"python": sys.executable if trust_code is True else None}, {})
        except BaseException:
            self.close()
            raise

    def __call__(self, columns: Columns) -> dict[str, Column]:
        return self._ask({}, columns)

    def _ask(self, header: dict[str, Any], columns: Columns) -> dict[str, Column]:
        with self._lock:
            if not self.close.alive:
                raise TensorError("This model is closed. Load it again.")
            try:
                _messages.send(self._channel, header, columns)
                reply, outputs = _messages.receive(self._channel)
            except TensorError:  # Nothing has been sent.
                raise
            except BaseException as failure:
                self.close()  # Or the next call would get this one's answer.
                if isinstance(failure, OSError):
                    raise RemoteError(
                        f"The model's JVM has ended with the exit code {self._process.returncode}; see its "
                        "standard error. It needs Java 17 or later."
                    ) from failure
                raise
        if "refusal" in reply:
            raise TensorError(reply["refusal"]) from (
                RemoteError(reply["trace"]) if reply["trace"] else None
            )
        return outputs


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    """Closes the Java process's input, which ends it and its Python workers."""
    if os.getpid() == owner:
        try:
            process.communicate(timeout=5)
        except (subprocess.TimeoutExpired, OSError, ValueError):
            process.kill()
            process.wait()
