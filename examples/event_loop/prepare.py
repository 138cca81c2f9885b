"""Export two models for main.cpp, with events to run them on and Python's answers.

python prepare.py out
c++ -O2 -pthread -Iout main.cpp out/mlp.o out/gnn.o -o event_loop && ./event_loop out
"""

import argparse
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import strop

DYNAMIC = {"mlp": [{0: "jets"}], "gnn": [{0: "hits"}, {1: "edges"}]}


def layers(*widths: int) -> nn.Module:
    pairs = ((nn.Linear(a, b), nn.LeakyReLU()) for a, b in pairwise(widths))
    return nn.Sequential(*[layer for pair in pairs for layer in pair][:-1])


class GraphNetwork(nn.Module):
    """Passes messages between a detector's hits, and scores each edge and each hit."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.encode = layers(3, width, width)
        self.message, self.update = layers(2 * width, width, width), layers(2 * width, width, width)
        self.edge_score, self.hit_score = layers(2 * width, width, 1), layers(width, 1)

    def forward(self, hits: Tensor, edges: Tensor) -> dict[str, Tensor]:
        state, senders, receivers = self.encode(hits), edges[0], edges[1]
        for _ in range(2):
            messages = self.message(torch.cat([state[senders], state[receivers]], 1))
            places = receivers[:, None].expand_as(messages)
            received = torch.zeros_like(state).scatter_add(0, places, messages)
            state = state + self.update(torch.cat([state, received], 1))
        ends = torch.cat([state[senders], state[receivers]], 1)
        return {
            "edge_scores": self.edge_score(ends).sigmoid()[:, 0],
            "hit_scores": self.hit_score(state)[:, 0],
        }


def models() -> dict[str, nn.Module]:
    torch.manual_seed(0)
    return {"mlp": layers(16, 64, 32, 32, 5).eval(), "gnn": GraphNetwork().eval()}


def event(jets: int, hits: int, edges: int) -> dict[str, tuple[Tensor, ...]]:
    """Return each model's inputs."""
    graph = torch.randn(hits, 3), torch.randint(hits, (2, edges))
    return {"mlp": (torch.randn(jets, 16),), "gnn": graph}


@torch.no_grad()
def prepare(folder: Path, count: int, **options: Any) -> None:
    sources = models()
    for name, example in event(jets=2, hits=10, edges=20).items():
        fast = strop.compile(sources[name], example, dynamic=DYNAMIC[name], **options)
        fast.export(folder, name=name)
    random = np.random.default_rng(0)
    with (folder / "events.bin").open("wb") as file:
        for number in range(count):
            edges = number if number < 2 else random.integers(400)
            inputs = event(1, int(random.integers(1, 100)), int(edges))
            answers = sources["mlp"](*inputs["mlp"]), *sources["gnn"](*inputs["gnn"]).values()
            for x in (*inputs["mlp"], *inputs["gnn"], *answers):
                file.write(np.int64(x.numel()).tobytes() + x.numpy().tobytes())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Export two models, and write events for them.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=100)
    parser.add_argument("--arch", help="such as x86-64-v3; by default this machine's")
    arguments = parser.parse_args()
    prepare(arguments.folder, arguments.events, arch=arguments.arch)
