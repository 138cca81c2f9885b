"""The cache of lowered programs, which every frontend uses."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import strop
from strop.jit.cache import folder
from tests.building import assert_close
from tests.onnx_models import parse, randn

X, WEIGHT = randn(2, 64), randn(64, 128)


def product(weight=WEIGHT, **options):
    return strop.compose(lambda x: x @ strop.mhlo_builder.constant(weight), (X,), **options)


def test_the_weights_and_the_target_are_keyed(tmp_path):
    changed = WEIGHT.copy()
    changed[-1, -1] += 1
    for expected in (1, 0):
        for weight in (WEIGHT, changed):
            model = product(weight, cache_dir=tmp_path)
            assert_close(model(X), X @ weight)
            assert model.report.compilations == expected
    assert "launches: 1" in repr(model.report)
    assert product(cache_dir=tmp_path, threads=1).report.compilations == 0
    assert product(cache_dir=tmp_path, precision="bfloat16").report.compilations == 1
    assert product(cache_dir=tmp_path, arch="neoverse-n1").report.compilations == 1


def test_variants_share_their_weights_in_memory_and_on_disk(tmp_path):
    product(cache_dir=tmp_path)
    model = product(cache_dir=tmp_path)
    assert_close(model(randn(5, 64)), randn(5, 64) @ WEIGHT)
    assert model.report.compilations == 1
    first, second = (max(v.program.constants, key=np.size) for v in model._variants.compiled)
    assert first is second
    assert sorted(x.suffix for x in tmp_path.iterdir()) == [".program", ".program", ".weight"]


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


@pytest.mark.parametrize("suffix", ["program", "weight"])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda b: b[:-1], lambda b: b[:200] + b"?" * 8 + b[208:]]
)
def test_a_damaged_file_is_a_miss_and_is_replaced(tmp_path, suffix, damage):
    product(cache_dir=tmp_path)
    (path,) = tmp_path.glob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    for compilations in (1, 0):
        folder._held.clear()
        model = product(cache_dir=tmp_path)
        assert_close(model(X), X @ WEIGHT)
        assert model.report.compilations == compilations


def test_a_program_under_anothers_name_is_a_miss(tmp_path):
    product(cache_dir=tmp_path), product(-WEIGHT, cache_dir=tmp_path)
    shutil.copy(*tmp_path.glob("*.program"))
    for weight in (WEIGHT, -WEIGHT):
        assert_close(product(weight, cache_dir=tmp_path)(X), X @ weight)


def test_writers_may_overlap(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: product(cache_dir=tmp_path / "a" / "b"), range(4)):
            assert_close(model(X), X @ WEIGHT)
    folder._held.clear()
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
