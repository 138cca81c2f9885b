"""A compiled model as an `nn.Module`."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import torch

from strop.errors import NeedsOriginal, UnsupportedError
from strop.machine import Machine
from strop.model import CompiledModel, redirection
from strop.report import Fallback
from strop.saved_module import SavedModule
from strop.variants import Execute, Variant, Variants, execute

if TYPE_CHECKING:  # a model from a cache may never need the compiler
    from strop.caching.shortcuts import Shortcut
    from strop.frontends.pytorch.capture import Capture
    from strop.frontends.pytorch.ir import Graph
    from strop.segments import Segment, Settings


class TorchModel(CompiledModel, torch.nn.Module):
    """Has the source's signature and output structure, and forwards other attributes to it."""

    def __init__(self, capture: Capture, settings: Settings) -> None:
        torch.nn.Module.__init__(self)
        self.training = False
        # The source is not a submodule: `.half()` on this must not change it.
        self._capture, self._settings = capture, settings
        self._machine = settings.machine
        self._segments = {}

    @classmethod
    def _deferred(cls, shortcut: Shortcut, machine: Machine) -> Self:
        model = super()._deferred(shortcut, machine)
        torch.nn.Module.__init__(model)
        model.training = False
        return model

    @cached_property
    def _capture(self) -> Capture:
        return self._whole()._capture

    @cached_property
    def _settings(self) -> Settings:
        return self._whole()._settings

    @cached_property
    def _segments(self) -> dict[Graph, Segment]:
        return self._whole()._segments

    def forward(self, /, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():  # it is a part of a model in `torch.compile`
            return torch.compiler.disable(self._call)(arguments, keywords)
        return self._call(arguments, keywords)

    def to_torchscript(self) -> torch.jit.ScriptModule:
        """Return a module for `torch.jit.save`, with the programs so far and a copy of the state.

        It never compiles, and loads after `import strop.torchscript`.
        """
        from strop.torchscript.assembling import assemble

        return assemble(self._capture, self._segments)

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedModule, super().__reduce__()[1]

    def __deepcopy__(self, memo: Any) -> Self:
        """A copy shares the programs and the source, which is right unless that has state."""
        graphs: list[Any] = list(self._segments) or [getattr(self._capture, "graph", None)]
        if any(graph is None or graph.state or not graph.body.outputs for graph in graphs):
            raise UnsupportedError(
                "a copy would share any state with the source module: compile a copy of that"
            )
        model = memo[id(self)] = copy.copy(self)
        shared = ("_capture", "_settings", "_machine", "_segments", "_shortcut")
        own = {name: value for name, value in vars(self).items() if name not in shared}
        vars(model).update(copy.deepcopy(own, memo))  # its hooks
        return model

    def _select(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[Segment, Sequence[Any]]:
        graph, values = self._capture.select(arguments, keywords)
        if graph not in self._segments:
            self._example = range(len(arguments), len(arguments) + 1), list(keywords)
            from strop.segments import Segment

            self._segments.setdefault(graph, Segment(graph, self._settings))
        return self._segments[graph], values

    def _prepare(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        segment, values = self._select(arguments, keywords)
        segment.prepare(values)

    def _call(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], run: Execute = execute
    ) -> Any:
        if self._shortcut and (result := self._shortcut(arguments, keywords, run)) is not None:
            return result
        if redirect := redirection():
            from strop.segments import Segment

            graph, values = self._capture.select(arguments, keywords)
            return redirect(Segment(graph, self._settings).variants, values, {})
        segment, values = self._select(arguments, keywords)
        try:
            return segment(values, run)
        except NeedsOriginal:
            with self._settings.gradients:
                return self._capture.original(*arguments, **keywords)

    def _given(self) -> tuple[range, Sequence[str]]:
        most = len(self._capture.parameters) or sys.maxsize  # it may take `*inputs`
        return getattr(self, "_example", (range(1, most + 1), ()))

    def _on(self, machine: Machine) -> Self:
        model = copy.copy(self)
        model._settings, model._machine = replace(self._settings, machine=machine), machine
        model._segments = {graph: segment.on(machine) for graph, segment in self._segments.items()}
        return model

    def _every_variants(self) -> list[Variants]:
        return [
            each.variants for segment in self._segments.values() for each in segment.everything()
        ]

    def _latest(self) -> list[Variant | Fallback]:
        leaves = [
            leaf for segment in list(self._segments.values())[-1:] for leaf in segment.leaves()
        ]
        return [
            x
            for leaf in leaves
            for x in ([leaf] if isinstance(leaf, Fallback) else leaf.variants.compiled[-1:])
        ]

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
            return getattr(self._capture.original, name)
