"""A reader that runs in a process of its own."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from strop import StropError
from strop.support import isolation
from strop.support.isolation import Crashed, isolated


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (b"import os; os.abort()", "Aborted"),
        (b"import ctypes; ctypes.string_at(0)", "Segmentation fault"),
        (b"import os; os._exit(3)", "exited with 3"),
        (b"bytearray(8 << 30)", "MemoryError"),
        (b"import signal; signal.setitimer(signal.ITIMER_PROF, 0.01)\nwhile 1: 0", "not finish"),
    ],
)
def test_any_end_of_the_reader_is_reported(code, reason, capfd):
    with pytest.raises(Crashed, match=reason):
        isolated(exec, code)
    assert isolated(eval, b"print('noise') or 1") == 1
    assert capfd.readouterr() == ("", "")


def test_a_repeated_element_stays_one():
    x = isolated(eval, b"__import__('numpy').broadcast_to(7, (2**20, 2**20))")
    assert (x.shape, x.strides, x[5, 5]) == ((2**20, 2**20), (0, 0), 7)


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(2) as pool:
        assert [*pool.map(isolated, [int] * 20, [b"%d" % n for n in range(20)])] == [*range(20)]


def test_a_server_is_reused_and_then_ends(monkeypatch):
    ask = b"__import__('os').getppid()"
    server = isolated(eval, ask)
    monkeypatch.setattr(isolation, "_LINGER", 0)
    assert isolated(eval, ask) == server
    deadline = time.monotonic() + 30
    while os.path.exists(f"/proc/{server}"):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("python", ["/no/such/python", "/bin/false"])
def test_an_interpreter_that_does_not_start_is_not_the_files_fault(python, monkeypatch):
    monkeypatch.setattr(isolation, "_idle_server", lambda: None)
    monkeypatch.setattr(sys, "executable", python)
    with pytest.raises(StropError, match=f"cannot run '{python}'"):
        isolated(len, b"")
