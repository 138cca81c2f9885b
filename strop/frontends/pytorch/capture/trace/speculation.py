"""Follow Python that depends on data the way that the example goes, and check that in calls."""

import operator
from collections.abc import Iterable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, ShapeEnv
from torch.utils._pytree import key_get

from strop.frontends.pytorch.ir import modes, schemas
from strop.guards.observer import Untraceable, unobserved
from strop.support.pytree import found

from .views import storage_of

_MOST_ANSWERS = 32
DEPENDS = "its Python code depends on data"


class Speculation(ShapeEnv):
    """Answers what a trace asks about data by running the graph so far."""

    def start(self, tracer: Any, inputs: Mapping[Any, Any] | None) -> None:
        """`inputs` has the real value of each placeholder, if there are any."""
        self.answers: list[Any] = []
        self._tracer, self._inputs = tracer, inputs
        self._interpreter = torch.fx.Interpreter(tracer.root, False, tracer.graph)
        self._values: dict[Any, Any] = {}  # of the symbols

    def evaluate_sym_node(self, sym_node: Any, *options: Any, **more: Any) -> Any:
        try:
            return super().evaluate_sym_node(sym_node, *options, **more)
        except GuardOnDataDependentSymNode:
            if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is None:
                raise  # a fake kernel asks, and may do without an answer
            asked = sym_node.expr
        if len(self.answers) == _MOST_ANSWERS or sym_node.pytype is float:
            raise Untraceable(DEPENDS)
        self.answers.append(answer := self.example(asked))
        is_test = answer in (sympy.true, sympy.false)
        holds = (asked if answer else sympy.Not(asked)) if is_test else sympy.Eq(asked, answer)
        if not all(symbol.is_integer for symbol in asked.free_symbols):
            self._check(sym_node, bool(answer) if is_test else int(answer))
        self.guard_or_defer_runtime_assert(holds, DEPENDS)
        return answer

    def _check(self, sym_node: Any, answer: int) -> None:
        """PyTorch adds the checks on integers to the graph, but drops those on floats."""
        if (value := self._tracer.symnode_tracker.get(SimpleNamespace(node=sym_node))) is None:
            raise Untraceable(DEPENDS)
        add = partial(self._tracer.create_node, "call_function", kwargs={})
        add(
            torch.ops.aten._assert_scalar.default,
            (add(operator.eq, (value.force().node, answer)), DEPENDS),
        )

    def example(self, expression: Any) -> Any:
        """Return an expression's value in this call, and assume nothing."""
        if not (
            expression := sympy.sympify(expression.xreplace(self.backed_var_to_val))
        ).free_symbols:
            return expression
        if self._inputs is None:
            raise Untraceable(DEPENDS)
        with unobserved(), modes.suspended(), modes.plain():
            return self._evaluated(expression)

    def _evaluated(self, expression: Any) -> Any:
        interpreter, inputs = self._interpreter, self._inputs or {}
        for node in self._tracer.graph.nodes:
            if expression.free_symbols <= self._values.keys():
                break
            if node in interpreter.env:
                continue
            if node.op != "placeholder":
                _require_harmless(node, inputs)
            try:
                value = inputs[node] if node.op == "placeholder" else interpreter.run_node(node)
            except Exception as error:  # of any kind: it is PyTorch's operator, or a user's
                raise Untraceable(f"{DEPENDS}, on which {node.target} fails") from error
            interpreter.env[node] = value
            for symbol, path in (node.meta.get("unbacked_bindings") or {}).items():
                self._values[symbol] = sympy.sympify(key_get(value, path))
        if (answer := sympy.sympify(expression.xreplace(self._values))).free_symbols:
            raise Untraceable(DEPENDS)
        return answer


def _require_harmless(node: torch.fx.Node, inputs: Mapping[torch.fx.Node, Any]) -> None:
    """A call whose check fails is made again, which must neither show nor bias its results."""
    if _is_random(node):
        raise Untraceable(f"{DEPENDS} after it has drawn random numbers")
    if writes_to(node, inputs):
        raise Untraceable(f"{DEPENDS}, and it changes an input or its state in place")


def _is_random(node: torch.fx.Node) -> bool:
    return hasattr(node.target, "_schema") and schemas.draws(node.target, _arguments(node)[1])


def writes_to(node: torch.fx.Node, inputs: Iterable[torch.fx.Node]) -> bool:
    written = written_storages(node)
    return bool(written) and not written.isdisjoint(map(storage_of, inputs))


def written_storages(node: torch.fx.Node) -> set[Any]:
    if not hasattr(node.target, "_schema"):
        return set()
    traits, given = _arguments(node)
    changed = [given[traits.names[n]] for n in traits.written]
    if given.get("training") or given.get("use_input_stats"):
        changed.append(given.get("running_mean"))
    return {storage_of(x) for x in found(changed, torch.fx.Node)} - {None}


def _arguments(node: Any) -> tuple[schemas.Traits, dict[str, Any]]:
    traits = schemas.traits_of(schema := node.target._schema)
    return traits, traits.named(schemas.bind(schema, node.args, node.kwargs))
