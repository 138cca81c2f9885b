"""Get a module's program, lowering only what is new, and keep it up to date with its weights."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from strop.jit.cache import keys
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
    """Those of one model. Modules that differ only in their weights share one."""

    def __init__(self) -> None:
        self.compilations = 0
        self._lowered: dict[Hashable, Program] = {}

    def for_copy(self) -> Programs:
        """Return the same programs for another model, which counts its own compilations."""
        other = Programs()
        other._lowered = self._lowered
        return other

    def get(self, module: Module, target: Target, machine: Machine) -> Program:
        return self.template(module, target, machine).with_weights(module.weights)

    @fork_waits()
    def template(self, module: Module, target: Target, machine: Machine) -> Program:
        """Return the program without its weights: from this process, the cache or lowering."""

        def lowered() -> Program:
            from strop.lowering.pipeline import lower

            program = lower(module, target, cores=default_threads())
            self.compilations += 1
            return program.with_weights(dict.fromkeys(module.weights, _NO_ARRAY))

        # The text says all that lowering sees, so it covers the options and users' converters.
        seen = target, keys.digest(module.text().encode())
        if seen not in self._lowered:
            cache = machine.cache
            self._lowered[seen] = (
                cache.memo(keys.program_key(*seen), lowered) if cache else lowered()
            )
        return self._lowered[seen]


class Code:
    """A module and its program, with the arrays that its weights have now."""

    def __init__(self, module: Module, machine: Machine, programs: Programs) -> None:
        self.template = programs.template(module, machine.target, machine)
        self._current = module, self.template.with_weights(module.weights)
        self._epoch, self._lock = object(), new_lock()

    def current(self) -> tuple[Module, Program]:
        if self._epoch is not (epoch := Weight.epoch):
            with self._lock:
                module = self._current[0]
                now = {name: weight.array for name, weight in module.replaceable.items()}
                if any(x is not module.weights[name] for name, x in now.items()):
                    module = replace(module, weights={**module.weights, **now})
                    self._current = module, self.template.with_weights(module.weights)
                self._epoch = epoch
        return self._current
