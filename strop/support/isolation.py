"""Run native code that may crash, or that keeps state, in a process of its own.

Forking the caller is unsafe beside other threads, such as JAX's, and `multiprocessing` would run
the user's script again. So a fresh interpreter is started as a server, which forks for each job.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from strop.errors import StropError

T = TypeVar("T")
Content = TypeVar("Content", bytes, str)
_LINGER = 10.0  # seconds for which a server waits for another job, as starting one is slow
# What a job may use: a base, and so much more for each byte of its input.
_MEMORY, _MEMORY_PER_BYTE = 2 << 30, 32
_SECONDS, _SECONDS_PER_BYTE = 30, 1e-4
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

# Each has the timer that ends it. They are kept by process, as a fork must not use its parent's.
_idle: defaultdict[int, dict[subprocess.Popen[bytes], threading.Timer]] = defaultdict(dict)


class Crashed(Exception):
    """The job ended in some other way than by returning or by raising a `StropError`."""


def isolated(job: Callable[[Content], T], content: Content) -> T:
    """Return `job(content)`. The function and its result travel as pickles."""
    try:
        status, answer = _ask(_idle_server() or _new_server(), (job, content))
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise StropError(f"cannot run {sys.executable!r} as a second process: {error}") from None
    if status == -signal.SIGPROF:
        raise Crashed("it did not finish")
    if status:
        raise Crashed(signal.strsignal(-status) if status < 0 else f"it exited with {status}")
    if isinstance(result := pickle.loads(answer), Exception):
        raise result
    return result


def _new_server() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-c", _START, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is for the caller
    )


def _idle_server() -> subprocess.Popen[bytes] | None:
    with suppress(KeyError):
        while True:
            server, timer = _idle[os.getpid()].popitem()
            timer.cancel()
            if server.poll() is None:
                return server
            _end(server)
    return None


def _ask(server: subprocess.Popen[bytes], request: Any) -> tuple[int, bytes]:
    assert server.stdin and server.stdout
    try:
        _send(request, server.stdin)
        answer = pickle.load(server.stdout)
    except BaseException:
        _end(server)
        raise
    timer = _idle[os.getpid()][server] = threading.Timer(_LINGER, _retire, [server])
    timer.daemon = True
    timer.start()
    return answer


def _retire(server: subprocess.Popen[bytes]) -> None:
    if _idle[os.getpid()].pop(server, None):
        _end(server)


@atexit.register
def _retire_all() -> None:
    while server := _idle_server():
        _end(server)


def _end(server: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError, ProcessLookupError), server:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)  # and its job


def serve() -> None:
    """Answer each request with the job's exit status and its pickle, until the caller goes."""
    requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # native code may print
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or else there may be no status to wait for
    while requests.peek(1):
        _send(_in_child(*pickle.load(requests)), answers)


def _in_child(job: Callable[[Content], Any], content: Content) -> tuple[int, bytes]:
    source, sink = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(source)
            _send(_outcome(job, content), os.fdopen(sink, "wb"))
            os._exit(0)
        finally:
            os._exit(1)
    os.close(sink)
    with os.fdopen(source, "rb") as pipe:
        answer = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), answer


def _outcome(job: Callable[[Content], Any], content: Content) -> Any:
    _limit_resources(len(content))
    try:
        return job(content)
    except StropError as error:
        return error
    except Exception as error:
        return Crashed(f"{type(error).__name__}: {error}")


def _limit_resources(nbytes: int) -> None:
    """A damaged count can ask for any amount of memory or time."""
    import resource  # Windows lacks it, and must get as far as the error that says so

    with suppress(OSError, ValueError):  # there is no /proc, or the user's own limit is lower
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + _MEMORY + _MEMORY_PER_BYTE * nbytes,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.setitimer(signal.ITIMER_PROF, _SECONDS + _SECONDS_PER_BYTE * nbytes)


def _send(value: Any, pipe: IO[bytes]) -> None:
    _Pickler(pipe, protocol=5).dump(value)
    pipe.flush()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """numpy would spell out an array that is one element many times."""
        if isinstance(value, np.ndarray) and value.size > 1 and not any(value.strides):
            return np.broadcast_to, (np.array(value.flat[0]), value.shape)
        return NotImplemented
