"""Define the GPUs' intrinsics in LLVM IR for this machine.

A body finds its operands in `%a0`, `%a1` and so on, and leaves its result in `%r`. One
that touches shared memory has its site as a last operand.
"""

import re
from collections.abc import Sequence
from math import gcd

from strop.errors import DeviceError

from .collectives import WARP_INSTRUCTIONS, meeting, to_mailbox
from .machine import PIECES
from .matrices import TF32_BITS
from .state import AT_BARRIER, FIRST_OF_WARPGROUPS, WORDS, word
from .warpgroups import WARPGROUP_INSTRUCTIONS

IMPORTS = f"""
@machine = external global [{len(WORDS)} x i64]
@board = external global [0 x <4 x i32>]
declare void @pause(i32)
declare void @meet(i32, i64, ptr)
declare void @copy_async(ptr, ptr, i32, i32)
declare void @commit_copies()
declare void @wait_for_copies(i32)
""" + "".join(f"declare ptr @checked.{n}(ptr, i64, i64, i32)\n" for n in PIECES)
_BARRIERS = ("nvvm.barrier.cta.sync.aligned.all", "amdgcn.s.barrier", "opencl.barrier")
_OVERLOADED_TYPES = re.compile(r"(\.(p\d|v\d+b?[fi]\d+))+$")


def checked(pointer: str, nbytes: int, alignment: int, site: int | str) -> str:
    """Return a call that checks an access, and gives the address for it to use."""
    operands = f"ptr {pointer}, i64 {nbytes}, i64 {alignment}, i32 {site}"
    return f"call ptr @checked.{gcd(nbytes, max(PIECES))}({operands})"


def pauses(name: str) -> bool:
    """Whether a thread waits for others in this intrinsic."""
    plain = _OVERLOADED_TYPES.sub("", name)
    return plain in _BARRIERS or plain in WARP_INSTRUCTIONS or plain in WARPGROUP_INSTRUCTIONS


def is_modelled(call: str) -> bool:
    """Refuse a shuffle among part of a warp, a swizzle in another mode, and mfma's broadcasts."""
    if "@gpu.nvvm.shfl" in call:
        return "(i32 -1, " in call
    if "@gpu.amdgcn.ds.swizzle" in call:
        return 0 <= int(call.removesuffix(")").rpartition(" ")[2]) < 0x8000
    return "@gpu.amdgcn.mfma" not in call or call.endswith(", i32 0, i32 0, i32 0)")


def definition(name: str, result: str, types: Sequence[str], wave: int) -> str:
    """`wave` is the number of lanes in an AMD wavefront or an OpenCL subgroup."""
    plain, tables = _OVERLOADED_TYPES.sub("", name), ""
    if plain in WARP_INSTRUCTIONS:
        body, tables = meeting(plain, result, types, wave)
        if "ldmatrix" in plain:
            body = f"%row = {checked('%a0', 16, 16, '%a1')}\n{body}"
    else:
        body = _body(plain, result, types, wave)
    parameters = ", ".join(f"{kind} %a{n}" for n, kind in enumerate(types))
    # A kernel may have hundreds of these, and compiles much faster with one copy.
    inlining = "noinline" if pauses(name) or "cp.async" in name else ""
    end = "ret void" if result == "void" else f"ret {result} %r"
    head = f"define internal {result} @gpu.{name}({parameters}) {inlining}"
    return f"{tables}{head} {{\n{body}\n{end}\n}}\n"


def _body(name: str, result: str, types: Sequence[str], wave: int) -> str:
    if name in _OF_ONE_THREAD:
        return _OF_ONE_THREAD[name]
    if name in ("amdgcn.mbcnt.lo", "amdgcn.mbcnt.hi"):
        return _lanes_below(32 * name.endswith("hi"), wave)
    if name in _BARRIERS:
        return f"call void @pause(i32 {AT_BARRIER})"
    if name not in WARPGROUP_INSTRUCTIONS:
        raise DeviceError(f"the emulator does not know the intrinsic llvm.{name}")
    body = to_mailbox([(kind, f"%a{n}") for n, kind in enumerate(types)])
    state = FIRST_OF_WARPGROUPS + list(WARPGROUP_INSTRUCTIONS).index(name)
    body += f"call void @pause(i32 {state})\n"
    return body if result == "void" else f"{body}%r = load {result}, ptr %mailbox, align 4"


def _position(name: str) -> str:
    return f"%wide = load i64, ptr {word(name)}\n%r = trunc i64 %wide to i32"


def _lanes_below(first: int, wave: int) -> str:
    """V_MBCNT: %a1 plus the set bits of %a0 that stand for lower lanes, from lane `first` on."""
    return f"""%thread = load i64, ptr @machine
        %lane = and i64 %thread, {wave - 1}
        %bit = shl i64 1, %lane
        %below = sub i64 %bit, 1
        %shifted = lshr i64 %below, {first}
        %half = trunc i64 %shifted to i32
        %set = and i32 %half, %a0
        %counted = call i32 @llvm.ctpop.i32(i32 %set)
        %r = add i32 %counted, %a1"""


def _without_subnormals(operation: str) -> str:
    """Apply an operation to %x. A subnormal operand or result becomes a zero of the same sign."""

    def flushed(new: str, old: str) -> str:
        return f"""{new}.is_tiny = call i1 @llvm.is.fpclass.f32(float {old}, i32 144)
            {new}.zero = call float @llvm.copysign.f32(float 0.0, float {old})
            {new} = select i1 {new}.is_tiny, float {new}.zero, float {old}\n"""

    return f"{flushed('%x', '%a0')}%y = {operation}\n{flushed('%r', '%y')}"


def _copy(nbytes: int) -> str:
    return f"""%destination = {checked("%a0", nbytes, nbytes, "%a3")}
        call void @copy_async(ptr %destination, ptr %a1, i32 {nbytes}, i32 %a2)"""


# PTX ISA, cvt.rna.tf32.f32: ties go away from zero. Infinities and NaNs only lose their low bits.
_TO_TF32 = f"""%bits = bitcast float %a0 to i32
    %is_finite = call i1 @llvm.is.fpclass.f32(float %a0, i32 504)
    %half = select i1 %is_finite, i32 4096, i32 0
    %raised = add i32 %bits, %half
    %r = and i32 %raised, {TF32_BITS}"""

_OF_ONE_THREAD = {
    **dict.fromkeys(["nvvm.read.ptx.sreg.tid.x", "amdgcn.workitem.id.x"], _position("thread")),
    **dict.fromkeys(["nvvm.read.ptx.sreg.ctaid.x", "amdgcn.workgroup.id.x"], _position("block")),
    **dict.fromkeys(
        ["nvvm.ex2.approx.ftz.f32", "amdgcn.exp2.f32"],
        _without_subnormals("call float @llvm.exp2.f32(float %x)"),
    ),
    **dict.fromkeys(
        ["nvvm.rcp.approx.ftz.f", "amdgcn.rcp.f32"], _without_subnormals("fdiv float 1.0, %x")
    ),
    "opencl.get_local_id": f"%r = load i64, ptr {word('thread')}",
    "opencl.get_group_id": f"%r = load i64, ptr {word('block')}",
    "nvvm.f2tf32.rna": _TO_TF32,
    "nvvm.cp.async.cg.shared.global.16.s": _copy(16),
    **{f"nvvm.cp.async.ca.shared.global.{n}.s": _copy(n) for n in (4, 8, 16)},
    "nvvm.cp.async.commit.group": "call void @commit_copies()",
    "nvvm.cp.async.wait.group": "call void @wait_for_copies(i32 %a0)",
    # Kernels run one after the other here.
    "nvvm.griddepcontrol.wait": "",
    "nvvm.griddepcontrol.launch.dependents": "",
}
