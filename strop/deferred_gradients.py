"""Give gradients to the results of a call that ran as for inference, should any be asked for.

The results get nodes in PyTorch's autograd, at almost no cost. The first backward pass that reaches
one has PyTorch make the call again, and goes back through that.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeAlias

import torch

from strop.errors import UnsupportedError, warn
from strop.guards import objects

# Makes the call in PyTorch, with what the function gives in the place of each tensor that it read.
Rerun: TypeAlias = Callable[[Callable[[torch.Tensor], torch.Tensor]], Any]
Groups: TypeAlias = Sequence[Sequence[int]]  # of results. Each may be made of those before it


def tensors_in(value: Any, within: tuple[int, ...] = ()) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif id(value) not in within and not isinstance(value, (*objects.ATOMS, torch.nn.Module)):
        kind, within = objects.kind_of(value), (*within, id(value))
        if kind.base or isinstance(value, tuple):
            for part in (*kind.parts(value), *objects.dict_of(value).values()):
                yield from tensors_in(part, within)


class DeferredCall:
    def __init__(self, tensors: Sequence[torch.Tensor], rerun: Rerun) -> None:
        """`tensors` are all that the call reads."""
        self.wanted = [*{id(x): x for x in tensors if x.requires_grad}.values()]
        self._rerun, self._counted = rerun, [x for x in tensors if not x.is_inference()]
        self._versions = [x._version for x in self._counted]
        self._made: tuple[list[torch.Tensor], list[torch.Tensor]] | None = None

    def attach(self, results: Sequence[torch.Tensor], groups: Groups) -> None:
        """A result that others are made of has a node of its own, and so gets their share."""
        earlier: list[int] = []
        for group in groups:
            inputs = [*self.wanted, *(results[n] for n in earlier)]
            _Node.apply(self, group, tuple(earlier), [results[n] for n in group], *inputs)
            earlier += group

    def groups(self, results: Sequence[torch.Tensor]) -> Groups:
        """Make the call in PyTorch, to learn which results it would follow and how they relate."""
        with suppress(Exception), torch.autograd.graph.saved_tensors_hooks(_forgotten, _forgotten):
            outputs = self._make()[1]
            nodes = {n: y.grad_fn for n, y in enumerate(outputs) if y.grad_fn is not None}
            read = _edges_behind(list(nodes.values()))
            inner = [n for n, node in nodes.items() if (node, outputs[n].output_nr) in read]
            inner.sort(key=lambda n: nodes[n]._sequence_nr())
            last = [n for n in nodes if n not in inner]
            return [*([n] for n in inner), *[last] * bool(last)]
        return all_floats(results)

    def gradients(
        self, group: Sequence[int], earlier: Sequence[int], given: Sequence[Any]
    ) -> list[Any]:
        """Return those of the wanted tensors and of the earlier results, stopping at the latter."""
        if [x._version for x in self._counted] != self._versions:
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                "inplace operation: an input or a weight of a compiled model, after its call"
            )
        if (made := self._made) is None:
            made = self._make()
            warn("PyTorch repeats the call to find its gradients. trainable=True compiles those")
        self._made = made if earlier else None
        aliases, outputs = made
        inputs = [*aliases, *(outputs[n] for n in earlier)]
        asked = list({id(x): x for x in inputs if x.requires_grad}.values())
        pairs = [(outputs[n], g) for n, g in zip(group, given, strict=True) if g is not None]
        if not (pairs := [pair for pair in pairs if pair[0].requires_grad]):
            return [None] * len(inputs)
        with ExitStack() as stack:
            for y in (outputs[n] for n in earlier):
                if y.grad_fn is not None:
                    stack.enter_context(y.grad_fn.register_prehook(_without(y.output_nr)))
            ends, gradients = zip(*pairs, strict=True)
            found = torch.autograd.grad(
                ends, asked, gradients, True, torch.is_grad_enabled(), allow_unused=True
            )
        by_tensor = dict(zip(map(id, asked), found, strict=True))
        return [by_tensor.pop(id(x), None) for x in inputs]

    def _make(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """The aliases keep the wanted tensors' hooks from running twice."""
        with torch.enable_grad():
            aliases = {id(x): x.view_as(x) for x in self.wanted}
            result = self._rerun(lambda x: aliases.get(id(x), x))
        return list(aliases.values()), list(tensors_in(result))


def all_floats(results: Sequence[torch.Tensor]) -> Groups:
    """Return groups that are right for any call, though a result may not have needed a node."""
    return [[n] for n, y in enumerate(results) if y.is_floating_point() or y.is_complex()]


def _forgotten(_: Any) -> Any:
    return None


def _without(position: int) -> Callable[..., Any]:
    return lambda given: tuple(None if n == position else g for n, g in enumerate(given))


def _edges_behind(pending: list[Any]) -> set[tuple[Any, int]]:
    edges, seen = set[tuple[Any, int]](), set(pending)
    while pending:
        for node, position in pending.pop().next_functions:
            edges.add((node, position))
            if node is not None and node not in seen:
                seen.add(node)
                pending.append(node)
    return edges


class _Node(torch.autograd.Function):
    """The results come in a list, so that autograd takes them for new and marks those very ones."""

    @staticmethod
    def forward(
        context: Any, call: DeferredCall, group: Any, earlier: Any, results: Any, *_: Any
    ) -> Any:
        context.call, context.group, context.earlier = call, group, earlier
        context.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(context: Any, *given: Any) -> Any:
        gradients = context.call.gradients(context.group, context.earlier, given)
        return None, None, None, None, *gradients


def refuse_gradients(inputs: Any, result: Any, what: str) -> None:
    """Have a backward pass through the call raise, where it would otherwise lose a share."""

    def rerun(_: Any) -> None:
        raise UnsupportedError(f"{what} has no gradients: compile its source")

    if torch.is_grad_enabled() and (call := DeferredCall([*tensors_in(inputs)], rerun)).wanted:
        call.attach(results := [*tensors_in(result)], all_floats(results))
