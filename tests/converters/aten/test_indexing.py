import pytest
import torch
from torch import nn, randn, tensor

import strop
from strop.testing import assert_converts
from tests.converters.aten.checks import (
    assert_both_raise,
    assert_free,
)


def test_embedding_names_an_id_out_of_range():
    layer, ids = nn.Embedding(7, 3, padding_idx=0), tensor([[0, 6], [2, 2]])
    model = assert_converts(layer, (ids,))
    for wrong in (7, -1):
        with pytest.raises(strop.InputError, match=f"index {wrong} "):
            model(torch.full((2, 2), wrong))
    torch.testing.assert_close(model(ids), layer(ids))


def test_index_select_and_gather():
    def f(x, index):
        return (
            x.index_select(1, index[0]),
            x.index_select(0, index[0, 0]),
            x.gather(1, index),
            x.gather(-2, index),
        )

    calls = [(randn(a, b), torch.randint(3, (2, c))) for a, b, c in [(3, 4, 3), (5, 3, 1)]]
    assert_free(f, *calls)


def test_no_axes_and_no_elements():
    def f(x, zero, none):
        return x.index_select(0, zero), x.gather(0, zero), x[None].gather(0, none), x[None][none]

    assert_converts(f, (tensor(2.5), tensor(0), tensor([]).long()))


def test_negative_indices_count_from_the_end():
    def f(x, index):
        return x[:, index], x[index[:2], index[2:]], x[-1, -2], x[:, -100:-1:2], x[:, [0, -1]]

    assert_converts(f, (randn(5, 6), tensor([-1, 2, -6, -3])))


def test_indices_broadcast_and_go_first_when_apart():
    def f(x, rows, columns):
        return x[:, rows, columns], x[:, rows, :, columns], x[..., rows, columns]

    assert_converts(f, (randn(2, 3, 4, 5), tensor([[2], [0]]), tensor([3, 0, 1]).int()))


def test_masks():
    def f(x):
        mask = x > 0
        return x[mask], x[:, mask[0]], x.masked_select(mask[0]), x.nonzero(), *torch.where(mask)

    assert_free(f, (randn(3, 4, 2),), (-torch.ones(2, 5, 3),))


def test_flat_positions_and_a_fixed_number_of_results():
    def f(x, index):
        return x.take(index), x.nonzero_static(size=2), x.nonzero_static(size=5, fill_value=7)

    assert_converts(f, (tensor([[1, 0], [2, 3]]), tensor([[-1, 2]])))


@pytest.mark.parametrize(
    "expression", ["x[y]", "x[-y - 1]", "x.index_select(0, y - 1 - y)", "x.gather(0, y)", "x[y, y]"]
)
def test_errors(expression):
    assert_both_raise(expression, randn(3), tensor([0, 3]))


def test_a_greatest_norm_changes_the_rows_in_use():
    def f(weight, ids):
        weight = weight.clone()
        return nn.functional.embedding(ids, weight, max_norm=1.0), weight

    assert_converts(f, (randn(4, 5), tensor([2, 0, 2])))
