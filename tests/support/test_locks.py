"""A child that is forked while other threads work."""

import subprocess
import sys
from pathlib import Path

# A child that hangs is ended by its alarm.
PRELUDE = """
import os, signal, threading
from strop.support.locks import fork_waits, new_lock

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
"""


def run(program):
    command = [sys.executable, "-c", PRELUDE + program]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=300)


def test_only_the_other_threads_locks_are_freed():
    run("""
theirs, ours = new_lock(), new_lock()
holder = threading.Thread(target=theirs.acquire)
holder.start()
holder.join()
with ours, fork_waits():
    in_child(lambda: (theirs.acquire(), ours.release()))
""")


def test_a_fork_waits_for_work_that_has_begun():
    run("""
has_begun, is_forking, steps = threading.Event(), threading.Event(), []
os.register_at_fork(before=is_forking.set)

@fork_waits()
def work():
    has_begun.set()
    is_forking.wait()
    with fork_waits():
        steps.extend(map(str, range(100_000)))

threading.Thread(target=work).start()
has_begun.wait()
in_child(lambda: steps[99_999])
""")


def test_a_child_calls_and_compiles_while_other_threads_did():
    run("""
import numpy as np, strop
from tests.onnx_models import parse

model, x = parse("(float[N] x) => (y) { y = Neg(x) }"), np.ones(3, np.float32)
fast, is_done = strop.compile(model), threading.Event()
scaled = strop.compose(lambda x, n: x * n)

def call():
    assert fast(x).sum() == -3

def compile_and_call():
    assert strop.compile(model)(x).sum() == -3

def add_variant():
    n = scaled.report.compilations % 16
    assert scaled(x, n).sum() == 3 * n

def repeat(work):
    while not is_done.is_set():
        work()

works = call, compile_and_call, add_variant
threads = [threading.Thread(target=repeat, args=[work], daemon=True) for work in works]
for thread in threads:
    thread.start()
for _ in range(4):
    in_child(lambda: [work() for work in works])
assert all(thread.is_alive() for thread in threads)
is_done.set()
for thread in threads:
    thread.join()
""")
