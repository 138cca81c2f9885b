"""The models that the files in this folder were made of."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tests.onnx_models import parse

WEIGHT = np.cos(np.arange(384, dtype=np.float32)).reshape(16, 24)
ONNX = parse("(float[N, 16] x) => (float[N, 24] y) { h = MatMul(x, w) y = Tanh(h) }", w=WEIGHT)


class Pair(NamedTuple):
    y: Tensor
    total: Tensor


class Accumulating(nn.Module):
    """It has a packed weight, state and a default."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(WEIGHT), requires_grad=False)
        self.register_buffer("total", torch.zeros(24))

    def forward(self, x: Tensor, rectify: bool = True) -> Pair:
        y = x @ self.weight
        self.total += y.sum(0)
        return Pair(y.relu() if rectify else y, self.total.clone())
