"""Random scripted functions of views, writes, lists, branches and loops on 4 by 4 tensors."""

import random
import warnings

import torch

import strop
from tests.converters.aten.checks import scripted

NAMES = "xyabc"
VALUES = [
    "{0}",
    "{0}.t()",
    "{0}.contiguous()",
    "{0}.reshape(2, 8).reshape(4, 4)",
    "{0}.clone()",
    "{0} * 0.5 + {1}",
    "{0} - n",
    "torch.cos({0})",
    "torch.zeros(4, 4) + {0}",
    "items[{bit}]",
]
WRITES = [
    "{0}.mul_(0.5)",
    "{0}.neg_()",
    "{0}[{bit}] = {1}[2] + 1",
    "{0}[:, 1::2] += 1",
    "{0}[n % 4] = 3",
    "{0}.add_({1} * 0.25)",
    "items[{bit}] = {0}",
    "n += 1",
    "{0} += torch.cos({1})",
    "log.append({0})",
]
HEADERS = [
    "if bool({0}[{bit}, 1] > 0.123):",
    "if n % 2 == {bit}:",
    "for _ in range(2):",
    "for _ in range(17):",
    "for _ in range(int({0}[0, {bit}] > 0.123) * 2 + {bit}):",
]


def program(seed):
    pick = random.Random(seed)

    def filled(choices):
        return pick.choice(choices).format(*pick.choices(NAMES, k=2), bit=pick.randrange(2))

    def block(count, depth):
        for _ in range(count):
            kind = pick.randrange(5 if depth < 2 else 4)
            if kind < 4:
                yield filled(WRITES) if kind % 2 else f"{pick.choice(NAMES)} = {filled(VALUES)}"
                continue
            header = filled(HEADERS)
            for line in [header, "else:"][: 1 + (header.startswith("if") and pick.randrange(2))]:
                yield line
                yield from (f"    {line}" for line in block(pick.randint(1, 3), depth + 1))

    start = ["a, b, c, n = x + 1, y * 2, torch.ones(4, 4), 0", "items = [a, y - 1]", "log = [y]"]
    end = f"return {', '.join(f'{name} * 1' for name in pick.sample(NAMES, 3))}, items[0] * 1, n"
    end += ", torch.stack(log)"
    return "\n".join([*start, *block(pick.randint(3, 8), 0), end])


def check(seed):
    """Assert that it agrees with PyTorch, and return whether it compiled whole."""
    f = scripted(program(seed), "x, y")
    fast = strop.compile(f, fallback=["aten::cos", "aten::neg"] if seed % 2 else True)
    for call in range(3):
        inputs = torch.randn(2, 4, 4, generator=torch.Generator().manual_seed(call))
        ours, theirs = ([x.clone() for x in inputs] for _ in range(2))
        with warnings.catch_warnings(action="ignore"), torch.jit.optimized_execution(False):
            torch.testing.assert_close((fast(*ours), ours), (f(*theirs), theirs))
    return not fast.report.fallbacks
