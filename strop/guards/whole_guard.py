"""Guard all of a model, where nothing tells which parts of it a program has read."""

from collections.abc import Callable
from operator import is_
from typing import Any

import torch

from .attribute_guard import GLOBAL_HOOKS, AttributeGuard, has_hooks
from .snapshot import Snapshot
from .snapshot_guard import SnapshotGuard
from .writes import TensorWeight, WeightWatch, is_ordinary, is_unwritten


class WholeGuard:
    def __init__(self, source: Any) -> None:
        is_script = isinstance(source, torch.jit.ScriptModule | torch.jit.ScriptFunction)
        self._is_same, weights = _of_script(source) if is_script else _of_python(source)
        self._watch = WeightWatch(weight for weight in weights if is_ordinary(weight.tensor))
        self._watch.refresh()
        self._arrays = [weight.array for weight in self._watch.weights]
        self._dtype = torch.get_default_dtype()

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [weight.tensor for weight in self._watch.weights]

    def holds(self) -> bool:
        if torch.get_default_dtype() is not self._dtype or not self._is_same():
            return False
        self._watch.refresh()
        arrays = [weight.array for weight in self._watch.weights]
        if is_same := all(map(is_unwritten, self._arrays, arrays)):
            self._arrays = arrays
        return is_same


def _of_script(script: Any) -> tuple[Callable[[], bool], list[TensorWeight]]:
    guard, graph = AttributeGuard(script), script.inlined_graph
    listed: Any = torch._C._jit_debug_module_iterators  # type: ignore[attr-defined]
    for module in script.modules() if isinstance(script, torch.nn.Module) else ():
        for name, _ in listed(module._c)["named_attributes"]:
            guard.add(module._c, name)
    for node in graph.findAllNodes("prim::Constant"):
        if node.output().type().kind() == "TensorType":
            guard.add_literal(node.output().toIValue(), "")
    return lambda: guard.holds() and not has_hooks(script), guard.weights


def _of_python(source: Any) -> tuple[Callable[[], bool], list[TensorWeight]]:
    snapshot = Snapshot([("self", source)])
    modules, guard = snapshot.instances(torch.nn.Module), SnapshotGuard(snapshot)
    classes = {base for module in modules for base in type(module).__mro__[:-1]}
    members = [(vars(cls), name) for cls in classes - {torch.nn.Module} for name in vars(cls)]
    before = [namespace[name] for namespace, name in members]

    def is_same() -> bool:
        now = (namespace.get(name) for namespace, name in members)
        return guard.holds() and all(map(is_, now, before)) and not any(GLOBAL_HOOKS)

    return is_same, [TensorWeight("", x) for x in snapshot.instances(torch.Tensor)]
