"""Wire one small ONNX model into a larger one, which compiles to one kernel."""

import numpy as np
import onnx
import onnxruntime

import strop
from strop.mhlo_builder import Tensor

MAD = """
    <ir_version: 10, opset_import: ["": 21]>
    mad (float[2,3,5] a, float[2,3,5] b, float[2,3,5] c) => (float[2,3,5] y) {
        product = Mul(b, c)
        y = Add(a, product)
    }"""
mad = strop.compile(onnx.parser.parse_model(MAD))


def nested(*i: Tensor) -> dict[str, Tensor]:
    return {"total": mad(i[0], i[1], mad(i[2], mad(*i[3:6]), mad(*i[6:9])))}


inputs = [np.full((2, 3, 5), prime, np.float32) for prime in (2, 3, 5, 7, 11, 13, 17, 19, 23)]
whole = strop.compose(nested, inputs)
print("kernels:", len(whole.report.kernels))
print("strop:", *np.unique(whole(*inputs)["total"]))

model = whole.to_onnx()
onnx.checker.check_model(model, full_check=True)
session = onnxruntime.InferenceSession(model.SerializeToString())
feeds = {info.name: x for info, x in zip(session.get_inputs(), inputs, strict=True)}
print("onnxruntime:", *np.unique(session.run(["total"], feeds)))
