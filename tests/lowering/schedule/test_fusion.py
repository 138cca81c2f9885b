"""How many kernels common patterns take, however they are spelled."""

import numpy as np

from strop import mhlo_builder as hlo
from tests.building import Compiled, assert_close, randn

SAME = hlo.Window([3, 3], [1, 1], [1, 1], [(1, 1), (1, 1)])


def weight(*shape):
    return hlo.constant(randn(*shape) / np.float32(np.sqrt(np.prod(shape[1:]))))


def test_element_wise_work_and_data_movement_are_one_loop():
    x = randn(6, 10)

    def function(x):
        return hlo.tanh(hlo.pad(hlo.reshape(hlo.swap_axes(x * 2, 0, 1), [4, 15]), [(1, 2)], 3) + 1)

    compiled = Compiled(function, x)
    assert compiled.kinds == ["loop"]
    assert_close(
        compiled(x),
        np.tanh(np.pad(2 * x.T.reshape(4, 15), [(0, 0), (1, 2)], constant_values=3) + 1),
    )


def test_layer_norm_spelled_out_is_one_kernel():
    def function(x):
        centered = x - hlo.mean(x, -1, True)
        return centered / hlo.sqrt(hlo.mean(centered**2, -1, True) + 1e-5) * weight(300)

    assert Compiled(function, randn(4, 50, 300), free=(0, 1)).kinds == ["rows"]


def test_bias_activation_and_residual_join_the_product():
    def function(x):
        return hlo.gelu(x @ weight(512, 512) + weight(512)) + x

    assert Compiled(function, randn(64, 512)).kinds == ["contraction"]


def test_attention_keeps_its_scores_out_of_the_arena():
    x = randn(1, 4, 512, 16)
    compiled = Compiled(lambda x: hlo.attention(x, x, x, causal=True), x, threads=1)
    assert compiled.kinds == ["loop", "loop", "contraction"]
    assert compiled.plan(x).arena_bytes < 512 * 512 * 4


def test_a_small_network_is_one_kernel():
    def function(x):
        return hlo.maximum(hlo.maximum(x @ weight(16, 64), 0) @ weight(64, 32), 0) @ weight(32, 5)

    assert Compiled(function, randn(1, 16)).kinds == ["contraction"]


def test_a_mask_that_layers_share_is_not_stored_as_a_square():
    def layers(x, is_token):
        square = [x.shape[0]] * 2
        mask = hlo.expand_dims(is_token, 0) & (hlo.iota(square, 1) <= hlo.iota(square, 0))
        heads = hlo.stack([x] * 4, 0)
        for _ in range(2):
            heads = hlo.attention(heads, heads, heads, mask)
        return heads

    compiled = Compiled(layers, randn(64, 16), np.ones(64, bool), free=(0,))
    short, long = (compiled.plan(randn(n, 16), np.ones(n, bool)).arena_bytes for n in (960, 9600))
    assert long <= 10 * short


def test_a_convolution_writes_into_the_next_ones_padded_input():
    def function(x):
        y = hlo.maximum(hlo.convolution(x, weight(64, 24, 3, 3), None, SAME), 0)
        return hlo.convolution(y, weight(24, 64, 3, 3), None, SAME)

    # The input is copied into a padded buffer. Each of the two borders takes a loop.
    kinds = Compiled(function, randn(1, 24, 14, 14)).kinds
    assert kinds == ["loop", "loop", "contraction", "loop", "contraction"]


def test_producers_write_into_a_concatenation():
    def function(x):
        return hlo.concatenate([hlo.tanh(x @ weight(300, 300)), x @ weight(300, 200)], 1)

    assert Compiled(function, randn(40, 300)).kinds == ["contraction", "contraction"]


def test_work_on_weights_runs_once():
    x = randn(3, 200)
    compiled = Compiled(lambda x: x * hlo.softmax(hlo.exp(weight(200)) @ weight(200, 200), 0), x)
    assert compiled.kinds == ["loop"] and compiled.program.preparation.kernels


def test_a_mask_made_of_positions_is_never_stored():
    x = randn(300, 300)
    compiled = Compiled(lambda x: hlo.where(hlo.iota(x.shape, 0) < hlo.iota(x.shape, 1), x, 0), x)
    assert compiled.kinds == ["loop"] and compiled.program.preparation is None


def test_identical_layers_share_their_code_and_their_memory():
    def function(x):
        for seed in range(8):
            x = hlo.tanh(x @ hlo.constant(randn(400, 400, seed=seed) / 20))
        return x

    x = randn(100, 400)
    compiled = Compiled(function, x, threads=1)
    assert len(compiled.kinds) == 8 and len({k.name for k in compiled.program.kernels}) == 1
    assert compiled.plan(x).arena_bytes < 3 * x.nbytes


def test_kernels_that_differ_in_one_constant_do_not_share_code():
    x = np.ones(5, np.float32)
    results = Compiled(lambda x: (x * 0.0, x * -0.0, x * 2), x)(x)
    assert [repr(y[0].item()) for y in results] == ["0.0", "-0.0", "2.0"]


def test_a_long_chain_needs_no_deep_recursion():
    def function(x):
        for _ in range(1500):
            x = hlo.flip(x, 0) + 1
        return x

    x = np.arange(9, dtype=np.float32)
    assert (Compiled(function, x)(x) == x + 1500).all()


def test_a_value_read_at_many_places_is_not_recomputed_for_each():
    def stencil(x, slice_axis=hlo.slice_axis):
        for _ in range(30):
            x = (slice_axis(x, 0, 1, None) + slice_axis(x, 0, None, -1)) * 0.5
        return x

    x = randn(100)
    assert_close(Compiled(stencil, x)(x), stencil(x, lambda x, _, start, stop: x[start:stop]))
