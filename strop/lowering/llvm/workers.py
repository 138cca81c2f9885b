"""Run LLVM on every core. llvmlite holds one lock for all threads, so that takes processes.

They are plain subprocesses. `multiprocessing` would fork, or import the user's script again.
"""

import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Condition, Thread
from typing import Self

import llvmlite

from . import compiler
from .compiler import READY, Machine

_BACKLOG = 100_000  # characters of IR for each worker, which take about twice as long as its start


@dataclass(eq=False)
class _Job:
    text: str
    machine: Machine
    code: bytes | None = None


class Workers:
    """The processes of one compilation, which start as work piles up and end with the block.

    The caller takes a core too: while it waits for a result, it does the jobs that no worker has
    taken or that one has failed at.
    """

    def __init__(self, cores: int) -> None:
        self._room = cores - 1 if _can_start_python() else 0
        self._waiting, self._changed, self._is_over = deque[_Job](), Condition(), False
        self._processes: list[subprocess.Popen[bytes]] = []
        self._threads: list[Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
        with self._changed:
            self._is_over = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()
        for process in self._processes:
            with suppress(OSError), process:  # closes its pipes, and waits for it
                pass

    def compile(self, text: str, machine: Machine) -> Callable[[], bytes]:
        """Return a function that waits for the object file."""
        with self._changed:
            backlog = sum(len(job.text) for job in self._waiting) + len(text)
            self._waiting.append(job := _Job(text, machine))
            self._changed.notify_all()
        if self._room and backlog > _BACKLOG * (1 + len(self._processes)):
            self._room -= 1
            with suppress(OSError, RuntimeError):
                self._start()
        return partial(self._result, job)

    def _result(self, wanted: _Job) -> bytes:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: wanted.code is not None or self._waiting)
                if wanted.code is not None:
                    return wanted.code
                job = self._waiting.popleft()
            job.code, job.text = compiler.object_code(job.text, job.machine), ""

    def _start(self) -> None:
        packages = Path(llvmlite.__file__).parents[1]
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", compiler.__file__, packages],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # the caller meets the same error, and reports it
        )
        self._processes.append(process)
        (thread := Thread(target=self._feed, args=[process], daemon=True)).start()
        self._threads.append(thread)

    def _feed(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])  # a program may not ignore it
        if process.stdout.read(1) != READY:
            return
        while job := self._next():
            try:
                pickle.dump((job.text, job.machine), process.stdin)
                process.stdin.flush()
                job.code, job.text = pickle.load(process.stdout), ""
            except Exception:
                with suppress(OSError):
                    process.stdin.close()
                return
            finally:
                with self._changed:
                    if job.code is None:
                        self._waiting.appendleft(job)
                    self._changed.notify_all()

    def _next(self) -> _Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_over or self._waiting)
            return None if self._is_over else self._waiting.popleft()


def _can_start_python() -> bool:
    """In a frozen application or a server that embeds Python, the executable is that program."""
    return not hasattr(sys, "frozen") and Path(sys.executable or "").name.startswith("python")
