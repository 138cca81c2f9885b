"""What the emitters need to know of a machine."""

from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from strop.errors import UnsupportedError


@dataclass(frozen=True)
class Tiling:
    """The resources that tile sizes follow from. Any tiling runs on any CPU, if slowly."""

    vector_bytes: int
    registers: int
    l2_bytes: int

    @property
    def lanes(self) -> int:
        return self.vector_bytes // 4


TILINGS = {
    "sse": Tiling(vector_bytes=16, registers=16, l2_bytes=256 << 10),
    "avx2": Tiling(vector_bytes=32, registers=16, l2_bytes=512 << 10),
    "avx512": Tiling(vector_bytes=64, registers=32, l2_bytes=1 << 20),
    "neon": Tiling(vector_bytes=16, registers=32, l2_bytes=1 << 20),
}


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: frozenset[str]  # what a machine must have to run the code
    tiling: Tiling
    flags: str = ""  # LLVM's feature string, where the CPU's name does not say it all

    @property
    def converts_float16(self) -> bool:
        return bool({"f16c", "neon"} & self.features)


_V2 = frozenset({"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_NAMED = {
    "x86-64-v2": (_X86, _V2),
    "x86-64-v3": (_X86, _V3),
    "x86-64-v4": (_X86, _V4),
    "neoverse-n1": (_ARM, frozenset({"neon", "lse", "crc"})),
}


def _tiling(features: frozenset[str]) -> Tiling:
    best = {"avx512f": "avx512", "avx2": "avx2", "neon": "neon"}
    return TILINGS[next((name for feature, name in best.items() if feature in features), "sse")]


@cache
def host() -> Target:
    """Describe this machine."""
    triple, found = llvm.get_process_triple(), llvm.get_host_cpu_features()
    features = frozenset(name for name, present in found.items() if present)
    return Target(triple, llvm.get_host_cpu_name(), features, _tiling(features), found.flatten())


def named(arch: str) -> Target:
    if arch not in _NAMED:
        raise UnsupportedError(f"the arch {arch!r} is not one of {', '.join(_NAMED)}")
    triple, features = _NAMED[arch]
    return Target(triple, arch, features, _tiling(features))
