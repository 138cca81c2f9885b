"""`strop.compile`."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

from strop.errors import compiling
from strop.jit.options import Dynamic, gpu_of, machine_for, split_examples
from strop.jit.sources import compile_source
from strop.models import factory
from strop.models.arrays import OnnxModel
from strop.models.base import CompiledModel
from strop.support import progress
from strop.support.locks import fork_waits

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch import nn
    from torch.export import ExportedProgram

    from strop.models.pytorch import TorchModel


class _Options(TypedDict, total=False):
    dynamic: Dynamic
    target: str | None
    arch: str | Sequence[str] | None
    threads: int | None
    precision: str | None
    blas: bool
    fallback: bool | Collection[str]
    outputs: Sequence[str] | None
    in_place: Mapping[str, str] | None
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
@progress.shown()
def compile(
    source: Any,
    example_inputs: Any = None,
    *,
    dynamic: Dynamic = None,
    target: str | None = None,
    arch: str | Sequence[str] | None = None,
    threads: int | None = None,
    precision: str | None = None,
    blas: bool = False,
    fallback: bool | Collection[str] = True,
    outputs: Sequence[str] | None = None,
    in_place: Mapping[str, str] | None = None,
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
        target: "cpu", "cuda", "rocm", "opencl", or one GPU such as "cuda:1". By default, the GPU
            that the model or its inputs are on, and else the CPU.
        arch: By default the code is tuned for this machine, and what is saved also runs on any
            x86-64-v3 CPU. Or a name such as "x86-64-v3", "sm_90" or "gfx942". With a list, it
            runs the best that this machine can, and saves them all.
        threads: By default the least of the physical cores that the process may use, its
            CPU quota and OMP_NUM_THREADS.
        precision: What products and convolutions may round their float32 operands to: "bfloat16",
            "tf32" on a GPU, or "float32". By default they round only where a PyTorch model would,
            by PyTorch's flags for TF32.
        blas: On a GPU, whether cuBLASLt or hipBLASLt computes the large matrix products.
        fallback: For PyTorch, whether to leave there what cannot be converted, with a warning.
            Operators' names keep those there too. With False, it raises `UnsupportedError`.
        outputs: For ONNX, the names of the tensors to compute, inner ones included. The model
            then takes only the inputs that they need.
        in_place: For ONNX, `{output: input}`. A call writes each such output into the array that
            it was given for the input, such as a key-value cache, and returns only the others.
        trainable: For PyTorch, whether to compile for training: the backward pass too, and with
            the parameters as inputs. Otherwise they are packed, and again when they change.
        cache_dir: Where to keep compiled code between processes. By default the folder that
            STROP_CACHE names, or else the user's cache folder. Trust it as you would a program.
    """
    examples = None if example_inputs is None else split_examples(example_inputs)
    source = getattr(source, "_source", source) if isinstance(source, CompiledModel) else source
    gpu = gpu_of(source, examples)
    machine = machine_for(target, arch, threads, precision, cache_dir, gpu, blas)
    options: dict[str, Any] = {
        "dynamic": dynamic,
        "fallback": fallback,
        "outputs": outputs,
        "in_place": in_place,
    }
    if machine.cache is None or trainable:
        jit = compile_source(source, examples, machine=machine, **options, trainable=trainable)
        model = factory.model_of(jit)
    else:
        model = factory.compile_or_recall(source, examples, options, machine)
    model._options = {
        "target": target,
        "arch": arch,
        "threads": machine.threads,
        "precision": precision,
        "blas": blas,
        "dynamic": dynamic,
        "fallback": fallback,
        "trainable": trainable,
    }
    return model
