"""Gradients at kinks and ties, against the PyTorch operators that export to these."""

import numpy as np
import onnx
import pytest
import torch

import strop
from tests.gradient_checks import assert_gradients
from tests.onnx_models import one_node

pytestmark = pytest.mark.filterwarnings("ignore")


def test_kinks():
    names = "relu leaky_relu elu selu celu hardsigmoid hardswish softplus mish gelu logsigmoid"
    assert_gradients(
        [
            *(f"F.{name}(x)" for name in names.split()),
            "F.elu(x, 0.3)",
            "F.prelu(x[None], torch.tensor([0.25]))",
            "x.clamp(-1, 1)",
            "x.maximum(torch.tensor(1.0))",
            "x.minimum(x.flip(0))",
            "x.fmod(2)",
        ],
        through_onnx=True,
        x=torch.tensor([0, 0.5, -0.5, 1, -1, 2, 3, -3, 6, -8, 100, -30, 0]),
    )


def test_ties_and_zeros():
    assert_gradients(
        [
            "x.amax(1)",
            "x.norm(2, 1)",
            "x.log_softmax(1)",
            "x.logsumexp(1)",
            "F.normalize(x)",
            "F.max_pool2d(x[None, None], 3, 1, 1)",
            "F.interpolate(x[None, None], (5, 3), mode='bilinear')",
            "F.interpolate(x[None, None], (5, 3), mode='bicubic')",
            "F.interpolate(x[None, None], (5, 3))",
        ],
        through_onnx=True,
        x=torch.tensor([[0.0, 0, 0, 0], [2, -2, 2, 1], [1, 1, -3, -3], [0, 3, 0, 3]]),
    )


@pytest.mark.parametrize(
    ("op", "others", "options", "slope"),
    [
        ("Mod", [np.float32(2)], {}, 1),
        ("LpNormalization", [], {}, 0),
        ("LpPool", [], {"kernel_shape": [1]}, 0),
    ],
)
def test_at_zero(op, others, options, slope):
    model, (x,) = one_node(op, np.zeros((1, 1, 2), np.float32), *others, **options)
    assert (strop.vjp(strop.compile(model))(x, x + 1) == slope).all()


def test_the_side_that_is_not_taken_spoils_nothing():
    """An exporter spells a function such as sinc with `Where`, which PyTorch has a rule for."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        sinc (float[2] x) => (float[2] y) <float zero = {0}, float one = {1}> {
            sine = Sin(x)
            ratio = Div(sine, x)
            is_zero = Equal(x, zero)
            y = Where(is_zero, one, ratio)
        }""")
    gradient = strop.vjp(strop.compile(model))(np.float32([0, np.pi]), np.ones(2, np.float32))
    np.testing.assert_allclose(gradient, [0, -1 / np.pi], 1e-6)


def test_quantization_is_refused():
    with pytest.raises(strop.UnsupportedError, match="no derivative"):
        assert_gradients(
            ["torch.fake_quantize_per_tensor_affine(x, 0.1, 0, 0, 255)"],
            through_onnx=True,
            x=torch.ones(2),
        )
