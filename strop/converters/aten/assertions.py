"""The conditions that `torch.export` and a model's own assertions put into a graph."""

from collections.abc import Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Dim, Operand, Tensor
from strop.mhlo_builder.core.shapes import require_shape

from .conventions import element_type
from .numbers import as_tensor


@converter("aten::_assert_tensor_metadata")
def assert_metadata(
    x: Tensor, size: Sequence[Dim] | None, stride: Any, dtype: int | None, **placement: Any
) -> None:
    """Strides, devices and layouts are not the model's to decide here."""
    if (wanted := element_type(dtype, x.dtype)) != x.dtype:
        raise hlo.ShapeError(f"{x} is asserted to be of {wanted}")
    if size is not None:
        require_shape(x.shape, size, "the tensor in an assertion")


@converter("aten::_assert_scalar", "aten::_assert_async")
def assert_true(condition: Operand, message: str = "an assertion of the model failed") -> None:
    holds = hlo.reshape(as_tensor(condition), []).astype(hlo.bool_)
    hlo.check(holds, message.replace("{", "(").replace("}", ")"))


@converter("aten::sym_constrain_range")
def constrain_range(size: Operand, *, min: int | None = None, max: int | None = None) -> None:
    value = as_tensor(size)
    if min is not None:
        hlo.check(value >= min, f"{{}} is less than the least allowed value, {min}", value)
    if max is not None:
        hlo.check(value <= max, f"{{}} is more than the greatest allowed value, {max}", value)


@converter("aten::sym_constrain_range_for_size")
def constrain_size(size: Operand, *, min: int | None = None, max: int | None = None) -> None:
    constrain_range(size, min=min or 0, max=max)
