"""Compile a function of builder tensors, with no frontend in between."""

import textwrap
from dataclasses import replace

import numpy as np

from strop.jit.options import kind_of
from strop.lowering import pipeline, target
from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.builder import Builder
from strop.mhlo_builder.stablehlo.writer import write
from strop.runtime.gpu.executable import GpuExecutable
from strop.runtime.native.executable import Executable
from strop.testing.emulator.device import emulated

GPU_ARCHS = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_120"]
GPU_ARCHS += ["gfx90a", "gfx942", "gfx950", "gfx1100"]
# One for each set of matrix instructions.
GPU_FAMILIES = ["sm_75", "sm_80", "sm_90a", "gfx942", "gfx950", "gfx1100"]


def randn(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def build(function, *examples, free=()):
    """Return the StableHLO of `function`. `free` lists the axes that are symbolic in each input."""
    with Builder().active() as builder:
        inputs = []
        for number, x in enumerate(examples):
            shape = [
                sizes.symbol(f"n{number}_{axis}", example=size) if axis in free else size
                for axis, size in enumerate(x.shape)
            ]
            inputs.append(builder.parameter(f"x{number}", shape, x.dtype))
        results = function(*inputs)
        return write(builder.finish(results if isinstance(results, tuple) else [results]))


class Compiled:
    def __init__(self, function, *examples, free=(), threads=2, gpu=None, tf32=(), blas=False):
        """With `gpu`, which is what the fixture of that name gives, the kernels are emulated."""
        self.module = build(function, *examples, free=free)
        machine = target.with_gpu(gpu["target"], gpu["arch"]) if gpu else target.host()
        self.program = pipeline.lower(
            self.module, replace(machine, tf32=frozenset(tf32), blas=blas)
        )
        if gpu:
            self.executable = GpuExecutable(self.program, threads, lambda _: emulated(machine.gpu))
        else:
            self.executable = Executable(self.program, threads)
        self.kinds = [kernel.kind for kernel in self.program.kernels]

    def plan(self, *inputs):
        return self.executable.plan(tuple(x.shape for x in inputs))

    def __call__(self, *inputs):
        outputs = self.executable.run(self.plan(*inputs), inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def printed(stage, function, *examples, free=(), arch="x86-64-v3"):
    """Return `function` as text at a stage. The default arch is the same on every machine."""
    is_gpu = arch.startswith(("sm_", "gfx"))
    machine = target.with_gpu(gpu_options(arch)["target"], arch) if is_gpu else target.named(arch)
    return pipeline.text(build(function, *examples, free=free), machine, stage)


def run(function, *inputs, **options):
    return Compiled(function, *inputs, **options)(*inputs)


def assert_close(actual, desired):
    """Compare to within float32 rounding of the largest element."""
    desired = np.asarray(desired)
    assert actual.shape == desired.shape
    scale = np.abs(desired[np.isfinite(desired)]).max(initial=1)
    np.testing.assert_allclose(actual, desired, rtol=0, atol=1e-5 * scale)


def gpu_options(arch):
    return {"target": kind_of(arch), "arch": arch}


def lines(text):
    """Return a text's lines without the indentation that all of them share."""
    return textwrap.dedent(text).strip().splitlines()
