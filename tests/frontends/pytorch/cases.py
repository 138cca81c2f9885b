"""Small TorchScript models on which model compilers tend to go wrong.

Each case_* function returns (module, inputs). The right answer is what
module(*inputs) gives on clones of the inputs, together with the state of those
clones afterwards. Compare dtypes and shapes too, and treat NaN as equal to NaN.
"""

import torch
import torch.nn.functional as F
from torch import nn

NAN = float("nan")
INF = float("inf")


def _randn(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


class _Call(nn.Module):
    """Calls fn(*inputs), or fn(layers, *inputs) when there are layers."""

    def __init__(self, fn, layers):
        super().__init__()
        self.fn = fn
        self.layers = nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.fn(self.layers, *inputs) if len(self.layers) else self.fn(*inputs)


def _trace(fn, *inputs, layers=()):
    """Seeds every weight, then traces on clones so that the inputs stay untouched."""
    module = _Call(fn, layers).eval().requires_grad_(False)
    for seed, (name, value) in enumerate(module.state_dict().items(), 100):
        if value.is_floating_point():
            noise = 0.5 * _randn(seed, *value.shape)
            value.copy_(noise.abs() + 0.5 if name.endswith("running_var") else noise)
    traced = torch.jit.trace(module, tuple(t.clone() for t in inputs), check_trace=False)
    return traced.eval(), inputs


def _script(module, *inputs):
    return torch.jit.script(module.eval()).eval(), inputs


def case_promotion_of_ints_with_scalars():
    """A float scalar makes an int tensor float32; an int scalar or 0-d tensor does not widen it."""

    def fn(x, wide):
        return x * 0.25, x < 2.5, x / 4, x + 1, x + wide, (x > 0) + (x > 2)

    return _trace(fn, torch.tensor([-3, 0, 2, 3, 9], dtype=torch.int32), torch.tensor(6))


def case_floor_divide_negative():
    """Floor division rounds toward minus infinity and trunc division toward zero."""

    def fn(a, b):
        return (
            torch.floor_divide(a, b),
            torch.div(a, b, rounding_mode="trunc"),
            torch.floor_divide(a.float(), b.float()),
        )

    return _trace(fn, torch.tensor([-11, 11, -11, 11, -12, 0]), torch.tensor([4, -4, -4, 4, 4, -5]))


def case_argmax_nan_and_ties():
    """argmax and argmin pick the first NaN if there is one, else the first of equal extremes."""
    x = _randn(0, 4, 19)
    x[0, 0] = NAN
    x[1, 18] = NAN
    x[2, 6] = x[2, 11] = NAN
    x[3, 4] = x[3, 17] = 9.0
    x[3, 2] = x[3, 13] = -9.0
    return _trace(lambda x: (x.argmax(1), x.argmin(1)), x)


def case_nan_through_relu_clamp_max():
    """relu, clamp, maximum, minimum and amax all pass a NaN on, wherever it stands."""

    def fn(a, b):
        return a.relu(), a.clamp(-0.5, 0.5), torch.maximum(a, b), torch.minimum(a, b), a.amax(1)

    a, b = _randn(0, 4, 11), _randn(1, 4, 11)
    a[0, 0] = a[1, 5] = a[2, 10] = NAN
    b[1, 5] = b[3, 3] = NAN
    return _trace(fn, a, b)


def case_input_shifted_in_place():
    """Shifting an input in place from its clone reads old values, and the caller sees it."""

    def fn(history, frame):
        before = history.sum(1)
        history[:, 1:] = history[:, :-1].clone()
        history[:, 0] = frame
        return before, history.sum(1)

    return _trace(fn, _randn(0, 2, 21), _randn(1, 2))


def case_identity_arithmetic_makes_a_copy():
    """x + 0 and x * 1 are fresh tensors, so writing to them changes neither x nor each other."""

    def fn(x):
        first, twin, scaled = x + 0, x + 0, x * 1
        first.sub_(4)
        scaled.neg_()
        return first, twin, scaled

    return _trace(fn, _randn(0, 7))


def case_padding_modes():
    """Reflect, replicate and circular padding each fill their own way, last dimension first."""

    def fn(layers, x):
        pad = (2, 1, 0, 3)
        return (
            F.pad(x, pad, "reflect"),
            F.pad(x, pad, "replicate"),
            F.pad(x, pad, "circular"),
            layers[0](x),
        )

    conv = nn.Conv2d(2, 3, (3, 5), padding=(1, 2), padding_mode="circular")
    return _trace(fn, _randn(0, 1, 2, 4, 5), layers=[conv])


def case_interpolate_fractional_scale():
    """A given scale_factor, not the ratio of the rounded sizes, sets the sampling positions."""

    def fn(x):
        return (
            F.interpolate(x, scale_factor=1.7, mode="nearest"),
            F.interpolate(x, scale_factor=1.7, mode="bilinear", align_corners=False),
            F.interpolate(x, size=(8, 11), mode="bilinear", align_corners=False),
        )

    return _trace(fn, _randn(0, 1, 2, 5, 7))


def case_cat_with_empty_tensors():
    """cat skips empty operands, even one of shape (0,) and lower rank; an empty sum is 0."""

    def fn(flat, hollow, x):
        return torch.cat([flat, x], -2), torch.cat([x, hollow, x], 1), hollow.sum(1)

    return _trace(fn, torch.zeros(0), torch.zeros(2, 0, 3), _randn(0, 2, 4, 3))


def case_zero_dim_reductions():
    """A 0-d tensor accepts dim 0 and -1, and reducing it gives a 0-d tensor."""

    def fn(x):
        return (
            x.sum(0),
            x.mean(-1, keepdim=True),
            x.amax(0),
            x.argmax(-1),
            x.softmax(0),
            x.flatten(),
        )

    return _trace(fn, torch.tensor(-2.75))


def case_attention_fully_masked_row():
    """Fused attention gives zeros for a fully masked row, while a plain softmax of it gives NaN."""

    def fn(q, k, v, keep):
        scores = (q @ k.transpose(-1, -2)).masked_fill(~keep, -INF)
        return F.scaled_dot_product_attention(q, k, v, attn_mask=keep), scores.softmax(-1)

    keep = torch.tensor([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, 1]], dtype=torch.bool)
    return _trace(fn, _randn(0, 1, 2, 3, 4), _randn(1, 1, 2, 5, 4), _randn(2, 1, 2, 5, 4), keep)


def case_variance_with_large_mean():
    """Variance and layer norm stay accurate when the mean is thousands of times the spread."""
    # The mean of every prefix is exact in float32, and the squares of x are not.
    spread = torch.tensor([-1.5, 0.5, 1.0, 0.0])
    x = torch.stack([spread + 8192, -spread - 6000, torch.full((4,), 3001.0)])
    return _trace(lambda x: (x.var(1), x.std(1, correction=0), F.layer_norm(x, (4,))), x)


def case_half_precision_accumulation():
    """float16 and bfloat16 reductions accumulate in float32 and round once at the end."""

    def fn(small, large):
        return small.sum(1), large.mean(1), small.to(torch.bfloat16).sum(1)

    small = torch.full((2, 3000), 0.75, dtype=torch.float16)
    return _trace(fn, small, torch.full((2, 64), 20000.0, dtype=torch.float16))


def case_scripted_early_returns():
    """Data-dependent early returns and an if without else each take the branch the data selects."""

    class Model(nn.Module):
        def route(self, row):
            if bool(row.min() > 0):
                return row.log()
            if bool(row.max() < 0):
                return row * row
            if bool(row.sum() > 0):
                row = row - 10
            return row

        def forward(self, x):
            return self.route(x[0]), self.route(x[1]), self.route(x[2]), self.route(x[3])

    x = torch.tensor([[1.0, 2.0, 5.0], [-1.0, -2.0, -3.0], [4.0, -1.0, 0.5], [-4.0, 1.0, 0.5]])
    return _script(Model(), x)


def case_negative_indices():
    """Negative indices count from the end, in run-time index tensors as in constants and slices."""

    def fn(x, index):
        return x[:, index], x[index[:2], index[2:]], x[-1, -2], x[:, -100:-1:2]

    return _trace(fn, _randn(0, 5, 6), torch.tensor([-1, 2, -6, -3]))


def case_advanced_indexing_broadcast():
    """Index tensors broadcast, and their dimensions go first when a slice separates them."""

    def fn(x, rows, cols, values):
        written = x.clone()
        written[:, rows, cols] = values
        return written, x[:, rows, cols], x[:, rows, :, cols]

    rows, cols = torch.tensor([[2], [0]]), torch.tensor([3, 0, 1])
    return _trace(fn, _randn(0, 2, 3, 4, 5), rows, cols, _randn(1, 3, 5))
