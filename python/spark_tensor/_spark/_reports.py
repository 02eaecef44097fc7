"""Receives, on the driver, what workers report and how they fail."""

import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spark_tensor._ipc._pickling import Failure
from spark_tensor._load._worker import Report
from spark_tensor._tensor._errors import RemoteError, refusal_in


@contextmanager
def listening(job: Any, on_report: Callable[[Report], object] | None) -> Iterator[None]:
    """Passes reports to `on_report`, and closes the job. If that fails, it raises the first cause."""
    causes: list[Exception] = []

    def listen(path: str) -> None:
        succeeded = True
        while (rank := (report := job.nextReport()).rank()) >= 0:
            try:
                message = pickle.loads(Path(path).read_bytes()) if report.saveTo(path) else None
                if message is None:
                    causes.insert(0, refusal_in(report.refusal()) or _death(rank))
                elif isinstance(message, Failure):
                    causes.append(message.exception())
                elif on_report is not None and succeeded:
                    on_report(message)
            except Exception as error:
                causes.insert(0, error)
                succeeded = False
            report.acknowledge(succeeded)

    failure = None
    with tempfile.TemporaryDirectory(prefix="spark-tensor-") as folder:
        path = os.path.join(folder, "report")
        thread = threading.Thread(
            target=listen, args=[path], name="spark-tensor-reports", daemon=True
        )
        thread.start()
        try:
            yield
        except Exception as error:
            failure = error
        finally:
            job.close()
            thread.join()
    if failure is not None:
        raise causes[0] if causes else failure


def _death(rank: int) -> RemoteError:
    return RemoteError(
        f"Worker {rank}'s Python process was killed, or crashed. Most often its machine or container "
        "ran out of memory: raise spark.executor.memoryOverhead, or use smaller batches. For a crash, "
        "its executor's log has more, with spark.python.worker.faulthandler.enabled=true."
    )
