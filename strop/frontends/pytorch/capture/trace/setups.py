"""Tell which setup a module is in: all of it that a graph depends on, but for tensors' elements.

Changing a mode, an attribute, a hook or a submodule's kind makes another setup. A module with
other tensors of the same shapes is in the same one, and its weights just follow them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence, Set
from typing import Any
from weakref import WeakKeyDictionary

import torch

from strop.errors import ModelError
from strop.frontends.pytorch.ir.state import LiftedTensor, ModuleAttribute
from strop.guards.objects import Binding
from strop.guards.observer import Reads
from strop.guards.snapshot import Snapshot
from strop.guards.snapshot_guard import SnapshotGuard
from strop.guards.writes import TensorWeight

from .standins import Again


class Setup:
    def __init__(self, key: Hashable, state: Sequence[ModuleAttribute]) -> None:
        self.key, self.state = key, state  # the attributes that calls assign
        self.tensors: list[torch.Tensor] = []
        self.held: dict[int, LiftedTensor] = {}  # those that graphs use, by their positions
        self.written: set[LiftedTensor] = set()  # those that some graph changes in place
        self.members: Set[int] = frozenset()  # the ids of the model's objects
        self.identified: list[Any] = []  # what the key has the ids of
        self.choices: dict[Hashable, list[Any]] = defaultdict(list)  # by kind of call
        self.remembered: dict[Hashable, Any] = {}  # a graph for each call that has been seen
        self.refused = 0  # calls, for want of room for more graphs


class Setups:
    def __init__(self, model: Any) -> None:
        self.reads, self._model = Reads(), model
        self.known: dict[Hashable, Setup] = {}  # those that have graphs
        self._state = WeakKeyDictionary[torch.nn.Module, dict[str, None]]()
        self._watched: tuple[SnapshotGuard, Setup] | None = None

    def unchanged(self) -> Setup | None:
        """Return the setup that the model was last seen in, if it surely still is."""
        watched = self._watched
        return watched[1] if watched and watched[0].holds() else None

    def guard(self) -> Callable[[], bool]:
        watched = self._watched
        return lambda: watched is not None and self._watched is watched and watched[0].holds()

    def look(self, of: Snapshot | None = None) -> Setup:
        """Return the setup of the model as it is, or as it is in a snapshot."""
        snapshot, key, state = self._described(of)
        latest = self._watched and self._watched[1]
        setup = latest if latest and latest.key == key else self.known.get(key) or Setup(key, state)
        setup.tensors = snapshot.instances(torch.Tensor)
        for position, held in setup.held.items():
            held.owner.follow(setup.tensors[position])
        self._enter(setup, snapshot)
        if setup is not latest:
            self._forget_departed(setup, snapshot)
        return setup

    def whole(self, setup: Setup) -> Snapshot:
        """Return all of the model, with the attributes that no call has read yet."""
        snapshot = Snapshot([("self", self._model), *self.reads.roots()])
        if not (self._watched and self._watched[0].holds() and self._watched[1] is setup):
            raise Again  # another thread has changed it
        if any(map(torch.nn.parameter.is_lazy, snapshot.instances(torch.Tensor))):
            raise ModelError("the module has lazy parameters: call it once before compiling it")
        return snapshot

    def widen(self, setup: Setup, of: Snapshot) -> None:
        """Describe the setup again, after a trace has shown more that the model reads."""
        snapshot, key, state = self._described(of)
        tensors = snapshot.instances(torch.Tensor)
        positions = {id(x): n for n, x in enumerate(tensors)}
        setup.held = {positions[id(setup.tensors[n])]: held for n, held in setup.held.items()}
        self.known.pop(setup.key, None)
        setup.key, setup.state, setup.tensors = key, state, tensors
        self._enter(setup, snapshot)

    def hold(
        self, setup: Setup, tensors: Sequence[torch.Tensor], of: Snapshot
    ) -> list[LiftedTensor]:
        """Return what stands for each tensor that a trace has used, and keep the setup."""
        self.widen(setup, of)
        known = {id(x) for x in setup.tensors}
        if strays := [x for x in tensors if id(x) not in known]:  # as from a function's cache
            for x in strays:
                self.include("tensor", x)
            self.widen(setup, of)
        positions = {id(x): n for n, x in enumerate(setup.tensors)}
        for x in tensors:
            name = of.path(x).removeprefix("self.") or "tensor"
            setup.held.setdefault(
                positions[id(x)], LiftedTensor(TensorWeight(name, x), name.rpartition(".")[2])
            )
        self.known[setup.key] = setup
        return [setup.held[positions[id(x)]] for x in tensors]

    def include(self, name: str, value: Any) -> None:
        """SnapshotGuard one more object."""
        self.reads.bindings.setdefault((id(value), ""), Binding({name: value}, name))

    def add_state(self, slots: Sequence[ModuleAttribute]) -> None:
        """The graphs so far take these for constants."""
        for slot in slots:
            self._state.setdefault(slot.owner, {})[slot.name] = None
        if slots:
            self.known.clear()
        self._watched = None

    def _described(self, of: Snapshot | None) -> tuple[Snapshot, Hashable, list[ModuleAttribute]]:
        names = {id(owner): names for owner, names in self._state.items()}

        def keeps(owner: Any, name: str, value: Any) -> bool:
            return self.reads.include(owner, name, value) and name not in names.get(id(owner), ())

        snapshot = Snapshot([("self", self._model), *self.reads.roots()], keeps, of)
        owners = snapshot.instances(torch.nn.Module) if names else ()
        state = [
            ModuleAttribute(owner, name) for owner in owners for name in names.get(id(owner), ())
        ]
        return snapshot, (snapshot.signature(), *state), state

    def _enter(self, setup: Setup, snapshot: Snapshot) -> None:
        state = defaultdict[int, set[str]](set)
        for slot in setup.state:
            state[id(slot.table())].add(slot.name)
        setup.members, setup.identified = frozenset(snapshot.nodes), snapshot.identified()
        self._watched = SnapshotGuard(snapshot, dict(state)), setup

    def _forget_departed(self, setup: Setup, snapshot: Snapshot) -> None:
        """Another setup must not keep alive the memory that the model has let go of."""
        for key, other in list(self.known.items()):
            weights = [held.owner for held in other.held.values()]
            parts = [*(weight.tensor for weight in weights), *(slot.owner for slot in other.state)]
            is_left = any(x not in snapshot for x in parts) or any(w.has_moved for w in weights)
            if is_left and other is not setup:
                del self.known[key]
