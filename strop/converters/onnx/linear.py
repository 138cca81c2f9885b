"""Matrix products."""

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Tensor


@converter("onnx::MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@converter("onnx::Gemm", since=7)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if a.ndim != 2 or b.ndim != 2:
        raise hlo.ShapeError(f"Gemm needs matrices, but got {a} and {b}")
    y = hlo.dot_general(hlo.widen(a), hlo.widen(b), ([0 if transA else 1], [1 if transB else 0]))
    if hlo.is_integer(y.dtype) and not (alpha.is_integer() and beta.is_integer()):
        y = y.astype(hlo.float64)
    y = y * alpha
    if c is not None and beta != 0:
        y = y + hlo.broadcast_to(c.astype(y.dtype) * beta, y.shape)
    return y.astype(a.dtype)
