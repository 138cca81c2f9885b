"""A graph of either framework, and the calls to make of it.

Values go by name: `x1` is an input, `w2` a weight and `v3` a step's result.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from textwrap import indent
from typing import TypeAlias

import numpy as np

Arrays: TypeAlias = Mapping[str, np.ndarray]
Domain: TypeAlias = Callable[[np.ndarray], bool]


class Rounding(IntEnum):
    """How far two right results may be apart."""

    EXACT = 0
    RELATIVE = 1  # as far as the last digits of the operands and of the result explain
    ABSOLUTE = 2  # and those of 1, which the formula adds or subtracts


@dataclass(frozen=True)
class Step:
    results: tuple[str, ...]
    code: str  # a Python expression, for ONNX too
    rounding: Rounding = Rounding.EXACT
    domain: Domain | None = None  # of each operand; outside it the framework promises nothing
    overwrites: str = ""
    terms: int = 0  # of its longest sum, where the sizes of its operands and results hide that

    @property
    def operands(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"\b[xwv]\d+\b", self.code)))

    def __str__(self) -> str:
        return f"{', '.join(self.results)} = {self.code}"


@dataclass(frozen=True)
class Block:
    """Steps that take `carried` from `start` to `end`: if `control` is true, or so many times."""

    results: tuple[str, ...]  # the last `carried`; for a loop, maybe also the stack of them all
    control: str
    start: str
    carried: str
    steps: Sequence[Step | Block]
    end: str
    counter: str = ""  # only a loop has one
    stop: str = ""  # ends a loop early

    @property
    def operands(self) -> list[str]:
        inner = {self.carried, self.counter, *(x for step in self.steps for x in step.results)}
        read = [self.control, self.start, self.end, *operands(self.steps)]
        return [name for name in dict.fromkeys(read) if name not in inner]

    def __str__(self) -> str:
        """Return it as TorchScript."""
        last, *stacks = self.results
        before = [f"{self.carried} = {self.start}.clone()", *(f"{x}s = []" for x in stacks)]
        header, body = f"if bool({self.control}):", list(map(str, self.steps))
        if self.counter:
            header = f"for {self.counter}i in range(int({self.control})):"
            body.insert(0, f"{self.counter} = torch.tensor({self.counter}i)")
        body.append(f"{self.carried} = {self.end}.clone()")
        body += [f"{x}s.append({self.end}.clone())" for x in stacks]
        body += [f"if bool({self.stop}):\n    break"] if self.stop else []
        after = [f"{last} = {self.carried}", *(f"{x} = torch.stack({x}s)" for x in stacks)]
        return "\n".join([*before, header, indent("\n".join(body), "    "), *after])


def operands(steps: Sequence[Step | Block]) -> Iterator[str]:
    return (name for step in steps for name in step.operands)


@dataclass(frozen=True)
class Graph:
    calls: Sequence[Arrays]  # an axis is free if its size differs between them
    weights: Arrays
    steps: Sequence[Step | Block]
    outputs: Sequence[str]

    def shape(self, name: str) -> list[int | str]:
        """Return an input's shape. A free axis is named after its sizes."""
        axes = zip(*(call[name].shape for call in self.calls), strict=True)
        return [n[0] if len(set(n)) == 1 else "n" + "_".join(map(str, n)) for n in axes]

    def pruned(self) -> Graph:
        """Return it without the inputs and weights that nothing reads."""
        read = {*self.outputs, *operands(self.steps)}
        weights, *calls = (
            {name: x for name, x in arrays.items() if name in read}
            for arrays in (self.weights, *self.calls)
        )
        return Graph(calls, weights, self.steps, self.outputs)

    def code(self) -> str:
        return "\n".join([*map(str, self.steps), f"return {', '.join(self.outputs)},"])

    def __str__(self) -> str:
        lines = [f"{name}: {x.dtype}{self.shape(name)}" for name, x in self.calls[0].items()]
        lines += [
            f"{name}: {x.dtype}{list(x.shape)}" + (f" = {x.tolist()}" if 0 < x.size < 7 else "")
            for name, x in self.weights.items()
        ]
        return "\n".join([*lines, self.code()])
