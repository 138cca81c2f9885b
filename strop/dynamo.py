"""The backend of `torch.compile(model, backend="strop")`."""

import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import torch
from torch.autograd import forward_ad

from strop import api
from strop.errors import StropError, UnsupportedError
from strop.frontends.pytorch.dynamo import DynamoCapture
from strop.report import Report

_OPTIONS = ("target", "arch", "threads", "precision", "fallback", "cache_dir")
_models: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_numbers = count()


def backend(
    module: torch.fx.GraphModule,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Return a function for one of Dynamo's graphs. Its first call compiles.

    `options` are `strop.compile`'s. `mode` tunes Inductor and means nothing here.
    """
    options = dict(options or {})
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise StropError(f"the backend takes the options {list(_OPTIONS)}, but not {unknown}")
    try:
        return _compiled(module, examples, options)
    except UnsupportedError as error:
        if options.get("fallback") is False:
            raise
        warnings.warn(f"PyTorch will run a part of the model, as {error}", stacklevel=2)
        return module.forward


def reports() -> list[Report]:
    """Return a report for each graph that Dynamo has handed over and still holds, oldest first."""
    return [model.report for model in list(_models.values())]


def _compiled(
    module: torch.fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any]
) -> Callable[..., Any]:
    graphs = (each.graph for each in module.modules() if isinstance(each, torch.fx.GraphModule))
    calls = [node for graph in graphs for node in graph.nodes]
    if torch._C._is_any_autocast_enabled() or any(map(_starts_autocast, calls)):
        raise UnsupportedError("it runs under autocast")
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        raise UnsupportedError("it runs under forward-mode gradients or torch.func")
    capture, grad_mode = DynamoCapture(module, examples), torch.is_grad_enabled()
    outputs: Any = module.graph.output_node().args[0]
    attached = [_requires_grad(x) for x in outputs]
    if capture.has_effects:  # an input that is written to may need a gradient from then on
        attached += map(_is_written_with_grad, module.graph.find_nodes(op="placeholder"))
    if any(attached) and (capture.has_effects or capture.returns_views):
        raise UnsupportedError(
            "it needs gradients, and it draws random numbers, changes its inputs or returns views. "
            "For inference, call .eval() and use torch.no_grad()"
        )
    model = _models[next(_numbers)] = api.compile(capture, **options)

    def run(*arguments: Any) -> Sequence[Any]:
        return capture.finish(arguments, model._call(arguments, {}))

    def call(*arguments: Any) -> Sequence[Any]:
        if any(attached):
            results = _Recomputed.apply(run, module, attached, *arguments)
        else:
            results = run(*arguments)
        if capture.grad_mode != grad_mode:
            torch.set_grad_enabled(capture.grad_mode)
        return results

    return call


def _starts_autocast(node: Any) -> bool:
    is_start = node.target is torch.amp.autocast_mode._enter_autocast
    return is_start and (*node.args, True, True)[2] is not False


def _requires_grad(node: Any) -> bool:
    value = node.meta.get("example_value") if isinstance(node, torch.fx.Node) else None
    return isinstance(value, torch.Tensor) and value.requires_grad


def _is_written_with_grad(placeholder: torch.fx.Node) -> bool:
    return _requires_grad(placeholder) and bool(placeholder.meta["example_value"]._version)


class _Recomputed(torch.autograd.Function):
    """Runs compiled. Only if gradients are asked for does PyTorch run the graph too."""

    @staticmethod
    def forward(context: Any, run: Any, module: Any, attached: Any, *arguments: Any) -> Any:
        context.module = module
        # PyTorch cannot save a tensor that was made in inference mode, nor can anyone change one.
        context.others = [x if _is_kept(x) else None for x in arguments]
        context.save_for_backward(*(None if _is_kept(x) else x for x in arguments))
        context.set_materialize_grads(False)
        results = [x.detach() if isinstance(x, torch.Tensor) else x for x in run(*arguments)]
        pairs = zip(results, attached, strict=False)
        context.mark_non_differentiable(
            *(x for x, is_attached in pairs if isinstance(x, torch.Tensor) and not is_attached)
        )
        return tuple(results)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        warnings.warn("PyTorch computes the gradients, and the model again for them", stacklevel=2)
        is_nested, wanted = torch.is_grad_enabled(), context.needs_input_grad[3:]
        with torch.enable_grad():
            # A view of each keeps apart the gradients of inputs that were computed from another.
            arguments = [
                other if x is None else x.view_as(x)
                for x, other in zip(context.saved_tensors, context.others, strict=True)
            ]
            pairs = zip(context.module(*arguments), gradients, strict=True)
            results, given = zip(*((y, g) for y, g in pairs if g is not None), strict=True)
        sources = [x for x, is_wanted in zip(arguments, wanted, strict=True) if is_wanted]
        found = iter(
            torch.autograd.grad(results, sources, given, create_graph=is_nested, allow_unused=True)
        )
        return None, None, None, *(next(found) if is_wanted else None for is_wanted in wanted)


def _is_kept(x: Any) -> bool:
    return not isinstance(x, torch.Tensor) or x.is_inference()
