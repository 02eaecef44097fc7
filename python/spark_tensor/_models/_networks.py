"""What `save_model` takes as its network: a torch module, or an ONNX file."""

import contextlib
import copy
import importlib
import importlib.util
import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from spark_tensor._models import _external_data, _indices
from spark_tensor._serving import _manifest, _network
from spark_tensor._tensor import _arrays, _torch_interop
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

# The newest that DJL's ONNX Runtime and torch's exporter both have in full.
_OPSET = 18


class Argument(NamedTuple):
    """An argument of the network. `free` are the axes whose lengths vary."""

    name: str
    free: list[int]


class Written(NamedTuple):
    """An exported network. `files` go by their saved names, and `results` are of each trial."""

    files: dict[str, Path]
    outputs: list[str]
    results: list[list[Array]]


class File:
    def __init__(self, path: str, outputs: list[str] | None) -> None:
        import onnx

        try:
            graph = onnx.load(path, "protobuf", load_external_data=False).graph
        except Exception as failure:
            raise TensorError(
                f"{path} is no ONNX file: {failure}. Give one, or a torch module."
            ) from failure
        constants = {each.name for each in graph.initializer}
        inputs = [each for each in graph.input if each.name not in constants]
        self.parameters = self.required = [each.name for each in inputs]
        kinds = (each.type.tensor_type.elem_type for each in inputs)
        self._dtypes = [onnx.helper.tensor_dtype_to_np_dtype(kind).name for kind in kinds]
        own = [each.name for each in graph.output]
        self._path, self._outputs = path, outputs or own
        if set(self._outputs) & set(own) and self._outputs != own:
            raise TensorError(
                f"{path} gives {own}, and the outputs are named {outputs}. Leave them out, or give all new names."
            )

    def mask_dtype(self, name: str, position: int) -> str:
        """Returns the dtype of a mask that no `Padding` has named."""
        at = self.parameters.index(name) if name in self.parameters else position
        return self._dtypes[at] if at < len(self._dtypes) else "bool"

    def write(
        self, scratch: str, arguments: list[Argument], trials: list[list[Array]], by_name: bool
    ) -> Written:
        # What is saved is the copy that has run, whatever happens to the file.
        _external_data.copy(Path(self._path), Path(scratch, _network.GRAPH_FILE))
        files = _onnx_files(scratch)
        network, results = _network.Network(files, in_place=True), []
        for trial in trials:
            try:
                results.append(network(trial))
            except TensorError as failure:
                given = ", ".join(_arrays.signature(each.dtype, each.shape) for each in trial)
                raise TensorError(
                    f"The network fails on [{given}]: {failure.__cause__ or failure}. Give the features that it "
                    "takes, in its order; a padded length must be free in it, or fixed in the padding."
                ) from failure
        return Written(files, self._outputs, results)


class Module:
    def __init__(self, module: Any, outputs: list[str] | None, format: str) -> None:
        import torch

        if not isinstance(module, torch.nn.Module):
            raise TensorError(
                f"The network is a {type(module).__name__}. Give a torch module, or an ONNX file's path."
            )
        if format == "torchscript" and not hasattr(torch.jit, "trace"):
            raise TensorError(f"torch {torch.__version__} no longer writes TorchScript. Use onnx.")
        self._module, self._outputs, self._format = module, outputs, format
        try:
            declared = list(inspect.signature(module.forward).parameters.values())
        except ValueError:  # A TorchScript method has no signature.
            declared = []
        named = [
            each
            for each in declared
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        ]
        self.parameters = [each.name for each in named]
        self.required = [each.name for each in named if each.default is each.empty]

    def mask_dtype(self, name: str, position: int) -> str:
        """Returns bool, as a loader's masks are, but int64 for a transformer's `attention_mask`."""
        taker = [name] if name in self.parameters else self.parameters[position:][:1] or [name]
        return "int64" if taker == ["attention_mask"] else "bool"

    def write(
        self, scratch: str, arguments: list[Argument], trials: list[list[Array]], by_name: bool
    ) -> Written:
        import torch

        names, wanted, module = [each.name for each in arguments], self._outputs, self._module
        is_onnx = self._format == "onnx"

        class Flat(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.inner = copy.deepcopy(module).cpu()

            def named(self, *given: torch.Tensor) -> dict[str, Any]:
                result = (
                    self.inner(**dict(zip(names, given, strict=True)))
                    if by_name
                    else self.inner(*given)
                )
                return _named(result, wanted)

            def forward(self, *given: torch.Tensor) -> tuple[torch.Tensor, ...]:
                with _indices.checked() if is_onnx else contextlib.nullcontext():
                    return tuple(self.named(*given).values())

        flat, tensors = (
            Flat().eval(),
            [tuple(_torch_interop.tensor(a.copy()) for a in each) for each in trials],
        )
        try:
            with torch.no_grad():
                results = [flat.named(*each) for each in tensors]
        except (TypeError, RuntimeError) as failure:
            given = {
                n: _arrays.signature(a.dtype, a.shape)
                for n, a in zip(names, trials[0], strict=True)
            }
            raise TensorError(
                f"The module failed on the example: {failure}. It was given {given}. Each feature is "
                "one argument, and a ragged one is two: its values, and its offsets with rows + 1 "
                "entries, for which an EmbeddingBag needs include_last_offset=True."
            ) from failure
        outputs = wanted or list(results[0])
        if len(outputs) != len(results[0]) or not all(map(torch.is_tensor, results[0].values())):
            shapes = {name: tuple(getattr(each, "shape", ())) for name, each in results[0].items()}
            raise TensorError(
                f"The module gives {shapes}, and the outputs are named {outputs}. "
                "Name each, and return only tensors whose first axis is the rows."
            )
        if is_onnx:
            _export(flat, tensors[-1], Path(scratch, _network.GRAPH_FILE), arguments, outputs)
            files = _onnx_files(scratch)
            if importlib.util.find_spec("onnxruntime"):
                # The exporter writes operators that the runtime lacks for some dtypes.
                _network.Network(files, in_place=True)
        else:
            file = Path(scratch, "weights")
            vars(torch.jit)["trace"](flat, tensors[-1]).save(str(file))
            files = {_manifest.WEIGHTS_FILES["TORCHSCRIPT"]: file}
        return Written(
            files, outputs, [list(map(_arrays.as_numpy, each.values())) for each in results]
        )


Network = File | Module
"""Its `parameters` name its arguments, and `required` those that have no default."""


def _onnx_files(scratch: str) -> dict[str, Path]:
    files = (Path(scratch, name) for name in (_network.GRAPH_FILE, _manifest.DATA_FILE))
    return {each.name: each for each in files if each.exists()}


def _export(
    module: Any,
    example: tuple[Any, ...],
    file: Path,
    arguments: list[Argument],
    outputs: Sequence[str],
) -> None:
    import torch

    with contextlib.ExitStack() as stack:
        if torch.__version__ < "2.7":
            # Without it, that exporter fixes the example's lengths in an embedder's attention.
            dispatch = importlib.import_module("torch._dispatch.python")
            stack.enter_context(dispatch.enable_python_dispatcher())
        program: Any = torch.onnx.export(
            module,
            example,
            dynamo=True,
            dynamic_shapes=(
                tuple(dict.fromkeys(each.free, torch.export.Dim.DYNAMIC) for each in arguments),
            ),
            opset_version=_OPSET,
            verbose=False,
        )
    _name(program.model.graph, [each.name for each in arguments], outputs)
    for node in _nodes(program.model.graph):
        # It has stack traces, with the paths and lines of the user's source.
        node.metadata_props.clear()
    # Past 1.5 GiB, torch puts the weights in a second file, whose name is this one's with ".data".
    program.save(str(file), external_data=False)


def _nodes(graph: Any) -> Any:
    """Returns a graph's nodes and those of its subgraphs, as later releases' `all_nodes` does."""
    return importlib.import_module("onnxscript.ir").traversal.RecursiveGraphIterator(graph)


def _name(graph: Any, inputs: list[str], outputs: Sequence[str]) -> None:
    """Names the inputs and outputs, and keeps all names unique, which torch's own renaming does not."""
    names = dict(zip(graph.inputs, inputs, strict=True))
    for value, name in zip(graph.outputs, outputs, strict=True):
        names.setdefault(value, f"{name}/out" if name in inputs else name)
    for value in (each for node in _nodes(graph) for each in node.outputs):
        if value not in names and value.name in names.values():
            value.name += "/inner"
    for value, name in names.items():
        value.name = name


def _named(result: Any, wanted: list[str] | None) -> dict[str, Any]:
    if isinstance(result, Mapping):
        if not wanted or result.keys().isdisjoint(wanted):
            return dict(result)
        if not result.keys() >= set(wanted):
            raise TensorError(
                f"The module returns {list(result)}, and the outputs are named {wanted}. "
                "Name only its keys, or give all of them new names."
            )
        return {name: result[name] for name in wanted}
    if isinstance(result, tuple | list):
        return {f"output_{i}": each for i, each in enumerate(result)}
    return {"output": result}
