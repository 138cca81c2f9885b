"""A file of format version 1, which every release must load. Never make it again.

It is `strop.compile(torch.jit.script(Sample()), ..., arch="x86-64-v3").to_torchscript()`, with axis
0 of `ids` free, after calls with `rows` of 1 and 2.
"""

from pathlib import Path

import llvmlite.binding as llvm
import pytest
import torch
from torch import Tensor, nn

import strop.torchscript  # noqa: F401
from strop.lowering import target


class Sample(nn.Module):
    """Uses packed weights, threads, a check, a demand, a size from data, a seed and state."""

    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.arange(160.0).sin().view(10, 16))
        self.register_buffer("weight", torch.arange(256.0).cos().view(16, 16))
        self.register_buffer("total", torch.zeros(16))

    def forward(self, ids: Tensor, rows: int) -> tuple[Tensor, dict[str, Tensor], float, Tensor]:
        y = nn.functional.embedding(ids, self.table) @ self.weight
        self.total += y.mean(0)
        return y, {"where": (ids > 4).nonzero(), "top": y[:rows]}, 0.5, torch.rand(3)


def can_run():
    here, wanted = llvm.get_host_cpu_features(), target.named("x86-64-v3")
    return llvm.get_process_triple().startswith("x86_64") and all(map(here.get, wanted.features))


@pytest.mark.skipif(not can_run(), reason="the file is for x86-64-v3")
def test_it_loads_and_runs():
    loaded, source = torch.jit.load(Path(__file__).with_name("version_1.pt")), Sample()
    for length, rows in ((3, 1), (20_000, 5)):
        ids = torch.randint(10, (length,))
        *got, noise = loaded(ids, rows)
        torch.testing.assert_close(got, list(source(ids, rows)[:-1]))
        assert len(noise.unique()) == 3
    torch.testing.assert_close(loaded.total, source.total)
    with pytest.raises(RuntimeError, match="index 10"):
        loaded(torch.tensor([1, 10]), 1)
