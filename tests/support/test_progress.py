import os
import pty
import subprocess
import sys
import time

import pytest

from strop.support import progress

CLEAR = b"\r\x1b[K"
SCRIPT = """
import time, onnx, strop
from strop.lowering.llvm import compiler
from strop.support import progress

def slowly(*job, object_code=compiler.object_code):
    time.sleep(0.5)
    return object_code(*job)

progress._QUIET, compiler.object_code = 0.1, slowly
strop.compile(onnx.parser.parse_model('''
    <ir_version: 10, opset_import: ["": 20]> main (float[4] x) => (float[4] y) { y = Exp (x) }'''))
"""


class Terminal:
    def __init__(self):
        self._screen, descriptor = pty.openpty()
        self.file = os.fdopen(descriptor, "w")

    def shown(self):
        """Return all that has been written."""
        print("end", end="", file=self.file, flush=True)
        text = b""
        while not text.endswith(b"end"):
            text += os.read(self._screen, 4096)
        return text.removesuffix(b"end")


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("STROP_CACHE", "off")
    terminal = Terminal()
    with terminal.file, open(terminal._screen):
        yield terminal


def work_on(stream, monkeypatch, quiet=0):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        patch.setattr(progress, "_QUIET", quiet)
        with progress.shown():
            time.sleep(0.2)


def test_a_long_compilation_shows_a_line_and_clears_it(terminal):
    subprocess.run([sys.executable, "-c", SCRIPT], stderr=terminal.file, check=True)
    text = terminal.shown()
    assert CLEAR + b"strop: making machine code, part 1 of 1 (" in text
    assert text.endswith(CLEAR) and b"\n" not in text


def test_it_is_silent_on_a_pipe():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True)
    assert done.stdout == done.stderr == b""


def test_a_short_one_is_silent(terminal, monkeypatch):
    work_on(terminal.file, monkeypatch, quiet=60)
    assert terminal.shown() == b""


def test_it_leaves_another_line_alone(terminal, monkeypatch):
    with progress.claimed():
        work_on(terminal.file, monkeypatch)
    assert terminal.shown() == b""


def test_an_error_clears_the_line(terminal, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal.file)
    monkeypatch.setattr(progress, "_QUIET", 0)
    with pytest.raises(KeyboardInterrupt), progress.shown():
        time.sleep(0.2)
        raise KeyboardInterrupt
    assert terminal.shown().endswith(CLEAR)


def test_without_a_standard_error(monkeypatch):
    work_on(None, monkeypatch)
