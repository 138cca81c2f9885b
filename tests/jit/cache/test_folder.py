"""The cache of lowered programs, which every frontend uses."""

import errno
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
import pytest
import torch

import strop
from strop.jit.cache.folder import Folder, open_folder
from strop.jit.cache.keys import digest
from strop.support import limits
from tests.building import assert_close
from tests.onnx_models import parse, randn

X, WEIGHT = randn(2, 64), randn(64, 128)


def product(weight=WEIGHT, **options):
    return strop.compose(lambda x: x @ strop.mhlo_builder.constant(weight), (X,), **options)


def test_the_target_is_keyed_and_the_weights_are_not(tmp_path):
    for weight, compilations in ((WEIGHT, 1), (WEIGHT, 0), (-WEIGHT, 0)):
        model = product(weight, cache_dir=tmp_path)
        assert_close(model(X), X @ weight)
        assert model.report.compilations == compilations
    assert "launches: 1" in repr(model.report)
    assert product(cache_dir=tmp_path, threads=1).report.compilations == 0
    assert product(cache_dir=tmp_path, precision="bfloat16").report.compilations == 1
    assert product(cache_dir=tmp_path, arch="neoverse-n1").report.compilations == 1


def test_modules_that_differ_in_their_weights_share_an_entry(tmp_path):
    x = torch.randn(2, 8)
    for compilations in (1, 0):
        module = torch.nn.Linear(8, 1).eval()
        model = strop.compile(module, (x,), cache_dir=tmp_path)
        torch.testing.assert_close(model(x), module(x))
        assert model.report.compilations == compilations
        (path,) = tmp_path.iterdir()
        for weight in module.parameters():
            assert weight.detach().numpy().flat[0].tobytes() not in path.read_bytes()


def test_what_a_converter_closes_over_is_keyed(tmp_path, own_registry):
    source, scale = parse("(float[2,64] x) => (float[2,64] y) { y = Relu(x) }"), [2.0]
    strop.compile(source, cache_dir=tmp_path)
    strop.converter("onnx::Relu")(lambda x: x * scale[0])
    for scale[0], compilations in ((2.0, 1), (3.0, 1), (2.0, 0)):
        model = strop.compile(source, cache_dir=tmp_path)
        assert_close(model(X), X * scale[0])
        assert model.report.compilations == compilations


def test_segments_are_cached_and_state_still_changes(tmp_path):
    class Counting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            self.total += x
            return torch.sin(self.total * 2) + 1

    x = torch.ones(3)
    for is_first in (True, False):
        source = torch.jit.script(Counting().eval())
        model = strop.compile(source, (x,), fallback=["aten::sin"], cache_dir=tmp_path)
        model(x)
        torch.testing.assert_close(model(x), torch.sin(4 * x) + 1)
        assert bool(model.report.compilations) == is_first


def test_the_backend_takes_a_cache(tmp_path):
    from strop import dynamo

    for compilations in (1, 0):
        torch.compiler.reset()
        fast = torch.compile(lambda x: x * 2, backend="strop", options={"cache_dir": tmp_path})
        torch.testing.assert_close(fast(torch.ones(3)), torch.full((3,), 2.0))
        assert dynamo.reports()[-1].compilations == compilations


def assert_is_replaced(cache_dir):
    for compilations in (1, 0):
        model = product(cache_dir=cache_dir)
        assert_close(model(X), X @ WEIGHT)
        assert model.report.compilations == compilations


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"ELF", b"elf")),
        lambda path: path.chmod(0o666),
        lambda path: (path.unlink(), os.mkfifo(path)),
    ],
    ids=["empty", "truncated", "changed", "writable by others", "a pipe"],
)
def test_an_entry_that_is_unsound_is_a_miss_and_is_replaced(tmp_path, damage):
    product(cache_dir=tmp_path)
    (path,) = tmp_path.iterdir()
    assert path.stat().st_mode & 0o777 == 0o600
    damage(path)
    assert_is_replaced(tmp_path)


def test_an_entry_of_another_user_is_a_miss(tmp_path, monkeypatch):
    product(cache_dir=tmp_path)
    (path,) = tmp_path.iterdir()
    if os.geteuid() == 0:
        os.chown(path, 1000, 1000)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    assert product(cache_dir=tmp_path).report.compilations == 1


def test_an_entry_under_anothers_name_is_a_miss(tmp_path):
    product(cache_dir=tmp_path)
    (path,) = tmp_path.iterdir()
    product(WEIGHT[:, :64], cache_dir=tmp_path)
    shutil.copy(*{*tmp_path.iterdir()} - {path}, path)
    assert_is_replaced(tmp_path)


def test_the_least_recently_used_go_and_other_files_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CACHE_BYTES", 3500)
    cache, keys = Folder(tmp_path), [digest(bytes([n])) for n in range(5)]
    (tmp_path / "mine.entry").write_bytes(bytes(9000))
    for age, key in enumerate(keys[:3]):
        cache.store(key, bytes(1000))
        os.utime(tmp_path / f"{key}.entry", (age, age))
    cache.load(keys[0])
    cache.store(keys[3], bytes(1000))
    cache.store(keys[4], bytes(4000))  # it could never fit
    assert [cache.load(key) is not None for key in keys] == [True, False, True, True, False]
    cache.trim(0)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.entry"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_costs_a_compile_and_no_warning(tmp_path, monkeypatch, number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.delenv("STROP_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with monkeypatch.context() as broken:
        broken.setattr(os, "replace", fail)
        assert_close(product()(X), X @ WEIGHT)
    assert not [*(tmp_path / "strop").iterdir()]
    assert product().report.compilations == 1
    monkeypatch.setattr(os, "utime", fail)
    assert product().report.compilations == 0


def test_the_variable_moves_it_or_turns_it_off(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    paths = {
        "": tmp_path / "strop",
        "1": tmp_path / "strop",
        "off": None,
        " OFF ": None,
        "0": None,
        "/a b": Path("/a b"),
    }
    for value, path in paths.items():
        monkeypatch.setenv("STROP_CACHE", value)
        assert getattr(open_folder(), "path", None) == path
        assert open_folder(tmp_path).path == tmp_path


def test_the_suite_has_no_cache():
    assert open_folder() is None


def test_sixteen_processes_may_write_and_trim_at_once(tmp_path):
    code = (
        "import sys, warnings\n"
        "from strop.jit.cache.folder import Folder, digest, limits\n"
        "warnings.simplefilter('error'); limits.CACHE_BYTES = 30_000\n"
        "print(flush=True); sys.stdin.read()\n"
        "for n in [*range(8)] * 5:\n"
        "    value = bytes([n]) * 5000\n"
        "    assert Folder(sys.argv[1]).memo(digest(value), lambda: value) == value"
    )
    command, pipes = [sys.executable, "-c", code, tmp_path / "new"], {"stdin": PIPE, "stdout": PIPE}
    processes = [Popen(command, **pipes) for _ in range(16)]
    for step in (lambda p: p.stdout.readline(), lambda p: p.stdin.close()):
        [*map(step, processes)]
    assert [process.wait() for process in processes] == [0] * 16


def test_writers_may_overlap(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: product(cache_dir=tmp_path / "a" / "b"), range(4)):
            assert_close(model(X), X @ WEIGHT)
    assert product(cache_dir=tmp_path / "a" / "b").report.compilations == 0


def test_an_unusable_folder_does_not_lose_the_compilation(tmp_path):
    (path := tmp_path / "file").write_text("mine")
    with pytest.warns(UserWarning, match="cannot keep the program in the cache_dir"):
        assert_close(product(cache_dir=path)(X), X @ WEIGHT)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("path", [True, "", b"folder", "a\0b"])
def test_the_option_must_be_a_path(path):
    with pytest.raises(strop.StropError, match="cache_dir must be the path of a folder"):
        product(cache_dir=path)


def test_the_entries_are_bounded_in_number_too(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CACHE_ENTRIES", 3)
    for n in range(5):
        Folder(tmp_path).store(digest(bytes([n])), n)
    assert len([*tmp_path.iterdir()]) == 3


def test_element_types_come_back_as_numpys_own(tmp_path):
    types = [np.dtype(np.float32), np.dtype(bool), strop.mhlo_builder.bfloat16]
    Folder(tmp_path).store(key := digest(b""), types)
    assert all(a is b for a, b in zip(Folder(tmp_path).load(key), types, strict=True))
