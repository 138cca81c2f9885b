"""Every kind of kernel as SPIR-V, for devices that differ in all that an arch says."""

import shutil

import pytest
import torch

import strop
from strop.lowering import target
from strop.lowering.llvm import toolchain
from strop.runtime.program import runs_on
from strop.testing import emulate
from tests.building import Compiled, assert_close, gpu_options, randn
from tests.export.c.client import run

ARCHS = ["spirv-sg16-32k", "spirv-sg32-64k-fp64", "spirv-sg64-128k-fp16-fp64"]


def everything(x, ids):
    square = x[:, :70]
    products = [x.to(dtype) @ x[:9].T.to(dtype) for dtype in (torch.half, torch.bfloat16, x.dtype)]
    serial = [x.cumsum(1), x.sort(stable=True).indices, x.index_add(0, ids, x[:2]), x[x > 2]]
    rows = [x[ids].softmax(1), x.argmax(1), x.double().sum(), (x > 0) < (x > 1), square + square.T]
    heads = x[:, :192].reshape(70, 2, 96).transpose(0, 1) / 4
    attention = torch.nn.functional.scaled_dot_product_attention(heads, heads, heads)
    return *products, *serial, *rows, attention, x[0] % 3


def check(prepared, arch):
    inputs = torch.randint(-3, 4, (70, 1100)).float(), torch.tensor([3, 1])
    fast = prepared(strop.compile(torch.jit.trace(everything, inputs), inputs, arch=arch))
    for actual, desired in zip(fast(*inputs), everything(*inputs), strict=True):
        torch.testing.assert_close(actual, desired)
    return fast


@pytest.mark.parametrize("arch", ARCHS)
def test_in_the_emulator(arch):
    assembly = check(emulate, arch).ir("asm")
    assert f"SubgroupSize {arch[8:10]}" in assembly
    assert ("Float16" in assembly, "Float64" in assembly) == ("fp16" in arch, "fp64" in arch)


@pytest.mark.parametrize("arch", ARCHS[:2])
def test_on_a_driver(arch, opencl_device, valid_spirv):
    check(lambda fast: fast, arch)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ocloc"), reason="needs ocloc, from intel-opencl-icd")
@pytest.mark.parametrize(
    ("device", "arch"),
    [
        ("tgllp", "spirv-sg16-64k-fp16"),
        ("dg2", "spirv-sg16-64k-fp16"),
        ("dg2", "spirv-sg32-64k-fp16"),
        ("pvc", "spirv-sg16-128k-fp16-fp64"),
    ],
)
def test_intels_compiler_for_gpus_accepts_it(device, arch, tmp_path):
    fast = check(emulate, arch)

    (tmp_path / "kernels.spv").write_bytes(fast._latest()[-1].program.device.image)
    options = "-device", device, "-options", "-cl-fp32-correctly-rounded-divide-sqrt"
    printed = run(
        "ocloc", "compile", "-spirv_input", "-file", "kernels.spv", *options, cwd=tmp_path
    )
    assert "Build succeeded" in printed


def in_pairs(*terms):
    half = len(terms) // 2
    return in_pairs(*terms[:half]) + in_pairs(*terms[half:]) if half else terms[0]


@pytest.mark.parametrize("total", [lambda *terms: sum(terms), in_pairs], ids=["chain", "tree"])
def test_a_sum_of_more_tensors_than_a_kernel_has_arguments(total):
    terms = [randn(7, seed=n) for n in range(300)]
    assert_close(run_on_gpu(total, *terms), total(*terms))


def test_kernels_that_differ_in_more_numbers_than_one_has_arguments():
    def function(*xs):
        return tuple(
            in_pairs(*(x * (k + n / 7 + 1.1) for n in range(130))) for k, x in enumerate(xs)
        )

    xs = randn(7), randn(7, seed=1)
    for actual, desired in zip(run_on_gpu(function, *xs), function(*xs), strict=True):
        assert_close(actual, desired)


def run_on_gpu(function, *inputs):
    return Compiled(function, *inputs, gpu=gpu_options(ARCHS[0]))(*inputs)


def test_a_module_does_not_depend_on_those_before_it():
    """In one process, LLVM gives a module the labels of earlier ones."""
    gpu = gpu_options(ARCHS[0])
    codes = [
        Compiled(function, randn(9, 40), gpu=gpu).program.device
        for function in (lambda x: x + 1, lambda x: x @ strop.mhlo_builder.transpose(x, [1, 0]))
    ]
    machine = target.with_gpu("opencl", ARCHS[0]).gpu
    for code in codes * 10:
        assert toolchain.object_code(code.llvm_ir, machine) == code.image


def test_a_crash_of_the_back_end_is_an_error():
    text = """define spir_kernel void @less(<4 x i1> %a, <4 x i1> %b, ptr addrspace(1) %to) {
        %less = icmp ult <4 x i1> %a, %b
        %bytes = zext <4 x i1> %less to <4 x i8>
        store <4 x i8> %bytes, ptr addrspace(1) %to
        ret void
    }"""
    with pytest.raises(strop.UnsupportedError, match="LLVM could not make SPIR-V"):
        toolchain.object_code(text, target.with_gpu("opencl", ARCHS[0]).gpu)


@pytest.mark.parametrize(
    "arch", ["spirv", "spirv-sg8-64k", "spirv-sg16-16k", "spirv-sg16-64k-fp64-fp16", "sm_80"]
)
def test_a_bad_arch_is_explained(arch):
    with pytest.raises(strop.UnsupportedError, match="is not like spirv-sg16-64k-fp16-fp64"):
        target.with_gpu("opencl", arch)


def test_code_runs_on_a_device_that_has_all_it_needs():
    device = "spirv-sg16-64k-fp16"
    assert runs_on("spirv-sg16-32k", device) and runs_on(device, device)
    for arch in ("spirv-sg32-32k", "spirv-sg16-65k", "spirv-sg16-32k-fp64", "sm_80"):
        assert not runs_on(arch, device)
