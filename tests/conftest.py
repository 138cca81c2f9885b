"""Fixtures for all tests, and the rule that a full run exercises every built-in converter."""

import gc
import os
from contextlib import nullcontext
from dataclasses import replace
from zlib import crc32

import pytest
import torch

from fuzzing.guards import guarded
from fuzzing.spirv import validated
from strop import api
from strop.converters import registry
from strop.jit.options import kind_of
from strop.lowering import target
from strop.mhlo_builder.core.opcodes import Opcode
from strop.runtime.gpu.driver import present, real_device
from strop.testing import emulate
from tests.building import gpu_options

_exercised = set()
os.environ["STROP_CACHE"] = "off"  # for the processes that tests start too


def _is_same_operation(op, other):
    """mypy misses a comparison with a string in a `match`, in a node's attributes and in tests."""
    assert not (isinstance(other, str) and other == op.value), f"{op!r} is compared with its name"
    return op is other


Opcode.__eq__ = _is_same_operation


@pytest.fixture(params=target.TILINGS)
def tiling(request, monkeypatch):
    """Compile with each target's tiles in turn, to this machine's instructions."""
    machine = replace(target.host(), tiling=target.TILINGS[request.param])
    monkeypatch.setattr(target, "host", lambda: machine)
    return machine.tiling


@pytest.fixture
def own_registry(monkeypatch):
    """Forget the converters that the test registers."""
    list(registry.registered())
    monkeypatch.setattr(registry, "_converters", dict(registry._converters))


@pytest.fixture(autouse=True)
def _note_converters(monkeypatch):
    call = registry.Converter.__call__

    def noting(converter, *arguments):
        result = call(converter, *arguments)
        if converter.built_in:
            _exercised.add((converter.key, converter.since))
        return result

    monkeypatch.setattr(registry.Converter, "__call__", noting)


@pytest.hookimpl(specname="pytest_collectstart")  # for what a file makes as it is imported
def pytest_seed_collection():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _without_tf32():
    """Results on a GPU are compared with a CPU's, and convolutions would round by default."""
    with torch.backends.__allow_nonbracketed_mutation():  # PyTorch's test data freezes its flags
        torch.backends.cudnn.allow_tf32 = False
        yield


@pytest.fixture(params=["sm_90a", "gfx942"])
def gpu(request):
    """The options for each kind of GPU in turn."""
    return gpu_options(request.param)


@pytest.fixture(autouse=True)
def _compile_everything_for_a_gpu(request, monkeypatch):
    """SPIR-V is validated, and runs on a driver. All other code runs in the emulator."""
    if archs := request.config.option.arch:
        arch = archs[crc32(request.node.nodeid.encode()) % len(archs)]
        compile, is_spirv = api.compile, kind_of(arch) == "opencl"
        if is_spirv:
            real_device("opencl", None).require_runs(arch)
            request.getfixturevalue("valid_spirv")

        def for_gpu(*arguments, **options):
            if options.get("target") == "cpu":
                return compile(*arguments, **options)
            model = compile(*arguments, **gpu_options(arch) | options)
            return model if is_spirv else emulate(model)

        monkeypatch.setattr(api, "compile", for_gpu)


@pytest.fixture
def opencl_device():
    return present("opencl") or pytest.skip("needs an OpenCL driver, which `make opencl` installs")


@pytest.fixture
def valid_spirv():
    with validated():
        yield


@pytest.fixture(autouse=True)
def _guard_everything(request):
    form = request.config.option.guards
    with (
        guarded(apart=form == "apart", seed=crc32(request.node.nodeid.encode()))
        if form
        else nullcontext()
    ):
        yield


def pytest_addoption(parser):
    guards = {"action": "store_const", "dest": "guards"}
    parser.addoption("--guards", const="shared", help="fence and poison memory", **guards)
    parser.addoption("--guards-apart", const="apart", help="and give each buffer its own", **guards)
    parser.addoption(
        "--arch",
        action="append",
        help="compile for this GPU instead of the CPU; several share the tests out",
    )
    parser.addoption("--one-in", type=int, default=1, help="run only a fixed share of the tests")
    parser.addoption(
        "--all-converters",
        action="store_true",
        help="fail if a built-in converter was never exercised (the default for the whole suite)",
    )


def pytest_collection_modifyitems(config, items):
    items[:] = [x for x in items if (crc32(x.nodeid.encode()) >> 8) % config.option.one_in == 0]


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all of PyTorch


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    _exercised.update(getattr(node, "workeroutput", {}).get("exercised", ()))


def _role(converter):
    """A function that several frameworks register needs a test in each."""
    return converter.module.split(".")[2], converter.function


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workeroutput"):
        config.workeroutput["exercised"] = list(_exercised)
        return
    is_whole = (
        config.args_source != config.ArgsSource.ARGS
        and config.option.markexpr == "not slow and not gpu"
        and not (config.option.keyword or config.option.collectonly or config.getoption("lf", None))
    )
    if session.exitstatus == 0 and (is_whole or config.option.all_converters):
        built_in = [c for c in registry.registered() if c.built_in]
        used = {_role(c) for c in built_in if (c.key, c.since) in _exercised}
        unused = [c for c in built_in if _role(c) not in used]
        if unused:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            names = ", ".join(c.key + (f" (since {c.since})" if c.since else "") for c in unused)
            config.get_terminal_writer().line(f"\nNo test exercises: {names}", red=True)


@pytest.fixture(params=["cpu", "sm_90", "gfx942"])
def anywhere(request):
    """None for the CPU, and then the options for each kind of GPU."""
    return None if request.param == "cpu" else gpu_options(request.param)
