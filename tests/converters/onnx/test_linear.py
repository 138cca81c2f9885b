import numpy as np
import pytest

from tests.onnx_models import check, randn


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3,), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 5, 3), (3,)),
        ((2, 1, 5, 3), (4, 3, 2)),
        ((2, 0), (0, 3)),
        ((0, 2), (2, 3)),
    ],
)
@pytest.mark.parametrize("free", [False, True])
def test_matmul(a, b, free):
    check("MatMul", randn(*a), randn(*b), free=free, expected=randn(*a) @ randn(*b))


@pytest.mark.parametrize(
    ("a", "b", "c", "options"),
    [
        ((2, 3), (3, 4), None, {"alpha": 0.5}),
        ((3, 2), (3, 4), randn(2, 1), {"transA": 1, "beta": -2.0}),
        ((2, 3), (4, 3), randn(), {"transB": 1}),
        ((2, 3), (3, 4), np.float32([np.nan]), {"beta": 0.0}),
    ],
)
def test_gemm(a, b, c, options):
    check("Gemm", randn(*a), randn(*b), c, **options)


def test_gemm_takes_any_rank_from_opset_29():
    a, b, c = randn(2, 3, 5), randn(3, 4), randn(4)
    check("Gemm", a, b, c, opset=29, transA=1, expected=a.swapaxes(1, 2) @ b + c)
    check("Gemm", randn(3), b, opset=29, transA=1, expected=randn(3) @ b)


def test_integer_products_are_exact():
    a, b = np.int64([[2**53 + 1, 2]]), np.int64([[1], [3]])
    check("MatMul", a, b, expected=a @ b)
    check("Gemm", a, b, b[:1], alpha=2.0, expected=2 * a @ b + 1)
    check("Gemm", b.T, b, alpha=0.25, expected=np.int64([[2]]))
    check(
        "Gemm",
        *[b.astype(np.uint32)] * 2,
        np.uint32(4),
        transA=1,
        beta=-1.0,
        expected=np.uint32([[6]]),
    )


@pytest.mark.parametrize(
    ("equation", "shapes"), [("bij, bjk", [(2, 3, 4), (2, 4, 5)]), ("...ii->...i", [(2, 3, 3)])]
)
def test_einsum(equation, shapes):
    tensors = [randn(*shape) for shape in shapes]
    check("Einsum", *tensors, equation=equation, free=True, expected=np.einsum(equation, *tensors))


def test_det():
    singular, swapped = np.ones((3, 3)), np.eye(3)[[1, 0, 2]]
    x = np.float32([randn(3, 3), singular, swapped, np.zeros((3, 3))])
    fast = check("Det", x, free=True, expected=np.linalg.det(x))
    for other in (randn(2, 1, 1), randn(1, 20, 20), randn(0, 2, 2), randn(2, 0, 0)):
        np.testing.assert_allclose(fast(other), np.linalg.det(other), rtol=1e-4, strict=True)
