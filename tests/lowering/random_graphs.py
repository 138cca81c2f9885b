"""Random graphs that mix every kind of kernel, as a function for PyTorch to run and to trace."""

import random

import torch
import torch.nn.functional as F

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 24, 32, 33, 50]


def _step(rng, values):
    """Return a random operation, as a function of the values so far."""
    n = max(rng.randrange(len(values)) for _ in range(3))
    x = values[n]
    axis, other_axis = rng.randrange(x.ndim), rng.randrange(x.ndim)
    m = rng.choice([i for i, y in enumerate(values) if y.shape == x.shape])
    order = rng.sample(range(x.ndim), x.ndim)
    start, step, width = rng.randrange(x.shape[axis]), rng.choice([1, 1, 2, 3]), rng.choice(SIZES)
    amounts = [rng.randrange(3) for _ in range(2 * rng.randint(1, x.ndim))]
    matrix = torch.randn(x.shape[-1], width) / x.shape[-1] ** 0.5
    bias, picks = torch.randn(x.shape[-1]), torch.randint(x.shape[axis], (width,))
    factor = rng.choice([d for d in range(1, x.shape[axis] + 1) if x.shape[axis] % d == 0])
    choices = [
        lambda v: v[n].tanh(),
        lambda v: v[n].relu() - 0.3,
        lambda v: v[n] + bias,
        lambda v: v[n] + v[m],
        lambda v: v[n] * v[m].sigmoid(),
        lambda v: v[n].permute(order),
        lambda v: v[n].flip(axis),
        lambda v: v[n][(slice(None),) * axis + (slice(start, None, step),)],
        lambda v: v[n].flatten(min(axis, other_axis), max(axis, other_axis)),
        lambda v: v[n].unflatten(axis, (-1, factor)),
        lambda v: torch.cat([v[n], v[m] * 2], axis),
        lambda v: F.pad(v[n], amounts, value=0.5),
        lambda v: v[n].index_select(axis, picks),
        lambda v: v[n].softmax(axis),
        lambda v: v[n] - v[n].mean([axis, other_axis][: 1 + (axis != other_axis)], keepdim=True),
        lambda v: v[n].amax(axis, keepdim=v[n].ndim == 1),
        lambda v: v[n].mean(axis, keepdim=True) + v[m],
        lambda v: v[n] @ matrix,
        lambda v: (v[n] @ matrix).relu(),
    ]
    if x.ndim > 1:
        choices += [
            lambda v: v[n] @ v[m].transpose(-1, -2) / x.shape[-1],
            lambda v: F.scaled_dot_product_attention(v[n], v[m], v[n]),
        ]
    if x.ndim == 4:
        size, groups = rng.choice([1, 3]), rng.choice([1, 1, x.shape[1]])
        outputs = width if groups == 1 else groups * rng.choice([1, 1, 2])
        kernel = torch.randn(outputs, x.shape[1] // groups, size, size)
        kernel /= kernel[0].numel() ** 0.5
        choices += 3 * [
            lambda v: F.conv2d(v[n], kernel, None, step, size // 2, 1, groups),
            lambda v: F.max_pool2d(v[n], 3, step, 1),
        ]
    return rng.choice(choices)


def random_graph(seed, length=10):
    """Return a function of one tensor, an input, and some of the input's axes."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    x = torch.randn(
        [rng.choice(SIZES[: 15 - 2 * rank]) for rank in range(rng.choice([2, 3, 4, 4]))]
    )
    values, steps = [x], []
    while len(steps) < length:
        step = _step(rng, values)
        y = step(values)
        if y.numel() <= 200_000 and y.ndim <= 5:
            values.append(y)
            steps.append(step)
    extra = rng.randrange(len(values))

    def function(x):
        values = [x]
        for step in steps:
            values.append(step(values))
        return values[-1], values[-2] * 1.5, values[extra]

    return function, x, [axis for axis in range(x.ndim) if rng.random() < 0.3]
