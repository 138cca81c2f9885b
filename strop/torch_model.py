"""A compiled model as an `nn.Module`."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import torch

from strop.errors import UnsupportedError, warn
from strop.forwarding import Forwarding
from strop.locks import fork_waits
from strop.machine import Machine
from strop.model import Arity, CompiledModel
from strop.report import Fallback
from strop.saved_module import SavedModule
from strop.variants import Execute, Variant, Variants, execute

if TYPE_CHECKING:  # a model from a cache may never need the compiler
    from strop.caching.shortcuts import Shortcut
    from strop.captured import Captured
    from strop.frontends.pytorch.capture import Capture


class TorchModel(CompiledModel["Captured"], Forwarding):
    """Has the source's signature and output structure, and forwards other attributes to it.

    The source is not a submodule: `.half()` on this must not change it.
    """

    def __init__(
        self, machine: Machine, parts: Captured | None, shortcut: Shortcut | None = None
    ) -> None:
        Forwarding.__init__(self)
        super().__init__(machine, parts, shortcut)

    @property
    def _capture(self) -> Capture:
        return self._parts().capture

    def _forwarded_to(self) -> Any:
        return self._capture.original

    def __setattr__(self, name: str, value: Any) -> None:
        """What is read from the source is set there too."""
        is_own = name.startswith("_") or name == "training" or hasattr(type(self), name)
        if is_own or not hasattr(source := self._forwarded_to(), name):
            super().__setattr__(name, value)
            return
        setattr(source, name, value)
        if self._is_frozen(name):
            warn(
                f"{name!r} is set on the source, but forward() does not change it, so the compiled "
                "model keeps any value that it had: compile again"
            )

    def _is_frozen(self, name: str) -> bool:
        parts = self._parts()
        graphs = [graph for graph in parts.graphs if graph.body.outputs]
        is_state = any(attribute.name == name for graph in graphs for attribute in graph.state)
        return bool(graphs) and not is_state and not parts.settings.trainable

    def forward(self, /, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():  # it is a part of a model in `torch.compile`
            return torch.compiler.disable(self._call)(arguments, keywords)
        return self._call(arguments, keywords)

    @fork_waits()
    def to_torchscript(self) -> torch.jit.ScriptModule:
        """Return a module for `torch.jit.save`, with the programs so far and a copy of the state.

        It never compiles, and loads after `import strop.torchscript`.
        """
        from strop.torchscript.assembling import assemble

        return assemble(self._capture, self._parts().segments.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedModule, super().__reduce__()[1]

    def __deepcopy__(self, memo: Any) -> Self:
        """A copy shares the programs and the source, which is right unless that has state."""
        graphs = self._parts().graphs
        if not graphs or any(graph.state or not graph.body.outputs for graph in graphs):
            raise UnsupportedError(
                "a copy would share any state with the source module: compile a copy of that"
            )
        model = memo[id(self)] = copy.copy(self)
        shared = ("_machine", "_made", "_shortcut")
        own = {name: value for name, value in vars(self).items() if name not in shared}
        vars(model).update(copy.deepcopy(own, memo))  # its hooks
        return model

    def _call(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], run: Execute = execute
    ) -> Any:
        shortcut = self._shortcut
        if shortcut and run is execute and (result := shortcut(arguments, keywords)) is not None:
            return result
        return (self._made or self._parts()).call(arguments, keywords, run)

    def _arity(self) -> Arity:
        return self._parts().arity

    def _all_variants(self) -> list[Variants]:
        return self._parts().all_variants()

    def _latest(self) -> list[Variant | Fallback]:
        return self._parts().latest()
