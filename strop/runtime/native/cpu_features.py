"""Tell whether this machine's CPU can run a program."""

import re
from collections.abc import Set

from strop.errors import DeviceError
from strop.support import processor
from strop.support.platforms import require_supported

from ..program import Program

# A saved program may list every feature of the CPU that made it. All of x86-64 has the first line.
# LLVM emits the instructions of the others only for intrinsics, and strop has never called those.
_NEVER_NEEDED = frozenset(
    {"64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2"}
    | {"adx", "aes", "crc32", "pclmul", "rdrnd", "rdseed", "sha", "sha512", "sm3", "sm4"}
    | {"kl", "vaes", "vpclmulqdq", "widekl", "avx512vp2intersect"}
    | {"cldemote", "clflushopt", "clwb", "clzero", "prefetchi", "prfchw", "wbnoinvd"}
    | {"enqcmd", "movdir64b", "movdiri", "mwaitx", "rtm", "serialize", "tsxldtrk", "waitpkg"}
    | {"fsgsbase", "hreset", "invpcid", "lwp", "pconfig", "pku", "ptwrite", "rdpid", "rdpru"}
    | {"sgx", "shstk", "uintr", "xsavec", "xsaveopt", "xsaves"}
    | {"amx-bf16", "amx-complex", "amx-fp16", "amx-int8", "amx-tile"}
)
# LLVM does use AMD's SSE4a unasked, but seldom. These bytes start its four instructions.
_SSE4A = re.compile(rb"[\x66\xf2][\x40-\x4f]?\x0f[\x78\x79]|[\xf2\xf3][\x40-\x4f]?\x0f\x2b")


def lacking(features: Set[str]) -> set[str]:
    return {*features} - processor.host().features


def needed_features(program: Program) -> frozenset[str]:
    features = program.features - _NEVER_NEEDED
    return features if "sse4a" in features and _SSE4A.search(program.code) else features - {"sse4a"}


def check_machine(program: Program) -> None:
    require_supported()
    wanted, here = program.triple.split("-")[0], processor.host().triple.split("-")[0]
    if wanted != here:
        raise DeviceError(f"the program is compiled for {wanted}, but this machine is {here}")
    if missing := sorted(lacking(needed_features(program))):
        raise DeviceError(
            f"the program needs CPU features that this machine lacks: {', '.join(missing)}"
        )
