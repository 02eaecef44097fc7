"""Rows that a JVM on this machine has: as a spool whose files are mapped, or as a stream."""

import contextlib
import dataclasses
import functools
import json
import socket
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from spark_tensor._block._blocks import Block
from spark_tensor._block._gather import Blocks
from spark_tensor._block._linked_files import LinkedFiles
from spark_tensor._ipc._channel import ControlClient, MessageChannel
from spark_tensor._load import _states
from spark_tensor._load._batch_samplers import (
    BatchSampler,
    GatherTask,
    PlannedBatch,
    Spool,
    SpoolSampler,
    WorkerShard,
)
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._load._states import State
from spark_tensor._tensor._spec import parse


class JvmShard(WorkerShard):
    def __init__(self, server: ControlClient, spec: LoaderSpec, *, is_on_driver: bool) -> None:
        self._server, self.is_on_driver = server, is_on_driver
        self._description = server.ask("describe")
        # The JVM may know more of a tensor column's dtype and shape than its field says.
        hints, self.rows = self._description["hints"], self._description.get("rows", 0)
        fields = [
            f._replace(spec=f.spec and parse(f.spec.kind, hints[f.name])) for f in spec.fields
        ]
        super().__init__(dataclasses.replace(spec, fields=fields))

    def steps(self) -> int | None:
        return self._description.get("steps")

    def initial(self) -> State:
        if "state" in self._description:
            return dict(json.loads(self._description["state"]))
        return {"epoch": self._description["resumed_epoch"], "step": 0}

    def check(self, state: State) -> None:
        self._server.ask("check", state=_states.text(state))

    def sampler(self, epoch: int, resumed: State) -> BatchSampler:
        if "blocks" not in self._description:
            return _StreamSampler(self._server, epoch)
        sampler = SpoolSampler(self, self._spool, epoch, resumed)
        if self._description["links"]:
            sampler.tasks = self._verified(sampler.tasks)
        return sampler

    def _verified(self, tasks: Iterator[GatherTask]) -> Iterator[GatherTask]:
        """Refuses linked files that have changed before an epoch, or during it."""
        self._server.ask("verify")
        yield from tasks
        self._server.ask("verify")

    @functools.cached_property
    def _spool(self) -> Spool:
        description, order = self._description, None
        # All are mapped first, so that they are neighbours in memory, which a gather is faster for.
        files = [pa.memory_map(path) for path in description["blocks"]]
        links = LinkedFiles(description["links"])
        blocks = Blocks.of([Block(file, links=links) for file in files], description["largest_row"])
        if description["order"] and self.rows:
            order = np.asarray(np.memmap(description["order"], "<i8", "r", shape=self.rows))
        return Spool(
            blocks,
            order,
            self.rows,
            description["batches"],
            description["steps"],
            description["rank"],
        )

    def totals(self) -> Counter[str]:
        reply = self._server.ask("stats", counted=self.counts.take())
        self.route = reply["route"]
        return Counter(reply["counts"])

    def end_pass(self) -> None:
        if "blocks" not in self._description:
            with contextlib.suppress(OSError):  # The JVM has ended, and the pass with it.
                self._server.ask("end")

    def close(self) -> None:
        vars(self).pop("_spool", None)
        if self.is_on_driver:  # A worker's task closes its own.
            self._server.ask("close")


class _StreamSampler(BatchSampler):
    """Reads an epoch that the JVM streams. Each message is a block that holds whole batches."""

    is_checked = True

    def __init__(self, server: ControlClient, epoch: int) -> None:
        self._socket = server.request("stream", epoch=epoch)
        self._channel = MessageChannel(self._socket)
        try:
            self.start = json.loads(self._channel.receive().header["state"])
        except BaseException:
            self._socket.close()
            raise
        self.tasks = self._tasks()

    def _tasks(self) -> Iterator[GatherTask]:
        while (message := self._channel.receive()).buffers:
            steps, start = [], 0
            for rows, *rest in message.header["batches"]:
                steps.append(PlannedBatch(range(start, start + rows), *rest))
                start += rows
            yield GatherTask(Blocks.of([Block(pa.py_buffer(message.buffers[0]))]), steps)

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
