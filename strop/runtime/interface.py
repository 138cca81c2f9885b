"""How a saved program of the kind "arrays" is called, and the variant that calls it so."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from strop.errors import InputError
from strop.support import pytree
from strop.support.arrays import as_input, viewed
from strop.support.calls import Call
from strop.support.pytree import Leaf, Spec
from strop.support.writes import Writes

from . import forms
from .archive import Entry
from .gpu.device_inputs import on_device
from .gpu.driver import Devices
from .loaded import LoadedVariant
from .runner import Seeds

_SPECS_BY_NAME = ("arguments", "state", "assigns")


@dataclass(frozen=True)
class Interface:
    """docs/format.md explains the fields."""

    arguments: Mapping[str, Spec]
    result: Spec
    state: Mapping[str, Spec] = field(default_factory=dict)
    assigns: Mapping[str, Spec] = field(default_factory=dict)
    writes: Mapping[int, int] = field(default_factory=dict)  # each changed input's output
    contiguous: bool = False
    limits: Sequence[Any] = ()
    guesses: Collection[str] = ()
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()

    def encoded(self) -> dict[str, Any]:
        specs = {name: forms.encode_all(getattr(self, name)) for name in _SPECS_BY_NAME}
        writes = [[*pair] for pair in self.writes.items()]
        return vars(self) | specs | {"result": forms.encode(self.result), "writes": writes}

    @staticmethod
    def decode(encoded: Mapping[str, Any]) -> "Interface":
        fields: dict[str, Any] = {name: encoded[name] for name in Interface.__match_args__}
        fields |= {name: forms.decode_all(encoded[name]) for name in _SPECS_BY_NAME}
        fields |= {"result": forms.decode(encoded["result"]), "writes": dict(encoded["writes"])}
        return Interface(**fields)


class NamedCall(NamedTuple):
    arguments: Mapping[str, Any]
    loosely: bool  # as `forms.match` has it


class SavedVariant(LoadedVariant):
    def __init__(
        self,
        entry: Entry,
        threads: int,
        seeds: Seeds,
        devices: Devices | None,
        defaults: Mapping[str, Spec],
        state: dict[str, Any],
    ) -> None:
        """It shares the `state` with the model's other variants."""
        super().__init__(entry, threads, seeds, devices)
        self.interface = interface = Interface.decode(entry.interface)
        self._defaults, self._state = defaults, state
        self.pack, self.guesses = pytree.filler(interface.result), interface.guesses
        is_pure = not (interface.writes or interface.state or interface.assigns)
        changes = _Changes(interface.writes, interface.inputs, interface, state)
        self.changes = None if is_pure and not interface.contiguous else changes
        self._check()

    def _check(self) -> None:
        """Native code must not get other inputs than it takes."""
        interface, guards = self.interface, self.value_guards
        inputs, outputs = self.program.inputs, self.program.outputs
        given = _leaves([interface.result, *interface.assigns.values()])
        taken = [n for n, _ in _leaves([*interface.arguments.values(), *interface.state.values()])]
        if not (
            sorted(taken) == [*range(len(interface.inputs))]
            and len(taken) == len(inputs) - self.runner.added
            and {*interface.writes, *guards, *(n for n, *_ in interface.limits)} <= {*taken}
            and {*(m for m, _ in given), *interface.writes.values()} <= {*range(len(outputs))}
            and all(
                (outputs[m].dtype, outputs[m].rank) == (inputs[n].dtype, len(inputs[n].shape))
                for n, m in interface.writes.items()
            )
            and all(
                axis < len(inputs[n].shape) if axis is not None else not inputs[n].shape
                for n, axis, *_ in interface.limits
            )
            and all(is_tensor or not outputs[m].rank for m, is_tensor in given)
            and all(n < guard.example.size for guard in guards.values() for n in guard.free)
        ):
            raise ValueError("an interface does not fit its program")

    def __str__(self) -> str:
        items = [*self.interface.arguments.items(), *self.interface.state.items()]
        return f"({', '.join(f'{name}: {pytree.spelled(x, self.spelled)}' for name, x in items)})"

    def bind(self, request: NamedCall) -> Call | str:
        names, devices = self.interface.inputs, self.runner.devices
        try:
            originals = [*map(viewed, self._leaves(*request))]
            arrays = [
                as_input(name, stated.dtype, x, devices and on_device(x, devices))
                for name, stated, x in zip(names, self.program.inputs, originals, strict=False)
            ]
        except InputError as error:
            return str(error)
        for n, axis, least, most in self.interface.limits:
            value = arrays[n].item() if axis is None else arrays[n].shape[axis]
            if value not in range(least, most + 1):
                return f"{names[n]} has changed since it was compiled"
        return Call(arrays, originals=originals)

    def _leaves(self, named: Mapping[str, Any], loosely: bool) -> list[Any]:
        leaves, arguments, defaults = dict[int, Any](), self.interface.arguments, self._defaults
        for name in named.keys() - arguments.keys():
            if name not in defaults:
                raise InputError(f"it takes no input {name!r}")
            forms.match(defaults[name], named[name], name, leaves, loosely)
        for name, spec in arguments.items():
            if name not in named and name not in defaults:
                raise InputError(f"the input {name!r} is missing")
            value = named[name] if name in named else pytree.unflatten(defaults[name], ())
            forms.match(spec, value, name, leaves, loosely)
        for key, spec in self.interface.state.items():
            forms.match(spec, self._state[key], key, leaves, loosely)
        return [leaves[n] for n in range(len(leaves))]


@dataclass(frozen=True)
class _Changes(Writes):
    """Changes a call's inputs and the model's state as the source would."""

    interface: Interface
    state: dict[str, Any]

    def begin(self, call: Call, updates: Mapping[int, int]) -> dict[int, int]:
        arrays = (x for x in call.originals if isinstance(x, np.ndarray))
        if self.interface.contiguous and not all(x.flags.c_contiguous for x in arrays):
            raise InputError("what the model does depends on strides: give it contiguous inputs")
        return super().begin(call, updates)

    def commit(self, call: Call, arrays: list[Any]) -> None:
        super().commit(call, arrays)
        self.state.update(
            {key: pytree.filler(x)(arrays) for key, x in self.interface.assigns.items()}
        )


def _leaves(specs: Sequence[Spec]) -> list[Leaf]:
    return [part for spec in specs for _, part in pytree.walk(spec) if isinstance(part, Leaf)]
