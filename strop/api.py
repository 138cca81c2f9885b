"""`strop.compile`."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack, overload

from strop.converters.registry import parse_key
from strop.errors import InputError, StropError, UnsupportedError, compiling
from strop.frontends import is_onnx, open_source
from strop.frontends.axes import parse_dynamic
from strop.jit.examples import Examples, split_examples
from strop.jit.options import Machine, machine_for
from strop.jit.variants import Variants
from strop.models.base import CompiledModel, OnnxModel
from strop.runtime.native.pool import default_threads
from strop.support.locks import fork_waits

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch import nn
    from torch.export import ExportedProgram

    from strop.frontends.source import Source
    from strop.models.pytorch import TorchFunction, TorchModel

_Axes: TypeAlias = Mapping[int, str | int] | None
Dynamic: TypeAlias = Sequence[_Axes] | Mapping[Any, _Axes] | None


class _Options(TypedDict, total=False):
    dynamic: Dynamic
    target: str
    arch: str | Sequence[str] | None
    threads: int | None
    precision: str | None
    fallback: bool | Collection[str]
    outputs: Sequence[str] | None
    trainable: bool
    cache_dir: str | PathLike[str] | None


@overload
def compile(
    source: "nn.Module | ExportedProgram", example_inputs: Any = None, **options: Unpack[_Options]
) -> "TorchModel": ...
@overload
def compile(
    source: "ModelProto", example_inputs: Any = None, **options: Unpack[_Options]
) -> OnnxModel: ...
@overload
def compile(source: Any, example_inputs: Any = None, **options: Unpack[_Options]) -> Any: ...
@fork_waits()
@compiling()
def compile(
    source: Any,
    example_inputs: Any = None,
    *,
    dynamic: Dynamic = None,
    target: str = "cpu",
    arch: str | Sequence[str] | None = None,
    threads: int | None = None,
    precision: str | None = None,
    fallback: bool | Collection[str] = True,
    outputs: Sequence[str] | None = None,
    trainable: bool = False,
    cache_dir: str | PathLike[str] | None = None,
) -> Any:
    """Compile a model, and return a callable that gives the same answers.

    A compiled PyTorch model follows later changes to its source. To freeze one, compile a
    `copy.deepcopy`.

    Args:
        source: An `nn.Module`, a TorchScript module or function, an `ExportedProgram`, an
            `onnx.ModelProto`, or the path of an ONNX, TorchScript, .pt2 or StableHLO (.mlir) file.
        example_inputs: A tuple, or a mapping by name. Where they are needed and absent, the first
            call compiles.
        dynamic: Per input, by position or name: `{axis: name}` frees an axis, and
            `{axis: 576}` pins it.
        target: "cpu", "cuda" or "rocm".
        arch: By default the code is tuned for this machine, and what is saved also runs on any
            x86-64-v3 CPU. Or a name such as "x86-64-v3", "sm_90" or "gfx942". With a list, it
            runs the best that this machine can, and saves them all.
        threads: By default the least of the CPU affinity, the container's quota and
            OMP_NUM_THREADS.
        precision: The model's own by default. "bfloat16" lets products and convolutions round
            their float32 operands.
        fallback: For PyTorch, whether to leave there what cannot be converted, with a warning.
            Operators' names keep those there too. With False, it raises `UnsupportedError`.
        outputs: For ONNX, the names of the tensors to compute, inner ones included. The model
            then takes only the inputs that they need.
        trainable: For PyTorch, whether to compile for training: the backward pass too, and with
            the parameters as inputs. Otherwise they are packed, and again when they change.
        cache_dir: A folder in which to keep compiled programs between processes. It holds
            machine code, so trust it as you would a program.
    """
    machine = machine_for(target, arch, threads, precision, cache_dir)
    examples = None if example_inputs is None else split_examples(example_inputs)
    source = getattr(source, "_source", source) if isinstance(source, CompiledModel) else source
    options: dict[str, Any] = {"dynamic": dynamic, "fallback": fallback, "outputs": outputs}
    if machine.cache is None or trainable:
        model = _compile(machine, source, examples, **options, trainable=trainable)
    else:
        from strop.models.cached import compile_or_recall

        model = compile_or_recall(partial(_compile, machine), source, examples, options, machine)
    model._options = {
        "target": target,
        "arch": arch,
        "threads": machine.threads,
        "precision": precision,
        "dynamic": dynamic,
        "fallback": fallback,
        "trainable": trainable,
    }
    return model


def _compile(
    machine: Machine,
    source: Any,
    examples: Examples | None,
    *,
    dynamic: Dynamic,
    fallback: bool | Collection[str],
    outputs: Sequence[str] | None = None,
    trainable: bool = False,
) -> "OnnxModel | TorchFunction":
    kept = _kept(fallback)
    opened: Any = (
        open_source(source, dynamic, trainable) if outputs is None else _open_part(source, outputs)
    )
    if opened.framework == "torch":
        from strop.jit.torch.graphs import Captured
        from strop.jit.torch.segments import Settings
        from strop.models.pytorch import wrap

        follows = trainable or opened is not source  # the backend of torch.compile has looked
        parts = Captured(opened, Settings(machine, fallback is not False, kept, trainable, follows))
        parts.repetitions.is_private = isinstance(source, str | PathLike)
        model = wrap(opened.original, machine, parts)
        if examples is None and (own := getattr(opened, "examples", None)) is not None:
            examples = split_examples(own)  # an exported program's
        if examples is not None:
            model._prepare(examples)
        return model
    if trainable:
        raise UnsupportedError("only a PyTorch model can be trainable; strop.vjp takes any")
    if kept:
        raise UnsupportedError("only a PyTorch model can leave operators to its framework")
    variants = Variants(opened, parse_dynamic(dynamic, opened.parameters), machine)
    if examples is None:
        variants.compile_as_declared()
    else:
        variants.compile_for(variants.bind(*examples))
    return OnnxModel(machine, variants, [p.name for p in opened.parameters], opened.output_names)


def restore(source: Any, options: Mapping[str, Any], programs: Any) -> "TorchFunction":
    """Return an unpickled PyTorch model, which runs its `programs` until it needs others."""
    from strop.models.pytorch import wrap
    from strop.models.stored import StoredCalls

    threads = min(options["threads"], default_threads())
    machine = machine_for(options["target"], options["arch"], threads, options["precision"])
    source = source._source if isinstance(source, CompiledModel) else source  # type: ignore[attr-defined]
    rest = {name: options[name] for name in ("dynamic", "fallback", "trainable")}
    make = partial(_compile, machine, examples=None, **rest)
    model = wrap(source, machine, StoredCalls.of_pickle(programs, make, source))
    model._options = options
    return model


def _kept(fallback: Any) -> tuple[str, ...]:
    """Return the operators that the option names."""
    if isinstance(fallback, bool):
        return ()
    if not isinstance(fallback, Collection):
        raise StropError(f"fallback must be True, False or operators' names, not {fallback!r}")
    names = (fallback,) if isinstance(fallback, str) else tuple(fallback)
    for name in names:
        parse_key(name)
    return names


def _open_part(source: Any, outputs: Any) -> "Source":
    if not is_onnx(source):
        raise UnsupportedError("only an ONNX model's outputs can be chosen")
    names = [outputs] if isinstance(outputs, str) else outputs
    if not (isinstance(names, Sequence) and names and all(isinstance(n, str) for n in names)):
        raise InputError(f"outputs must be a list of tensors' names, not {outputs!r}")
    from strop.frontends.onnx import OnnxSource

    return OnnxSource(Path(source) if isinstance(source, str | PathLike) else source, names)
