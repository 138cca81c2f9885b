import pytest

from tests.converters.onnx.microsoft.checks import check, draws

draw = draws()


def test_gelus():
    x, bias = draw(3, 9) * 3, draw(9)
    check("BiasGelu", x, bias)
    check("Gelu", x)
    check("FastGelu", x, bias)
    check("QuickGelu", x)


def test_fused_matmul():
    check("FusedMatMul", draw(2, 4, 3), draw(5, 4), transA=1, transB=1, alpha=0.5)
    a, b = draw(4, 2, 3, 5), draw(4, 2, 3, 6)
    check("FusedMatMul", a, b, transA=1, transBatchA=1, transBatchB=1)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("Tanh", {}), ("LeakyRelu", {"alpha": 0.3}), ("HardSigmoid", {"alpha": 0.3, "beta": 0.4})],
)
def test_fused_gemm(name, parameters):
    options = {f"activation_{key}": value for key, value in parameters.items()}
    check("FusedGemm", draw(3, 4), draw(5, 4), draw(5), transB=1, activation=name, **options)


def test_fused_conv():
    inputs = draw(1, 2, 5, 5), draw(3, 2, 3, 3), draw(3), draw(1, 3, 5, 5)
    check("FusedConv", *inputs, pads=[1] * 4, activation="Clip", activation_params=[-1.0, 2.0])
