"""A module's configuration: all of it that a graph is specialized on.

Changing a mode, an attribute, a hook or a submodule's kind makes another configuration. A module
with other tensors of the same shapes is in the same one, and its weights just follow them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence, Set
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import torch

from strop.errors import ModelError
from strop.frontends.pytorch.ir.graph import Graph
from strop.frontends.pytorch.ir.state import LiftedTensor, ModuleAttribute
from strop.guards.objects import Binding
from strop.guards.observer import Reads
from strop.guards.snapshot import Snapshot
from strop.guards.snapshot_guard import SnapshotGuard
from strop.guards.writes import TensorWeight
from strop.support import limits
from strop.support.pytree import Branch, Constant, walk

from .call_guards import CallKind, GuardedGraph
from .model_copy import RestartTrace, TraceRequest


class Configuration:
    def __init__(self, key: Hashable, state: Sequence[ModuleAttribute]) -> None:
        self.key, self.state = key, state  # the attributes that calls assign
        self.tensors: list[torch.Tensor] = []
        self.lifted: dict[int, LiftedTensor] = {}  # those that graphs use, by their positions
        self.written: set[LiftedTensor] = set()  # those that some graph changes in place
        self.members: Set[int] = frozenset()  # the ids of the model's objects
        self.identified: list[Any] = []  # what the key has the ids of
        self.guarded: dict[CallKind, list[GuardedGraph]] = defaultdict(list)
        self.remembered: dict[Hashable, Graph] = {}  # by the key of each call that has been seen
        self.refused = 0  # calls, for want of room for more graphs

    def graphs(self) -> list[Graph]:
        return [entry.graph for each in list(self.guarded.values()) for entry in each]


class Configurations:
    """Tells which configuration a model is in, and keeps those that it has been traced in."""

    def __init__(self, model: Any) -> None:
        self._reads, self._model = Reads(), model
        self.known: dict[Hashable, Configuration] = {}  # those that have graphs
        self._state = WeakKeyDictionary[torch.nn.Module, dict[str, None]]()
        self._watched: tuple[SnapshotGuard, Configuration] | None = None

    def unchanged(self) -> Configuration | None:
        """Return the one that the model was last seen in, if it surely still is."""
        watched = self._watched
        return watched[1] if watched and watched[0].holds() else None

    def guard(self) -> Callable[[], bool]:
        watched = self._watched
        return lambda: watched is not None and self._watched is watched and watched[0].holds()

    def graphs(self) -> list[Graph]:
        return [graph for config in self.known.values() for graph in config.graphs()]

    def has_room(self, config: Configuration) -> bool:
        """Return whether it may get another graph. One that has come to stay evicts the others."""
        if len(self.graphs()) >= limits.VARIANTS:
            config.refused += 1
            if config.refused > limits.VARIANTS:
                self.known = {key: each for key, each in self.known.items() if key == config.key}
        return len(self.graphs()) < limits.VARIANTS

    def refresh(self) -> Configuration:
        """Return the configuration of the model as it is now, and guard that."""
        snapshot, key, state = self._described(None)
        latest = self._watched and self._watched[1]
        known = latest if latest and latest.key == key else self.known.get(key)
        config = known or Configuration(key, state)
        config.tensors = snapshot.instances(torch.Tensor)
        for position, lifted in config.lifted.items():
            lifted.owner.follow(config.tensors[position])
        self._enter(config, snapshot)
        if config is not latest:
            self._forget_departed(config, snapshot)
        return config

    def request(
        self, config: Configuration, count: int, spec: Branch, leaves: Sequence[Any]
    ) -> TraceRequest:
        """Return a call to trace on all of the model, with the attributes that none has read."""
        for _, part in walk(spec):
            if isinstance(part, Constant) and part.kind is FunctionType:
                self._include("an argument", part.value)
        snapshot = Snapshot([("self", self._model), *self._reads.roots()])
        if not (self._watched and self._watched[0].holds() and self._watched[1] is config):
            raise RestartTrace  # another thread has changed it
        require_initialized(snapshot.instances(torch.Tensor))
        return TraceRequest(self._model, count, config.state, spec, leaves, snapshot, self._reads)

    def note_reads(self, config: Configuration, of: Snapshot) -> None:
        """Describe a configuration again, after a trace has shown more that the model reads."""
        snapshot, key, state = self._described(of)
        tensors = snapshot.instances(torch.Tensor)
        positions = {id(x): n for n, x in enumerate(tensors)}
        config.lifted = {positions[id(config.tensors[n])]: x for n, x in config.lifted.items()}
        self.known.pop(config.key, None)
        config.key, config.state, config.tensors = key, state, tensors
        self._enter(config, snapshot)

    def lift(
        self, config: Configuration, tensors: Sequence[torch.Tensor], of: Snapshot
    ) -> list[LiftedTensor]:
        """Make an attribute of each tensor that a trace has used, and keep the configuration."""
        self.note_reads(config, of)
        known = {id(x) for x in config.tensors}
        if strays := [x for x in tensors if id(x) not in known]:  # as from a function's cache
            for x in strays:
                self._include("tensor", x)
            self.note_reads(config, of)
        positions = {id(x): n for n, x in enumerate(config.tensors)}
        for x in tensors:
            name = of.path(x).removeprefix("self.") or "tensor"
            lifted = LiftedTensor(TensorWeight(name, x), name.rpartition(".")[2])
            config.lifted.setdefault(positions[id(x)], lifted)
        self.known[config.key] = config
        return [config.lifted[positions[id(x)]] for x in tensors]

    def _include(self, name: str, value: Any) -> None:
        """Guard one more object."""
        self._reads.bindings.setdefault((id(value), ""), Binding({name: value}, name))

    def add_state(self, attributes: Sequence[ModuleAttribute]) -> None:
        """The graphs so far take these for constants."""
        for attribute in attributes:
            self._state.setdefault(attribute.owner, {})[attribute.name] = None
        if attributes:
            self.known.clear()
        self._watched = None

    def _described(self, of: Snapshot | None) -> tuple[Snapshot, Hashable, list[ModuleAttribute]]:
        names = {id(owner): names for owner, names in self._state.items()}

        def keeps(owner: Any, name: str, value: Any) -> bool:
            return self._reads.include(owner, name, value) and name not in names.get(id(owner), ())

        snapshot = Snapshot([("self", self._model), *self._reads.roots()], keeps, of)
        owners = snapshot.instances(torch.nn.Module) if names else ()
        state = [ModuleAttribute(x, name) for x in owners for name in names.get(id(x), ())]
        return snapshot, (snapshot.signature(), *state), state

    def _enter(self, config: Configuration, snapshot: Snapshot) -> None:
        state = defaultdict[int, set[str]](set)
        for attribute in config.state:
            state[id(attribute.table())].add(attribute.name)
        config.members, config.identified = frozenset(snapshot.nodes), snapshot.identified()
        self._watched = SnapshotGuard(snapshot, dict(state)), config

    def _forget_departed(self, config: Configuration, snapshot: Snapshot) -> None:
        """Another configuration must not keep alive the memory that the model has let go of."""
        for key, other in list(self.known.items()):
            weights = [lifted.owner for lifted in other.lifted.values()]
            parts = [*(weight.tensor for weight in weights), *(a.owner for a in other.state)]
            is_left = any(x not in snapshot for x in parts) or any(w.has_moved for w in weights)
            if is_left and other is not config:
                del self.known[key]


def require_initialized(tensors: Sequence[torch.Tensor]) -> None:
    if any(map(torch.nn.parameter.is_lazy, tensors)):
        raise ModelError("the module has lazy parameters: call it once before compiling it")
