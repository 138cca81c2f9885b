"""Run one node case through `strop.onnx_backend`."""

import pickle
from typing import Any

import onnx

from strop import onnx_backend
from strop.jit.options import kind_of
from strop.models.arrays import OnnxModel
from strop.testing import emulate

from ..outcomes import Outcome, Status, difference
from .cases import Case
from .folding import deciding_inputs

_BFLOAT16_RTOL = 2**-6  # what onnx's own runner allows


def check(arch: str | None, case: Case) -> Outcome:
    """With `arch`, compile for that GPU. SPIR-V runs on a driver, and the rest in the emulator."""
    model = onnx.load_from_string(case.model)
    if arch is None:
        prepared = onnx_backend.prepare(model)
    else:
        prepared = onnx_backend.prepare(model, target=kind_of(arch), arch=arch)
        if kind_of(arch) != "opencl":
            prepared.model = emulate(prepared.model)
    specialized: set[str] = set()
    for inputs, outputs in pickle.loads(case.data):
        results = prepared.run(inputs)
        if len(results) != len(outputs):
            return Outcome(Status.DIFFERENT, f"got {len(results)} outputs of {len(outputs)}")
        for info, actual, expected in zip(model.graph.output, results, outputs, strict=True):
            is_bfloat16 = info.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16
            rtol = max(case.rtol, _BFLOAT16_RTOL) if is_bfloat16 else case.rtol
            if found := difference(actual, expected, rtol, case.atol):
                return Outcome(Status.DIFFERENT, f"{info.name}: {found}")
        specialized |= _specialized_inputs(prepared.model, inputs)
    if data := specialized - deciding_inputs(onnx.load_from_string(case.original)):
        return Outcome(Status.FOLDED, f"specialized on the data in {', '.join(sorted(data))}")
    names = ", ".join(sorted(specialized))
    return Outcome(Status.PASS, f"specialized on {names}" if names else "")


def _specialized_inputs(model: OnnxModel, inputs: list[Any]) -> set[str]:
    variants = model._variants
    call = variants.bind(
        *(((), model._edges.feed(inputs, {}, {})) if model._edges else (inputs, {}))
    )
    variant, _, _ = variants.find(call) or variants.miss(call, {})
    return {variants.source.parameters[call.owners[number]].name for number in variant.value_guards}
