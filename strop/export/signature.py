"""What the descriptions of every frontend's models share."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from strop.errors import UnsupportedError
from strop.jit.variants import Variant
from strop.runtime.forms import Form, Leaf, form_of, named_results, paths

Forms = Mapping[str, Form]


@dataclass
class Description:
    positional: list[str] = field(default_factory=list)
    defaults: dict[str, Form] = field(default_factory=dict)
    ignored: Sequence[str] = ()
    output_names: Sequence[str] | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    state: dict[str, Form] = field(default_factory=dict)
    arrays: list[np.ndarray] = field(default_factory=list)  # the leaves of the state
    variants: list[tuple[Variant, dict[str, Any]]] = field(default_factory=list)

    def model(self) -> dict[str, Any]:
        saved = ("positional", "defaults", "ignored", "output_names", "metadata", "state")
        return {name: getattr(self, name) for name in saved}

    def declare(self, parameters: Iterable[inspect.Parameter]) -> None:
        """Note what a Python signature says. A default that has no form cannot be spelled out."""
        for p in parameters:
            if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD):
                self.positional.append(p.name)
            with suppress(UnsupportedError):
                self.defaults[p.name] = form_of(p.default)

    def add(
        self,
        variant: Variant,
        arguments: Forms,
        result: Form,
        state: Forms | None = None,
        assigns: Forms | None = None,
        writes: Mapping[int, int] | None = None,
        contiguous: bool = False,
        limits: Sequence[Any] = (),
    ) -> None:
        """Add a variant. `writes` has the output that each changed input is to hold."""
        state, assigns, writes = state or {}, assigns or {}, writes or {}
        while (name := f"argument_{len(self.positional)}") in arguments:  # a part of *args
            self.positional.append(name)
        inputs = _names([*arguments.items(), *state.items()])
        outputs = {output: f"new_{inputs[n]}" for n, output in writes.items()}
        outputs |= _names((f"new_{name}", form) for name, form in assigns.items())
        outputs |= _names(self._results(result))
        interface = {
            "arguments": arguments,
            "state": state,
            "limits": list(limits),
            "result": result,
            "assigns": assigns,
            "writes": [[*pair] for pair in writes.items()],
            "contiguous": contiguous,
            "guesses": sorted(variant.guesses),
            "inputs": [inputs[n] for n in range(len(inputs))],
            "outputs": [outputs.get(n, f"unused_{n}") for n in range(len(variant.program.outputs))],
        }
        self.variants.append((variant, interface))

    def _results(self, result: Form) -> Iterable[tuple[str, Form]]:
        if (names := self.output_names) is not None:
            return zip(names, [result] if len(names) == 1 else result[1], strict=True)
        return named_results(result).items()


def _names(forms: Iterable[tuple[str, Form]]) -> dict[int, str]:
    return dict(pair for name, form in forms for pair in paths(form, name))


def leaves(tensors: Sequence[Any]) -> list[Leaf]:
    return [Leaf(n) for n in range(len(tensors))]
