"""Run with pytest once the package is installed. Nothing here imports it."""

import onnx
import torch

import strop


@torch.library.custom_op("example::scaled_pow", mutates_args=())
def scaled_pow(t: torch.Tensor, a: float, b: float) -> torch.Tensor:
    return b * t**a


def test_pytorch() -> None:
    inputs = (torch.randn(4, 50),)
    fast = strop.testing.assert_converts(lambda x: scaled_pow(x.sigmoid(), 2.5, 3.0) + x, inputs)
    assert len(fast.report.kernels) == 1


def test_onnx() -> None:
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["com.example": 1]>
        main (float[N] x) => (float[N] y) { y = com.example.ScaledPow <a = 2.0, b = 3.0> (x) }""")
    x = torch.randn(9).numpy()
    strop.testing.assert_converts(model, (x,), expected=3 * x**2)
