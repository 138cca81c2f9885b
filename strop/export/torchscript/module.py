"""Make a ScriptModule of a compiled model."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import torch

from strop.errors import StropError
from strop.frontends.pytorch.capture.base import Capture
from strop.frontends.pytorch.capture.torchscript import ScriptCapture
from strop.frontends.pytorch.ir.graph import Graph
from strop.jit.torch.segments import Segment
from strop.jit.variants import NOTHING_COMPILED
from strop.runtime import archive
from strop.torchscript.segment import KIND

from . import scripted, traced
from .statements import PROGRAMS, Lines
from .syntax import TENSOR, ModuleScope, refusal


def assemble(capture: Capture, segments: Mapping[Graph, Segment]) -> torch.jit.ScriptModule:
    present = (graph for graph in capture.present() if graph in segments)
    used = {graph: s for graph in present if (s := segments[graph]).variants.current() or s.split}
    if not used:
        raise StropError(NOTHING_COMPILED)
    scope, file = ModuleScope(), BytesIO()
    source = "".join(f"{line}\n" for line in _forward(capture, used, scope))
    threads = next(iter(used.values())).settings.machine.threads
    archive.write(archive.Archive(KIND, scope.segments), file, threads)
    programs = torch.frombuffer(file.getbuffer(), dtype=torch.uint8).clone()  # which is aligned
    scope.attributes[PROGRAMS] = TENSOR, programs
    module: Any = torch.jit.script(type("Compiled", (torch.nn.Module,), {})().eval())
    try:
        for name, (kind, value) in scope.attributes.items():
            module._c._register_attribute(name, kind, value)
        module._c._define(module._concrete_type, source, scope.resolver())
    except RuntimeError as error:
        raise refusal(str(error)) from None
    return torch.jit._recursive.wrap_cpp_module(module._c)


def _forward(capture: Capture, segments: Mapping[Graph, Segment], scope: ModuleScope) -> Lines:
    if isinstance(capture, ScriptCapture):
        if capture.graph not in segments:
            raise refusal("it has hooks")
        return scripted.forward(capture.original, capture.signature, segments[capture.graph], scope)
    parameters, signatures = capture.signatures()
    if not (signatures := [each for each in signatures if each.graph in segments]):
        raise refusal("none of its calls has been traced since it last changed")
    return traced.forward(parameters, signatures, segments, scope)
