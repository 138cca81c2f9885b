"""The emitters' vocabulary for a block of threads, in MLIR's gpu dialect."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from strop.mhlo_builder.core.dtypes import bool_, int32, int64, uint8, uint32, uint64
from strop.mhlo_builder.stablehlo.mlir import ir
from strop.runtime.program import BLOCK_THREADS

from ..codegen import code
from ..codegen.arguments import ADDRESS, WORD
from ..codegen.code import (
    Value,
    constant,
    definition,
    intrinsic,
    operation,
    parsed,
    select,
    type_of,
)
from ..codegen.pointer import Pointer
from ..target import GpuTarget
from .legalization import legalize

COUNT = BLOCK_THREADS
_SHARED = "strop_shared"
_IN_DEVICE, _IN_SHARED = "!llvm.ptr<1>", "!llvm.ptr<3>"  # all three back ends number them so


def new_module(gpu: GpuTarget) -> tuple[Any, Any]:
    """Return a module for kernels, and the block to emit them into."""
    ir.Context.current.get_dialect_descriptor("gpu")  # loads it
    module = ir.Module.create()
    module.operation.attributes["gpu.container_module"] = ir.UnitAttr.get()
    with ir.InsertionPoint(module.body):
        body = definition("gpu.module", "kernels").regions[0].blocks.append()
    if gpu.is_spirv:
        return module, body
    with ir.InsertionPoint(body):
        definition(
            "llvm.mlir.global",
            _SHARED,
            global_type="!llvm.array<0 x i8>",  # each launch says how much it needs
            linkage="#llvm.linkage<external>",
            addr_space="3 : i32",
            alignment="1024 : i64",  # the period of a swizzle
        )
    return module, body


@contextmanager
def kernel(
    name: str, types: Sequence[str], gpu: GpuTarget, fewest_blocks: int | None
) -> Iterator[tuple[Sequence[Any], Pointer]]:
    """Give a kernel's words, and its shared memory.

    `fewest_blocks` lets ptxas take the registers that leave room for only so many at once.

    OpenCL has a different call to set each kind of parameter, and checks addresses. So there all
    the words are integers, and the shared memory follows them.
    """
    parameters = [*[WORD] * len(types), _IN_SHARED] if gpu.is_spirv else types
    attributes = {
        "function_type": f"({', '.join(parameters)}) -> ()",
        "kernel": "unit",
        "known_block_size": f"array<i32: {COUNT}, 1, 1>",
    }
    if fewest_blocks:
        attributes["nvvm.minctasm"] = f"{fewest_blocks} : i32"
    if gpu.is_spirv:
        attributes["arg_attrs"] = f"[{'{}, ' * len(types)}{{llvm.align = 16 : i64}}]"
    function = definition("gpu.func", name, **attributes)
    with code.function_body(function, parameters, "gpu.return", gpu) as given:
        if gpu.is_spirv:
            words = [
                operation("llvm.inttoptr", parsed(_IN_DEVICE), word) if kind == ADDRESS else word
                for word, kind in zip(given, types, strict=False)
            ]
            yield words, Pointer(given[-1], uint8)
            legalize()
        else:
            shared = code.address_of(_SHARED, _IN_SHARED)
            yield given, Pointer(operation("llvm.addrspacecast", parsed(ADDRESS), shared), uint8)


def _position(name: str) -> Value:
    index = operation(name, parsed("index"), dimension=parsed("#gpu<dim x>"))
    return Value(operation("arith.index_cast", type_of(int64), index), int64)


def thread() -> Value:
    return _position("gpu.thread_id")


def block() -> Value:
    return _position("gpu.block_id")


def in_shared(address: Pointer) -> Any:
    """Return an address in shared memory as the instructions for that memory take it."""
    return operation("llvm.addrspacecast", parsed(_IN_SHARED), address.raw)


def start_copy(destination: Pointer, source: Pointer, is_there: Value) -> None:
    """Have 16 bytes copied from the device's memory to shared memory, or else zeros."""
    far = operation("llvm.addrspacecast", parsed(_IN_DEVICE), source.raw)
    nbytes = select(is_there, constant(16, int32), 0).raw
    intrinsic("nvvm.cp.async.cg.shared.global.16.s", None, in_shared(destination), far, nbytes)


def commit_copies() -> None:
    """Make a group of the copies that this thread has started since the last."""
    intrinsic("nvvm.cp.async.commit.group", None)


def wait_for_copies(groups: int) -> None:
    """Wait until only so many of this thread's latest groups may be unfinished."""
    intrinsic("nvvm.cp.async.wait.group", None, constant(groups, int32).raw)


def follow_last_kernel() -> None:
    """Wait for the kernel before this one, which lets this one start early. So may the next."""
    intrinsic("nvvm.griddepcontrol.wait", None)
    intrinsic("nvvm.griddepcontrol.launch.dependents", None)


def statement(text: str, kinds: Sequence[str] = (), result: Any = None, *operands: Any) -> Any:
    """Emit a line of PTX that LLVM has no intrinsic for. No access to memory moves past it."""
    return operation(
        "llvm.inline_asm",
        result,
        *operands,
        asm_string=ir.StringAttr.get(text),
        constraints=ir.StringAttr.get(",".join([*kinds, "~{memory}"])),
        has_side_effects=ir.UnitAttr.get(),
    )


def barrier() -> None:
    operation("gpu.barrier", None)


def exchange(x: Value, distance: int, warp: int) -> Value:
    """Return the value of the thread whose number differs from this one's in the bit `distance`."""
    if x.dtype.itemsize == 8:  # a shuffle moves 32 bits
        bits = x.bits_as(uint64)
        high, low = (
            exchange(half.to(uint32), distance, warp).to(uint64) for half in (bits >> 32, bits)
        )
        return (high << 32 | low).bits_as(x.dtype)
    if x.dtype.itemsize < 4:
        return exchange(x.to(int32), distance, warp).to(x.dtype)
    operands = [x.bits_as(int32).raw, constant(distance, int32).raw, constant(warp, int32).raw]
    mode = {"mode": parsed("#gpu<shuffle_mode xor>")}
    shuffle = ir.Operation.create("gpu.shuffle", [type_of(int32), type_of(bool_)], operands, mode)
    return Value(shuffle.results[0], int32).bits_as(x.dtype)
