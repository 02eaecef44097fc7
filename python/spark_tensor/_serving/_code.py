"""Stores a Python function in a model: its pickle, and the versions of the packages that it needs."""

import base64
import contextlib
import dis
import functools
import importlib.metadata
import importlib.util
import io
import pickle
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from spark_tensor._tensor._errors import TensorError

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_CACHED = type(functools.cache(len))
_MAX_BYTES = 64 << 20
# The pickle is stored in pieces, since some JSON parsers refuse a string of five million characters.
_PIECE_LENGTH = 1 << 20
_RENAMED = {
    "spark_tensor._tensor._spec:Spec": "spark_tensor._tensor._spec:TensorSpec",
    "spark_tensor._dataset._blend:Blend": "spark_tensor._order._sampling:SourceInterleaver",
    "spark_tensor._load._weights:Weights": "spark_tensor._load._weights:RowWeights",
}


def installed_path() -> list[str]:
    """Returns `sys.path` without the user's own folders, which a server would lack."""
    return [str(each) for each in sys.path if next(Path(each).glob("*.dist-info"), None)]


def stored(fn: Callable[..., Any], batch_format: str = "numpy") -> dict[str, Any]:
    """Returns a function's stored form. The user's own modules are pickled by value, and packages by name."""
    import cloudpickle

    name = getattr(fn, "__name__", type(fn).__name__)
    with contextlib.ExitStack() as stack:
        by_value = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
        while True:
            pickled, modules, imported = _pickled(fn, name, by_value)
            if not (more := {each for each in modules - by_value if _is_local(each)}):
                break
            for module in (sys.modules[each] for each in more):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            by_value |= more
    if late := sorted(filter(_is_local, imported)):
        raise TensorError(
            f"Cannot save {name}: it imports {late} as it runs, and a server would lack that. "
            "Import at the top of the file, or install it as a package."
        )
    if len(pickled) > _MAX_BYTES:
        raise TensorError(
            f"Cannot save {name}: with what it refers to, it has {len(pickled)} bytes, over the limit "
            f"of {_MAX_BYTES}. Give a class whose constructor loads that."
        )
    tops = {
        each.partition(".")[0] for each in (modules - by_value) | imported | {"numpy", batch_format}
    }
    needed = {package for top in tops - {"spark_tensor"} for package in _packages().get(top, ())}
    text = base64.b64encode(pickled).decode()
    return {
        "name": name,
        "python": _PYTHON,
        "packages": {each: importlib.metadata.version(each) for each in sorted(needed)},
        "code": [text[at : at + _PIECE_LENGTH] for at in range(0, len(text), _PIECE_LENGTH)],
    }


def loaded(step: dict[str, Any]) -> Any:
    """Checks the versions of Python and the packages, and unpickles a function. That runs the model's code."""
    if step["python"] != _PYTHON:
        raise TensorError(
            f"{step['name']} was saved by Python {step['python']}, whose code Python {_PYTHON} cannot "
            "run. Use that version, or save the model again."
        )
    found = {name: _version(name) for name in step["packages"]}
    wanted = {name: f"{name}=={version}" for name, version in step["packages"].items()}
    if missing := [wanted[name] for name, version in found.items() if version is None]:
        raise TensorError(
            f"{step['name']} needs packages that {sys.executable} lacks. Run pip install {' '.join(missing)}"
        )
    for name, version in found.items():
        if version != step["packages"][name]:
            warnings.warn(
                f"{step['name']} was saved with {wanted[name]}, and runs with {version}. Its results may differ.",
                stacklevel=1,
            )
    return _Unpickler(io.BytesIO(base64.b64decode("".join(step["code"])))).load()


class _Unpickler(pickle.Unpickler):
    """Finds the classes that have been renamed since a model stored their instances."""

    def find_class(self, module: str, name: str) -> Any:
        if module == "cloudpickle.cloudpickle":
            # What cloudpickle 3 has in this module, release 2 has in two.
            has_it = hasattr(importlib.import_module(module), name)
            module = module if has_it else "cloudpickle.cloudpickle_fast"
        path = f"{module}:{name}"
        return super().find_class(*_RENAMED.get(path, path).split(":"))


def _pickled(fn: Any, name: str, by_value: set[str]) -> tuple[bytes, set[str], set[str]]:
    """Returns the pickle, the modules that it refers to, and those that its code imports as it runs."""
    import cloudpickle

    modules: set[str] = set()
    imported: set[str] = set()

    class RecordingPickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, _CACHED) and (
                value.__module__ == "__main__" or _is_local(value.__module__)
            ):
                # Otherwise it would be pickled by name.
                modules.add(value.__module__)
                return _cached(value)
            if isinstance(value, types.CodeType):
                imported.update(_imports(value))
            elif isinstance(value, types.ModuleType):
                modules.add(value.__name__)
            elif isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
                modules.add(value.__module__ or "builtins")
            return super().reducer_override(value)

    file = io.BytesIO()
    try:
        RecordingPickler(file, 5).dump(fn)
    except Exception as failure:
        raise TensorError(
            f"Cannot save {name}: {failure}. Let it refer to no session, DataFrame, lock or open file."
        ) from failure
    return file.getvalue(), modules, imported


def _cached(wrapper: Any) -> tuple[Any, ...]:
    size, typed = wrapper.cache_parameters().values()
    return lambda function: functools.lru_cache(size, typed)(function), (wrapper.__wrapped__,)


def _imports(code: types.CodeType) -> Iterator[str]:
    return (each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME")


def _is_local(module: str) -> bool:
    top = module.partition(".")[0]
    if top in {"", "__main__", "spark_tensor", *sys.stdlib_module_names}:
        return False
    spec = (
        getattr(sys.modules[top], "__spec__", None)
        if top in sys.modules
        else importlib.util.find_spec(top)
    )
    # A folder with no __init__.py has no origin.
    origin = spec and spec.origin
    places = [origin] if origin else getattr(spec, "submodule_search_locations", None) or []
    # A name tells nothing by itself: the user's datasets.py hides the package.
    homes = installed_path() if top in _packages() else []
    return not all(
        {"site-packages", "dist-packages"} & set(place.parts)
        or any(Path(home).absolute() in place.parents for home in homes)
        for place in (Path(each).absolute() for each in places)
    )


@functools.cache
def _packages() -> Any:
    return importlib.metadata.packages_distributions()


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None
