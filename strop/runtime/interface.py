"""Call one saved program as its interface of the kind "arrays" says."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from strop.errors import InputError
from strop.support.arrays import as_input, to_numpy

from . import forms
from .gpu.device_inputs import on_device
from .loaded import LoadedProgram
from .native.host import CallPlan
from .updates import in_place_updates


class Bound(NamedTuple):
    plan: CallPlan
    arrays: list[Any]  # as the program takes them
    originals: list[Any]  # what those were made from


class SavedVariant:
    def __init__(self, loaded: LoadedProgram, defaults: Mapping[str, forms.Form]) -> None:
        self.loaded, interface = loaded, loaded.entry.interface
        self._defaults, self._names = defaults, list[str](interface["inputs"])
        self._default_values = {name: forms.filler(form)(()) for name, form in defaults.items()}
        self.arguments, self._state = dict(interface["arguments"]), dict(interface["state"])
        self.pack, self.guesses = forms.filler(interface["result"]), set(interface["guesses"])
        self._assigns = {key: forms.filler(form) for key, form in interface["assigns"].items()}
        self._writes, self._contiguous = dict(interface["writes"]), interface["contiguous"]
        self._limits = [(n, axis, range(a, b + 1)) for n, axis, a, b in interface["limits"]]
        updates = in_place_updates(loaded.program)
        self._in_place = {out: n for n, out in self._writes.items() if updates.get(out) == n}
        # Whether the arrays' shapes and types alone decide that it covers a call, and how.
        self.is_plain = not (loaded.entry.demands or loaded.entry.is_random or self.guesses)
        self.is_plain &= not (self._writes or self._state or self._contiguous)
        self._check(interface)

    def _check(self, interface: Mapping[str, Any]) -> None:
        """Native code must not get other inputs than it takes."""
        entry, count = self.loaded.entry, len(self._names)
        inputs, outputs = entry.program.inputs, entry.program.outputs
        taken = _positions([*self.arguments.values(), *self._state.values()])
        results = [interface["result"], *interface["assigns"].values()]
        given = _positions(results)
        if not (
            sorted(taken) == [*range(count)]
            and count == len(inputs) - self.loaded.added
            and {*self._writes, *entry.demands, *(n for n, _, _ in self._limits)} <= {*taken}
            and {*given, *self._writes.values()} <= {*range(len(outputs))}
            and all(
                (outputs[m].dtype, outputs[m].rank) == (inputs[n].dtype, len(inputs[n].shape))
                for n, m in self._writes.items()
            )
            and all(
                axis < len(inputs[n].shape) if axis is not None else not inputs[n].shape
                for n, axis, _ in self._limits
            )
            and not any(outputs[m].rank for form in results for m in _numbers(form))
            and all(n < d.example.size for d in entry.demands.values() for n in d.free)
        ):
            raise ValueError("an interface does not fit its program")

    def __str__(self) -> str:
        def leaf(x: forms.Leaf) -> str:
            return self.loaded.spelled_input(x.position)

        items = [*self.arguments.items(), *self._state.items()]
        return f"({', '.join(f'{name}: {forms.spelled(form, leaf)}' for name, form in items)})"

    def bind(self, named: Mapping[str, Any], state: Mapping[str, Any], loosely: bool) -> Bound:
        """Take a call apart, or raise `InputError` with the reason that it is not covered."""
        leaves: dict[int, Any] = {}
        for name in named.keys() - self.arguments.keys():
            if name not in self._defaults:
                raise InputError(f"it takes no input {name!r}")
            forms.take_apart(self._defaults[name], named[name], name, leaves, loosely)
        for name, form in self.arguments.items():
            if name not in named and name not in self._defaults:
                raise InputError(f"the input {name!r} is missing")
            value = named[name] if name in named else self._default_values[name]
            forms.take_apart(form, value, name, leaves, loosely)
        for key, form in self._state.items():
            forms.take_apart(form, state[key], key, leaves, loosely)
        originals = [_viewed(leaves[n]) for n in range(len(leaves))]
        inputs, devices = self.loaded.program.inputs, self.loaded.devices
        arrays = [
            as_input(name, stated.dtype, x, devices and on_device(x, devices))
            for name, stated, x in zip(self._names, inputs, originals, strict=False)
        ]
        for n, axis, allowed in self._limits:
            if (arrays[n].item() if axis is None else arrays[n].shape[axis]) not in allowed:
                raise InputError(f"{self._names[n]} has changed since it was compiled")
        if (plan := self.loaded.plan(arrays)) is None:
            raise InputError("the shapes or the values break what it assumes")
        return Bound(plan, arrays, originals)

    def run(self, call: Bound, state: dict[str, Any]) -> Any:
        """Return what the call gives, and change its inputs and the state as the source would."""
        plan, arrays, originals = call
        self._require_as_assumed(originals)
        in_place = {out: n for out, n in self._in_place.items() if arrays[n] is originals[n]}
        outputs = self.loaded.executable.run(plan, self.loaded.inputs(arrays), in_place)
        for n, output in self._writes.items():
            if outputs[output] is not originals[n]:
                originals[n][...] = outputs[output]
        state.update({key: fill(outputs) for key, fill in self._assigns.items()})
        return self.pack(outputs)

    def _require_as_assumed(self, originals: Sequence[Any]) -> None:
        arrays = {n: x for n, x in enumerate(originals) if isinstance(x, np.ndarray)}
        for n in self._writes:
            what = f"the model changes the input {self._names[n]!r}, so that"
            if n not in arrays or not arrays[n].flags.writeable:
                raise InputError(f"{what} must be a writable array in the host's memory")
            if any(m != n and np.may_share_memory(x, arrays[n]) for m, x in arrays.items()):
                raise InputError(f"{what} must not share memory with another")
        if self._contiguous and not all(x.flags.c_contiguous for x in arrays.values()):
            raise InputError("what the model does depends on strides: give it contiguous inputs")


def _positions(each: Sequence[forms.Form]) -> list[int]:
    return [position for form in each for position, _ in forms.paths(form, "")]


def _numbers(form: forms.Form) -> list[int]:
    inner = [position for _, part in forms.parts(form) for position in _numbers(part)]
    return [form[1]] if form[0] == "number" else inner


def _viewed(value: Any) -> Any:
    """Return a numpy view of a PyTorch tensor on the CPU, and anything else as it is."""
    return to_numpy(value) if getattr(value, "is_cpu", False) else value
