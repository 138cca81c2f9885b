"""The valid files that mutations start from."""

import hashlib
import pickle
import platform
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx

import strop
from conformance.cache import cached
from conformance.onnx.cases import load_cases

from .protos import parts
from .samples import ONNX, SAVED, Sample

# A group is drawn first, so that an operator with many cases does not crowd out the others.
Groups: TypeAlias = list[list[Sample]]

_ROOT = Path(__file__).parents[2]
_TESTS = _ROOT / "tests" / "converters" / "onnx"
_MOST_BYTES, _MOST_NODES = 20_000, 12
_X = np.array([[1, -2, 3, 0], [0, 0, 0, 5], [1, 1, 1, 1]], np.float32)
_HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1, "com.microsoft": 1]>'
_MODELS = {
    "product": """(float[n, 4] x) => (y) <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
        p = MatMul(x, w)
        y = com.microsoft.QuickGelu<alpha = 1.5>(p)
    }""",
    "windows": """(float[3, 4] x) => (y)
        <int64[4] shape = {1, 1, 3, 4}, float[1, 1, 2, 2] w = {1, 2, 3, 4}> {
        image = Reshape(x, shape)
        c = Conv<pads = [0, 1, 0, 1], strides = [1, 2]>(image, w)
        y = MaxPool<kernel_shape = [2, 2]>(c)
    }""",
    "quantized": """(float[3, 4] x) => (y)
        <float[4] scale = {1, 2, 3, 4}, int8[4] zero = {0, 1, 2, 3}> {
        q = QuantizeLinear<axis = 1>(x, scale, zero)
        y = DequantizeLinear<axis = 1>(q, scale, zero)
    }""",
    "control": """(float[3, 4] x) => (y, all) <int64 most = {9}, bool yes = {1}, float top = {50}> {
        y, all = Loop(most, yes, x) <body = step (int64 i, bool going, a) => (on, b, total) {
            total = ReduceSum<keepdims = 0>(a)
            on = Less(total, top)
            b = If(on) <then_branch = grow () => (c) { c = Add(a, x) },
                        else_branch = stay () => (d) { d = Identity(a) }>
        }>
    }""",
    "functions": """(float[n, 4] x) => (y) { a = local.Twice<by = 3.0>(x)  y = local.Scale(a) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Twice <by> (a) => (c) { b = local.Scale<by: float = @by>(a)  c = local.Scale(b) }
        <domain: "local", opset_import: ["": 21]>
        Scale <by: float = 2.0> (a) => (b) {
            k = Constant<value_float: float = @by>()
            b = Mul(a, k)
        }
    """,
    "sizes from data": """(float[n, 4] x) => (y, z) <int64 one = {1}> {
        y = NonZero(x)
        rows = SplitToSequence<axis = 1>(x)
        row = SequenceAt(rows, one)
        z = RandomUniformLike(row)
    }""",
}


def written() -> tuple[Groups, Groups]:
    """Return a few ONNX files that cover the format, and saved files. They are quick to make."""
    models = {
        name: onnx.parser.parse_model(f"{_HEADER} g {text}") for name, text in _MODELS.items()
    }
    samples = [Sample(name, {ONNX: m.SerializeToString()}, [_X]) for name, m in models.items()]
    samples += [_external(models["product"]), _sparse(models["product"])]
    saved = [
        _saved(name, strop.compile(models[name]), _X) for name in ("product", "sizes from data")
    ]
    if platform.machine() == "x86_64":
        oldest = (_ROOT / "tests" / "runtime" / "version_1.strop").read_bytes()
        saved.append(Sample("version 1", {SAVED: oldest}, [_X, [6, 2]]))
    return [samples], [saved]


def everything() -> tuple[Groups, Groups]:
    """Return those, the small models of our tests and of ONNX's, and a saved PyTorch model."""
    (own,), (saved,) = written()
    cases = [(case.model, pickle.loads(case.data)[0][0]) for case in load_cases().values()]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_TESTS.rglob("*.py"))))
    groups = _by_operators([*cases, *cached(f"seeds-{digest.hexdigest()[:16]}", _recorded)])
    return [*groups, *[own] * (len(groups) // 5)], [[*saved, _stateful()]]


def _external(source: onnx.ModelProto) -> Sample:
    (model := onnx.ModelProto()).CopyFrom(source)
    (weight,) = model.graph.initializer
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), weight.name))
    data = weight.raw_data
    onnx.external_data_helper.set_external_data(weight, "weights", 16, len(data))
    weight.ClearField("raw_data")
    return Sample("external", {ONNX: model.SerializeToString(), "weights": bytes(16) + data}, [_X])


def _sparse(source: onnx.ModelProto) -> Sample:
    (model := onnx.ModelProto()).CopyFrom(source)
    weight = model.graph.initializer.pop()
    model.graph.sparse_initializer.add(
        values=onnx.numpy_helper.from_array(np.array([1, 2], np.float32), weight.name),
        indices=onnx.numpy_helper.from_array(np.array([[0, 1], [3, 0]])),
        dims=weight.dims,
    )
    return Sample("sparse", {ONNX: model.SerializeToString()}, [_X])


def _saved(name: str, model: Any, *arguments: Any) -> Sample:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / SAVED)
        return Sample(f"saved {name}", {SAVED: path.read_bytes()}, arguments)


def _stateful() -> Sample:
    import torch

    class Counter(torch.nn.Module):
        total: torch.Tensor

        def __init__(self) -> None:
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x: torch.Tensor, more: Any, scale: float = 2.0) -> Any:
            self.total.add_(x.sum(0))
            return {"y": x.mul_(scale) + more["a"][0], "rest": (self.total * 2, x.size(0))}

    more = {"a": [torch.ones(4)]}
    fast = strop.compile(Counter(), (torch.tensor(_X), more), dynamic=[{0: "n"}])
    return _saved("module", fast, _X.copy(), {"a": [np.ones(4, np.float32)]})


def _recorded() -> list[tuple[bytes, Sequence[Any]]]:
    with tempfile.NamedTemporaryFile() as file:
        options = ["-p", f"{__package__}.recording", f"--record={file.name}", "--tb=no"]
        # The tests fail, as nothing is compiled.
        subprocess.run(
            [sys.executable, "-m", "pytest", *options, _TESTS], cwd=_ROOT, stdout=subprocess.DEVNULL
        )
        return pickle.load(file)


def _by_operators(cases: Iterable[tuple[bytes, Sequence[Any]]]) -> Groups:
    """Group the small cases by the operator of their largest node."""
    groups = defaultdict(list)
    for content, arguments in cases:
        if len(content) + len(pickle.dumps(arguments)) > _MOST_BYTES:
            continue
        nodes = list(parts(onnx.load_from_string(content), onnx.NodeProto))
        if 0 < len(nodes) <= _MOST_NODES:
            main = max(
                reversed(nodes), key=lambda node: node.ByteSize() * (node.op_type != "Constant")
            )
            name = f"{main.domain}.{main.op_type}".lstrip(".")
            groups[name].append(Sample(name, {ONNX: content}, arguments))
    return list(groups.values())
