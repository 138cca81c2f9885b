"""Attention, and rotary position embeddings."""

import math

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import ModelError
from strop.mhlo_builder import Operand, Tensor
from strop.mhlo_builder.composites.attention import (
    after_past,
    attend,
    attention_scores,
    attention_weights,
    masked,
    merge_heads,
    per_sample,
    repeat_heads,
    rotate,
    rotate_at,
    soft_cap,
    windowed,
    with_heads,
)
from strop.mhlo_builder.core.shapes import require_rank

from .conventions import element_type, one_of


@converter("onnx::Attention", since=23)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    lengths: Tensor | None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The softmax never has less precision than float32, or than the queries have."""
    one_of("qk_matmul_output_mode", qk_matmul_output_mode, 0, 1, 2, 3)
    hlo.require_at_least(min(left_window_size, right_window_size), -1, "a window's size")
    if lengths is not None and past_key is not None:
        raise ModelError("nonpad_kv_seqlen cannot come with past keys")
    q, k, v = with_heads(query, q_num_heads), *(with_heads(x, kv_num_heads) for x in (key, value))
    k, v = after_past(k, v, past_key, past_value)
    batch, heads, positions, _ = q.shape
    raw = attention_scores(q, repeat_heads(k, heads), scale)
    scores = capped = soft_cap(raw, softcap)
    if mask is not None:
        scores = masked(scores, _covering(mask, k.shape[2], scores.dtype))
    offset: Operand = 0 if past_key is None else past_key.shape[2]
    if lengths is not None:
        offset = per_sample(lengths, batch) - positions
        scores = hlo.where(hlo.iota([k.shape[2]]) < per_sample(lengths, batch), scores, -math.inf)
    scores = windowed(scores, offset, left_window_size, 0 if is_causal else right_window_size)
    if element_type(softmax_precision) == hlo.float64:
        scores = scores.astype(hlo.float64)
    y = attend(scores, repeat_heads(v, heads)).astype(query.dtype)
    step = [raw, capped, scores, attention_weights(scores)][qk_matmul_output_mode]
    return y if query.ndim == 4 else merge_heads(y), k, v, step.astype(query.dtype)


def _covering(mask: Tensor, keys: hlo.Dim, dtype: hlo.DType) -> Tensor:
    """A mask that is too short hides the remaining keys."""
    if mask.ndim == 0 or hlo.same_size(mask.shape[-1], keys):
        return mask
    hlo.require_at_least(keys, mask.shape[-1], "the number of keys")
    padding = [(0, keys - mask.shape[-1])]
    if mask.dtype == hlo.bool_:
        return hlo.pad(mask, padding, False)
    return hlo.pad(mask.astype(dtype), padding, -math.inf)


@converter("onnx::RotaryEmbedding", since=23)
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    y = with_heads(x, num_heads)
    turned = rotary_embedding_dim or y.shape[-1]
    for table in (cos, sin):
        require_rank(table, 3 if positions is None else 2, "a table of angles")
        hlo.require_equal(2 * table.shape[-1], turned, "twice the angles and the rotated features")
    if positions is None:
        cos, sin = hlo.expand_dims(cos, 1), hlo.expand_dims(sin, 1)
        y = rotate(y, cos, sin, interleaved=bool(interleaved))
    else:
        y = rotate_at(y, cos, sin, positions, interleaved=bool(interleaved))
    return y if x.ndim == 4 else merge_heads(y)
