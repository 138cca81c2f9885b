import numpy as np
import pytest

import strop
from strop.testing import assert_converts
from tests.onnx_models import check, check_calls, one_node, parse, randn

Q, K, V = randn(2, 4, 3, 8), randn(2, 2, 5, 8), randn(2, 2, 5, 6)


@pytest.mark.parametrize(
    ("others", "options"),
    [
        ([randn(3, 4) > 0], {"qk_matmul_output_mode": 3}),
        ([randn(4, 1, 5)], {"softcap": 2.0, "scale": 0.2, "qk_matmul_output_mode": 2}),
        ([None, K[:, :, :2] + 1, V[:, :, :2] + 1], {"is_causal": 1, "left_window_size": 2}),
        ([None, None, None, np.int64([2, 5])], {"is_causal": 1, "softmax_precision": 11}),
        ([], {"right_window_size": 1, "qk_matmul_output_mode": 1}),
    ],
)
def test_attention(others, options):
    assert_converts(*one_node("Attention", Q, K, V, *others, opset=25, outputs=4, **options))


def test_attention_is_stitched_with_free_sizes():
    model = parse(
        """(float[B, S, 32] q, float[B, T, 16] k, float[B, T, 16] v) => (y) {
            y = Attention <q_num_heads = 4, kv_num_heads = 2, is_causal = 1> (q, k, v)
        }""",
        opset=23,
    )
    fast = strop.compile(model)
    calls = [(randn(b, s, 32), *randn(2, b, t, 16)) for b, s, t in [(2, 3, 3), (1, 20, 37)]]
    check_calls(fast, model, *calls)
    assert len(fast.report.kernels) <= 3  # two of them pack the keys and the values


def test_rotary_embedding():
    positions, options = np.int64([[0, 6, 2], [3, 3, 1]]), {"opset": 23, "rotary_embedding_dim": 4}
    fast = check("RotaryEmbedding", Q, *randn(2, 7, 2), positions, interleaved=1, **options)
    with pytest.raises(strop.InputError, match="index 7"):
        fast(Q, *randn(2, 7, 2), positions + 1)
    check("RotaryEmbedding", randn(2, 3, 16), *randn(2, 2, 3, 4), num_heads=2, opset=23, free=True)
