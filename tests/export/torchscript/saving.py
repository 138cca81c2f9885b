"""Take a compiled model through a TorchScript file."""

import copy
import io

import torch

import strop

KEPT = ["aten::tanh"]


def reloaded(fast):
    torch.jit.save(fast.to_torchscript(), file := io.BytesIO())
    file.seek(0)
    return torch.jit.load(file)


def assert_agrees(source, *calls, **options):
    """Compile for the calls, and make each often enough for TorchScript to optimize."""
    fast = strop.compile(source, **options)
    for call in calls:
        fast(*copy.deepcopy(call))
    loaded = reloaded(fast)
    for call in calls * 3:
        ours, theirs = copy.deepcopy(call), copy.deepcopy(call)
        torch.testing.assert_close((loaded(*ours), ours), (source(*theirs), theirs))
    return loaded


def count(module, kind):
    return len(module.graph.findAllNodes(kind))
