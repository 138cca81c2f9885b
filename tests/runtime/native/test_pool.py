import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from strop import mhlo_builder as hlo
from strop.runtime.native.executable import Executable
from strop.runtime.native.pool import default_threads
from tests.building import Compiled, randn


@pytest.fixture(scope="module")
def compiled():
    def function(x):
        return hlo.softmax(
            hlo.tanh(x @ hlo.constant(randn(300, 400))) @ hlo.constant(randn(400, 300)), 1
        )

    return Compiled(function, randn(100, 300), free=(0,))


@pytest.mark.parametrize("threads", [1, 3, 7])
def test_the_result_does_not_depend_on_the_threads(compiled, threads):
    x, other = randn(333, 300), Executable(compiled.program, threads)
    for _ in range(10):
        np.testing.assert_array_equal(other.run(other.plan((x.shape,)), [x])[0], compiled(x))


def test_calls_may_overlap(compiled):
    inputs = [randn(rows, 300) for rows in range(1, 200, 3)]
    expected = [compiled(x) for x in inputs]
    with ThreadPoolExecutor(8) as callers:
        for actual, desired in zip(callers.map(compiled, inputs * 3), expected * 3, strict=True):
            np.testing.assert_array_equal(actual, desired)


def test_a_forked_child_gets_workers_of_its_own(compiled):
    x = randn(333, 300)
    expected = compiled(x)

    def child():
        assert (compiled(x) == expected).all() and len(os.listdir("/proc/self/task")) == 2

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("files", "variable", "expected"),
    [
        ({}, "", 16),
        ({}, "3,1", 3),
        ({}, "many", 16),
        ({"cpu.max": "max 100000"}, "99", 16),
        ({"cpu.max": "250000 100000"}, "", 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "", 16),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, "4", 1),
    ],
)
def test_default_threads(tmp_path, monkeypatch, files, variable, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    assert default_threads(tmp_path) == expected
