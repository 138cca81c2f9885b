import pytest
import torch
import torch.nn.functional as F
from torch import ones, randn, tensor

from strop.testing import assert_converts
from tests.converters.aten.checks import INF, assert_both_raise, assert_free, scripted

CALLS = (randn(2, 3, 4),), (randn(3, 5, 6),)


def test_reshaping():
    def f(x):
        flat = x.flatten()
        return (
            x.view(-1, x.shape[2]),
            x.mT.reshape(x.shape[0], -1),
            flat.view_as(x),
            x.flatten(1),
            x.unflatten(2, (2, -1)),
            x.unsqueeze(-1),
        )

    assert_free(f, *CALLS)


def test_unflatten_beside_an_empty_axis():
    assert_converts(lambda x: x.unflatten(1, (-1, 2)), (randn(0, 6),))


def test_squeeze():
    assert_converts(
        lambda x: (x.squeeze(), x.squeeze(1), x.squeeze((0, -1)), x.squeeze(())), (randn(1, 3, 1),)
    )


def test_reordering_axes():
    def f(x):
        return (
            x.permute(2, 0, -2),
            x.transpose(0, -1),
            x.swapaxes(0, 1),
            x[0].t(),
            x[0].T,
            x.movedim(0, -1),
            x.movedim((0, 1), (2, 0)),
        )

    assert_free(f, *CALLS)


def test_repeating():
    def f(x):
        spread = x[:, :1].expand(2, -1, 3, -1), x[:1].expand_as(x), x.repeat(2, 1, 2, 1), x.tile(2)
        return *spread, x.repeat_interleave(2, 1), x.repeat_interleave(3), x.repeat(1, 0, 1)

    assert_free(f, *CALLS)


def test_flip_and_roll():
    def f(x):
        return x.flip(0, -1), x.roll(1, 1), x.roll((-1, 9), (0, 2)), x.roll(5), x[:0].roll(1, 0)

    assert_free(f, *CALLS)


def test_pixel_shuffle():
    assert_free(
        lambda x: (F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 3)),
        (randn(2, 8, 3, 6),),
        (randn(1, 4, 6, 3),),
    )


def test_slices():
    def f(x):
        return (
            x[1:, :-1, ::2],
            x[:, 4:2],
            x[:, -99:99],
            x.narrow(2, -3, 2),
            x.narrow(1, x.shape[0], 1),
            x[-1],
            x[:, : x.shape[0]],
        )

    assert_free(f, *CALLS)


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("size", [0, 1, 5, 6])
def test_splitting(size, free):
    def f(x):
        return *x.split(2), *x.split([1, 2], 1), *x.chunk(5), *x.chunk(3), *x.unbind(1)

    assert_converts(f, (randn(size, 3),), dynamic=[{0: "n"}] if free else None)


def test_chunks_of_a_free_size():
    assert_free(lambda x: x.chunk(5, 1), (randn(5, 5, 5),), (randn(1, 10, 2),))
    assert_free(lambda x: x.chunk(3), (randn(6),), (randn(9),), (randn(8),))


def test_joining_promotes_and_skips_what_is_empty():
    def f(flat, hollow, x):
        return (
            torch.cat([flat, x], -2),
            torch.cat([x, hollow, x.long()], 1),
            torch.stack([x, x.double()], -1),
            torch.cat([flat, flat]),
        )

    assert_converts(f, (ones(0), ones(2, 0, 3), randn(2, 4, 3)))


def test_tensors_without_axes():
    assert_converts(
        lambda x: (
            x.flatten(),
            x.squeeze(0),
            x.transpose(0, -1),
            x.t(),
            x.flip(0),
            x.expand(2),
            x.repeat(3),
            x.movedim(0, 0),
        ),
        (tensor(1.5),),
    )


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_padding(mode):
    assert_free(lambda x: (F.pad(x, (2, 1, 0, 2), mode), F.pad(x, (-1, 2), mode)), *CALLS)


def test_padding_with_a_value():
    assert_converts(
        lambda x: (F.pad(x, (1, 2), value=-INF), torch.constant_pad_nd(x.long(), (1, -1), 7)),
        (randn(3),),
    )


@pytest.mark.parametrize(
    "expression",
    [
        "x.view(5, -1)",
        "x.t()",
        "x[2]",
        "x.expand(3, 3, 4)",
        "x.repeat(2)",
        "x.narrow(1, 2, 2)",
        "x.split([1, 2])",
        "x.permute(0, 0, 1)",
        "x[:0].unflatten(1, [2, 2])",
        "torch.cat([x, x[0]])",
        "torch.pixel_shuffle(x, 2)",
        "torch.ops.aten.pad(x, [4, 0], 'reflect')",
        "torch.ops.aten.pad(x, [1, 0], 'wrap')",
    ],
)
def test_errors(expression):
    assert_both_raise(expression, randn(2, 3, 4))


def test_the_padding_operators():
    def f(x):
        aten = torch.ops.aten
        return aten.reflection_pad1d(x, [2, -1]), aten.replication_pad2d(x, [0, 3, 1, 1])

    assert_converts(f, (torch.randn(2, 3, 4),))


def test_the_primitives_that_decompositions_end_in():
    f = scripted("""
        prims = torch.ops.prims
        spread = prims.broadcast_in_dim(x, [1, x.size(0), 4, x.size(1)], [1, 3])
        moved = prims.transpose(prims.squeeze(prims.view_of(spread), [0]), [2, 0, 1])
        regrouped = prims.collapse(prims.split_dim(moved, 2, 2), 1, 2)
        steps = prims.iota(2, start=1, step=3, dtype=x.dtype, device=x.device, requires_grad=False)
        return prims.convert_element_type(regrouped, torch.float64) * steps
    """)
    assert_free(f, (torch.randint(9, (3, 5)),), (torch.randint(9, (6, 2)),))
