import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from strop.lowering import target
from strop.lowering.llvm import compiler, toolchain, workers
from strop.lowering.llvm.workers import Workers


def job(number):
    return toolchain.job(f"define i64 @f() {{\n  ret i64 {number}\n}}", target.host())


JOBS = [job(n) for n in range(6)]
EXPECTED = [compiler.object_code(*each) for each in JOBS]


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(workers, "_BACKLOG", 0)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def compiled(pool):
    return [wait() for wait in [pool.compile(*each) for each in JOBS]]


def test_workers_make_the_same_code_and_end_with_the_block(eager, monkeypatch):
    monkeypatch.delattr(compiler, "object_code")
    threads = threading.active_count()
    with Workers(3) as pool:
        waits = [pool.compile(*each) for each in JOBS]
        until(lambda: not pool._waiting)
        assert [wait() for wait in waits] == EXPECTED
    assert [each.returncode for each in pool._processes] == [-signal.SIGKILL] * 2
    assert threading.active_count() == threads


def test_little_work_starts_no_worker():
    with Workers(8) as pool:
        assert compiled(pool) == EXPECTED and not pool._processes


@pytest.mark.parametrize("executable", ["/nowhere/python", "/usr/bin/a_server", "", None])
def test_without_a_python_to_start(eager, monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    with Workers(2) as pool:
        assert compiled(pool) == EXPECTED and not pool._processes


def test_without_a_thread(eager, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with Workers(2) as pool:
        assert compiled(pool) == EXPECTED


def test_a_worker_that_fails_to_start(eager, monkeypatch):
    monkeypatch.setattr(compiler, "__file__", "/nowhere/compiler.py")
    with Workers(2) as pool:
        assert compiled(pool) == EXPECTED and pool._processes[0].wait() == 2


def test_a_worker_that_dies(eager):
    before = signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        with Workers(2) as pool:
            first = pool.compile(*JOBS[0])
            until(lambda: not pool._waiting)
            first()
            pool._processes[0].kill()
            pool._processes[0].wait()
            second = pool.compile(*JOBS[1])
            pool._threads[0].join()
            assert second() == EXPECTED[1]
    finally:
        signal.signal(signal.SIGPIPE, before)


def test_an_error_reaches_the_caller(eager):
    with Workers(2) as pool, pytest.raises(RuntimeError, match="parsing error"):
        wait = pool.compile("nonsense", JOBS[0][1])
        pool._threads[0].join()
        wait()


SCRIPT = """
import time
from strop.lowering import target
from strop.lowering.llvm import toolchain, workers

text = "".join(f"define void @f{n}() {{\\n  ret void\\n}}\\n" for n in range(300_000))  # minutes
with workers.Workers(2) as pool:
    wait = pool.compile(*toolchain.job(text, target.host()))
    while pool._waiting:
        time.sleep(0.01)
    time.sleep(0.5)
    print(pool._processes[0].pid, flush=True)
    wait()
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_busy_worker_ends_with_its_parent(ending):
    interruptible = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", interruptible + SCRIPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        status = Path(f"/proc/{int(parent.stdout.readline())}/status")
        os.kill(parent.pid, ending)
        assert parent.wait(20) == -ending

    def has_ended():
        try:
            return "zombie" in status.read_text()
        except OSError:
            return True

    until(has_ended)
