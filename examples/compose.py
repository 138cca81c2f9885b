"""Join four uses of a small ONNX model into one kernel, and write the whole as one ONNX model."""

import numpy as np
import onnx
import onnxruntime

import strop
from strop.mhlo_builder import Tensor

MULTIPLY_ADD = """
    <ir_version: 10, opset_import: ["": 21]>
    multiply_add (float[2,3,5] a, float[2,3,5] b, float[2,3,5] c) => (float[2,3,5] y) {
        product = Mul(b, c)
        y = Add(a, product)
    }"""


def main() -> None:
    multiply_add = strop.compile(onnx.parser.parse_model(MULTIPLY_ADD))  # or a file's path

    def nested(*x: Tensor) -> dict[str, Tensor]:
        """strop calls this once, with symbolic tensors, to learn how the parts are wired."""
        inner = multiply_add(x[2], multiply_add(*x[3:6]), multiply_add(*x[6:9]))
        return {"total": multiply_add(x[0], x[1], inner)}

    inputs = [np.full((2, 3, 5), prime, np.float32) for prime in (2, 3, 5, 7, 11, 13, 17, 19, 23)]
    whole = strop.compose(nested, inputs)
    print("kernels:", len(whole.report.kernels))
    print("strop:", *np.unique(whole(*inputs)["total"]))

    # The function only passes tensors between ONNX models, so the whole is an ONNX model too.
    model = whole.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feeds = {info.name: x for info, x in zip(session.get_inputs(), inputs, strict=True)}
    print("onnxruntime:", *np.unique(session.run(["total"], feeds)))


if __name__ == "__main__":
    main()
