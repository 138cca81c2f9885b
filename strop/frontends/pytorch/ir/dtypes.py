"""PyTorch's element types, and the builder's."""

from functools import cache

import torch

from strop.converters.aten.conventions import SCALAR_TYPES
from strop.mhlo_builder import DType

from .schemas import code_of


@cache
def torch_type(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


@cache
def builder_type(dtype: torch.dtype) -> DType | None:
    return SCALAR_TYPES.get(code_of(dtype))
