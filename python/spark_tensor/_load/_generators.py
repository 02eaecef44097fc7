"""Seeds every random generator of a process before each call of a user's function."""

import gc
import hashlib
import pickle
import random
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np


class _UserGenerator(NamedTuple):
    """A generator other than the global ones. Two that began in one state have one `salt`."""

    generator: Any
    first_state: Any
    salt: int


class GeneratorSeeder:
    """Finds and seeds the generators of a transform and of image functions, whose copies in each
    process would give the same numbers.

    A function's first row runs with those as they came, so that what it sets up at its first call
    is the same in all processes. That row runs again if it has used a generator, or has made one.
    A `caller` tells the functions apart, and is None for the transform.
    """

    def __init__(self) -> None:
        self._has_torch = "torch" in sys.modules
        self._own = [_UserGenerator(each, _state(each), _digest(_state(each))) for each in _find()]
        self._at_start = len(self._own)
        self._made: dict[Hashable, int] = {}
        """How many generators each function that has been called has made."""

    @property
    def may_repeat(self) -> bool:
        """Tells whether the transform's next row may have to run twice."""
        return None not in self._made or not self._has_torch

    def call(self, caller: Hashable, seed: int, function: Callable[[], Any]) -> Any:
        """Calls `function` with the generators seeded, and again if it has to be."""
        while True:
            self.seed(seed, caller)
            try:
                result = function()
            except Exception:
                if not self.must_repeat(caller):
                    raise
            else:
                if not self.must_repeat(caller):
                    return result

    def seed(self, seed: int, caller: Hashable = None) -> None:
        random.seed(seed)
        np.random.seed([seed >> 32, seed & 0xFFFFFFFF])
        if self._has_torch:
            sys.modules["torch"].default_generator.manual_seed(seed)
        for own in self._own:
            if caller in self._made:
                _seed(own.generator, _digest((seed, own.salt)))
            else:
                _restore(own.generator, own.first_state)

    def must_repeat(self, caller: Hashable = None) -> bool:
        """Tells whether the row that has just run may have drawn from an unseeded generator."""
        has_imported_torch = not self._has_torch and "torch" in sys.modules
        if caller in self._made and not has_imported_torch:
            return False
        has_drawn = any(
            _digest(_state(own.generator)) != _digest(own.first_state) for own in self._own
        )
        known = {id(own.generator) for own in self._own}
        made = [each for each in _find() if id(each) not in known]
        # A salt must not depend on the order in which this process has met the functions.
        earlier = self._made.get(caller, 0)
        self._own += [
            _UserGenerator(each, _state(each), n)
            for n, each in enumerate(made, self._at_start + earlier)
        ]
        self._made[caller], self._has_torch = earlier + len(made), "torch" in sys.modules
        return has_imported_torch or has_drawn or bool(made)

    def release(self) -> None:
        """Puts back the first states, since a module's generator outlives one transform."""
        for generator, state, _ in self._own:
            _restore(generator, state)
        self._own = []


def _find() -> list[Any]:
    """Searches the whole process, since a generator may be in a closure, an object or a module."""
    torch = sys.modules.get("torch")
    kinds = (np.random.BitGenerator, np.random.RandomState, random.Random)
    kinds += (torch.Generator,) if torch else ()  # type: ignore[assignment]
    found = {id(each): each for each in _objects() if issubclass(type(each), kinds)}
    # A RandomState is seeded whole, with its bit generator.
    inner = [each._bit_generator for each in found.values() if type(each) is np.random.RandomState]
    shared = [vars(random)["_inst"], vars(np.random.mtrand)["_rand"]]
    for each in [*inner, *shared, torch and torch.default_generator]:
        found.pop(id(each), None)
    return [each for each in found.values() if not isinstance(each, random.SystemRandom)]


def _objects() -> Iterator[Any]:
    """Gives every object, also those that gc does not track, such as torch's generators."""
    objects = gc.get_objects()
    while objects:
        yield from objects
        objects = [each for each in gc.get_referents(*objects) if not gc.is_tracked(each)]


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.get_state().numpy()


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.BitGenerator):
        generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(sys.modules["torch"].from_numpy(state))


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(seed).state
    elif isinstance(generator, np.random.RandomState):
        bits = generator._bit_generator
        if isinstance(bits, np.random.MT19937):
            generator.seed([seed >> 32, seed & 0xFFFFFFFF])
        else:
            generator.set_state(type(bits)(seed).state)  # type: ignore[arg-type]
    elif isinstance(generator, random.Random):
        generator.seed(seed)
    else:
        generator.manual_seed(seed)


def _digest(value: Any) -> int:
    return int.from_bytes(hashlib.blake2b(pickle.dumps(value, 4), digest_size=8).digest(), "little")
