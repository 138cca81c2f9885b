"""Rarer operators, each in one framework. Most are composites, or PyTorch's decompositions."""

from ..data import tame
from ..draft import Draft, least, most, require
from ..graph import Rounding

# With a tensor `x`, another like it `y`, two of its axes `a` and `b`, and a small count `n`.
_EXACT_IN_TORCH = [
    "{x}.rot90({n}, [{a}, {b}])",
    "{x}.roll({n})",
    "{x}.narrow({a}, -{n}, {n})",
    "{x}.movedim({a}, {b})",
    "{x}.squeeze({a})",
    "{x}.tensor_split({n}, {a})[-1]",
    "{x}.unbind({a})[-1]",
    "{x}.median({a})[0]",
    "{x}.kthvalue({n}, {a})[0]",
    "{x}.topk({n}, {a})[0]",
    "{x}.flatten().topk({n} * 50, largest=False)[0]",
    "{x}.aminmax(dim={a})[1]",
    "{x}.argmax()",
    "{x}.count_nonzero({a})",
    "{x}.flatten()[:40].diag_embed({n})",
    "{x}.select_scatter({y}.select({a}, 0), {a}, -1)",
    "{x}.slice_scatter({y}.narrow({a}, 0, 1), {a}, 1, 2)",
    "{x}.diagonal_scatter({y}.diagonal(1, {a}, {b}), 1, {a}, {b})",
    "{x}.masked_scatter({x} > 0, {y})",
    "{x}.take_along_dim({y}.argsort(dim={a}, stable=True), {a})",
    "{x}.index_put([{y} > 0], {x}.new_ones(1))",
    "{x}.clamp({y}, {y}.abs())",
    "{x}.flatten().repeat_interleave(({y}.flatten() > 0).long() * {n})",
    "torch.unique({x})",
    "torch.unique_consecutive({x})",
    "torch.searchsorted({x}.sort()[0], {y}, right=True)",
    "torch.isin({x}, {y}.flatten()[:9])",
    "torch.bincount(({x}.flatten() > 0).long() * {n})",
    "torch.eye({x}.size({a}), {n})",
    "F.one_hot(({x} > 0).long(), {n} + 1)",
    "F.unfold({x}, [{n}, 2], 1, 1, {n})",
    "F.adaptive_max_pool2d({x}, [{n}, 2])",
    "F.channel_shuffle({x}, {n})",
]
_INEXACT_IN_TORCH = [
    "{x}.diff({n}, {a})",
    "{x}.std([{a}, {b}])",
    "{x}.sum()",
    "{x}.trace()",
    "{x}.logcumsumexp({a})",
    "{x}.addcmul({y}, {x}, value=0.5)",
    "{x}.index_add({a}, torch.arange({x}.size({a})) // {n}, {y})",
    "torch.tensordot({x}[:9], {y}[:9], [[{a}], [{a}]]).flatten()",
    "torch.kron({x}, torch.ones({n}, 2))",
    "torch.linspace(0, 1, {x}.size({a}))",
    "F.glu({x}, {a})",
    "F.normalize({x}, 2.0, {a})",
    "F.cosine_similarity({x}, {y}, {a})",
    "F.cross_entropy({x}, {y}.argmax(1), reduction='none')",
    "F.local_response_norm({x}, {n})",
    "F.interpolate({x}, [{n} * 2, 4], mode='bicubic', align_corners=True)",
    "F.interpolate({x}, [{n}, 4], mode='bilinear', antialias=True)",
    "F.interpolate({x}, [{n} * 2, 4], mode='area')",
    "F.fold(F.unfold({x}, 2), [{x}.size(-2), {x}.size(-1)], 2)",
]
_EXACT_IN_ONNX = [
    "Hardmax({x}, axis={a})",
    "TopK({x}, [{n}], axis={a}, largest={n} % 2)",
    "Unique({x}, sorted={n} % 2)",
    "Unique({x}, axis={a})",
    "EyeLike({x}, k={n} - 2)",
    "Shape({x}, start={a})",
    "ConstantOfShape(Shape({x}, start={a}))",
    "OneHot(ArgMax({x}, axis={a}), {n} + 2, [0.0, 2.0], axis={b})",
    "CenterCropPad({x}, [{n} * 2, 3], axes=[{a}, {b}])",
    "GatherND({x}, ArgMax({y}, axis=1), batch_dims=1)",
    "Compress({x}, Reshape(Greater({y}, {x}), [-1]))",
    "ConcatFromSequence(SplitToSequence({x}, {n}, axis={a}), axis={a})",
    "ReverseSequence({x}, Min(Range(0, Gather(Shape({x}), 1), 1), Gather(Shape({x}), 0)))",
]
_INEXACT_IN_ONNX = [
    "LpNormalization({x}, axis={a}, p={n} % 2 + 1)",
    "LRN({x}, size={n} * 2 - 1, alpha={n} * 2.0 - 1)",
    "GlobalLpPool({x})",
    "ReduceSum({x})",
    "ReduceLogSum(Abs({x}), [{a}])",
    "Einsum({x}, {y}, equation='...ij,...ij->...j')",
    "SoftmaxCrossEntropyLoss({x}, ArgMax({y}, axis=1, keepdims=0), reduction='none')",
]


def assorted(g: Draft) -> None:
    exact, inexact = (
        (_EXACT_IN_ONNX, _INEXACT_IN_ONNX) if g.is_onnx else (_EXACT_IN_TORCH, _INEXACT_IN_TORCH)
    )
    template = g.one(*exact, *inexact)
    x = g.pick("fi" if template in exact else "f", g.one([2], [4], range(2, 6)))
    require(template in exact or x.dtype.itemsize > 2)  # the frameworks round between the steps
    require(most(*x.shape) < 3000 and (not g.is_onnx or all(map(least, x.shape))))
    a, b = g.rng.sample(range(x.ndim), 2)
    code = template.format(x=x, y=g.alike(x.shape, x.dtype), a=a, b=b, n=g.one(1, 2, 3))
    g.add(code, code, Rounding.EXACT if template in exact else Rounding.ABSOLUTE, tame)


SHARES = {assorted: 6}
