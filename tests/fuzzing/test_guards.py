"""Each fault is made by running a right program on a plan that does not fit its arrays."""

import ctypes
import os
import resource
import signal
from dataclasses import replace

import numpy as np
import pytest

from fuzzing.guards import guarded
from strop import mhlo_builder as hlo
from strop.runtime.program import Table
from tests.building import Compiled, assert_close, randn

X = randn(40)


def ends_with(work):
    """Return the status of a child that does the work."""
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGSEGV, signal.SIG_DFL)  # and not Python's traceback
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.parametrize("reads, writes", [(40, 40), (39, 40), (40, 39)])
def test_an_element_too_many_ends_the_process(reads, writes):
    with guarded():
        double = Compiled(lambda x: x * 2, X, threads=1)

        def work():
            for _ in range(10):  # so that each array is at the end of its pages at times
                double.executable.run(double.plan(X), [X[:reads]], None, [X[:writes].copy()])

        assert ends_with(work) == (0 if reads == writes else -signal.SIGSEGV)


def chain(x):
    y = hlo.cumulative(x, "add", 0)
    for _ in range(3):
        y = hlo.cumulative(hlo.flip(y, [0]), "add", 0) / 40
    return y


def test_too_small_an_arena_ends_the_process():
    with guarded():
        model = Compiled(chain, X, threads=1)
        plan = replace(model.plan(X), arena_bytes=64)

        def work():
            for _ in range(10):
                model.executable._idle.clear()
                model.executable.run(plan, [X])

        assert ends_with(work) == -signal.SIGSEGV


def test_what_is_not_written_is_nan():
    with guarded():
        double, result = Compiled(lambda x: x * 2, X, free=[0]), np.zeros_like(X)
        double.executable.run(double.plan(X[:39]), [X], None, [result])
    np.testing.assert_array_equal(result, [*X[:39] * 2, np.nan])


@pytest.mark.parametrize("apart", [False, True])
def test_a_call_does_not_see_what_the_last_one_left(apart):
    with guarded(apart=apart):
        model = Compiled(chain, X)
        assert np.isfinite(model(X)).all()
        (lease,), skipped = model.executable._idle, []

        def launch(kernel, arguments, tasks, threads):
            if skipped:
                run(kernel, arguments, tasks, threads)
            skipped.append(kernel)

        run = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(lease.table[Table.PARALLEL_FOR])
        lease.provide(Table.PARALLEL_FOR, launch, *[ctypes.c_int64] * 4)
        assert np.isnan(model(X)).all()


def test_buffers_that_are_apart_each_have_a_slot():
    shared = Compiled(chain, X)
    with guarded(apart=True):
        apart = Compiled(chain, X)
        assert_close(apart(X), shared(X))
    assert apart.plan(X).arena_bytes == 0 < shared.plan(X).arena_bytes
    assert apart.program.slots - shared.program.slots >= 4
