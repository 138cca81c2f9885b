"""Run cases in other processes, so that one that crashes or hangs costs only itself."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, TypeAlias

from .outcomes import Outcome, Status, classify

Check: TypeAlias = Callable[[Any], Outcome]

TIME_LIMIT = 300  # seconds for a case


def run_cases(check: Check, cases: Mapping[str, Any], jobs: int) -> Iterator[tuple[str, Outcome]]:
    """Yield each case's name and outcome as it ends. The check and the cases must pickle."""
    idle: list[_Worker] = []
    busy: dict[Any, tuple[_Worker, str]] = {}
    waiting = list(cases)[::-1]
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                worker, name = idle.pop() if idle else _Worker(check), waiting.pop()
                busy[worker.connection] = worker, name
                worker.connection.send(cases[name])
            for connection in wait(busy):
                worker, name = busy.pop(connection)
                outcome = worker.outcome()
                if worker.process.is_alive():
                    idle.append(worker)
                yield name, outcome
    finally:
        for worker in [*idle, *(worker for worker, _ in busy.values())]:
            worker.process.kill()
            worker.process.join()


class _Worker:
    def __init__(self, check: Check) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(check, theirs), daemon=True)
        self.process.start()
        theirs.close()

    def outcome(self) -> Outcome:
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
        if (code := self.process.exitcode or 0) == -signal.SIGALRM:
            return Outcome(Status.ERROR, f"took more than {TIME_LIMIT} s")
        cause = signal.Signals(-code).name if code < 0 else f"status {code}"
        return Outcome(Status.ERROR, f"the process ended with {cause}")


def _serve(check: Check, connection: Connection) -> None:
    while True:
        case = connection.recv()
        signal.alarm(TIME_LIMIT)  # with no handler, it ends even native code
        outcome = classify(partial(check, case))
        signal.alarm(0)
        connection.send(outcome)
