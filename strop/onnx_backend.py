"""strop behind the `onnx.backend` interface. The module itself is the backend."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from strop import api
from strop.errors import DeviceError, InputError, StropError
from strop.frontends.onnx import OnnxSource
from strop.frontends.onnx.graph import domain_of
from strop.jit.examples import split_examples
from strop.models.base import OnnxModel
from strop.runtime.gpu.driver import present_arch

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_TARGETS = {"CPU": "cpu", "CPU:0": "cpu", "CUDA": "cuda", "CUDA:0": "cuda"}


class PreparedModel(BackendRep):
    def __init__(self, model: OnnxModel) -> None:
        self.model = model
        self._outputs = namedtupledict("Outputs", model.output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take a list of inputs, a mapping by name or one array. The outputs have names too."""
        return self._outputs(*self.model._by_name(*split_examples(inputs)))


class StropBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        target = _TARGETS.get(device)
        return target == "cpu" or (target is not None and present_arch(target) is not None)

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Return whether every operator is known. A converter may still refuse its node."""
        try:
            return cls.supports_device(device) and not OnnxSource(model).census()[1]
        except StropError:
            return False

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Compile the model. The keywords are options of `strop.compile`."""
        if device not in _TARGETS:
            raise DeviceError(f"the device {device!r} is not one of {', '.join(_TARGETS)}")
        # onnx's test runner passes its own tolerances on.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return PreparedModel(api.compile(model, **{"target": _TARGETS[device], **options}))

    @classmethod
    def run_node(
        cls,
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
        graph = helper.make_graph(
            [node],
            node.op_type,
            [helper.make_value_info(name, _type(value)) for name, value in inputs.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opsets = {domain_of(node.domain): 1, "": onnx.defs.onnx_opset_version()}
        if "opset_version" in kwargs:
            opsets[domain_of(node.domain)] = kwargs.pop("opset_version")
        imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
        return cls.run_model(
            helper.make_model(graph, opset_imports=imports), inputs, device, **kwargs
        )


def _type(value: Any) -> onnx.TypeProto:
    """Nothing tells the element type of an empty optional or sequence, and any will do."""
    if value is None:
        return helper.make_optional_type_proto(_type(np.float32(0)))
    if isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value):
        return helper.make_sequence_type_proto(_type(value[0] if value else np.float32(0)))
    array = np.asarray(value)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


is_compatible = StropBackend.is_compatible
prepare = StropBackend.prepare
run_model = StropBackend.run_model
run_node = StropBackend.run_node
supports_device = StropBackend.supports_device
