"""Batch normalization."""

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Tensor

from .conventions import others


@converter("stablehlo::batch_norm_inference")
def inference(x: Tensor, *per_feature: Tensor, epsilon: float, feature_index: int) -> Tensor:
    spread = others(x.ndim, [feature_index])
    scale, offset, mean, variance = (hlo.expand_dims(hlo.widen(y), spread) for y in per_feature)
    return ((hlo.widen(x) - mean) * (scale * hlo.rsqrt(variance + epsilon)) + offset).astype(
        x.dtype
    )


@converter("stablehlo::batch_norm_training")
def training(
    x: Tensor, scale: Tensor, offset: Tensor, *, epsilon: float, feature_index: int
) -> tuple[Tensor, ...]:
    axes = others(x.ndim, [feature_index])
    moments = hlo.mean(hlo.widen(x), axes), hlo.variance(hlo.widen(x), axes)
    y = inference(x, scale, offset, *moments, epsilon=epsilon, feature_index=feature_index)
    return y, *(moment.astype(x.dtype) for moment in moments)
