"""Join ONNX models into one, under names that cannot clash."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from strop.errors import UnsupportedError
from strop.frontends.onnx import OnnxSource
from strop.frontends.onnx.graph import domain_of
from strop.frontends.onnx.outline import outline

from .opsets import PLAIN_IR_VERSION, common_opsets, converted, flat


@dataclass(frozen=True)
class Use:
    """One call of a part. Its tensors are named `name/tensor`."""

    name: str
    source: OnnxSource
    inputs: Mapping[str, str | np.ndarray]  # a tensor of the whole, or a constant


def merge(
    name: str,
    uses: Sequence[Use],
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[tuple[str, onnx.ValueInfoProto]],
) -> onnx.ModelProto:
    """Return the model whose outputs are these tensors, under those descriptions."""
    firsts = {id(use.source.outline): use for use in reversed(uses)}
    parts = {key: flat(use.source) for key, use in firsts.items()}
    opsets = common_opsets(list(parts.values()))
    parts = {key: converted(part, opsets[""]) for key, part in parts.items()}
    whole = helper.make_model(
        helper.make_graph([], name, inputs, [info for _, info in outputs]),
        opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
        ir_version=max([PLAIN_IR_VERSION, *(part.ir_version for part in parts.values())]),
        producer_name="strop",
    )
    for use in uses:
        key = id(use.source.outline)
        _add(whole.graph, use, parts[key].graph, firsts[key].name)
    taken = {info.name for info in inputs} | {tensor.name for tensor in whole.graph.initializer}
    taken |= {tensor for node in whole.graph.node for tensor in node.output}
    for tensor, info in outputs:
        if tensor != info.name and info.name in taken:
            raise UnsupportedError(f"the output {info.name!r} needs a name of its own in ONNX")
        _alias(whole.graph, tensor, info.name)
    _infer_sizes(whole)
    return whole


def _add(whole: onnx.GraphProto, use: Use, part: onnx.GraphProto, first: str) -> None:
    """Append one use of a part. Its weights are stored once, under the name of the `first`."""
    weights: dict[str, Any] = {t.name: numpy_helper.to_array(t) for t in part.initializer}
    weights |= use.source.graph.weights
    names = {name: f"{first}/weights/{name}" for name in weights}
    stored = {names[name]: x for name, x in weights.items()} if use.name == first else {}
    for name, given in use.inputs.items():
        names[name] = given if isinstance(given, str) else f"{use.name}/{name}"
        if not isinstance(given, str):
            stored[names[name]] = given
    whole.initializer.extend(numpy_helper.from_array(x, name) for name, x in stored.items())
    for node in part.node:
        whole.node.append(node)
        _rename(whole.node[-1], names, use.name)
    for name in dict.fromkeys(use.source.graph.outputs):
        if name in names:
            _alias(whole, names[name], f"{use.name}/{name}")


def _alias(graph: onnx.GraphProto, tensor: str, name: str) -> None:
    if tensor != name:
        graph.node.append(helper.make_node("Identity", [tensor], [name]))


def _rename(node: onnx.NodeProto, names: Mapping[str, str], prefix: str) -> None:
    """Give the tensors in `names` those names, and put the prefix before all others."""

    def renamed(name: str, known: Mapping[str, str] = names) -> str:
        return name and known.get(name, f"{prefix}/{name}")

    for tensors in (node.input, node.output):
        tensors[:] = [renamed(name) for name in tensors]
    node.name, node.domain = renamed(node.name, {}), domain_of(node.domain)
    for attribute in node.attribute:
        graphs = [attribute.g] if attribute.HasField("g") else attribute.graphs
        stored = [attribute.t, *(t for graph in graphs for t in graph.initializer)]
        if any(map(onnx.external_data_helper.uses_external_data, stored)):
            raise UnsupportedError(f"a {node.op_type} holds a tensor that is in a file of its own")
        for graph in graphs:
            own: list[Any] = [*graph.input, *graph.initializer]
            own += [tensor.values for tensor in graph.sparse_initializer]
            hidden = {each.name for each in own} | {n for each in graph.node for n in each.output}
            visible = {old: new for old, new in names.items() if old not in hidden}
            for each in [*own, *graph.output, *graph.value_info]:
                each.name = renamed(each.name, visible)
            for inner in graph.node:
                _rename(inner, visible, prefix)


def _infer_sizes(whole: onnx.ModelProto) -> None:
    """State the outputs' sizes that follow from the inputs'. The parts' own claims may be wrong."""
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        inferred = onnx.shape_inference.infer_shapes(outline(whole)).graph.output
        for info, known in zip(whole.graph.output, inferred, strict=True):
            dims = (each.type.tensor_type.shape.dim for each in (info, known))
            for dim, size in zip(*dims, strict=False):
                if size.HasField("dim_value"):
                    dim.dim_value = size.dim_value
