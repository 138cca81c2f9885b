"""The one signature in C that all of a model's variants must share."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from strop.errors import UnsupportedError
from strop.export.description import Description
from strop.jit.compiled_variant import CompiledVariant
from strop.lowering.ir.reader import read
from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.builder import Builder, current
from strop.mhlo_builder.core.dtypes import DType
from strop.mhlo_builder.core.sizes import Dim
from strop.runtime import forms
from strop.runtime.interface import Interface
from strop.support import pytree
from strop.support.pytree import Branch, Constant, Leaf, Spec

from . import names

# For free axes with no example. With 2, an index of 1 is in range.
_LIKELY_SIZES = (2, 1, *range(3, 1025))


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    field: str
    dtype: DType
    shape: tuple[int | None, ...]  # None where it varies
    is_changed: bool = False


class CVariant:
    """A variant, with what a call in C needs to know of it."""

    def __init__(self, variant: CompiledVariant, interface: Interface) -> None:
        self.variant, self.interface = variant, interface
        self.value_guards, self.is_random = variant.value_guards, variant.seeds is not None
        self.writes = interface.writes  # each changed input's output
        with Builder().active():
            function, facts = read(variant.module), current().facts
            self._assumptions = [a for a in facts.assumptions if not facts.needs_data(a.size)]
            self._inputs = [x.shape for x in function.parameters]
            outputs = [(x.dtype, x.shape) for x in function.results]
        self.symbols = sorted(sizes.symbols(*chain(*self._inputs)))
        # The numbers in the result that are known already. They count as further outputs.
        self.constants: list[np.ndarray] = []
        self.result = self._with_outputs(interface.result, len(outputs))
        self.outputs = [*outputs, *((x.dtype, ()) for x in self.constants)]
        self.results = [x.position for _, x in pytree.walk(self.result) if isinstance(x, Leaf)]

    def _with_outputs(self, spec: Spec, first: int) -> Spec:
        if isinstance(spec, Branch):
            return spec._replace(children=[self._with_outputs(x, first) for x in spec.children])
        if isinstance(spec, Constant) and isinstance(spec.value, int | float):
            self.constants.append(np.array(spec.value))
            return Leaf(first + len(self.constants) - 1, is_tensor=False)
        return spec

    def names(self) -> list[str]:
        """Return those of the results."""
        known = pytree.names(forms.named_results(self.result))
        known |= enumerate(self.interface.outputs)
        return [known[position] for position in self.results]

    def shapes(self, chosen: Mapping[str, int], guess: int = 2) -> list[list[int]]:
        """Return the inputs' shapes. A size that is not chosen is the example's, or the guess."""
        return [[_value(size, chosen, guess) for size in shape] for shape in self._inputs]

    def covers(self, chosen: Mapping[str, int], guess: int = 2) -> bool:
        with suppress(ZeroDivisionError):
            values = ((a.exact, _value(a.size, chosen, guess)) for a in self._assumptions)
            return all(value == 0 if is_exact else value >= 0 for is_exact, value in values)
        return False

    def example(self) -> list[list[int]]:
        return self.shapes({}, next((n for n in _LIKELY_SIZES if self.covers({}, n)), 2))

    def __str__(self) -> str:
        """Return the call in Python. It spells out all that C's types cannot vary."""
        inputs = [(x.dtype, x.shape) for x in self.variant.program.inputs]
        arguments = (f"{k}={_spelled(v, inputs)}" for k, v in self.interface.arguments.items())
        return f"({', '.join(arguments)}) -> {_spelled(self.result, self.outputs)}"


def _spelled(spec: Spec, types: Sequence[tuple[DType, Sequence[Any]]]) -> str:
    def leaf(x: Leaf) -> str:
        dtype, shape = types[x.position]
        return f"{dtype} of rank {len(shape)}"

    return pytree.spelled(spec, leaf)


def _value(size: Dim, chosen: Mapping[str, int], guess: int) -> Any:
    def value(atom: sizes.Atom) -> int | None:
        if atom.kind != "symbol":
            return None
        return chosen.get(str(atom), guess if atom.example is None else atom.example)

    return sizes.rewrite(size, value)


@dataclass(frozen=True)
class Signature:
    cases: Sequence[CVariant]  # in the order in which to try them
    inputs: Sequence[Port]
    outputs: Sequence[Port]


def signature_of(described: Description) -> Signature:
    cases = [CVariant(*pair) for pair in described.variants]
    _refuse_unless_plain(cases)
    first, program = cases[0], cases[0].variant.program
    given = first.interface.inputs
    inputs = [
        Port(
            name,
            field,
            program.inputs[n].dtype,
            _common([case.variant.program.inputs[n].shape for case in cases]),
            any(n in case.writes for case in cases),
        )
        for n, (name, field) in enumerate(zip(given, names.fields(given), strict=True))
    ]
    got = first.names()
    outputs = [
        Port(
            name,
            field,
            first.outputs[first.results[n]][0],
            _common([case.outputs[case.results[n]][1] for case in cases]),
        )
        for n, (name, field) in enumerate(zip(got, names.fields(got), strict=True))
    ]
    return Signature(cases, inputs, outputs)


def _refuse_unless_plain(cases: Sequence[CVariant]) -> None:
    for interface in (case.interface for case in cases):
        state = [key for key, spec in interface.state.items() if pytree.paths(spec)]
        if state := list(dict.fromkeys([*state, *interface.assigns])):
            raise UnsupportedError(
                f"a C library keeps no state between calls, and the model has {', '.join(state)}: "
                "pass the state in and return it"
            )
    if len(calls := dict.fromkeys(map(str, cases))) > 1:
        raise UnsupportedError(
            "a C library has one signature, so compile and export a model for each of these calls:"
            + "".join(f"\n  {call}" for call in calls)
        )


def _common(shapes: Sequence[Sequence[Any]]) -> tuple[int | None, ...]:
    return tuple(
        axis[0] if all(isinstance(size, int) and size == axis[0] for size in axis) else None
        for axis in zip(*shapes, strict=True)
    )
