"""Progress for people, and JSON for programs."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from strop.support.progress import claimed


@contextmanager
def progress(doing: str, is_timed: bool = False) -> Iterator[None]:
    """Show a line on a terminal meanwhile. Beside timed work it is still, and takes no core."""
    if not sys.stderr.isatty():
        yield
        return
    text = TextColumn("{task.description}", markup=False)
    columns = [text] if is_timed else [SpinnerColumn(), text, TimeElapsedColumn()]
    with (
        claimed(),
        Progress(
            *columns,
            console=Console(stderr=True),
            auto_refresh=not is_timed,
            transient=True,
            redirect_stdout=False,
        ) as line,
    ):
        line.add_task(doing, total=None)
        yield


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))
