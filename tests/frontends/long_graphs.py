"""Models of any length, and the frontends' work on them alone."""

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

import strop
from strop.frontends import open_source
from strop.frontends.pytorch.call.source import GraphSource
from strop.frontends.pytorch.interpret.interpreter import Refused
from strop.jit.torch.partition import Partition
from strop.mhlo_builder.core.builder import Builder
from tests.converters.aten.checks import scripted

X = torch.arange(4.0).reshape(2, 2)

# The first lines, those to repeat, and the result. `{n}` is a count, `{i}` runs up to it, and
# `{rows}` alternates.
_BODIES = {
    "chain": ("", "x = x.sin() + 1", "x"),
    "views": ("x = y = x + 1", "x = x.t().detach()", "y.add_(1), x * 2"),
    "writes": ("x = x + 1", "x.add_(1).neg_()", "x"),
    "written views": ("x = y = x + 1", "x = x.t().add_(1)", "x, y"),
    "written reshapes": ("x = x.t() + 1", "x = x.reshape({rows}, -1).add_(1)", "x"),
    "fan": ("items = [x]", "items.append(x * {i})", "torch.cat(items)"),
    "parts": ("y = x.repeat({n}, 1); z = y.unbind()", "z[{i}].add_({i})", "y"),
    "numbers": ("n = float(x.sum())", "x = x + 1; n = n + float(x.sum())", "x * n"),
    "branches": ("", "if bool(x.sum() > {i}): x = x + 1", "x"),
    "loops": ("", "for _ in range(20): x = x.sin()", "x"),
    "fallbacks": ("", "x = torch.linalg.pinv(x + 1).t().mul_(2)", "x"),
}
SCRIPTS = list(_BODIES)
EXPORTS = [name for name in SCRIPTS if name not in ("numbers", "branches", "loops")]


def _text(name, n):
    first, repeated, result = _BODIES[name]
    lines = [
        first.format(n=n),
        *(repeated.format(i=i, rows=2 + i % 2 * 2) for i in range(n)),
        f"return {result}",
    ]
    return "\n".join(lines).replace("; ", "\n").replace(": ", ":\n    ")


def script(name, n):
    return scripted(_text(name, n))


def program(name, n):
    body, scope = _text(name, n).replace("\n", "\n    "), {"torch": torch}
    exec(f"def forward(self, x):\n    {body}", scope)
    module = type("Long", (torch.nn.Module,), {"forward": scope["forward"]})
    return torch.export.export(module(), (X,))


def _step(name, i):
    node, x, y = helper.make_node, f"v{i}", f"v{i + 1}"
    side = helper.make_graph(
        [node("Neg", [x], [f"b{i}"])], "side", [], [helper.make_empty_tensor_value_info(f"b{i}")]
    )
    return {
        "chain": [node("Sin", [x], [y])],
        "fan": [node("Sin", ["v0"], [f"s{i}"]), node("Add", [x, f"s{i}"], [y])],
        "sequence": [
            node("SequenceAt", ["all", "zero"], [f"s{i}"]),
            node("Add", [x, f"s{i}"], [y]),
        ],
        "branches": [node("If", ["test"], [y], then_branch=side, else_branch=side)],
        "missing": [node("Missing", [x], [y], domain="example")],
    }[name]


GRAPHS = ["chain", "fan", "sequence", "branches", "missing"]


def graph(name, n):
    nodes = [
        helper.make_node("SequenceConstruct", ["v0"] * n, ["all"]),
        helper.make_node("ReduceSum", ["v0"], ["sum"]),
        helper.make_node("Cast", ["sum"], ["test"], to=TensorProto.BOOL),
        *(node for i in range(n) for node in _step(name, i)),
    ]
    whole = helper.make_graph(
        nodes,
        name,
        [helper.make_tensor_value_info("v0", TensorProto.FLOAT, X.shape)],
        [helper.make_empty_tensor_value_info(f"v{n}")],
        [numpy_helper.from_array(np.int64(0), "zero")],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("example", 1)]
    return helper.make_model(whole, opset_imports=opsets)


def convert(model):
    """Return the builder's function, or else what the refusals come to."""
    source, values = open_source(model), [X.numpy()]
    if source.framework == "torch":
        whole, values = source.select([X], {})
        source = GraphSource(whole)
    call = source.bind(values, {}, lambda _: None)
    with Builder().active() as builder:
        inputs = [builder.parameter("x", x.shape, x.dtype) for x in call.arrays]
        try:
            return builder.finish(source.build(inputs, call.structure).results)
        except Refused as error:
            return Partition(whole, error.reasons)
        except strop.UnsupportedError as error:
            return error.refusals
