"""Get a module's program, lowering only what is new, and keep it up to date with its weights."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from strop.jit.options import Machine
from strop.lowering.target import Target
from strop.runtime.native.pool import default_threads
from strop.runtime.program import Program
from strop.support.locks import fork_waits, new_lock
from strop.support.weights import Weight

if TYPE_CHECKING:
    from strop.mhlo_builder.stablehlo.writer import Module

_NO_ARRAY = np.empty(0, np.uint8)


class Programs:
    """Those of one model. Modules that differ only in their replaceable weights share one."""

    def __init__(self) -> None:
        self.compilations = 0
        self._lowered: dict[Hashable, tuple[Program, list[np.ndarray]]] = {}

    def for_copy(self) -> Programs:
        """Return the same programs for another model, which counts its own compilations."""
        other = Programs()
        other._lowered = self._lowered
        return other

    def get(self, module: Module, target: Target, machine: Machine) -> Program:
        """Return the program from this process, or from the machine's cache, or lowered now."""
        if machine.cache is None:
            return self.template(module, target).with_weights(module.weights)
        key, weights = machine.cache.identify(module, target)
        if stored := machine.cache.load(key, weights):
            return stored[0]
        program = self.template(module, target).with_weights(module.weights)
        return machine.cache.store(key, program, machine.threads)

    @fork_waits()
    def template(self, module: Module, target: Target) -> Program:
        """Return the program without the replaceable weights. One from a cache has them packed."""
        from strop.lowering.pipeline import lower

        literals = [x for name, x in module.weights.items() if name not in module.replaceable]
        key = hashlib.sha256(module.text().encode()).digest(), target, *map(id, literals)
        if key not in self._lowered:
            absent = dict.fromkeys(module.replaceable, _NO_ARRAY)
            program = lower(module, target, cores=default_threads())
            self._lowered[key] = program.with_weights(absent), literals
            self.compilations += 1
        return self._lowered[key][0]


class Code:
    """A module and its program, with the arrays that its weights have now."""

    def __init__(self, module: Module, machine: Machine, programs: Programs) -> None:
        self._programs, self._target = programs, machine.target
        self._current = module, programs.get(module, machine.target, machine)
        self._template: Program | None = None
        self._epoch, self._lock = object(), new_lock()

    def current(self) -> tuple[Module, Program]:
        if self._epoch is not (epoch := Weight.epoch):
            with self._lock:
                module = self._current[0]
                now = {name: weight.array for name, weight in module.replaceable.items()}
                if any(x is not module.weights[name] for name, x in now.items()):
                    module = replace(module, weights={**module.weights, **now})
                    self._template = self._template or self._programs.template(module, self._target)
                    self._current = module, self._template.with_weights(now)
                self._epoch = epoch
        return self._current
