"""Matrix products."""

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, current_node
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.composites.linear_systems import determinant

converter("onnx::MatMul")(hlo.matmul)
converter("onnx::Det", since=11)(determinant)


@converter("onnx::Einsum", since=12)
def einsum(*tensors: Tensor, equation: str) -> Tensor:
    return hlo.einsum(equation, tensors)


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
    if b.ndim != 2 or (a.ndim != 2 and (current_node().opset or 0) < 29):
        raise hlo.ShapeError(f"Gemm needs matrices, but got {a} and {b}")
    summed = [-2 if transA and a.ndim > 1 else -1], [1 if transB else 0]
    y = hlo.dot_general(hlo.widen(a), hlo.widen(b), summed)
    is_whole = alpha % 1 == beta % 1 == 0
    if hlo.is_integer(y.dtype) and not is_whole:
        y = y.astype(hlo.float64)

    def factor(number: float) -> Tensor:
        """A negative one wraps into an unsigned type."""
        return hlo.constant(int(number) if hlo.is_integer(y.dtype) else number, y.dtype)

    y = y * factor(alpha)
    if c is not None and beta != 0:
        y = y + hlo.broadcast_to(c.astype(y.dtype) * factor(beta), y.shape)
    return y.astype(a.dtype)
