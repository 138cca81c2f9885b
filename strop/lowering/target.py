"""What the emitters need to know of a machine."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from strop.errors import UnsupportedError
from strop.runtime.program import SpirvArch, runs_on
from strop.support import processor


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
class GpuTarget:
    kind: str  # "cuda", "rocm" or "opencl"
    cpu: str  # LLVM's term for any processor
    shared_bytes: int  # that one block may have
    processors: int  # that a typical one has: streaming multiprocessors, or compute units
    warp: int = 32  # the threads that run in step, which OpenCL calls a subgroup
    lacking: tuple[np.dtype[Any], ...] = ()  # the floats that it has no instructions for

    @property
    def is_spirv(self) -> bool:
        return self.kind == "opencl"

    @property
    def most_words(self) -> int:
        """Of a kernel's parameters. OpenCL promises 1 kB. The others have 4, and HIP uses some."""
        return 127 if self.is_spirv else 448

    @property
    def generation(self) -> int:
        """NVIDIA's compute capability, as 80 for sm_80, and else 0."""
        return int(self.cpu[3:].rstrip("a")) if self.kind == "cuda" else 0

    @property
    def copies_async(self) -> bool:
        return self.generation >= 80

    @property
    def has_wgmma(self) -> bool:
        return self.cpu == "sm_90a"

    @property
    def triple(self) -> str:
        return _TRIPLES[self.kind]

    @property
    def flags(self) -> str:
        return {0: "", 100: "+ptx86", 120: "+ptx87"}.get(self.generation, "+ptx80")


# The oldest of each kind comes first. PTX also runs on all later GPUs, so it uses only the shared
# memory that all those have. Only sm_90a's is for one generation.
_GPUS = [
    GpuTarget("cuda", "sm_75", 64 << 10, 40),
    GpuTarget("cuda", "sm_80", 99 << 10, 108),
    GpuTarget("cuda", "sm_86", 99 << 10, 84),
    GpuTarget("cuda", "sm_89", 99 << 10, 128),
    GpuTarget("cuda", "sm_90", 99 << 10, 132),
    GpuTarget("cuda", "sm_90a", 227 << 10, 132),
    GpuTarget("cuda", "sm_100", 99 << 10, 148),
    GpuTarget("cuda", "sm_120", 99 << 10, 170),
    GpuTarget("rocm", "gfx90a", 64 << 10, 104, warp=64),
    GpuTarget("rocm", "gfx942", 64 << 10, 304, warp=64),
    GpuTarget("rocm", "gfx950", 160 << 10, 256, warp=64),
    GpuTarget("rocm", "gfx1100", 64 << 10, 96),
]
_USUAL_GPUS = {"cuda": "sm_80", "rocm": "gfx90a", "opencl": "spirv-sg16-64k-fp16"}
_TRIPLES = {
    "cuda": "nvptx64-nvidia-cuda",
    "rocm": "amdgcn-amd-amdhsa",
    "opencl": "spirv64v1.3-unknown-unknown",  # the first version that has shuffles
}
_XE_CORES = 32  # of an Arc A770

# With the microcode against Downfall, a gather takes longer on these than a load for each lane.
_SLOW_GATHERS = ("skylake", "cascadelake", "cooperlake", "icelake", "tigerlake", "rocketlake")


@dataclass(frozen=True)
class Target:
    """A CPU, and the GPU that it sends the kernels to, if any."""

    triple: str
    cpu: str  # the one that the code is tuned for. Its name allows no instruction.
    features: frozenset[str]  # all that the code may use, and so what a machine must have
    tiling: Tiling
    gpu: GpuTarget | None = None
    precision: np.dtype[Any] | None = None  # what products may round their float32 operands to
    tf32: frozenset[str] = frozenset()  # "products", "convolutions": those that may use TF32
    blas: bool = False  # whether large products go to the GPU vendor's library

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def oldest_cpu(self) -> str:
        """LLVM's name for a CPU of this kind with no features."""
        return "x86-64" if self.is_x86 else "generic"

    @property
    def flags(self) -> str:
        return ",".join(f"+{name}" for name in sorted(self.features))

    @property
    def hints(self) -> str:
        """Flags that change LLVM's choice among the instructions that it may use."""
        is_slow = "avx2" in self.features and self.cpu.startswith(_SLOW_GATHERS)
        return ",+prefer-no-gather" if is_slow else ""

    @property
    def converts_float16(self) -> bool:
        """A GPU converts by itself, but its weights are prepared on this machine."""
        return bool({"f16c", "neon"} & (host() if self.gpu else self).features)


_V2 = frozenset({"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
# All that kernels gain from: the emitters' dot products, and what LLVM makes shuffles, shifts and
# conversions of. Asking for any other feature would only keep the code from running elsewhere.
_USEFUL = (
    _V4
    | {"avx512bf16", "avx512vnni", "avxvnni"}
    | {"avx512fp16", "avx512vbmi", "avx512vbmi2", "gfni"}
    | {"neon", "dotprod", "i8mm"}
)
_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_NAMED = {
    "x86-64-v2": (_X86, _V2),
    "x86-64-v3": (_X86, _V3),
    "x86-64-v4": (_X86, _V4),
    "neoverse-n1": (_ARM, frozenset({"neon", "lse", "crc", "dotprod"})),
    "neoverse-v1": (_ARM, frozenset({"neon", "lse", "crc", "dotprod", "i8mm"})),
}


def _tiling(features: frozenset[str]) -> Tiling:
    best = {"avx512f": "avx512", "avx2": "avx2", "neon": "neon"}
    return TILINGS[next((name for feature, name in best.items() if feature in features), "sse")]


@cache
def host() -> Target:
    """Describe this machine."""
    here = processor.host()
    features = here.features & _USEFUL
    return Target(here.triple, here.name, features, _tiling(features))


def with_fallback(target: Target) -> list[Target]:
    """Return the target, and then x86-64-v3 or plain NEON if some such CPUs cannot run its code.

    Code for sm_90a is followed by code that later GPUs run.
    """
    if target.gpu and target.gpu.has_wgmma:
        return [target, replace(target, gpu=with_gpu("cuda", "sm_90").gpu)]
    if not target.is_x86 and target.features > {"neon"}:
        return [target, replace(target, features=frozenset({"neon"}))]
    if not target.is_x86 or target.features <= _V3:
        return [target]
    return [target, replace(named("x86-64-v3"), precision=target.precision)]


def named(arch: str) -> Target:
    if arch not in _NAMED:
        raise UnsupportedError(f"the arch {arch!r} is not one of {', '.join(_NAMED)}")
    triple, features = _NAMED[arch]
    return Target(triple, arch, features, _tiling(features))


def rank(target: Target) -> tuple[int, int]:
    """Return a key that sorts the most capable first."""
    if target.gpu and target.gpu.is_spirv:
        return len(target.gpu.lacking), -target.gpu.shared_bytes
    return -len(target.features), -_GPUS.index(target.gpu) if target.gpu else 0


def with_gpu(kind: str, arch: str | None, present: str | None = None) -> Target:
    """Describe this machine with a GPU: `arch`, or else the best for the one that is `present`."""
    if kind == "opencl":
        gpu = _spirv_gpu(arch or present or _USUAL_GPUS[kind])
    else:
        gpu = _listed_gpu(kind, arch, present)
    return replace(host(), features=frozenset(), gpu=gpu)  # its CPU only launches kernels


def _listed_gpu(kind: str, arch: str | None, present: str | None) -> GpuTarget:
    known = {gpu.cpu: gpu for gpu in _GPUS if gpu.kind == kind}
    suiting = [name for name in known if present and runs_on(name, present)]
    name = arch or (suiting[-1] if suiting else present) or _USUAL_GPUS[kind]
    if name not in known:
        raise UnsupportedError(f"the arch {name!r} is not one of {', '.join(known)}")
    return known[name]


def _spirv_gpu(name: str) -> GpuTarget:
    if (arch := SpirvArch.named(name)) is None:
        raise UnsupportedError(
            f"the arch {name!r} is not like spirv-sg16-64k-fp16-fp64, which has a subgroup of 16, "
            "32 or 64, local memory of 32k or more, and then the floats that the device has"
        )
    has: dict[np.dtype[Any], bool] = {
        np.dtype(np.float16): arch.fp16,
        np.dtype(np.float64): arch.fp64,
    }
    lacking = tuple(dtype for dtype in has if not has[dtype])
    return GpuTarget("opencl", name, arch.local_bytes, _XE_CORES, arch.subgroup, lacking)
