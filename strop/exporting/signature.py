"""The one signature in C that all of a model's variants must share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from strop import shipping
from strop.errors import UnsupportedError
from strop.lowering.reader import read
from strop.mhlo_builder import sizes
from strop.mhlo_builder.builder import Builder, current
from strop.mhlo_builder.dtypes import DType
from strop.mhlo_builder.facts import Assumption
from strop.mhlo_builder.sizes import Dim
from strop.model import CompiledModel
from strop.runtime import forms
from strop.runtime.demands import Demand
from strop.variants import Variant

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


@dataclass(frozen=True, eq=False)
class Case:
    variant: Variant
    interface: Mapping[str, Any]

    @property
    def demands(self) -> Mapping[int, Demand]:
        return self.variant.values

    @property
    def is_random(self) -> bool:
        return self.variant.seeds is not None

    @property
    def results(self) -> list[int]:
        """The program's outputs that the caller gets."""
        return [position for position, _ in forms.paths(self.interface["result"], "")]

    @property
    def writes(self) -> dict[int, int]:
        """The output that each changed input is to hold."""
        return dict(self.interface["writes"])

    @cached_property
    def shapes(self) -> tuple[list[Sequence[int]], list[Sequence[Dim]]]:
        """The shapes of inputs that it covers, and those of the program's outputs in any call."""
        with Builder().active():
            function, facts = read(self.variant.module), current().facts
            assumptions = [a for a in facts.assumptions if not facts.needs_data(a.size)]
            guess = next((n for n in _LIKELY_SIZES if all(_holds(a, n) for a in assumptions)), 2)
            inputs = [[_example(n, guess) for n in x.shape] for x in function.parameters]
            return [*inputs], [x.shape for x in function.results]

    def __str__(self) -> str:
        """Return the call in Python. It spells out all that C's types cannot vary."""
        interface, program = self.interface, self.variant.program

        def given(leaf: forms.Leaf) -> str:
            x = program.inputs[leaf.position]
            return f"{x.dtype} of rank {len(x.shape)}"

        def got(leaf: forms.Leaf) -> str:
            x = program.outputs[leaf.position]
            return f"{x.dtype} of rank {x.rank}"

        arguments = (
            f"{k}={forms.spelled(form, given)}" for k, form in interface["arguments"].items()
        )
        return f"({', '.join(arguments)}) -> {forms.spelled(interface['result'], got)}"


def _example(size: Dim, guess: int) -> Any:
    def value(atom: sizes.Atom) -> int | None:
        return guess if atom.kind == "symbol" and atom.example is None else atom.example

    return sizes.rewrite(size, value)


def _holds(assumption: Assumption, guess: int) -> bool:
    try:
        value = _example(assumption.size, guess)
    except ZeroDivisionError:
        return False
    return value == 0 if assumption.exact else value >= 0


@dataclass(frozen=True)
class Signature:
    cases: Sequence[Case]  # in the order in which to try them
    inputs: Sequence[Port]
    outputs: Sequence[Port]


def signature_of(model: CompiledModel) -> Signature:
    # A variant that was compiled after a wrong guess also covers the calls that it was right for.
    cases = [Case(*pair) for pair in shipping.variants(model)]
    cases.sort(key=lambda case: len(case.variant.guesses))
    _refuse_unless_plain(cases)
    first, program = cases[0], cases[0].variant.program
    given = first.interface["inputs"]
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
    got = [first.interface["outputs"][position] for position in first.results]
    outputs = [
        Port(
            name,
            field,
            program.outputs[first.results[n]].dtype,
            _common([case.shapes[1][case.results[n]] for case in cases]),
        )
        for n, (name, field) in enumerate(zip(got, names.fields(got), strict=True))
    ]
    return Signature(cases, inputs, outputs)


def _refuse_unless_plain(cases: Sequence[Case]) -> None:
    for interface in (case.interface for case in cases):
        state = [key for key, form in interface["state"].items() if any(forms.paths(form, key))]
        if state := list(dict.fromkeys([*state, *interface["assigns"]])):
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
