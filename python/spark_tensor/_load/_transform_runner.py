"""The processes that run a transform, and image steps with functions of the user's."""

import gc
import importlib
import pickle
import queue
from typing import Any

import numpy as np

from spark_tensor._ipc import _handover
from spark_tensor._ipc._pickling import Failure, dumps
from spark_tensor._ipc._process import Child
from spark_tensor._load._assemble import assemble, transformed
from spark_tensor._load._generators import GeneratorSeeder
from spark_tensor._load._loader_spec import LoaderSpec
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
            spec.images,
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
        """Pickles the functions anew for an epoch that starts. If unchanged, they are not sent again."""
        with _handover.handing_over_logins():
            pickled = dumps(self._spec)
        if pickled != self._pickled:
            self._pickled = pickled

    def assemble(self, columns: dict[str, Column], seeds: Array, forms: dict[str, str]) -> Any:
        """Transforms and collates a batch in an idle process.

        `forms` has each column's dtype and shape in the epoch's other batches, to compare with.
        """
        batch = self._in_idle("assemble", columns, seeds)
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

    def pixels(self, name: str, rows: list[Any], seeds: Array) -> list[Array | Exception]:
        """Takes rows through a column's image steps in an idle process."""
        sendable = [bytes(row) if isinstance(row, memoryview) else row for row in rows]
        results = self._in_idle("pixels", name, sendable, seeds)
        return [each.exception() if isinstance(each, Failure) else each for each in results]

    def close(self) -> None:
        self._is_closed = True
        for child in list(self._sent):
            child.close()

    def _in_idle(self, *request: Any) -> Any:
        child = self._idle.get()
        try:
            try:
                return self._call(child, *request)
            except RemoteError:
                if child.is_alive() or self._is_closed:
                    raise
                # The seeds make a second try give the same result.
                child = self._replace(child)
                return self._call(child, *request)
        finally:
            self._idle.put(child)

    def _call(self, child: Child, *request: Any) -> Any:
        pickled, sent = self._pickled, self._sent[child]
        self._sent[child] = None  # Until the process has shown that it could load the spec.
        try:
            result = child.call(None if sent is pickled else pickled, *request)
        except BadRows as bad:
            self._sent[child] = pickled
            raise BadRows({row: each.exception() for row, each in bad.failures.items()}) from None
        self._sent[child] = pickled
        return result

    def _start(self) -> Child:
        name = "An image function" if self._spec.transform is None else "The transform"
        child = Child(name, _TransformProcess(), {"OMP_NUM_THREADS": "1"})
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
    """Runs in each child process, and keeps the functions between batches."""

    def __init__(self) -> None:
        self._loaded: tuple[LoaderSpec, GeneratorSeeder] | None = None

    def __call__(self, pickled: bytes | None, method: str, *arguments: Any) -> Any:
        if pickled is not None:
            if self._loaded is not None:
                self._loaded[1].release()
                self._loaded = None
                gc.collect()
            spec = pickle.loads(pickled)
            # Any generators of the libraries must be there in all processes, whatever runs first.
            for step in (step for each in spec.images.values() for _, step in each.functions):
                importlib.import_module("spark_tensor._images._functions")
                if step.takes == "torch":
                    importlib.import_module("torch")
            self._loaded = spec, GeneratorSeeder()
        assert self._loaded is not None
        return getattr(self, method)(*self._loaded, *arguments)

    @staticmethod
    def assemble(
        spec: LoaderSpec, generators: GeneratorSeeder, columns: dict[str, Column], seeds: Array
    ) -> Any:
        changed = transformed(spec, columns, seeds, generators)
        return assemble(spec, columns | changed, changed.keys())

    @staticmethod
    def pixels(
        spec: LoaderSpec, generators: GeneratorSeeder, name: str, rows: list[Any], seeds: Array
    ) -> list[Array | Failure]:
        from spark_tensor._images import _functions

        return _functions.pixels(
            spec.images[name],
            rows,
            seeds,
            lambda number, seed, call: generators.call((name, number), seed, call),
        )
