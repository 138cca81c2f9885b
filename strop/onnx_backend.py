"""strop behind the `onnx.backend` interface. The module itself is the backend."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper
from onnx.backend.base import BackendRep, namedtupledict

from strop import api
from strop.errors import DeviceError, InputError, StropError
from strop.frontends.onnx import OnnxSource
from strop.frontends.onnx.graph import domain_of
from strop.frontends.onnx.protos import graph_of_node
from strop.jit.options import split_examples
from strop.models.arrays import OnnxModel
from strop.runtime.gpu.driver import present

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_TARGETS = {"CPU": "cpu", "CPU:0": "cpu", "CUDA": "cuda", "CUDA:0": "cuda"}


class PreparedModel(BackendRep):
    """What `prepare` returns. Its attribute `model` is the compiled model."""

    def __init__(self, model: OnnxModel) -> None:
        self.model = model
        self._outputs = namedtupledict("Outputs", model.output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take a list of inputs, a mapping by name or one array. The outputs have names too."""
        arguments, keywords = split_examples(inputs)
        result = self.model(*arguments, **keywords)
        return self._outputs(*([result] if len(self.model.output_names) == 1 else result))


def supports_device(device: str) -> bool:
    """Return whether this machine has the device, which is "CPU" or "CUDA"."""
    target = _TARGETS.get(device)
    return target == "cpu" or (target is not None and present(target) is not None)


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    """Return whether every operator is known. A converter may still refuse its node."""
    try:
        return supports_device(device) and not OnnxSource(model).count_operators()[1]
    except StropError:
        return False


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
    """Compile the model. The keywords are options of `strop.compile`."""
    if device not in _TARGETS:
        raise DeviceError(f"the device {device!r} is not one of {', '.join(_TARGETS)}")
    # onnx's test runner passes its own tolerances on.
    options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
    return PreparedModel(api.compile(model, **{"target": _TARGETS[device], **options}))


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> Any:
    """Compile the model and run it once. To run it again, keep what `prepare` returns."""
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: Sequence[Any] | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Run one node, in the keyword `opset_version` or else the newest of its domain."""
    names = list(filter(None, node.input))
    if not isinstance(inputs, Mapping):
        if len(values := split_examples(inputs)[0]) != len(names):
            raise InputError(f"the node takes the inputs {names}, but got {len(values)}")
        inputs = dict(zip(names, values, strict=True))
    opsets = {domain_of(node.domain): 1, "": onnx.defs.onnx_opset_version()}
    if "opset_version" in kwargs:
        opsets[domain_of(node.domain)] = kwargs.pop("opset_version")
    imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
    model = helper.make_model(graph_of_node(node, inputs, {}), opset_imports=imports)
    return run_model(model, inputs, device, **kwargs)
