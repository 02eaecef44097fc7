"""The processes that run a transform."""

import gc
import pickle
import queue
from typing import Any

import numpy as np

from spark_tensor._ipc._pickling import dumps
from spark_tensor._ipc._process import Child
from spark_tensor._load._assemble import assemble, transformed
from spark_tensor._load._generators import GeneratorSeeder
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._storage._delta import _unity_handover
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Column
from spark_tensor._tensor._errors import BadRows, RemoteError, TensorError
from spark_tensor._tensor._padding import Padded


class TransformRunner:
    """Keeps a pool of processes from epoch to epoch, and replaces any that dies."""

    def __init__(self, spec: LoaderSpec) -> None:
        self._spec = LoaderSpec(
            spec.fields,
            {**spec.options, "collate_fn": None},
            spec.rules,
            False,
            {},
            spec.sequence_length,
        )
        self._pickled = b""
        self._is_closed = False
        self._sent: dict[Child, bytes | None] = {}
        """Each process, with the pickled spec that it has."""
        self._idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
        for _ in range(spec.processes):
            self._idle.put(self._start())

    def refresh(self) -> None:
        """Pickles the transform anew for an epoch that starts. If unchanged, it is not sent again."""
        with _unity_handover.handing_over_logins():
            pickled = dumps(self._spec)
        if pickled != self._pickled:
            self._pickled = pickled

    def assemble(self, columns: dict[str, Column], seeds: Array, forms: dict[str, str]) -> Any:
        """Transforms and collates a batch in an idle process.

        `forms` has each column's dtype and shape in the epoch's other batches, to compare with.
        """
        child = self._idle.get()
        try:
            try:
                batch = self._call(child, columns, seeds)
            except RemoteError:
                if child.is_alive() or self._is_closed:
                    raise
                # The seeds make a second try give the same batch.
                child = self._replace(child)
                batch = self._call(child, columns, seeds)
        finally:
            self._idle.put(child)
        for name, value in batch.items() if isinstance(batch, dict) else ():
            array = value[0] if isinstance(value, tuple) else value
            stacked = isinstance(array, np.ndarray) and not isinstance(value, Padded)
            form = _arrays.signature(
                getattr(array, "dtype", None), array.shape[1:] if stacked else None
            )
            if forms.setdefault(name, form) != form:
                raise TensorError(
                    f'Column "{name}": The transform gave {forms[name]} in one batch and {form} in '
                    "another. Return one dtype and shape, or name the column in ragged or pad."
                )
        return batch

    def close(self) -> None:
        self._is_closed = True
        for child in list(self._sent):
            child.close()

    def _call(self, child: Child, columns: dict[str, Column], seeds: Array) -> Any:
        pickled, sent = self._pickled, self._sent[child]
        self._sent[child] = None  # Until the process has shown that it could load the spec.
        try:
            batch = child.call(None if sent is pickled else pickled, columns, seeds)
        except BadRows as bad:
            self._sent[child] = pickled
            raise BadRows({row: each.exception() for row, each in bad.failures.items()}) from None
        self._sent[child] = pickled
        return batch

    def _start(self) -> Child:
        child = Child("The transform", _TransformProcess(), {"OMP_NUM_THREADS": "1"})
        self._sent[child] = None
        return child

    def _replace(self, dead: Child) -> Child:
        dead.close()
        child = self._start()
        del self._sent[dead]
        if self._is_closed:  # Another thread has closed the others meanwhile.
            child.close()
        return child


class _TransformProcess:
    """Runs in each child process, and keeps the transform between batches."""

    def __init__(self) -> None:
        self._loaded: tuple[LoaderSpec, GeneratorSeeder] | None = None

    def __call__(self, pickled: bytes | None, columns: dict[str, Column], seeds: Array) -> Any:
        if pickled is not None:
            if self._loaded is not None:
                self._loaded[1].release()
                self._loaded = None
                gc.collect()
            self._loaded = pickle.loads(pickled), GeneratorSeeder()
        assert self._loaded is not None
        spec, generators = self._loaded
        changed = transformed(spec, columns, seeds, generators)
        return assemble(spec, columns | changed, changed.keys())
