"""Keep what takes long to generate under build/."""

import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

BUILD = Path(__file__).parents[1] / "build" / "conformance"


def cached(name: str, generate: Callable[[], T]) -> T:
    path = BUILD / f"{name}.pickle"
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(generate()))
        partial.replace(path)
    return pickle.loads(path.read_bytes())
