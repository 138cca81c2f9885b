import pytest
import torch
from torch import nn, randn, tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import strop
from strop.testing import assert_converts


@pytest.mark.parametrize(
    "layer",
    [
        nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2),
        nn.LSTM(3, 4, bias=False, batch_first=True, proj_size=2),
        nn.GRU(3, 4, 2, batch_first=True, dropout=0.5).eval(),
        nn.RNN(3, 4, bias=False),
        nn.RNN(3, 4, nonlinearity="relu"),
    ],
    ids=str,
)
def test_layers_have_a_free_length_and_batch(layer):
    model = assert_converts(layer, (randn(5, 2, 3),), dynamic=[{0: "a", 1: "b"}])
    x = randn(3, 6, 3)
    torch.testing.assert_close(model(x), layer(x))
    assert model.report.compilations == 1


def test_cells():
    class Cells(nn.ModuleList):
        def forward(self, x, h):
            return self[0](x, (h, -h)), [cell(x, h) for cell in list(self)[1:]]

    others = nn.GRUCell(3, 4), nn.RNNCell(3, 4, False), nn.RNNCell(3, 4, nonlinearity="relu")
    cells = Cells([nn.LSTMCell(3, 4), *others])
    inputs = randn(2, 3), randn(2, 4)
    assert_converts(cells, inputs)  # a trace has their steps
    assert_converts(torch.export.export(cells, inputs), inputs, expected=cells(*inputs))


def test_dropout_applies_between_layers():
    assert_converts(nn.GRU(3, 4, 2, dropout=1.0), (randn(5, 2, 3),))


class Packed(nn.ModuleList):
    def forward(self, x, lengths):
        y = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        for layer in self:
            y, state = layer(y)
        return pad_packed_sequence(y, padding_value=-1.0, total_length=6), state


def test_packed_sequences():
    layers = Packed(
        [
            nn.RNN(3, 3),
            nn.RNN(3, 3, nonlinearity="relu"),
            nn.GRU(3, 3),
            nn.LSTM(3, 4, bidirectional=True),
        ]
    )
    x = randn(3, 5, 3)
    model = assert_converts(layers, (x, tensor([2, 4, 3])))
    torch.testing.assert_close(model(x, tensor([5, 1, 2])), layers(x, tensor([5, 1, 2])))
    with pytest.raises(strop.InputError):
        model(x, tensor([5, 0, 2]))
