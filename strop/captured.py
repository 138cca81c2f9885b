"""A PyTorch model's graphs so far, each with its segment."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from strop.errors import NeedsOriginal
from strop.frontends.pytorch.capture import Capture
from strop.frontends.pytorch.ir import Graph
from strop.locks import fork_waits
from strop.machine import Machine
from strop.model import Arity, redirection
from strop.report import Fallback
from strop.segments import Segment, Settings
from strop.variants import Execute, Variant, Variants


class Captured:
    def __init__(self, capture: Capture, settings: Settings) -> None:
        self.capture, self.settings = capture, settings
        self.segments: dict[Graph, Segment] = {}
        # The model may take `*inputs`. A call says more.
        self.arity = Arity(1, len(capture.parameters) or sys.maxsize)

    @property
    def graphs(self) -> list[Graph]:
        """It is empty for a plain module that nothing has called."""
        own = getattr(self.capture, "graph", None)
        return list(self.segments) or ([] if own is None else [own])

    def prepare(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        """Compile for a call, and change nothing."""
        graph, values = self.capture.select(arguments, keywords)
        segment = self.segments.get(graph) or self._add(graph, arguments, keywords)
        segment.prepare(values)

    def call(self, arguments: Sequence[Any], keywords: Mapping[str, Any], run: Execute) -> Any:
        graph, values = self.capture.select(arguments, keywords)
        if redirect := redirection():
            return redirect(Segment(graph, self.settings).variants, values, {})
        segment = self.segments.get(graph) or self._add(graph, arguments, keywords)
        try:
            return segment(values, run)
        except NeedsOriginal:
            with self.settings.gradients:
                return self.capture.original(*arguments, **keywords)

    @fork_waits()
    def _add(self, graph: Graph, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Segment:
        """Take in a new graph, and the form of the call that it is for."""
        self.arity = Arity(len(arguments), len(arguments), list(keywords))
        return self.segments.setdefault(graph, Segment(graph, self.settings))

    def on(self, machine: Machine) -> Captured:
        """Return the same programs, to run through another driver."""
        moved = copy(self)
        moved.settings = replace(self.settings, machine=machine)
        moved.segments = {graph: each.on(machine) for graph, each in self.segments.copy().items()}
        return moved

    def all_variants(self) -> list[Variants]:
        return [each.variants for top in list(self.segments.values()) for each in top.walk()]

    def latest(self) -> list[Variant | Fallback]:
        leaves = (leaf for top in list(self.segments.values())[-1:] for leaf in top.leaves())
        return [
            step
            for leaf in leaves
            for step in ([leaf] if isinstance(leaf, Fallback) else leaf.variants.compiled[-1:])
        ]
