"""`strop.compose`: compile a function that calls compiled models, as one program."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from os import PathLike
from typing import TYPE_CHECKING, Any

from strop.errors import StropError
from strop.frontends.axes import parse_dynamic
from strop.jit.examples import split_examples
from strop.jit.options import machine_for
from strop.jit.variants import Variant, Variants
from strop.models.base import NOTHING_COMPILED, Arity, WholeModel
from strop.runtime.forms import named_outputs, require_feed, select_outputs
from strop.support.locks import fork_waits

from .source import ComposedSource

if TYPE_CHECKING:
    import onnx

    from strop.api import Dynamic


@fork_waits()
def compose(
    fn: Callable[..., Any],
    example_inputs: Any = None,
    *,
    dynamic: "Dynamic" = None,
    target: str = "cpu",
    arch: str | Sequence[str] | None = None,
    threads: int | None = None,
    precision: str | None = None,
    cache_dir: str | PathLike[str] | None = None,
) -> "ComposedModel":
    """Compile `fn`, which calls compiled models and `mhlo_builder` on symbolic tensors.

    The other arguments are those of `strop.compile`. The parts' own options do not carry over.
    """
    source = ComposedSource(fn)
    machine = machine_for(target, arch, threads, precision, cache_dir)
    variants = Variants(source, parse_dynamic(dynamic, source.parameters), machine)
    if example_inputs is not None:
        variants.compile_for(variants.bind(*split_examples(example_inputs)))
    return ComposedModel(variants, source)


class ComposedModel(WholeModel):
    """Has the function's signature and output structure, with numpy arrays for its tensors."""

    def __init__(self, variants: Variants, source: ComposedSource) -> None:
        super().__init__(variants.machine, variants)
        self._source = source

    @property
    def input_names(self) -> list[str]:
        parameters = inspect.signature(self._source.function).parameters.values()
        return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

    @property
    def output_names(self) -> list[str]:
        """The names that `run` takes, for the variant that was compiled last."""
        variant = self._last_variant()
        return list(named_outputs(variant.pack(variant.program.outputs)))

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._call(arguments, keywords)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """Return the named outputs, or all, as onnxruntime's `InferenceSession.run` does."""
        if type(input_feed) is not dict:
            require_feed(input_feed)
        outputs = named_outputs(self._call((), input_feed))
        return select_outputs(output_names, list(outputs), list(outputs.values()))

    def _arity(self) -> Arity:
        parameters = inspect.signature(self._source.function).parameters.values()
        if not any(p.kind == p.VAR_POSITIONAL for p in parameters):
            return Arity(0, 0, [p.name for p in parameters if p.default is p.empty])
        if not self._latest():
            raise StropError("the number of inputs is not known yet: call the model first")
        bound = self._source.arguments(count(), self._latest()[-1].structure)
        return Arity(len(bound.args), len(bound.args), list(bound.kwargs))

    def to_onnx(self) -> "onnx.ModelProto":
        """Return one ONNX model, if the function only wires ONNX models together."""
        from .to_onnx.wiring import to_onnx

        return to_onnx(self._source, self._last_variant().structure)

    def _last_variant(self) -> Variant:
        if not self._latest():
            raise StropError(NOTHING_COMPILED)
        return self._latest()[-1]
