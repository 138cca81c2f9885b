"""Make ONNX models fit together: without functions of their own, and at one opset."""

from collections.abc import Sequence

import onnx
import onnx.inliner
from onnx import helper

from strop.errors import UnsupportedError
from strop.frontends.onnx import OnnxSource
from strop.frontends.onnx.functions import all_nodes
from strop.frontends.onnx.graph import domain_of
from strop.frontends.onnx.outline import whole_nodes
from strop.frontends.onnx.protos import type_of
from strop.frontends.onnx.validity import schema_at

PLAIN_OPSET, PLAIN_IR_VERSION = 17, 4  # where no part asks for more


def flat(source: OnnxSource) -> onnx.ModelProto:
    """Return what the outputs need, in order, with functions inlined and weights as inputs."""
    model, graph = source.outline, source.graph
    weights = [helper.make_value_info(name, type_of(x)) for name, x in graph.weights.items()]
    part = helper.make_model(
        helper.make_graph(
            whole_nodes(model.graph, graph),
            model.graph.name or "part",
            [info for info in model.graph.input if info.name not in graph.weights] + weights,
            [helper.make_empty_tensor_value_info(name) for name in graph.outputs],
        ),
        opset_imports=model.opset_import,
        ir_version=max(model.ir_version, PLAIN_IR_VERSION),
        functions=model.functions,
    )
    return _inlined(part) if part.functions else part


def _inlined(part: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX's inliner forgets attributes' defaults, so the calls are given them first."""
    problem = f"cannot inline the functions of the part {part.graph.name!r}"
    defaults = {(f.domain, f.name, f.overload): f.attribute_proto for f in part.functions}
    for caller in (part.graph, *part.functions):
        may_lack = getattr(caller, "attribute", ())
        for node in all_nodes(caller.node):
            given = {attribute.name: attribute for attribute in node.attribute}
            for default in defaults.get((node.domain, node.op_type, node.overload), ()):
                if default.name not in given:
                    node.attribute.append(default)
                elif given[default.name].ref_attr_name in may_lack:
                    raise UnsupportedError(
                        f"{problem}: the default of {default.name!r} may be lost"
                    )
    try:
        return onnx.inliner.inline_local_functions(part, convert_version=True)
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise UnsupportedError(f"{problem}: {error}") from error


def _used_opsets(part: onnx.ModelProto) -> dict[str, int]:
    imported = {domain_of(entry.domain): entry.version for entry in part.opset_import}
    used = sorted({domain_of(node.domain) for node in all_nodes(part.graph.node)})
    return {domain: imported[domain] for domain in used}


def common_opsets(parts: Sequence[onnx.ModelProto]) -> dict[str, int]:
    """Return the newest opset that the parts use, for each domain."""
    opsets: dict[str, int] = {}
    for part in parts:
        for domain, version in _used_opsets(part).items():
            if domain and opsets.get(domain, version) != version:
                raise UnsupportedError(
                    f"the parts need the opsets {opsets[domain]} and {version} of {domain!r}, "
                    "and only ONNX's own operators can be converted"
                )
            opsets[domain] = max(version, opsets.get(domain, version))
    return {"": PLAIN_OPSET} | opsets


def converted(part: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """Return nodes that mean at the newer opset what the part's mean at its own."""
    own = _used_opsets(part).get("", opset)
    changed = [
        node
        for node in all_nodes(part.graph.node)
        if not domain_of(node.domain) and _since(node, own) != _since(node, opset)
    ]
    if not changed:
        return part
    problem = f"cannot convert the part {part.graph.name!r} from opset {own} to {opset}"
    for node in changed if own == 10 else ():
        if node.op_type == "Resize" and all(a.s != b"linear" for a in node.attribute):
            raise UnsupportedError(f"{problem}: a Resize could pick other nearest elements")
    try:
        return onnx.version_converter.convert_version(part, opset)
    except (
        RuntimeError,
        onnx.version_converter.ConvertError,
        onnx.shape_inference.InferenceError,
    ) as error:
        raise UnsupportedError(f"{problem}: {error}") from error


def _since(node: onnx.NodeProto, opset: int) -> int | None:
    schema = schema_at(f"onnx::{node.op_type}", opset)
    return schema.since_version if schema else None
