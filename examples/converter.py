"""Teach strop a new operator and its backward, and train a model through it.

The operator rounds to multiples of `step`. Its true derivative is zero almost everywhere, which
would stop all learning, so its backward passes the gradient straight through.
"""

import torch
from torch import nn

import strop
from strop import mhlo_builder as hlo


@torch.library.custom_op("example::snap", mutates_args=())
def snap(x: torch.Tensor, step: float) -> torch.Tensor:
    """The operator as PyTorch runs it. It could as well come from a C++ extension."""
    return torch.round(x / step) * step


def straight_through(gradient: hlo.Tensor, x: hlo.Tensor, step: float) -> hlo.Tensor:
    return gradient


@strop.converter("example::snap")
@hlo.custom_vjp(straight_through)  # without this line, strop derives the true gradient
def convert_snap(x: hlo.Tensor, step: float) -> hlo.Tensor:
    return hlo.round_even(x / step) * step


class SnappedLinear(nn.Module):
    """A linear layer whose weights are multiples of 0.25."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(3))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x @ snap(self.weight, 0.25)


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(64, 3)
    y = x @ torch.tensor([0.5, -1.25, 2.0])

    # The values must be PyTorch's, and the gradients those of the identity.
    strop.testing.assert_converts(lambda x: snap(x, 0.25), (x,), gradients=lambda x: x)

    model = SnappedLinear()
    fast = strop.compile(model, trainable=True, fallback=False)
    optimizer = torch.optim.SGD(fast.parameters(), lr=0.1)
    for _ in range(50):
        optimizer.zero_grad()
        nn.functional.mse_loss(fast(x), y).backward()
        optimizer.step()
    print("learned:", snap(model.weight.detach(), 0.25).tolist())


if __name__ == "__main__":
    main()
